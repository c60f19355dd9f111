//! What is compared of a question: its letters and terms, whatever its spacing.

use crate::dialogue::{by_sound, pattern, words::Meaning};
use std::collections::BTreeSet;

/// Like an embedder, we read only the start of a very long text.
const MAX_CHARS: usize = 400;
/// The syllables of particles and endings, spelt by sound.
const GRAMMAR: &str = "은는이가을를의에도만과와로으요나까서고면하헤한할함합되됨됩인임입니다죠지어아야여용욤줘주세시실기게데든랑잇읻업수좀네냐";

pub type Bigram = [char; 2];

/// A text's letters and digits in lower case, spelt by sound. Signs stay where they make another
/// name or number, as in `C++` and `1.5`.
pub fn letters(text: &str) -> Vec<char> {
    let text = text.to_lowercase();
    let kept = pattern!(r"[0-9]+(?:[-.:/][0-9]+)*|[a-z]+[+#]*|[\p{{Alphabetic}}--[ㄱ-ㅣa-z]]+")
        .find_iter(&text);
    kept.flat_map(|found| found.as_str().chars())
        .map(by_sound)
        .collect()
}

pub fn is_grammar(letters: &[char]) -> bool {
    letters.iter().all(|&letter| GRAMMAR.contains(letter))
}

pub fn bigrams(letters: &[char]) -> impl Iterator<Item = Bigram> {
    letters.windows(2).map(|pair| [pair[0], pair[1]])
}

/// The one or two pairs that the letter at `at` is in.
pub fn bigrams_at(letters: &[char], at: usize) -> impl Iterator<Item = Bigram> {
    bigrams(&letters[at.saturating_sub(1)..letters.len().min(at + 2)])
}

pub struct Reading {
    pub text: String,
    pub letters: Vec<char>,
    /// The stems that carry meaning, as letters.
    pub terms: Vec<Vec<char>>,
    pub numbers: Vec<f64>,
    /// The days of the week that it names, each by one syllable.
    pub days: Vec<char>,
    pub is_negative: bool,
    /// Of its letters, and of its terms, which an ending may have changed.
    bigrams: BTreeSet<Bigram>,
}

impl Reading {
    pub fn of(text: &str) -> Self {
        let text: String = text.chars().take(MAX_CHARS).collect();
        let (meaning, all) = (Meaning::of(&text), letters(&text));
        let terms: Vec<_> = meaning
            .stems
            .iter()
            .map(|stem| letters(stem))
            .filter(|term| !term.is_empty())
            .collect();
        let days = pattern!("([월화수목금토일])(?:요일|욜)|주(말)|(평)일|주(중)|(휴)일")
            .captures_iter(&text);
        let days =
            days.filter_map(|day| day.extract::<1>().1[0].replace('중', "평").chars().next());
        Self {
            bigrams: terms
                .iter()
                .chain([&all])
                .flat_map(|letters| bigrams(letters))
                .collect(),
            days: days.collect(),
            numbers: meaning.numbers,
            is_negative: meaning.is_negative,
            letters: all,
            terms,
            text,
        }
    }

    /// Whether it has the letter at `at` beside one of that letter's neighbours, or as a term.
    fn has(&self, term: &[char], at: usize) -> bool {
        bigrams_at(term, at).any(|pair| self.bigrams.contains(&pair))
            || term.len() == 1 && self.letters.contains(&term[0])
            || at == 0 && term.len() <= 2 && self.terms.iter().any(|own| *own == term[..1])
    }
}

/// For each letter of a term, whether one of `others` has it. `None` for a particle or an ending,
/// which a text without spaces has inside its terms.
pub fn letters_found(term: &[char], others: &[&Reading]) -> Vec<Option<bool>> {
    let is_found = |at: usize| others.iter().any(|other| other.has(term, at));
    let is_skipped = |at: usize| is_grammar(&term[at..=at]) && (at > 1 || at == 1 && is_found(0));
    (0..term.len())
        .map(|at| (!is_skipped(at)).then(|| is_found(at)))
        .collect()
}

/// The share of a term's letters that one of `others` has.
pub fn found_in(term: &[char], others: &[&Reading]) -> f32 {
    let counted: Vec<_> = letters_found(term, others).into_iter().flatten().collect();
    counted.iter().filter(|&&is_found| is_found).count() as f32 / counted.len().max(1) as f32
}

/// The stretches of a text's terms that none of `others` has. They are the same with and without spaces.
pub fn missing<'a>(text: &'a Reading, others: &[&Reading]) -> Vec<&'a [char]> {
    let mut stretches = Vec::new();
    for term in &text.terms {
        let mut start = 0;
        for run in
            letters_found(term, others).chunk_by(|a, b| (*a == Some(true)) == (*b == Some(true)))
        {
            stretches.extend(
                run.contains(&Some(false))
                    .then(|| &term[start..start + run.len()]),
            );
            start += run.len();
        }
    }
    stretches
}

/// The share of the longer text's letters that the other has too.
pub fn overlap(first: &Reading, second: &Reading) -> f32 {
    let mut rest = second.letters.clone();
    let mut take = |letter: &&char| {
        rest.iter()
            .position(|other| other == *letter)
            .map(|at| rest.swap_remove(at))
            .is_some()
    };
    first.letters.iter().filter(|letter| take(letter)).count() as f32
        / first.letters.len().max(second.letters.len()).max(1) as f32
}
