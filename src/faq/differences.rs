//! Finds where a question differs from a row in what matters, however alike the two look.
//!
//! The sheet says what matters: what varies among an answer's wordings is free, and what they share,
//! or what another answer has instead, must match.

use super::reading::{Reading, found_in, is_grammar, letters, missing, overlap};
use crate::dialogue::{
    pattern,
    words::{Stem, is_light},
};

/// Two texts that share this much of their letters are one sentence with a word changed.
const SAME_SENTENCE: f32 = 0.6;

/// Less will do if the new word is one that tells the sheet's rows apart.
const SAME_FRAME: f32 = 0.45;

pub struct Comparison<'a> {
    pub asked: &'a Reading,
    /// All of one answer's wordings, the one nearest the question first.
    pub wordings: &'a [&'a Reading],
    pub answer: &'a Reading,
    /// Whether the question has a term that this answer's wordings lack and another's have.
    pub names_rival: bool,
}

impl Comparison<'_> {
    /// Whether the row may only be suggested.
    pub fn differs(&self) -> bool {
        self.breaks_slot(|text| &text.numbers)
            || self.breaks_slot(|text| &text.days)
            || self.negates()
            || self.swaps()
            || self.changes_a_word()
    }

    /// Whether the wordings agree on a number or a day, and the question has another, or lacks one that all have.
    fn breaks_slot<T: PartialEq>(&self, slot: impl Fn(&Reading) -> &Vec<T>) -> bool {
        let filled: Vec<_> = self
            .wordings
            .iter()
            .map(|wording| slot(wording))
            .filter(|values| !values.is_empty())
            .collect();
        let Some(values) = filled
            .first()
            .filter(|first| filled.iter().all(|values| values == *first))
        else {
            return false;
        };
        let asked = slot(self.asked);
        values.iter().any(|value| !asked.contains(value))
            && (!asked.is_empty() || filled.len() == self.wordings.len())
    }

    /// Whether it has all of a wording's terms, and is negative where no wording is, or the reverse.
    fn negates(&self) -> bool {
        self.wordings
            .iter()
            .all(|wording| wording.is_negative != self.asked.is_negative)
            && self.wordings[0]
                .terms
                .iter()
                .all(|term| found_in(term, &[self.asked]) > 0.5)
    }

    /// Whether two things have changed places, as in `서울에서 부산까지` and `부산에서 서울까지`.
    fn swaps(&self) -> bool {
        let (asked, wording) = (self.asked, self.wordings[0]);
        let has = |text: &Reading, term: &[char]| found_in(term, &[text]) == 1.0;
        let [our_roles, their_roles] = [asked, wording].map(roles);
        let by_particle = our_roles.iter().any(|(role, ours)| {
            let theirs: Vec<_> = their_roles
                .iter()
                .filter(|(other, _)| other == role)
                .collect();
            theirs.iter().all(|(_, term)| term != ours)
                && has(wording, ours)
                && theirs.iter().any(|(_, term)| has(asked, term))
        });
        let words = asked
            .text
            .split(' ')
            .map(letters)
            .zip(wording.text.split(' ').map(letters));
        let moved: Vec<_> = words.filter(|(ours, theirs)| ours != theirs).collect();
        let start_alike = |a: &[char], b: &[char]| a.iter().take(2).eq(b.iter().take(2));
        // Words that take their particles with them only change the order.
        let by_order = matches!(&moved[..], [(a, b), (c, d)]
            if start_alike(a, d) && start_alike(b, c) && !start_alike(a, b) && (a != d || b != c || our_roles.is_empty()));
        let mut sorted = [&asked.numbers, &wording.numbers].map(Vec::clone);
        sorted
            .iter_mut()
            .for_each(|numbers| numbers.sort_by(f64::total_cmp));
        by_particle || by_order || sorted[0] == sorted[1] && asked.numbers != wording.numbers
    }

    /// Whether it is the nearest wording with a term replaced or added, and the sheet does not leave that free.
    /// The new term may be a synonym, but an embedder rates `열어` and `닫아` as high as one.
    fn changes_a_word(&self) -> bool {
        let (asked, nearest) = (self.asked, self.wordings[0]);
        if overlap(asked, nearest)
            < if self.names_rival {
                SAME_FRAME
            } else {
                SAME_SENTENCE
            }
        {
            return false;
        }
        let is_shared = |term: &[char]| {
            2 * self
                .wordings
                .iter()
                .filter(|wording| found_in(term, &[wording]) == 1.0)
                .count()
                > self.wordings.len()
        };
        let lacking = missing(nearest, &[asked]);
        let has_new_word = asked.text.split(' ').any(|word| {
            let stem = Stem::of(word.trim_matches(|c: char| !c.is_alphanumeric())).text;
            // A light word of one syllable, such as 후, may yet stand in the place of 전.
            let says_nothing = is_light(&stem) && letters(&stem).len() > 1;
            !says_nothing
                && !is_grammar(&letters(word))
                && found_in(&letters(word), self.wordings) < 1.0
        });
        let known = [self.wordings, &[self.answer]].concat();
        let adds = !missing(asked, &known).is_empty()
            || asked
                .numbers
                .iter()
                .any(|number| known.iter().all(|text| !text.numbers.contains(number)));
        let replaces_shared = has_new_word && lacking.iter().any(|term| is_shared(term));
        // Two wordings that agree show nothing to be free; several show how widely people ask.
        replaces_shared
            || adds && (self.names_rival || lacking.is_empty() && self.wordings.len() < 3)
    }
}

/// The last two letters of each word that is marked as a source, a goal, an object or a standard.
fn roles(text: &Reading) -> Vec<(usize, Vec<char>)> {
    let marked = pattern!(
        r"(\w{{1,2}}?)(?:(에서|부터)|(까지|으로|로|에게|한테)|([을를])|(보다|대신))(?:[는도]?\b)"
    )
    .captures_iter(&text.text);
    marked
        .filter_map(|found| {
            Some((
                (2..6).find(|&role| found.get(role).is_some())?,
                letters(&found[1]),
            ))
        })
        .collect()
}
