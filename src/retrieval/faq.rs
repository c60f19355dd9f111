//! Matching a question with an FAQ, where a wrong answer is worse than none.
//!
//! Only the last turn counts. It is compared with each row's question, and with the question and
//! answer together, since customers often ask about a detail that only the answer names.

use super::{
    entries::{Context, Entries, Row},
    index::Index,
    ngrams::Sparse,
    search::Verdict,
    thesaurus::topics,
};
use crate::dialogue::normalise;
use std::collections::HashMap;

pub const MIN_SCORE: f32 = 0.4;
/// The two texts of a row stand in the places of a context's turns.
pub const PARTS: usize = 2;
pub const CANDIDATES: usize = 256;
/// The weight of the question alone.
const QUESTION: f32 = 2.0 / 3.0;
/// The most that a text's topics weigh, where its embedding and n-grams together weigh 1.
const TOPICS: f32 = 1.5;
/// Topics whose squared rarities add up to this weigh half of that.
const HALF_WEIGHT: f32 = 9.0;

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
    topics: Sparse,
}

/// What is worked out from an FAQ's texts when it is first asked.
pub struct Faq {
    /// How many of the texts touch each topic.
    counts: HashMap<u32, f32>,
    texts: Vec<Text>,
}

impl Faq {
    pub fn new(index: &Index) -> Self {
        let (turns, mut counts) = (&index.entries.turns, HashMap::new());
        turns
            .iter()
            .flat_map(|text| topics(text))
            .for_each(|topic| *counts.entry(topic).or_default() += 1.0);
        let mut faq = Self {
            counts,
            texts: Vec::new(),
        };
        faq.texts = turns.iter().map(|text| faq.read(index, text)).collect();
        faq
    }

    fn read(&self, index: &Index, text: &str) -> Text {
        // The floor keeps the rarities of a ten-row sheet like those of a long one.
        let total = (index.entries.turns.len() as f32).max(100.0);
        let rarity = |topic| {
            (
                topic,
                (total / (2.0 + self.counts.get(&topic).unwrap_or(&0.0))).ln() + 0.5,
            )
        };
        let rarities: Vec<_> = topics(text).into_iter().map(rarity).collect();
        let squares: f32 = rarities.iter().map(|(_, rarity)| rarity * rarity).sum();
        let scale = (TOPICS / (squares + HALF_WEIGHT)).sqrt();
        Text {
            ngrams: index.space.ngrams(text),
            topics: Sparse(
                rarities
                    .into_iter()
                    .map(|(topic, rarity)| (topic, rarity * scale))
                    .collect(),
            ),
        }
    }

    /// Topics are further dimensions of a text's vector, so a field that the thesaurus lacks loses nothing.
    pub fn judge(
        &self,
        index: &Index,
        question: &str,
        records: &[u8],
    ) -> impl Fn(&Context) -> Verdict {
        let (asked, turns) = (self.read(index, question), &index.graph.turns);
        move |row| {
            let [question, whole] = [row.turns[0], row.turns[1]].map(|turn| {
                let (text, records) = (
                    &self.texts[turn as usize],
                    [&records[..turns.record_len], turns.record(turn)],
                );
                let words = index.space.cosine(records, [&asked.ngrams, &text.ngrams]);
                let [a, b] = [&asked.topics, &text.topics];
                (words + a.dot(b)) / ((1.0 + a.dot(a)) * (1.0 + b.dot(b))).sqrt()
            });
            // A question asked in its own words is sure, however long its answer.
            let rank =
                (QUESTION * question + (1.0 - QUESTION) * whole).max(question * question.abs());
            Verdict {
                rank,
                score: rank.clamp(0.0, 1.0),
            }
        }
    }
}
