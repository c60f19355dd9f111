//! Retrieval by itself, under each method: the paper's Table 5, with numbers.

use super::{Case, Evaluator, Section, table::Answers};
use crate::{
    model::Embedder,
    retrieval::{Index, Match, Method, SearchQuery},
};
use anyhow::Result;
use serde::Serialize;
use std::fmt;

/// Exact search reads the whole index for each query.
const MOST_EXACT: usize = 500;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub scores: Section,
    pub methods: Vec<Figures>,
    /// A history that the methods answer differently.
    pub example: Vec<String>,
}

/// The shares are percentages.
#[derive(Debug, Serialize)]
pub struct Figures {
    pub name: &'static str,
    /// How often the match is the one that exact search finds.
    pub recall: f64,
    /// How often it reaches the default `--min-score`.
    pub used: f64,
    pub example: String,
}

pub(super) fn search(
    index: &Index,
    embedder: &dyn Embedder,
    cases: &[Case],
    exact: bool,
) -> Result<Vec<Option<Match>>> {
    let queries = cases.iter().map(|case| SearchQuery {
        exact,
        ..SearchQuery::new(case.pair.history, case.pair.style)
    });
    index.search(&queries.collect::<Vec<_>>(), embedder)
}

pub(super) fn bare(name: &'static str, found: &[Option<Match>]) -> Answers {
    let replies = found.iter().map(|found| {
        found
            .as_ref()
            .filter(|found| !found.needs_staff())
            .map(|found| found.reply.clone())
            .unwrap_or_default()
    });
    Answers {
        name,
        replies: replies.collect(),
        copied: None,
    }
}

impl Evaluator<'_> {
    pub(super) fn compare(
        &self,
        own: &Index,
        embedder: &dyn Embedder,
        cases: &[Case],
    ) -> Result<Comparison> {
        let (mut answers, mut shares) = (Vec::new(), Vec::new());
        for method in Method::ALL {
            let is_own = method == own.settings.method;
            let other = if is_own {
                None
            } else {
                own.with_method(method, embedder)?
            };
            let Some(index) = other.as_ref().or(is_own.then_some(own)) else {
                continue;
            };
            let found = search(index, embedder, cases, false)?;
            let exact = search(index, embedder, &cases[..cases.len().min(MOST_EXACT)], true)?;
            let same = found
                .iter()
                .zip(&exact)
                .filter(|(found, exact)| found == exact)
                .count();
            let used = found
                .iter()
                .flatten()
                .filter(|found| found.score >= index.settings.min_score())
                .count();
            shares.push(
                [(same, exact.len()), (used, found.len())]
                    .map(|(part, all)| 100.0 * part as f64 / all as f64),
            );
            answers.push(bare(method.name(), &found));
        }
        let differs = |&at: &usize| {
            cases[at].pair.history.len() > 1
                && answers
                    .windows(2)
                    .all(|two| two[0].replies[at] != two[1].replies[at])
        };
        let shown = (0..cases.len()).find(differs).unwrap_or(0);
        let methods = answers
            .iter()
            .zip(shares)
            .map(|(answers, [recall, used])| Figures {
                name: answers.name,
                recall,
                used,
                example: answers.replies[shown].clone(),
            });
        Ok(Comparison {
            scores: self.section(
                "Retrieval by itself: each method's reference, scored as the reply.",
                cases,
                &answers,
            )?,
            methods: methods.collect(),
            example: cases[shown].pair.shown_history(),
        })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{:<10}{:>8}{:>8}  reference after: {}",
            "method",
            "recall",
            "used",
            self.example.join(" / ")
        )?;
        self.methods.iter().try_for_each(
            |Figures {
                 name,
                 recall,
                 used,
                 example,
             }| writeln!(f, "{name:<10}{recall:>7.1}%{used:>7.1}%  {example}"),
        )
    }
}
