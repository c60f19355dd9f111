//! Decides what a message gets: its answers, suggestions or nothing.

use super::{confidence, reading::letters, sheet::Faq, spelling::question_proper};
use crate::{
    dialogue::{Courtesy, Role, Turn, pattern, sentences, words::Meaning},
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
/// A message is read as at most this many questions, and a follow-up in at most this many ways.
const MOST_PARTS: usize = 4;
const MOST_REWRITES: usize = 6;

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

/// The questions of a message that has several.
fn parts(message: &str) -> Vec<&str> {
    let mut parts: Vec<_> = sentences(message)
        .into_iter()
        .flat_map(|sentence| pattern!(r"(?:^| )(?:그리고|그리구|또|글고),? ").split(sentence))
        .collect();
    if let [only] = parts[..] {
        let joint = pattern!(r"(?:\w\w(?:이?랑|[와과,])|\w[고며구],?| 및) ").find(only);
        parts = joint.map_or(Vec::new(), |joint| {
            vec![only[..joint.end()].trim_end(), &only[joint.end()..]]
        });
    }
    parts.retain(|part| Courtesy::of(part).is_none() && !Meaning::of(part).stems.is_empty());
    if (2..=MOST_PARTS).contains(&parts.len()) {
        parts
    } else {
        Vec::new()
    }
}

/// What a short follow-up such as `그럼 부전공은요?` asks about.
fn follow_up_topic(message: &str) -> Option<&str> {
    let found = pattern!(r"^(?:아 ?)?(?:(?:그럼|그러면|그리고|아니면|혹시),? ?)?(\w+?(?: \w+?)??)(?:[은는도]|이?면)(?:요|여|용)?\W*$|^(?:그럼|그러면),? ?(\w{{1,8}}?)요?\W*$").captures(message)?;
    Some(found.extract::<1>().1[0]).filter(|topic| topic.chars().count() <= 12)
}

/// The question before a follow-up, with the follow-up's topic in place of each of its words in turn.
fn follow_ups(history: &[Turn]) -> Vec<String> {
    let mut asked = history
        .iter()
        .rev()
        .filter(|turn| turn.role == Role::User)
        .map(|turn| &*turn.text);
    let (Some(topic), Some(earlier)) = (
        asked.next().and_then(follow_up_topic),
        asked.find(|text| !text.starts_with('그') || follow_up_topic(text).is_none()),
    ) else {
        return Vec::new();
    };
    let words: Vec<_> = question_proper(earlier).split(' ').collect();
    let width = topic.split(' ').count();
    let places =
        (0..words.len()).flat_map(|start| (1..=width).map(move |width| start..start + width));
    let rewrites = places.filter(|place| place.end < words.len()).map(|place| {
        let particle =
            pattern!("..(에서|에도|까지|[은는이가을를에도])$").captures(words[place.end - 1]);
        let word = topic.to_owned() + particle.map_or("", |found| found.extract::<1>().1[0]);
        [&words[..place.start], &[&*word], &words[place.end..]]
            .concat()
            .join(" ")
    });
    rewrites.take(MOST_REWRITES).collect()
}

impl Faq {
    /// The least probability at which a row is given as the answer.
    pub const SURE: f32 = 0.85;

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
                    let (whole, parts) = (next(1), next(parts.len()));
                    let strength = |ranking: &Vec<Ranked>| {
                        ranking
                            .first()
                            .map_or(0.0, |best| best.probability - f32::from(best.differs))
                    };
                    let ways = next(follow_ups.len()).into_iter().chain(whole);
                    (
                        ways.max_by(|a, b| strength(a).total_cmp(&strength(b)))
                            .unwrap_or_default(),
                        parts,
                    )
                }
            };
            self.decide(&whole, &parts, sure, query.style)
        });
        Ok(outcomes.collect())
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
