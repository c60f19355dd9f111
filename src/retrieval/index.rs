//! Builds an index of a corpus's contexts.

use super::{
    entries::{self, Entries, Reply},
    graph::Graph,
    method::Method,
    records::{self, Turns},
    space::Space,
};
use crate::{
    dialogue::{Dialogue, HANDED_OFF},
    model::Embedder,
};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// What a corpus is, and so what may be done with its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IndexKind {
    /// Chat as format 1 stored it, with every reply that any customer got.
    #[serde(rename = "private")]
    Unscreened,
    /// Private chat. Its replies may be said to anyone, and its contexts are never shown.
    Screened,
    Public,
    /// The starter's own, which is public.
    Starter,
    /// Answers word for word.
    Faq,
}

impl IndexKind {
    /// Of an index of these dialogues.
    pub fn of_chat<'a>(dialogues: impl IntoIterator<Item = &'a Dialogue>) -> Self {
        if dialogues.into_iter().any(Dialogue::is_private) {
            Self::Screened
        } else {
            Self::Public
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexSettings {
    /// A hub id, or a folder's full path.
    pub embedder: String,
    pub method: Method,
    pub history_turns: usize,
    pub kind: IndexKind,
}

impl IndexSettings {
    /// The least score at which a match is used.
    pub fn min_score(&self) -> f32 {
        match self.kind {
            // The starter's generator repeats whatever it is given, so a loose match costs it more.
            IndexKind::Starter => 0.45,
            // An FAQ's score is the probability that the row is the answer.
            IndexKind::Faq => 0.85,
            _ => self.method.min_score(),
        }
    }

    /// Customers' questions are told apart best by vectors that are centred and barely whitened.
    fn shrinkage(&self) -> f64 {
        match self.kind {
            IndexKind::Faq | IndexKind::Screened => 10.0,
            _ => 0.1,
        }
    }

    fn window(&self) -> usize {
        match (self.kind, self.method) {
            // A question, and the same with its answer.
            (IndexKind::Faq, _) => 2,
            (_, Method::LastTurn) => 1,
            _ => self.history_turns,
        }
    }

    pub(super) fn turns(&self, records: Vec<u8>, entries: &Entries) -> Turns {
        Turns {
            record_len: records.len() / entries.turns.len().max(1),
            records: records.into(),
            window: self.window(),
            method: self.method,
        }
    }
}

pub struct Index {
    pub settings: IndexSettings,
    pub(crate) entries: Entries,
    pub(crate) space: Space,
    pub(crate) graph: Graph,
}

impl Index {
    /// With `repeatable` the same corpus gives the same graph, at the cost of using one thread for it.
    pub fn build<'a>(
        dialogues: impl IntoIterator<Item = &'a Dialogue>,
        settings: IndexSettings,
        embedder: &dyn Embedder,
        repeatable: bool,
    ) -> Result<Self> {
        let rows = dialogues
            .into_iter()
            .flat_map(|dialogue| entries::rows(dialogue, settings.window()));
        let entries = Entries::collect(rows);
        Self::of(entries, settings, embedder, repeatable)
    }

    pub(crate) fn of(
        entries: Entries,
        settings: IndexSettings,
        embedder: &dyn Embedder,
        repeatable: bool,
    ) -> Result<Self> {
        ensure!(
            !entries.contexts.is_empty(),
            "the corpus has no reply to index"
        );
        let texts: Vec<&str> = entries.turns.iter().map(|text| &**text).collect();
        let space = match settings.method {
            Method::Tuned => Space::fit(&texts, settings.shrinkage(), embedder)?,
            Method::Paper | Method::LastTurn => Space::Plain,
        };
        let turns = settings.turns(space.all_records(&texts, embedder)?, &entries);
        let graph = Graph::build(turns, entries.context_turns(), repeatable)?;
        Ok(Self {
            settings,
            entries,
            space,
            graph,
        })
    }

    /// The same contexts under another method, unless this index has kept too few of their turns.
    pub fn with_method(&self, method: Method, embedder: &dyn Embedder) -> Result<Option<Self>> {
        let settings = IndexSettings {
            method,
            ..self.settings.clone()
        };
        (settings.window() <= self.settings.window())
            .then(|| {
                Self::of(
                    Entries::collect(self.entries.rows(settings.window())),
                    settings,
                    embedder,
                    true,
                )
            })
            .transpose()
    }

    pub fn contexts(&self) -> usize {
        self.entries.contexts.len()
    }

    /// The fingerprints of the indexed dialogues.
    pub fn dialogues(&self) -> &[u64] {
        &self.entries.dialogues
    }

    fn entered(&self) -> impl Iterator<Item = &Reply> {
        self.entries
            .contexts
            .iter()
            .flat_map(|context| &context.replies)
            .filter(|reply| *reply.text != *HANDED_OFF)
    }

    pub fn replies(&self) -> impl Iterator<Item = &str> {
        self.entered().map(|reply| &*reply.text)
    }

    pub fn styles(&self) -> impl Iterator<Item = &str> {
        self.entered().filter_map(|reply| reply.style.as_deref())
    }

    pub fn most_frequent_reply(&self) -> &str {
        let mut counts = HashMap::new();
        self.entered()
            .for_each(|reply| *counts.entry(&*reply.text).or_insert(0) += reply.count);
        counts
            .into_iter()
            .max_by_key(|&(text, count)| (count, text))
            .map_or("", |(text, _)| text)
    }

    /// Refuses an embedder that has changed since the index was built, which would find nonsense.
    pub fn check(&self, embedder: &dyn Embedder) -> Result<()> {
        let (record, stored) = (
            self.space.records(&[&self.entries.turns[0]], embedder)?,
            self.graph.turns.record(0),
        );
        ensure!(
            record.len() == stored.len() && records::cosine(&record, stored) > 0.9,
            "the embedder {} has changed since the index was built; build it again",
            self.settings.embedder
        );
        Ok(())
    }
}
