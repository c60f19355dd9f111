//! Checks an FAQ: against questions with their expected answers, or against its own wordings.

use crate::{
    dialogue::{Dialogue, Role, Turn, normalise},
    faq::{Faq, FaqQuery, Outcome},
    model::Embedder,
};
use anyhow::{Result, ensure};
use serde::Serialize;
use std::{collections::HashMap, fmt};

/// Stands for the answer of a question that should get none.
pub const NO_ANSWER: &str = "-";
const BATCH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Right,
    Wrong,
    Missed,
}

#[derive(Serialize)]
pub struct Checked {
    pub verdict: Verdict,
    pub question: String,
    /// Rows are named by a question of theirs.
    pub expected: Option<String>,
    pub answered: Vec<String>,
    pub suggestions: Vec<String>,
    pub probability: f32,
}

#[derive(Serialize)]
pub struct FaqReport {
    pub questions: Vec<Checked>,
    /// The sheet's own wordings were asked.
    leaves_one_out: bool,
}

struct Case<'a> {
    history: Vec<Turn>,
    /// A row's question and answer.
    expected: Option<(&'a str, &'a str)>,
    except: Option<usize>,
}

impl FaqReport {
    /// Each reply of `dialogues` is an answer of the sheet, one of its questions, or [`NO_ANSWER`].
    pub fn of_questions(
        faq: &Faq,
        dialogues: &[Dialogue],
        sure: f32,
        embedder: &dyn Embedder,
    ) -> Result<Self> {
        let mut rows = HashMap::new();
        for row in faq.rows() {
            rows.entry(normalise(row.1)).or_insert(row);
            rows.entry(row.0.into()).or_insert(row);
        }
        let cases = dialogues.iter().flat_map(|dialogue| dialogue.pairs(usize::MAX)).map(|pair| {
            let expected = rows.get(&normalise(pair.reply)).copied();
            ensure!(
                expected.is_some() || pair.reply == NO_ANSWER,
                "{:?} is neither an answer nor a question of this FAQ; leave the cell empty if no answer is expected",
                pair.reply
            );
            Ok(Case { history: pair.history.to_vec(), expected, except: None })
        });
        Self::of(faq, &cases.collect::<Result<Vec<_>>>()?, sure, embedder)
    }

    /// Asks each wording of a sheet that lacks it. An answer with no other wording should then not be found.
    pub fn leaving_one_out(faq: &Faq, sure: f32, embedder: &dyn Embedder) -> Result<Self> {
        let mut wordings: HashMap<&str, Vec<&str>> = HashMap::new();
        faq.rows()
            .for_each(|(question, answer)| wordings.entry(answer).or_default().push(question));
        let cases = faq
            .rows()
            .enumerate()
            .map(|(row, (question, answer))| Case {
                history: vec![Turn {
                    role: Role::User,
                    text: question.into(),
                }],
                expected: wordings[answer]
                    .iter()
                    .find(|other| **other != question)
                    .map(|&other| (other, answer)),
                except: Some(row),
            });
        Self::of(faq, &cases.collect::<Vec<_>>(), sure, embedder)
    }

    fn of(faq: &Faq, cases: &[Case], sure: f32, embedder: &dyn Embedder) -> Result<Self> {
        let mut questions = Vec::new();
        for cases in cases.chunks(BATCH) {
            let queries: Vec<_> = cases
                .iter()
                .map(|case| FaqQuery {
                    history: &case.history,
                    style: None,
                    except: case.except,
                })
                .collect();
            questions.extend(
                cases
                    .iter()
                    .zip(faq.answer(&queries, sure, embedder)?)
                    .map(check),
            );
        }
        Ok(Self {
            questions,
            leaves_one_out: cases.iter().any(|case| case.except.is_some()),
        })
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.questions
            .iter()
            .filter(|checked| checked.verdict == verdict)
            .count()
    }
}

fn check((case, outcome): (&Case, Outcome)) -> Checked {
    let is_expected = |answer: &str| case.expected.is_some_and(|expected| expected.1 == answer);
    Checked {
        verdict: match outcome.answers[..] {
            [] if case.expected.is_some() => Verdict::Missed,
            [] => Verdict::Right,
            _ if outcome.answers.iter().any(|row| is_expected(&row.answer)) => Verdict::Right,
            _ => Verdict::Wrong,
        },
        question: case
            .history
            .last()
            .map(|turn| turn.text.clone())
            .unwrap_or_default(),
        expected: case.expected.map(|expected| expected.0.into()),
        answered: outcome
            .answers
            .into_iter()
            .map(|row| row.question)
            .collect(),
        suggestions: outcome
            .suggestions
            .into_iter()
            .map(|row| row.question)
            .collect(),
        probability: outcome.nearest.first().map_or(0.0, |row| row.probability),
    }
}

impl fmt::Display for FaqReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for checked in &self.questions {
            let verdict = match checked.verdict {
                // Of a sheet's own wordings only those that need attention are listed.
                Verdict::Right if self.leaves_one_out => continue,
                Verdict::Right => "right",
                Verdict::Wrong if self.leaves_one_out => "confused",
                Verdict::Wrong => "wrong",
                Verdict::Missed => "missed",
            };
            writeln!(f, "{verdict:8} {}", checked.question)?;
            if checked.verdict != Verdict::Right {
                let expected = [checked.expected.clone().unwrap_or("no answer".into())];
                for (label, rows) in [
                    ("expected", &expected[..]),
                    ("answered", &checked.answered),
                    ("suggested", &checked.suggestions),
                ] {
                    rows.iter()
                        .try_for_each(|row| writeln!(f, "           {label:9} {row}"))?;
                }
            }
        }
        let [right, wrong, missed] =
            [Verdict::Right, Verdict::Wrong, Verdict::Missed].map(|verdict| self.count(verdict));
        write!(f, "{right} right, {wrong} wrong, {missed} missed")
    }
}
