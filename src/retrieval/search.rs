//! Searches an index: the graph gives candidates, which are then compared closely.

use super::{
    entries::{Context, Reply},
    index::{Index, IndexKind},
    method::{Method, TurnSimilarity},
    ngrams::Sparse,
};
use crate::{
    dialogue::{HANDED_OFF, Turn},
    kernels,
    model::{Embedder, backend::row_ranges},
};
use anyhow::Result;

/// At least this many of the graph's nearest contexts are compared closely.
const CANDIDATES: usize = 32;
const EXACT_CANDIDATES: usize = 256;
/// What a reply gains for having the style asked for, and loses for having just been said.
const STYLE_BONUS: f32 = 0.15;
const REPEAT_PENALTY: f32 = 0.05;

#[derive(Clone, Copy)]
pub struct SearchQuery<'a> {
    /// Not empty.
    pub history: &'a [Turn],
    pub style: Option<&'a str>,
    /// The fingerprint of a dialogue whose replies do not count: in training, the query's own.
    pub except: Option<u64>,
    /// Compares with every context, to learn what the graph misses.
    pub exact: bool,
}

impl<'a> SearchQuery<'a> {
    pub fn new(history: &'a [Turn], style: Option<&'a str>) -> Self {
        Self {
            history,
            style,
            except: None,
            exact: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Match {
    pub reply: String,
    /// From 0 to 1.
    pub score: f32,
    /// The turns that the reply followed, in order; none of private chat.
    pub context: Vec<String>,
}

impl Match {
    /// Staff answered this context by doing something, which a bot cannot.
    pub fn needs_staff(&self) -> bool {
        self.reply == HANDED_OFF
    }
}

impl Index {
    /// What is compared with a context's turns, the last first.
    fn texts<'a>(&self, query: &SearchQuery<'a>) -> Vec<&'a str> {
        let turns = query.history.iter().rev().map(|turn| &*turn.text);
        turns.take(self.graph.turns.window).collect()
    }

    /// The texts' vectors, one after another, as `turns.bin` stores them.
    pub fn records(&self, texts: &[&str], embedder: &dyn Embedder) -> Result<Vec<u8>> {
        self.space.records(texts, embedder)
    }

    /// The best match for each query, however weak.
    pub fn search(
        &self,
        queries: &[SearchQuery],
        embedder: &dyn Embedder,
    ) -> Result<Vec<Option<Match>>> {
        let texts: Vec<_> = queries.iter().map(|query| self.texts(query)).collect();
        let records = self.records(&texts.concat(), embedder)?;
        let ranges = row_ranges(
            texts
                .iter()
                .map(|texts| texts.len() * self.graph.turns.record_len),
        );
        let work: Vec<_> = queries.iter().zip(texts).zip(ranges).collect();
        Ok(kernels::map(&work, |((query, texts), range)| {
            self.best(query, texts, &records[range.clone()])
        }))
    }

    fn best(&self, query: &SearchQuery, texts: &[&str], records: &[u8]) -> Option<Match> {
        let count = (self.graph.ef_search() / 4).max(CANDIDATES);
        let nearest = match query.exact {
            true => self.graph.exactly_nearest(records, EXACT_CANDIDATES),
            false => self.graph.nearest(records, count),
        };
        let candidates = nearest
            .into_iter()
            .map(|number| &self.entries.contexts[number]);
        let (context, score) = self.closest(query, texts, records, candidates)?;
        let turns = context.turns.iter().rev();
        Some(Match {
            reply: self.choose(&context.replies, query)?.0.text.to_string(),
            score,
            context: turns
                .filter(|_| self.settings.kind != IndexKind::Screened)
                .map(|&turn| self.entries.turns[turn as usize].to_string())
                .collect(),
        })
    }

    /// The best of `contexts` and its score, by their exact n-grams where the graph has only sketches.
    fn closest<'a>(
        &self,
        query: &SearchQuery,
        texts: &[&str],
        records: &[u8],
        contexts: impl Iterator<Item = &'a Context>,
    ) -> Option<(&'a Context, f32)> {
        let (turns, method) = (&self.graph.turns, self.settings.method);
        let asked: Vec<_> = records
            .chunks(turns.record_len)
            .zip(texts.iter().map(|text| self.space.ngrams(text)))
            .collect();
        let judged = contexts.filter_map(|context| {
            let compare = |((record, ngrams), &turn): (&(&[u8], Sparse), &u32)| {
                let theirs = self.space.ngrams(&self.entries.turns[turn as usize]);
                self.space
                    .compare([record, turns.record(turn)], [ngrams, &theirs])
            };
            let compared: Vec<_> = asked.iter().zip(&context.turns).map(compare).collect();
            let likeness = |back: usize| {
                TurnSimilarity::of(asked.get(back), context.turns.get(back), |_, _| {
                    compared[back].cosine()
                })
            };
            let score = method.score(compared.iter().map(|turn| turn.agreement()));
            // A style is not worth a match that is too weak to be used.
            let (_, bonus) = self.choose(&context.replies, query)?;
            let bonus = if score < self.settings.min_score() {
                bonus.min(0.0)
            } else {
                bonus
            };
            Some((
                method.rank((0..turns.window).map(likeness)) + bonus,
                (context, score),
            ))
        });
        judged
            .min_by(|a, b| b.0.total_cmp(&a.0))
            .map(|(_, best)| best)
    }

    /// The reply of a context that suits the query best, and what it adds to the context's rank.
    fn choose<'a>(&self, replies: &'a [Reply], query: &SearchQuery) -> Option<(&'a Reply, f32)> {
        let chatting = self.settings.method == Method::Tuned;
        let just_said = query.history.iter().rev().nth(1).filter(|_| chatting);
        let bonus = |reply: &Reply| {
            let styled = query.style.is_some() && query.style == reply.style.as_deref();
            let repeated = just_said.is_some_and(|turn| *turn.text == *reply.text);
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
