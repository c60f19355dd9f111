//! Builds an index of a corpus's contexts, and searches it.

use super::{
    entries::{Entries, Reply},
    graph::{Graph, Turns},
    method::{Likeness, Method},
    space::Space,
};
use crate::{
    dialogue::{Dialogue, Turn, window},
    kernels,
    model::Embedder,
};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// So many of the graph's nearest contexts are looked at closely.
const CANDIDATES: usize = 16;
/// What a reply gains for having the style asked for, and loses for having just been said.
const STYLE_BONUS: f32 = 0.15;
const REPEAT_PENALTY: f32 = 0.05;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// A hub id, or a folder's full path.
    pub embedder: String,
    pub method: Method,
    pub history_turns: usize,
    /// Whether its text may be shown only with `--explain`.
    pub private: bool,
}

impl Settings {
    pub(super) fn window(&self) -> usize {
        if self.method == Method::LastTurn {
            1
        } else {
            self.history_turns
        }
    }
}

pub struct Index {
    pub settings: Settings,
    pub(super) entries: Entries,
    pub(super) space: Space,
    pub(super) graph: Graph,
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// Not empty.
    pub history: &'a [Turn],
    pub style: Option<&'a str>,
    /// The fingerprint of a dialogue whose replies do not count: in training, the query's own.
    pub except: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub reply: String,
    /// From 0 to 1.
    pub score: f32,
    /// The turns that the reply followed, in order.
    pub context: Vec<String>,
}

impl Index {
    /// With `repeatable` the same corpus gives the same graph, at the cost of using one thread for it.
    pub fn build<'a>(
        dialogues: impl IntoIterator<Item = &'a Dialogue>,
        settings: Settings,
        embedder: &dyn Embedder,
        repeatable: bool,
    ) -> Result<Self> {
        let entries = Entries::collect(dialogues, settings.window());
        ensure!(
            !entries.contexts.is_empty(),
            "the corpus has no reply to index"
        );
        let texts: Vec<&str> = entries.turns.iter().map(String::as_str).collect();
        let space = if settings.method == Method::Tuned {
            Space::fit(&texts, embedder)?
        } else {
            Space::Plain
        };
        let records = space.all_records(&texts, embedder)?;
        let record_len = records.len() / texts.len();
        let turns = Turns {
            records: records.into(),
            record_len,
            window: settings.window(),
            method: settings.method,
        };
        let contexts: Vec<_> = entries
            .contexts
            .iter()
            .map(|context| &context.turns[..])
            .collect();
        let graph = Graph::build(turns, &contexts, repeatable)?;
        Ok(Self {
            settings,
            entries,
            space,
            graph,
        })
    }

    pub fn contexts(&self) -> usize {
        self.entries.contexts.len()
    }

    /// The fingerprints of the indexed dialogues.
    pub fn dialogues(&self) -> &[u64] {
        &self.entries.dialogues
    }

    pub fn replies(&self) -> impl Iterator<Item = &str> {
        self.entries
            .contexts
            .iter()
            .flat_map(|context| &context.replies)
            .map(|reply| &*reply.text)
    }

    /// Refuses an embedder that has changed since the index was built, which would find nonsense.
    pub fn check(&self, embedder: &dyn Embedder) -> Result<()> {
        let record = self.space.records(&[&self.entries.turns[0]], embedder)?;
        let same =
            record.len() == self.graph.turns().record_len && self.graph.cosine(&record, 0, 0) > 0.9;
        ensure!(
            same,
            "the embedder {} has changed since the index was built; build it again",
            self.settings.embedder
        );
        Ok(())
    }

    /// The best match for each query, however weak.
    pub fn search(&self, queries: &[Query], embedder: &dyn Embedder) -> Result<Vec<Option<Match>>> {
        let turns = self.graph.turns();
        let texts_of = |query: &Query<'_>| window(query.history, turns.window).len();
        let texts = queries
            .iter()
            .flat_map(|query| query.history.iter().rev().take(turns.window));
        let records = self
            .space
            .records(&texts.map(|turn| &*turn.text).collect::<Vec<_>>(), embedder)?;
        let ranges = crate::model::backend::row_ranges(
            queries
                .iter()
                .map(|query| texts_of(query) * turns.record_len),
        );
        let work: Vec<_> = queries.iter().zip(ranges).collect();
        Ok(kernels::map(&work, |(query, range)| {
            self.best(query, &records[range.clone()])
        }))
    }

    fn best(&self, query: &Query, records: &[u8]) -> Option<Match> {
        let (method, window) = (self.settings.method, self.settings.window());
        let asked: Vec<_> = query
            .history
            .iter()
            .rev()
            .take(window)
            .map(|turn| self.space.ngrams(&turn.text))
            .collect();
        let text = |turn: u32| &self.entries.turns[turn as usize];
        let candidates = self
            .graph
            .nearest(records, CANDIDATES)
            .into_iter()
            .filter_map(|number| {
                let context = &self.entries.contexts[number];
                let (reply, bonus) = self.choose(&context.replies, query)?;
                let cosine = |(back, (&turn, asked)): (usize, (&u32, &Option<_>))| {
                    let cosine = self.graph.cosine(records, back, turn);
                    asked
                        .as_ref()
                        .zip(self.space.ngrams(text(turn)))
                        .map_or(cosine, |(a, b)| Space::refine(cosine, a, &b))
                };
                let cosines: Vec<f32> = context
                    .turns
                    .iter()
                    .zip(&asked)
                    .enumerate()
                    .map(cosine)
                    .collect();
                let rank = method.rank((0..window).map(|back| {
                    match (back < asked.len(), back < context.turns.len()) {
                        (true, true) => Likeness::Cosine(cosines[back]),
                        (true, false) => Likeness::OnlyFirst,
                        (false, true) => Likeness::OnlySecond,
                        (false, false) => Likeness::Neither,
                    }
                }));
                Some((rank + bonus, method.score(&cosines), context, reply))
            });
        let (_, score, context, reply) = candidates.min_by(|a, b| b.0.total_cmp(&a.0))?;
        let context = context
            .turns
            .iter()
            .rev()
            .map(|&turn| text(turn).clone())
            .collect();
        Some(Match {
            reply: reply.text.clone(),
            score,
            context,
        })
    }

    /// The reply of a context that suits the query best, and what it adds to the context's rank.
    fn choose<'a>(&self, replies: &'a [Reply], query: &Query) -> Option<(&'a Reply, f32)> {
        let just_said = query
            .history
            .iter()
            .rev()
            .nth(1)
            .filter(|_| self.settings.method == Method::Tuned);
        let bonus = |reply: &Reply| {
            let styled = query.style.is_some() && query.style == reply.style.as_deref();
            let repeated = just_said.is_some_and(|turn| turn.text == reply.text);
            STYLE_BONUS * f32::from(styled) - REPEAT_PENALTY * f32::from(repeated)
        };
        let own = |reply: &Reply| {
            reply.count == 1
                && query.except == Some(self.entries.dialogues[reply.dialogue as usize])
        };
        let others = replies.iter().filter(|reply| !own(reply));
        others
            .map(|reply| (reply, bonus(reply)))
            .min_by(|a, b| b.1.total_cmp(&a.1))
    }
}
