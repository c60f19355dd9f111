//! The paper's mining: for a reply R, another reply R* that says much the same.

use super::{
    graph::Graph,
    method::Method,
    records::{Turns, cosine},
    space::Space,
};
use crate::{kernels, model::Embedder, progress};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

/// The paper's least cosine.
pub const MINING_THRESHOLD: f32 = 0.85;

/// What became of the most similar reply: kept, or stopped by one of the paper's three filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mining<'a> {
    Kept(&'a str),
    NotSimilar,
    OtherLength,
    OtherType,
}

impl<'a> Mining<'a> {
    fn judge(reply: &str, candidate: &'a str, similar: bool) -> Self {
        let [a, b] = [reply, candidate].map(|text| text.chars().count());
        let asks = |text: &str| text.contains(['?', '？']);
        match () {
            () if !similar => Self::NotSimilar,
            () if a > 2 * b || b > 2 * a => Self::OtherLength,
            () if asks(reply) != asks(candidate) => Self::OtherType,
            () => Self::Kept(candidate),
        }
    }

    pub fn kept(self) -> Option<&'a str> {
        if let Self::Kept(reference) = self {
            Some(reference)
        } else {
            None
        }
    }
}

/// An HNSW graph of the distinct replies that may serve as references.
pub struct Miner<'a> {
    pool: Vec<&'a str>,
    graph: Graph,
}

impl<'a> Miner<'a> {
    pub fn new(pool: impl Iterator<Item = &'a str>, embedder: &dyn Embedder) -> Result<Self> {
        let mut seen = BTreeSet::new();
        let pool: Vec<_> = pool.filter(|reply| seen.insert(*reply)).collect();
        ensure!(!pool.is_empty(), "there is no reply to mine from");
        let records = Space::Plain.all_records(&pool, embedder)?;
        let turns = Turns {
            record_len: records.len() / pool.len(),
            records: records.into(),
            window: 1,
            method: Method::LastTurn,
        };
        let numbers: Vec<u32> = (0..pool.len() as u32).collect();
        Ok(Self {
            graph: Graph::build(turns, numbers.chunks(1), true)?,
            pool,
        })
    }

    /// A reply's own text is never its reference.
    pub fn mine(
        &self,
        replies: &[&str],
        threshold: f32,
        embedder: &dyn Embedder,
    ) -> Result<Vec<Mining<'a>>> {
        let (mut mined, bar) = (Vec::new(), progress::count("mining", replies.len()));
        for replies in replies.chunks(1024) {
            let records = Space::Plain.records(replies, embedder)?;
            let work: Vec<_> = replies
                .iter()
                .zip(records.chunks(self.graph.turns.record_len))
                .collect();
            mined.extend(kernels::map(&work, |&(&reply, record)| {
                let other = self
                    .graph
                    .nearest(record, 2)
                    .into_iter()
                    .find(|&found| self.pool[found] != reply);
                other.map_or(Mining::NotSimilar, |found| {
                    Mining::judge(
                        reply,
                        self.pool[found],
                        cosine(record, self.graph.turns.record(found as u32)) >= threshold,
                    )
                })
            }));
            bar.inc(replies.len() as u64);
        }
        Ok(mined)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Texts that start alike are alike.
    struct ByFirstLetter;

    impl Embedder for ByFirstLetter {
        fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
            Ok(texts
                .iter()
                .map(|text| {
                    ('a'..='d')
                        .map(|c| f32::from(text.starts_with(c)))
                        .collect()
                })
                .collect())
        }
    }

    #[test]
    fn each_filter_stops_its_own_kind_and_a_reply_never_finds_itself() {
        let pool = [
            "a one",
            "a two",
            "b",
            "b is long",
            "c asks?",
            "c says",
            "d alone",
            "d alone",
        ];
        let miner = Miner::new(pool.into_iter(), &ByFirstLetter).unwrap();
        let mined = miner
            .mine(
                &["a one", "b", "c says", "d alone"],
                MINING_THRESHOLD,
                &ByFirstLetter,
            )
            .unwrap();
        assert_eq!(
            mined,
            [
                Mining::Kept("a two"),
                Mining::OtherLength,
                Mining::OtherType,
                Mining::NotSimilar
            ]
        );
    }
}
