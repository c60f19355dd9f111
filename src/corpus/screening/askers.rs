//! Decides whether the customers who were told one thing had asked alike.
//!
//! Two questions are alike if they share a word, if both have a word of the answer, or if an
//! embedder finds them related in either way.

use super::{
    customers::{Customers, Hearer},
    terms::{Piece, Terms},
};
use crate::dialogue::words::Meaning;
use anyhow::Result;
use std::collections::HashMap;

/// Gives a unit vector for each text.
pub type Embed<'a> = &'a dyn Fn(&[&str]) -> Result<Vec<Vec<f32>>>;

/// The built-in embedder's cosine that about one in twenty pairs of one field's questions on different topics reaches.
const RELATED: f32 = 0.5;
/// The most questions of a group that are embedded.
const MOST_EMBEDDED: usize = 16;
/// An answer with this many words and numbers says by itself what it is about.
const SELF_CONTAINED: usize = 3;

pub struct Question<'a> {
    text: &'a str,
    pub meaning: Meaning,
    pub terms: Terms,
}

impl<'a> Question<'a> {
    pub fn new(text: &'a str) -> Self {
        let meaning = Meaning::of(text);
        Self {
            text,
            terms: Terms::new(&meaning.stems),
            meaning,
        }
    }
}

/// An answer, and everyone who got it.
pub struct Group<'a> {
    pub answer: &'a str,
    pub terms: &'a Terms,
    /// How many words and numbers the answer has of its own.
    pub content: usize,
    pub askers: Vec<(&'a Question<'a>, Hearer)>,
}

impl Group<'_> {
    /// For each asker, whether the answer may be indexed under that question.
    pub fn asked_alike(&self, embed: Option<Embed>) -> Result<Vec<bool>> {
        let mut alike = self.by_words();
        // Once a self-contained answer is stock, it suits any question that staff gave it to.
        let is_settled = |alike: &[Customers]| {
            self.content >= SELF_CONTAINED && alike.iter().any(Customers::are_enough)
        };
        if let Some(embed) =
            embed.filter(|_| !is_settled(&alike) && !alike.iter().all(Customers::are_enough))
        {
            self.add_by_meaning(&mut alike, embed)?;
        }
        let all = is_settled(&alike);
        Ok(alike
            .iter()
            .map(|customers| all || customers.are_enough())
            .collect())
    }

    /// The answer to a bare `네` was found by the question's own words, so those all count.
    fn shares_word_with_answer(&self, question: &Question) -> bool {
        self.content == 0
            || question
                .terms
                .pieces
                .iter()
                .any(|piece| self.terms.has_piece(piece))
    }

    /// For each asker, those who asked with one of the same words.
    fn by_words(&self) -> Vec<Customers> {
        // `None` stands for any word of the answer.
        let keys = |question: &Question| -> Vec<Option<Piece>> {
            let on_topic = self.shares_word_with_answer(question).then_some(None);
            question
                .terms
                .pieces
                .iter()
                .copied()
                .map(Some)
                .chain(on_topic)
                .collect()
        };
        let mut by_key: HashMap<_, Customers> = HashMap::new();
        for &(question, hearer) in &self.askers {
            keys(question)
                .into_iter()
                .for_each(|key| by_key.entry(key).or_default().add(hearer));
        }
        let alike = |&(question, hearer): &(&Question, Hearer)| {
            let mut customers = Customers::default();
            customers.add(hearer);
            keys(question)
                .iter()
                .for_each(|key| customers.merge(&by_key[key]));
            customers
        };
        self.askers.iter().map(alike).collect()
    }

    fn add_by_meaning(&self, alike: &mut [Customers], embed: Embed) -> Result<()> {
        let askers = &self.askers[..self.askers.len().min(MOST_EMBEDDED)];
        let texts: Vec<_> = askers
            .iter()
            .map(|(question, _)| question.text)
            .chain([self.answer])
            .collect();
        let vectors = embed(&texts)?;
        let related = |a: usize, b: usize| {
            vectors[a]
                .iter()
                .zip(&vectors[b])
                .map(|(x, y)| x * y)
                .sum::<f32>()
                >= RELATED
        };
        let on_topic: Vec<_> = (0..askers.len())
            .map(|at| self.shares_word_with_answer(askers[at].0) || related(at, askers.len()))
            .collect();
        for (own, customers) in alike.iter_mut().enumerate().take(askers.len()) {
            for (other, &(_, hearer)) in askers.iter().enumerate() {
                if on_topic[own] && on_topic[other] || related(own, other) {
                    customers.add(hearer);
                }
            }
        }
        Ok(())
    }
}
