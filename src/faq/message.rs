//! Decides what a message gets: its answers, suggestions or nothing.

use super::{
    confidence,
    questions::{follow_up_topic, follow_ups, parts},
    reading::{Reading, found_in, letters},
    sheet::Faq,
    signals::WORDINGS,
    spelling::question_proper,
};
use crate::{
    dialogue::{Courtesy, Turn},
    kernels,
    model::Embedder,
};
use anyhow::Result;
use serde::Serialize;
use std::collections::HashSet;

/// Rows are suggested when a message is this likely to be about one of them, each if it has this share.
const WORTH_SUGGESTING: f32 = 0.18;
const LEAST_SUGGESTED: f32 = 0.01;
/// A part of a message is a question of its own when its best row is this likely.
const OWN_QUESTION: f32 = 0.45;
const MOST_SUGGESTIONS: usize = 3;

pub struct FaqQuery<'a> {
    /// Not empty.
    pub history: &'a [Turn],
    pub style: Option<&'a str>,
    /// The number of a row that is left out of the sheet.
    pub except: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub question: String,
    pub answer: String,
    pub probability: f32,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    /// One for each question of the message that is sure.
    pub answers: Vec<Row>,
    /// Only when there is no answer.
    pub suggestions: Vec<Row>,
    /// The rows that were judged, however unlikely; the most relevant first.
    pub nearest: Vec<Row>,
}

#[derive(Clone, Copy)]
struct Ranked {
    wording: usize,
    /// Of being the answer.
    probability: f32,
    /// The same, supposing that the sheet has the answer or the message is off its topic.
    relevance: f32,
    /// It may only be suggested.
    differs: bool,
}

impl Ranked {
    fn certain(wording: usize) -> Self {
        Self {
            wording,
            probability: 1.0,
            relevance: 1.0,
            differs: false,
        }
    }
}

/// The ways in which a message is read. Each is ranked against the sheet.
enum Readings {
    /// A row's own question, or a courtesy that the sheet has or has not.
    Settled(Option<usize>),
    Open {
        whole: String,
        parts: Vec<String>,
        follow_ups: Vec<String>,
    },
}

impl Faq {
    /// `sure` is the least probability at which a row is given as the answer.
    pub fn answer(
        &self,
        queries: &[FaqQuery],
        sure: f32,
        embedder: &dyn Embedder,
    ) -> Result<Vec<Outcome>> {
        let readings = kernels::map(queries, |query| self.readings(query.history, query.except));
        let mut texts = Vec::new();
        for (readings, query) in readings.iter().zip(queries) {
            if let Readings::Open {
                whole,
                parts,
                follow_ups,
            } = readings
            {
                texts.extend(
                    [whole]
                        .into_iter()
                        .chain(parts)
                        .chain(follow_ups)
                        .map(|text| (&**text, query.except)),
                );
            }
        }
        let records = self.index.records(
            &texts.iter().map(|(text, _)| *text).collect::<Vec<_>>(),
            embedder,
        )?;
        let work: Vec<_> = texts
            .iter()
            .zip(records.chunks(self.index.graph.turns.record_len))
            .collect();
        let mut rankings = kernels::map(&work, |((text, except), record)| {
            self.rank(text, record, *except)
        })
        .into_iter();
        let outcomes = readings.iter().zip(queries).map(|(readings, query)| {
            let mut next = |count| rankings.by_ref().take(count).collect::<Vec<_>>();
            let (whole, parts) = match readings {
                Readings::Settled(wording) => (
                    wording.map(Ranked::certain).into_iter().collect(),
                    Vec::new(),
                ),
                Readings::Open {
                    parts, follow_ups, ..
                } => {
                    let (whole, mut ranked_parts) = (next(1).concat(), next(parts.len()));
                    // `쿠폰이랑 포인트 같이 써요?` is one question if one row speaks of both.
                    if whole.first().is_some_and(|best| {
                        parts.iter().all(|part| self.speaks_of(best.wording, part))
                    }) {
                        ranked_parts.clear();
                    }
                    let topic = follow_up_topic(&query.history[query.history.len() - 1].text)
                        .unwrap_or_default();
                    (
                        self.likeliest_way(whole, next(follow_ups.len()), topic),
                        ranked_parts,
                    )
                }
            };
            self.decide(&whole, &parts, sure, query.style)
        });
        Ok(outcomes.collect())
    }

    /// Whether a wording of this one's answer has the first term of `text`.
    fn speaks_of(&self, wording: usize, text: &str) -> bool {
        let all = &self.answers[self.wordings[wording].answer].wordings;
        let has = |term: &Vec<char>| {
            all.iter()
                .take(WORDINGS)
                .chain([&wording])
                .any(|&other| found_in(term, &[self.reading(other)]) == 1.0)
        };
        Reading::of(text).terms.first().is_some_and(has)
    }

    /// The ranking of a message by itself, or of the way to complete it that finds a row about its topic.
    fn likeliest_way(
        &self,
        alone: Vec<Ranked>,
        completed: Vec<Vec<Ranked>>,
        topic: &str,
    ) -> Vec<Ranked> {
        let strength = |ranking: &Vec<Ranked>| {
            ranking
                .first()
                .map_or(0.0, |best| best.probability - f32::from(best.differs))
        };
        let on_topic = completed.into_iter().filter(|ranking| {
            ranking
                .first()
                .is_some_and(|best| self.speaks_of(best.wording, topic))
        });
        on_topic
            .chain([alone])
            .max_by(|a, b| strength(a).total_cmp(&strength(b)))
            .unwrap_or_default()
    }

    fn readings(&self, history: &[Turn], except: Option<usize>) -> Readings {
        let typed = &history[history.len() - 1].text;
        if let Some(wording) = self.retyped(typed, except) {
            return Readings::Settled(Some(wording));
        }
        let message = self.respelt(question_proper(typed));
        if let Some(kind) = Courtesy::of(typed).or(Courtesy::of(&message)) {
            let own = self.courtesies.iter().find(|(known, wording)| {
                *known == kind && kind != Courtesy::Other && Some(*wording) != except
            });
            return Readings::Settled(own.map(|(_, wording)| *wording));
        }
        let whole = question_proper(&message);
        match self
            .retyped(&message, except)
            .or(self.retyped(whole, except))
        {
            None if !letters(whole).is_empty() => Readings::Open {
                whole: whole.into(),
                parts: parts(whole)
                    .into_iter()
                    .map(|part| question_proper(part).into())
                    .collect(),
                follow_ups: follow_ups(history),
            },
            wording => Readings::Settled(wording),
        }
    }

    /// The most relevant first.
    fn rank(&self, question: &str, record: &[u8], except: Option<usize>) -> Vec<Ranked> {
        if let Some(wording) = self.retyped(question, except) {
            return vec![Ranked::certain(wording)];
        }
        let candidates = self.candidates(question, record, except);
        if let [only] = candidates
            .iter()
            .filter(|candidate| candidate.is_retyped)
            .collect::<Vec<_>>()[..]
        {
            return vec![Ranked::certain(only.wording)];
        }
        let [probabilities, relevances] = [&confidence::ANSWER, &confidence::SUGGESTION]
            .map(|network| network.probabilities(&candidates));
        let judged = candidates.iter().zip(probabilities).zip(relevances);
        let mut ranked: Vec<_> = judged
            .map(|((candidate, probability), relevance)| Ranked {
                wording: candidate.wording,
                probability,
                relevance,
                differs: candidate.differs,
            })
            .collect();
        ranked.sort_by(|a, b| b.relevance.total_cmp(&a.relevance));
        ranked
    }

    fn decide(
        &self,
        whole: &[Ranked],
        parts: &[Vec<Ranked>],
        sure: f32,
        style: Option<&str>,
    ) -> Outcome {
        let is_sure = |ranked: &Ranked| ranked.probability >= sure && !ranked.differs;
        let row = |ranked: &Ranked| Row {
            question: self.question(ranked.wording).into(),
            answer: self.answer_to(ranked.wording, style).into(),
            probability: ranked.probability,
        };
        let distinct = |all: Vec<&Ranked>| {
            let mut seen = HashSet::new();
            all.into_iter()
                .map(row)
                .filter(|row| seen.insert(row.answer.clone()))
                .collect::<Vec<_>>()
        };
        let asked: Vec<_> = parts
            .iter()
            .filter_map(|part| part.first())
            .filter(|best| best.probability >= OWN_QUESTION)
            .collect();
        let answers = match distinct(asked.clone()) {
            several if several.len() > 1 && asked.iter().all(|best| is_sure(best)) => several,
            several if several.len() > 1 => Vec::new(),
            _ => distinct(whole.iter().take(1).filter(|best| is_sure(best)).collect()),
        };
        let is_on_topic =
            whole.iter().map(|ranked| ranked.relevance).sum::<f32>() >= WORTH_SUGGESTING;
        let close = whole
            .iter()
            .filter(|ranked| is_on_topic && ranked.relevance >= LEAST_SUGGESTED);
        let mut suggestions = distinct(
            asked
                .into_iter()
                .chain(close)
                .filter(|_| answers.is_empty())
                .collect(),
        );
        suggestions.truncate(MOST_SUGGESTIONS);
        Outcome {
            nearest: whole.iter().map(row).collect(),
            answers,
            suggestions,
        }
    }
}
