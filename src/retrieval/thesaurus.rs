//! The things that customers ask about, whatever words they use. A small embedder does not know
//! that `택배비` is `배송비`, and the two share no n-gram but the last.

use crate::dialogue::by_sound;
use aho_corasick::AhoCorasick;
use std::sync::LazyLock;

struct Thesaurus {
    entries: AhoCorasick,
    /// The line of each entry.
    lines: Vec<u32>,
}

fn spelt(text: &str) -> String {
    text.chars()
        .flat_map(char::to_lowercase)
        .map(by_sound)
        .collect()
}

static THESAURUS: LazyLock<Thesaurus> = LazyLock::new(|| {
    let lines = (0..)
        .zip(include_str!("thesaurus.txt").lines())
        .filter(|(_, line)| !line.starts_with('#'));
    let entries = lines.flat_map(|(at, line)| {
        line.split_whitespace()
            .map(move |entry| (at, spelt(entry).replace('_', " ")))
    });
    let (lines, entries): (Vec<_>, Vec<_>) = entries.unzip();
    Thesaurus {
        entries: AhoCorasick::new(entries).expect("a small list fits"),
        lines,
    }
});

/// The lines of the thesaurus that a normalised text touches, in order.
pub fn topics(text: &str) -> Vec<u32> {
    let spaced = spelt(text);
    let both = format!(" {spaced}\n{}", spaced.replace(' ', ""));
    let found = THESAURUS.entries.find_overlapping_iter(&both);
    let mut topics: Vec<_> = found
        .map(|entry| THESAURUS.lines[entry.pattern()])
        .collect();
    topics.sort_unstable();
    topics.dedup();
    topics
}

#[cfg(test)]
mod tests {
    use super::topics;

    #[test]
    fn synonyms_misspellings_and_spacing_give_the_same_topics() {
        assert_eq!(topics("비번 까먹엇어"), topics("비밀 번호를 잊었어요"));
        assert_eq!(
            (
                topics("비번").len(),
                topics("AS 돼요?").len(),
                topics("class").len()
            ),
            (1, 1, 0)
        );
    }
}
