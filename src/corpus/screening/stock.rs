//! Finds the stock sentences of a corpus: those told, in substance, to enough customers who asked alike.
//!
//! Two sentences are variants if they have the same numbers, are both negative or both not, and
//! share most of their words. A wording is approved if each of its words was in variants told to
//! enough customers, so a name or rare word never rides along; only a few common words and verbs may
//! differ. Where a variant is not fully attested, the best-attested one stands in for it.

use super::{
    askers::{Embed, Group, Question},
    customers::{Customers, Hearer},
    terms::{Piece, Terms},
};
use crate::dialogue::words::Meaning;
use anyhow::Result;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

/// The least share of each one's words that two variants have in common.
pub const OVERLAP: f32 = 0.5;
/// At most one word in this many may have been heard by too few, if it is common or a verb. One
/// verb always may.
const WORDS_PER_EXCEPTION: usize = 3;
/// A wording is compared with those that share one of its rarest pieces, and with at most this many
/// for each piece, which keeps the cost linear.
const RAREST_PIECES: usize = 4;
const MOST_PER_PIECE: usize = 24;

/// A number from this up is taken for a price.
const LEAST_AMOUNT: f64 = 1000.0;

/// One telling of a sentence.
pub struct Telling<'a> {
    pub text: &'a str,
    pub meaning: &'a Meaning,
    pub question: &'a Question<'a>,
    pub hearer: Hearer,
}

/// What variants must agree on exactly.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Frame {
    /// The bits of the numbers, sorted.
    numbers: Vec<u64>,
    is_negative: bool,
    /// The sentence has no content of its own, as `네 가능합니다`, so the question's words are its words.
    is_bare: bool,
}

/// The tellings that have the same frame and words.
struct Wording<'a> {
    text: &'a str,
    frame: usize,
    is_bare: bool,
    terms: Terms,
    predicates: Terms,
    /// The numbers in the order said, which tells `사진 700원, 글 200원` from the reverse.
    order: Vec<u64>,
    customers: Customers,
    tellings: usize,
}

/// For each telling, the approved wording that may be said in its place.
pub fn approve<'a>(tellings: &[Telling<'a>], embed: Option<Embed>) -> Result<Vec<Option<&'a str>>> {
    let (wordings, wording_of) = collect_wordings(tellings);
    let variants = find_variants(&wordings);
    let mut heard_anywhere: HashMap<&[Piece], Customers> = HashMap::new();
    for wording in wordings.iter().filter(|wording| !wording.is_bare) {
        for word in &wording.terms.words {
            heard_anywhere
                .entry(word)
                .or_default()
                .merge(&wording.customers);
        }
    }
    let is_common = |word: &[Piece]| heard_anywhere.get(word).is_some_and(Customers::are_enough);
    let exceptions = wordings.iter().zip(&variants).map(|(wording, variants)| {
        let variants: Vec<_> = variants.iter().map(|&at| &wordings[at]).collect();
        wording.unattested_words(&variants, is_common)
    });
    let exceptions: Vec<Option<usize>> = exceptions.collect();

    // Variants form a group around the best-attested one, and of those the fullest.
    let rank = |at: usize| {
        Some((
            Reverse(exceptions[at]?),
            wordings[at].terms.pieces.len(),
            wordings[at].tellings,
            at,
        ))
    };
    let leaders: Vec<Option<usize>> = variants
        .iter()
        .map(|variants| {
            variants
                .iter()
                .filter_map(|&at| rank(at))
                .max()
                .map(|(.., at)| at)
        })
        .collect();

    let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (telling, &wording) in wording_of.iter().enumerate() {
        if let Some(leader) = leaders[wording] {
            members.entry(leader).or_default().push(telling);
        }
    }

    let mut approved = vec![None; tellings.len()];
    for (leader, members) in members {
        let leader = &wordings[leader];
        let group = Group {
            answer: leader.text,
            terms: &leader.terms,
            content: if leader.is_bare {
                0
            } else {
                leader.terms.words.len() + leader.order.len()
            },
            askers: members
                .iter()
                .map(|&at| (tellings[at].question, tellings[at].hearer))
                .collect(),
        };
        for (at, _) in members
            .into_iter()
            .zip(group.asked_alike(embed)?)
            .filter(|&(_, is_alike)| is_alike)
        {
            let own = &wordings[wording_of[at]];
            approved[at] = match exceptions[wording_of[at]] == Some(0) {
                true => Some(own.text),
                false => leader
                    .can_replace(own, tellings[at].question)
                    .then_some(leader.text),
            };
        }
    }
    Ok(approved)
}

/// The distinct wordings, and the number of each telling's.
fn collect_wordings<'a>(tellings: &[Telling<'a>]) -> (Vec<Wording<'a>>, Vec<usize>) {
    let (mut frames, mut numbers, mut wordings) = (HashMap::new(), HashMap::new(), Vec::new());
    let number_of = |telling: &Telling<'a>| {
        let is_bare = telling.meaning.stems.is_empty() && telling.meaning.numbers.is_empty();
        let content = if is_bare {
            &telling.question.meaning
        } else {
            telling.meaning
        };
        // Beside a price a 1 is a unit, which staff say or leave out: `1인당 3만 원`.
        let has_amount = content.numbers.iter().any(|&number| number >= LEAST_AMOUNT);
        let order: Vec<u64> = content
            .numbers
            .iter()
            .filter(|&&number| !has_amount || number != 1.0)
            .map(|number| number.to_bits())
            .collect();
        let mut frame = Frame {
            numbers: order.clone(),
            is_negative: telling.meaning.is_negative,
            is_bare,
        };
        frame.numbers.sort_unstable();
        let new_frame = frames.len();
        let frame = *frames.entry(frame).or_insert(new_frame);
        let terms = Terms::new(&content.stems);
        let number = *numbers
            .entry((frame, terms.words.clone(), order.clone()))
            .or_insert_with(|| {
                wordings.push(Wording {
                    text: telling.text,
                    frame,
                    is_bare,
                    terms,
                    predicates: Terms::new(&content.predicates),
                    order,
                    customers: Customers::default(),
                    tellings: 0,
                });
                wordings.len() - 1
            });
        wordings[number].customers.add(telling.hearer);
        wordings[number].tellings += 1;
        number
    };
    let wording_of = tellings.iter().map(number_of).collect();
    (wordings, wording_of)
}

/// For each wording the numbers of its variants, its own among them.
fn find_variants(wordings: &[Wording]) -> Vec<Vec<usize>> {
    let mut commonest_first: Vec<usize> = (0..wordings.len()).collect();
    commonest_first.sort_by_key(|&at| Reverse(wordings[at].tellings));
    let mut postings: HashMap<(usize, Piece), Vec<usize>> = HashMap::new();
    for at in commonest_first {
        for &piece in &wordings[at].terms.pieces {
            postings
                .entry((wordings[at].frame, piece))
                .or_default()
                .push(at);
        }
    }
    let variants = |(own, wording): (usize, &Wording)| {
        let lists = wording
            .terms
            .pieces
            .iter()
            .map(|&piece| &postings[&(wording.frame, piece)]);
        let mut lists: Vec<_> = lists.filter(|list| list.len() > 1).collect();
        lists.sort_by_key(|list| list.len());
        let rarest = lists
            .iter()
            .take(RAREST_PIECES)
            .flat_map(|list| list.iter().take(MOST_PER_PIECE));
        let mut found: Vec<usize> = rarest.copied().chain([own]).collect();
        found.sort_unstable();
        found.dedup();
        found.retain(|&other| wording.is_variant_of(&wordings[other]));
        found
    };
    wordings.iter().enumerate().map(variants).collect()
}

impl Wording<'_> {
    fn is_variant_of(&self, other: &Self) -> bool {
        self.terms
            .share_in(&other.terms)
            .min(other.terms.share_in(&self.terms))
            >= OVERLAP
    }

    /// How many of its words too few customers heard in `variants`; `None` if it may not be said.
    fn unattested_words(
        &self,
        variants: &[&Self],
        is_common: impl Fn(&[Piece]) -> bool,
    ) -> Option<usize> {
        if self.customers.are_enough() {
            return Some(0);
        }
        let heard = |holds: &dyn Fn(&Self) -> bool| {
            let mut customers = Customers::default();
            variants
                .iter()
                .filter(|variant| holds(variant))
                .for_each(|variant| customers.merge(&variant.customers));
            customers
        };
        // A word that all the others have and this one leaves out may be a condition.
        let others = || {
            variants
                .iter()
                .filter(|variant| !std::ptr::eq(**variant, self))
        };
        let is_left_out = |word: &Vec<Piece>| {
            !self.terms.has_word(word) && others().all(|other| other.terms.has_word(word))
        };
        if !heard(&|_| true).are_enough()
            || heard(&|variant| variant.order == self.order).count() < 2
            || others().next()?.terms.words.iter().any(is_left_out)
        {
            return None;
        }
        let (mut verbs, mut common_words) = (0, 0);
        for word in &self.terms.words {
            let customers = heard(&|variant| variant.terms.has_word(word));
            if !customers.are_enough() {
                let is_shared_verb = customers.count() >= 2 && self.predicates.has_word(word);
                if self.is_bare || !is_shared_verb && !is_common(word) {
                    return None;
                }
                verbs += usize::from(is_shared_verb);
                common_words += usize::from(!is_shared_verb);
            }
        }
        let allowed = (self.terms.words.len() + self.order.len()) / WORDS_PER_EXCEPTION;
        let exceptions = verbs + common_words;
        (exceptions <= allowed || (verbs, common_words) == (1, 0)).then_some(exceptions)
    }

    /// Not if the customer asked about a word that only `variant` has: then that word was the point.
    fn can_replace(&self, variant: &Self, question: &Question) -> bool {
        let is_the_point = |word: &Vec<Piece>| {
            question.terms.has_word(word) && !word.iter().any(|piece| self.terms.has_piece(piece))
        };
        !self.is_bare && !variant.terms.words.iter().any(is_the_point)
    }
}
