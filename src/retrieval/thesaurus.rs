//! The things that customers ask about, whatever words they use. A small embedder does not know
//! that `택배비` is `배송비`, and the two share no n-gram but the last.

use crate::{dialogue::by_sound, model::backend::row_ranges};
use aho_corasick::AhoCorasick;
use std::sync::LazyLock;

struct Thesaurus {
    entries: AhoCorasick,
    /// The line of each entry, and whether it must open a word.
    lines: Vec<(u32, bool)>,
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
        line.split_whitespace().map(move |entry| {
            (
                (at, entry.starts_with('_')),
                spelt(entry.trim_start_matches('_')),
            )
        })
    });
    let (lines, entries): (Vec<_>, Vec<_>) = entries.unzip();
    Thesaurus {
        entries: AhoCorasick::new(entries).expect("a small list fits"),
        lines,
    }
});

/// For each word, the lines of the thesaurus that it has a part in.
pub fn topics(words: &[&str]) -> Vec<Vec<u32>> {
    let words: Vec<_> = words.iter().map(|word| spelt(word)).collect();
    let (places, mut topics) = (
        row_ranges(words.iter().map(String::len)),
        vec![Vec::new(); words.len()],
    );
    for entry in THESAURUS.entries.find_overlapping_iter(&words.concat()) {
        let (line, must_open) = THESAURUS.lines[entry.pattern()];
        let [first, last] = [entry.start(), entry.end() - 1]
            .map(|at| places.partition_point(|place| place.end <= at));
        if !must_open || places[first].start == entry.start() {
            topics[first..=last]
                .iter_mut()
                .for_each(|topics| topics.push(line));
        }
    }
    topics
}

#[cfg(test)]
mod tests {
    use super::topics;

    #[test]
    fn synonyms_misspellings_and_spacing_give_the_same_topics() {
        assert_eq!(
            topics(&["비번", "까먹엇어"]),
            topics(&["비밀", "번호를", "잊었어요"])[1..]
        );
        assert_eq!(
            topics(&["비번", "AS", "class"])
                .iter()
                .map(Vec::len)
                .collect::<Vec<_>>(),
            [1, 1, 0]
        );
    }
}
