//! Matching a question with an FAQ, where a wrong answer is worse than none.
//!
//! Only the last turn counts. It is compared with each row's question, and with the question and
//! answer together, since customers often ask about a detail that only the answer names.

use super::{
    entries::{Context, Entries, Row},
    index::Index,
    ngrams::{BUCKETS, Sparse, stem},
    thesaurus::topics,
};
use crate::dialogue::normalise;
use std::collections::{BTreeSet, HashMap};

/// The two texts of a row stand in the places of a context's turns.
pub const PARTS: usize = 2;
pub const CANDIDATES: usize = 256;
/// A multinomial logit over the answers and "none", fitted on bench/faq/tuning.csv. The weights are
/// in the order of [`Faq::signals`].
const WEIGHTS: [f32; 5] = [7.1, 6.3, 7.6, 3.1, 7.5];
const NO_ANSWER: f32 = 6.6;
/// The score is the probability to this power, which puts 76% at the usual least score.
const STRICTNESS: i32 = 6;

pub fn entries(rows: Vec<Row>) -> Entries {
    let (mut wholes, mut answers, mut unused) = (HashMap::new(), HashMap::new(), 0);
    for row in &rows {
        let question = row.context[0];
        wholes
            .entry(question)
            .or_insert_with(|| normalise(&format!("{question} {}", row.reply)));
        unused +=
            usize::from(*answers.entry((question, row.style)).or_insert(row.reply) != row.reply);
    }
    if unused > 0 {
        tracing::warn!(
            "{unused} rows give another answer to an earlier row's question; the first answer is used"
        );
    }
    let first = rows
        .iter()
        .filter(|row| answers[&(row.context[0], row.style)] == row.reply);
    Entries::collect(first.map(|row| Row {
        context: vec![row.context[0], &wholes[row.context[0]]],
        ..*row
    }))
}

struct Text {
    ngrams: Sparse,
    /// Each topic's rarity in the FAQ.
    topics: Sparse,
    words: Vec<Word>,
}

struct Word {
    stem: u32,
    topics: Vec<u32>,
    /// From 0 to 1, by its rarity.
    weight: f32,
}

impl Text {
    /// The share of its words that `other` has, or has a synonym of. The 0.3 discounts a text of
    /// only common words.
    fn found_in(&self, other: &Self) -> f32 {
        let found = |word: &&Word| {
            other.ngrams.get(word.stem).is_some()
                || word
                    .topics
                    .iter()
                    .any(|&topic| other.topics.get(topic).is_some())
        };
        let weight: f32 = self
            .words
            .iter()
            .filter(found)
            .map(|word| word.weight)
            .sum();
        weight / self.words.iter().fold(0.3, |sum, word| sum + word.weight)
    }
}

/// What is worked out from an FAQ's texts when it is first asked.
pub struct Faq {
    /// How many of the texts touch each topic.
    counts: HashMap<u32, f32>,
    texts: Vec<Text>,
    highest_idf: f32,
}

impl Faq {
    pub fn new(index: &Index) -> Self {
        let (turns, mut counts) = (&index.entries.turns, HashMap::new());
        for text in turns {
            let touched: BTreeSet<_> = topics(&text.split(' ').collect::<Vec<_>>())
                .into_iter()
                .flatten()
                .collect();
            touched
                .into_iter()
                .for_each(|topic| *counts.entry(topic).or_default() += 1.0);
        }
        let highest_idf = (0..BUCKETS as u32)
            .map(|dimension| index.space.idf(dimension))
            .fold(2.0, f32::max);
        let mut faq = Self {
            counts,
            texts: Vec::new(),
            highest_idf,
        };
        faq.texts = turns.iter().map(|text| faq.read(index, text)).collect();
        faq
    }

    fn read(&self, index: &Index, text: &str) -> Text {
        let words: Vec<_> = text.split(' ').collect();
        let word = |(stem, topics)| Word {
            stem,
            topics,
            weight: ((index.space.idf(stem) - 1.0) / (self.highest_idf - 1.0)).powi(2),
        };
        let words: Vec<_> = words
            .iter()
            .copied()
            .map(stem)
            .zip(topics(&words))
            .map(word)
            .collect();
        // The floor keeps the rarities of a ten-row sheet like those of a long one.
        let total = (index.entries.turns.len() as f32).max(120.0);
        let rarity = |&topic| {
            (
                topic,
                (total / (2.0 + self.counts.get(&topic).unwrap_or(&0.0))).ln() + 0.5,
            )
        };
        let touched: BTreeSet<_> = words.iter().flat_map(|word| &word.topics).collect();
        Text {
            ngrams: index.space.ngrams(text),
            topics: Sparse(touched.into_iter().map(rarity).collect()),
            words,
        }
    }

    fn signals(&self, index: &Index, asked: &Text, record: &[u8], row: &Context) -> [f32; 5] {
        let [question, whole] = [0, 1].map(|part| &self.texts[row.turns[part] as usize]);
        let compared = index.space.compare(
            [record, index.graph.turns.record(row.turns[1])],
            [&asked.ngrams, &whole.ngrams],
        );
        [
            compared.meaning,
            compared.wording.unwrap_or_default(),
            asked.found_in(whole),
            question.found_in(asked),
            // The share of the row's topics that were asked about, discounted if they are few or common.
            asked.topics.dot(&question.topics) / (question.topics.dot(&question.topics) + 9.0),
        ]
    }

    /// The likeliest of `rows`, and its score. Two answers that fit alike both score low.
    pub fn best<'a>(
        &self,
        index: &Index,
        question: &str,
        record: &[u8],
        rows: impl Iterator<Item = &'a Context>,
    ) -> Option<(&'a Context, f32)> {
        let asked = self.read(index, question);
        let logit = |row: &'a Context| {
            let signals = self.signals(index, &asked, record, row);
            // A question asked in its own words is sure, however like its neighbours it is.
            let sure = if *index.entries.turns[row.turns[0] as usize] == *question {
                30.0
            } else {
                0.0
            };
            (
                row,
                signals
                    .iter()
                    .zip(WEIGHTS)
                    .fold(sure, |sum, (signal, weight)| sum + signal * weight),
            )
        };
        let logits: Vec<_> = rows.map(logit).collect();
        let &(best, top) = logits.iter().min_by(|a, b| b.1.total_cmp(&a.1))?;
        let rivals = logits
            .iter()
            .filter(|(row, _)| row.replies[0].text != best.replies[0].text)
            .map(|(_, logit)| logit);
        let odds: f32 = rivals
            .chain([&NO_ANSWER])
            .map(|logit| (logit - top).exp())
            .sum();
        Some((best, (1.0 + odds).powi(-STRICTNESS)))
    }
}
