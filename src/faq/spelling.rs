//! Undoes how a question was typed: a keyboard left in English, slips of the fingers, and greetings.

use super::{
    reading::{Bigram, Reading, bigrams, letters, missing},
    sheet::Faq,
};
use crate::dialogue::{Courtesy, Syllable, by_sound, keyboard, pattern};
use std::{collections::HashSet, sync::LazyLock};

/// Slips are looked for in this many words of a question, of at most this many characters.
const MOST_WORDS: usize = 16;
const LONGEST_WORD: usize = 100;

/// The pairs of syllables that ordinary words have, and those that they start with. A word made of
/// them is taken as meant.
static ORDINARY: LazyLock<HashSet<Bigram>> =
    LazyLock::new(|| pairs(include_str!("../../models/faq/bigrams.txt")));
static STARTS: LazyLock<HashSet<Bigram>> =
    LazyLock::new(|| pairs(include_str!("../../models/faq/word-starts.txt")));

fn pairs(list: &str) -> HashSet<Bigram> {
    let letters: Vec<_> = list
        .chars()
        .filter(|c| !c.is_whitespace())
        .map(by_sound)
        .collect();
    letters.as_chunks().0.iter().copied().collect()
}

/// Without what is said before the question, and without what the customer rules out (`교환 말고`).
pub fn question_proper(message: &str) -> &str {
    let opening = pattern!(
        r"^\W*(?:(?:혹시|저기요?|저|참|그리고|급[한해]\w*|궁금(?:한데|해서?)요?|그럼|그러면|근데요?|그런데|죄송한데요?|죄송하지만|실례지만|[문질][의문] ?(?:좀|하나)? ?(?:이?요|[합드있할]\w*)|궁금한 ?게(?: ?있\w+)?|여쭤\w+|\w{{1,4}}님|[아음어네])\b|혹시|저기요|안녕하세요|[ㄱ-ㅣ]+\s)\W*"
    );
    let mut rest = message;
    for _ in 0..4 {
        let greeting = rest
            .match_indices(' ')
            .take(3)
            .map(|(at, _)| at + 1)
            .filter(|&at| Courtesy::of(&rest[..at]).is_some())
            .last();
        match greeting.or(opening.find(rest).map(|found| found.end())) {
            Some(end) if !letters(&rest[end..]).is_empty() => rest = &rest[end..],
            _ => break,
        }
    }
    let ruled_out = pattern!(r"^(?:\w+ ){{0,2}}?\w*[\w--지] ?(?:말고|아니라|아니고)요?,? (\w.*)")
        .captures(rest);
    // `X 말고 다른 것` still asks about X.
    ruled_out
        .map(|found| found.extract::<1>().1[0])
        .filter(|asked| !pattern!("^(?:다른|딴|또)").is_match(asked))
        .unwrap_or(rest)
}

/// Whether two texts differ by one jamo of one syllable, in an ending or a word that says nothing: `되나유`.
pub fn differ_by_an_ending(asked: &Reading, wording: &Reading) -> bool {
    let mut changed = asked
        .letters
        .iter()
        .zip(&wording.letters)
        .filter(|(a, b)| a != b);
    let (Some((&a, &b)), None) = (changed.next(), changed.next()) else {
        return false;
    };
    let is_close = Syllable::of(a).zip(Syllable::of(b)).is_some_and(|(a, b)| {
        [a.onset == b.onset, a.vowel == b.vowel, a.coda == b.coda]
            .iter()
            .filter(|&&same| same)
            .count()
            == 2
    });
    is_close
        && asked.letters.len() == wording.letters.len()
        && !wording.terms.iter().any(|term| term.contains(&b))
        && (asked.is_negative, &asked.numbers) == (wording.is_negative, &wording.numbers)
        && missing(wording, &[asked]).is_empty()
}

impl Faq {
    fn is_known(&self, pair: &Bigram) -> bool {
        self.has_bigram(pair) || ORDINARY.contains(pair)
    }

    /// The text as its writer meant to type it.
    pub(super) fn respelt(&self, text: &str) -> String {
        let words = text.split(' ').enumerate().map(|(at, word)| {
            let is_tried = at < MOST_WORDS && word.chars().count() <= LONGEST_WORD;
            let meant = is_tried.then(|| self.in_korean(word).or_else(|| self.without_slip(word)));
            meant.flatten().unwrap_or_else(|| word.into())
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// A word of Latin letters whose keys spell whole syllables of known words, and that the sheet does not use.
    fn in_korean(&self, word: &str) -> Option<String> {
        let is_latin = word.is_ascii() && word.contains(|c: char| c.is_ascii_alphabetic());
        let korean = is_latin.then(|| keyboard::as_korean(word))?;
        let pairs: Vec<_> = bigrams(&letters(&korean)).collect();
        let is_sheets_own = bigrams(&letters(word)).all(|pair| self.has_bigram(&pair));
        (!is_sheets_own
            && !pattern!("[ㄱ-ㅣ]").is_match(&korean)
            && 2 * pairs.iter().filter(|pair| self.is_known(pair)).count() >= pairs.len())
        .then_some(korean)
    }

    /// The one word of the sheet that a word is a slip of, if it is no word itself.
    fn without_slip(&self, word: &str) -> Option<String> {
        let word = word.trim_end_matches(|c: char| !c.is_alphanumeric() || "ㅠㅜㅋㅎ".contains(c));
        let chars: Vec<_> = word.chars().collect();
        let is_odd = |(at, pair): (usize, &[char])| {
            let pair = [pair[0], pair[1]].map(by_sound);
            let is_korean = pair.iter().all(|c| matches!(c, '가'..='힣' | 'ㄱ'..='ㅣ'));
            is_korean
                && !self.has_bigram(&pair)
                && !if at == 0 { &STARTS } else { &ORDINARY }.contains(&pair)
        };
        // A slip changes its own syllable and at most the next, so only the first odd place is tried.
        let odd = chars.windows(2).enumerate().position(is_odd)?;
        let (start, end) = (odd.saturating_sub(1), chars.len().min(odd + 3));
        let [before, around, after] =
            [&chars[..start], &chars[start..end], &chars[end..]].map(String::from_iter);
        let typed: Vec<_> = bigrams(&letters(&around)).collect();
        let in_sheet = |pairs: &[Bigram]| pairs.iter().filter(|pair| self.has_bigram(pair)).count();
        let mut meant: Vec<_> = keyboard::slips(&around)
            .into_iter()
            .filter_map(|meant| {
                let spelt = letters(&meant);
                let pairs: Vec<_> = bigrams(&spelt).collect();
                let is_mended = pairs
                    .iter()
                    .all(|pair| typed.contains(pair) || self.is_known(pair));
                (is_mended && in_sheet(&pairs) > in_sheet(&typed))
                    .then(|| (std::cmp::Reverse(in_sheet(&pairs)), spelt, meant))
            })
            .collect();
        meant.sort_unstable();
        let (count, spelt, best) = meant.first()?;
        meant
            .iter()
            .all(|other| other.0 != *count || other.1 == *spelt)
            .then(|| format!("{before}{best}{after}"))
    }
}
