//! What a reply may not say next. The rules are transformers', in its order, and two of ours.

use crate::model::{Decoding, SpecialTokens};

const NEVER: f32 = f32::NEG_INFINITY;

pub struct Constraints<'a> {
    pub decoding: &'a Decoding,
    pub special: &'a SpecialTokens,
    pub reference: &'a [u32],
}

impl Constraints<'_> {
    /// Edits the scores of the token after `tokens`, which begin with the decoder's start token.
    pub fn apply(&self, tokens: &[u32], scores: &mut [f32]) {
        let Self {
            decoding,
            special,
            reference,
        } = *self;
        if decoding.repetition_penalty != 1.0 {
            let mut seen = tokens.to_vec();
            seen.sort_unstable();
            seen.dedup();
            for token in seen {
                let score = &mut scores[token as usize];
                *score *= if *score < 0.0 {
                    decoding.repetition_penalty
                } else {
                    decoding.repetition_penalty.recip()
                };
            }
        }
        if let Some(rest) = reference
            .strip_prefix(&tokens[special.opening.len()..])
            .filter(|_| !reference.is_empty())
        {
            scores[*rest.first().unwrap_or(&special.ends[0]) as usize] += decoding.copy_bias;
        }
        let mut ban = |token: u32| scores[token as usize] = NEVER;
        continuations(tokens, tokens, decoding.no_repeat_ngram).for_each(&mut ban);
        for next in continuations(tokens, tokens, decoding.loop_ngram) {
            let times = |text| {
                continuations(text, tokens, decoding.loop_ngram)
                    .filter(|&token| token == next)
                    .count()
            };
            if times(tokens) >= times(reference) {
                ban(next);
            }
        }
        let runs = special.banned.iter().filter_map(|run| run.split_last());
        runs.filter(|(_, start)| tokens.ends_with(start))
            .for_each(|(&last, _)| ban(last));
        if tokens.len() - 1 < decoding.min_tokens {
            special.ends.iter().copied().for_each(ban);
        }
        if let Some(end) = special.forced_end.filter(|_| self.is_last(tokens)) {
            scores.fill(NEVER);
            scores[end as usize] = 0.0;
        }
    }

    /// Whether the token after `tokens` is the last that the limit allows.
    pub fn is_last(&self, tokens: &[u32]) -> bool {
        tokens.len() >= self.decoding.max_tokens
    }

    /// How the reply ends if `next` comes after `tokens`.
    pub fn ending(&self, tokens: &[u32], next: u32) -> Option<(Vec<u32>, super::Finish)> {
        let (end, last) = (self.special.ends.contains(&next), self.is_last(tokens));
        let cut = last && (!end || self.special.forced_end.is_some());
        (end || last).then(|| {
            let reply = tokens[self.special.opening.len()..]
                .iter()
                .copied()
                .chain((!end).then_some(next));
            (
                reply.collect(),
                if cut {
                    super::Finish::Length
                } else {
                    super::Finish::Stop
                },
            )
        })
    }
}

/// The last token of each run of `n` in `text` whose other tokens are those that end `tokens`.
fn continuations<'a>(
    text: &'a [u32],
    tokens: &'a [u32],
    n: usize,
) -> impl Iterator<Item = u32> + 'a {
    let runs = (n > 0).then(|| text.windows(n)).into_iter().flatten();
    runs.filter_map(|run| run.split_last())
        .filter(|(_, start)| tokens.ends_with(start))
        .map(|(&last, _)| last)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn banned(decoding: Decoding, tokens: &[u32], reference: &[u32]) -> Vec<usize> {
        let special = SpecialTokens {
            opening: vec![0],
            ends: vec![1],
            ..Default::default()
        };
        let mut scores = [1.0; 8];
        Constraints {
            decoding: &decoding,
            special: &special,
            reference,
        }
        .apply(tokens, &mut scores);
        (0..8).filter(|&token| scores[token] == NEVER).collect()
    }

    #[test]
    fn by_default_a_run_repeats_only_as_often_as_the_reference_has_it() {
        let (once, twice) = (
            [0, 2, 3, 4, 5, 2, 3, 4],
            [0, 2, 3, 4, 5, 2, 3, 4, 5, 2, 3, 4],
        );
        let reference = [2, 3, 4, 5, 2, 3, 4, 5];
        assert_eq!(banned(Decoding::default(), &once, &[]), [5]);
        assert_eq!(banned(Decoding::default(), &once, &reference), [0; 0]);
        assert_eq!(banned(Decoding::default(), &twice, &reference), [5]);
    }

    #[test]
    fn the_end_waits_for_min_tokens() {
        let decoding = Decoding {
            min_tokens: 2,
            ..Default::default()
        };
        assert_eq!(banned(decoding.clone(), &[0, 5], &[]), [1]);
        assert_eq!(banned(decoding, &[0, 5, 6], &[]), [0; 0]);
    }
}
