//! Guesses the next tokens from the reference (Yang et al., "Inference with Reference", 2023).

/// What follows in `reference` where it best matches the end of `reply`, in at most `limit`
/// tokens. A longer match earns a longer guess, so that a miss wastes little.
pub fn guess<'a>(reference: &'a [u32], reply: &[u32], limit: usize) -> &'a [u32] {
    let matched = |end: usize| {
        reference[..end]
            .iter()
            .rev()
            .zip(reply.iter().rev())
            .take_while(|(a, b)| a == b)
            .count()
    };
    let best = (1..=reference.len())
        .rev()
        .map(|end| (end, matched(end)))
        .max_by_key(|&(_, matched)| matched);
    let (start, length) = match best {
        _ if reply.is_empty() => (0, 2),
        Some((end, matched @ 1..)) => (end, 2 * matched),
        _ => (0, 0),
    };
    &reference[start..reference.len().min(start + length.min(limit))]
}

#[cfg(test)]
mod tests {
    use super::guess;

    #[test]
    fn follows_the_longest_match_and_is_silent_without_one() {
        let reference = [1, 2, 3, 4, 2, 5, 6, 7, 8, 9];
        assert_eq!(guess(&reference, &[], 5), [1, 2]);
        assert_eq!(guess(&reference, &[0, 2], 5), [3, 4]);
        assert_eq!(guess(&reference, &[4, 2], 3), [5, 6, 7]);
        assert!(guess(&reference, &[4, 0], 5).is_empty());
    }
}
