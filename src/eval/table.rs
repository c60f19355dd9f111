//! Rows of replies scored side by side, with bootstrap intervals.

use super::metrics::{self, BleuCounts, Tokens};
use crate::tokens::Morphemes;
use anyhow::Result;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde::Serialize;
use std::{collections::HashMap, fmt};

const RESAMPLES: usize = 1000;
pub const COLUMNS: [&str; 7] = [
    "ROUGE-1", "ROUGE-2", "ROUGE-L", "BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4",
];

/// What counts as a token.
#[derive(Clone, Copy)]
pub enum TokenUnit<'a> {
    /// What stands between spaces.
    Word,
    /// Spaces aside.
    Character,
    Morpheme(&'a Morphemes),
}

impl TokenUnit<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::Word => "word",
            Self::Character => "character",
            Self::Morpheme(_) => "morpheme",
        }
    }

    fn split(self, text: &str) -> Result<Tokens> {
        Ok(match self {
            Self::Word => text.split_whitespace().map(String::from).collect(),
            Self::Character => text
                .chars()
                .filter(|c| !c.is_whitespace())
                .map(String::from)
                .collect(),
            Self::Morpheme(morphemes) => morphemes.split(text)?,
        })
    }
}

/// A true reply.
pub struct Truth<'a> {
    pub text: &'a str,
    /// Replies to one history have one number, and are all BLEU references for it.
    pub history: usize,
    /// Replies of one dialogue are resampled together, as they are not independent.
    pub dialogue: usize,
}

/// One way of answering: a reply for each truth.
pub struct Answers {
    pub name: &'static str,
    pub replies: Vec<String>,
    /// The percentage of the references given that came back word for word.
    pub copied: Option<f64>,
}

/// A score with its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: &'static str,
    pub rouge: [Score; 3],
    pub bleu: [Score; 4],
    pub distinct: [f64; 2],
    pub copied: Option<f64>,
}

/// The scores of the last row less those of another, on the same resamples.
#[derive(Debug, Serialize)]
pub struct Gain {
    pub over: &'static str,
    pub rouge: [Score; 3],
    pub bleu: [Score; 4],
}

#[derive(Debug, Serialize)]
pub struct ScoreTable {
    pub unit: &'static str,
    pub rows: Vec<Row>,
    pub gains: Vec<Gain>,
}

/// The sums of one dialogue, or of a sample of them.
#[derive(Clone, Copy, Default)]
struct Sums {
    replies: f64,
    rouge: [f64; 3],
    bleu: BleuCounts,
}

impl Sums {
    fn add(mut self, other: &Self) -> Self {
        self.replies += other.replies;
        self.rouge
            .iter_mut()
            .zip(other.rouge)
            .for_each(|(sum, more)| *sum += more);
        self.bleu.add(&other.bleu);
        self
    }

    fn scores(&self) -> [f64; 7] {
        let bleu = self.bleu.scores();
        std::array::from_fn(|at| {
            if at < 3 {
                self.rouge[at] / self.replies
            } else {
                bleu[at - 3]
            }
        })
    }
}

/// From the score of the whole, followed by those of the resamples.
fn interval(mut values: impl Iterator<Item = f64>) -> Score {
    let (value, mut resampled) = (values.next().unwrap_or(0.0), values.collect::<Vec<_>>());
    resampled.sort_by(f64::total_cmp);
    Score {
        value,
        low: resampled[RESAMPLES / 40],
        high: resampled[RESAMPLES - 1 - RESAMPLES / 40],
    }
}

impl ScoreTable {
    /// There must be at least one truth, and one way of answering. `others` are further replies to
    /// numbered histories.
    pub fn new(
        unit: TokenUnit,
        truths: &[Truth],
        others: &[(usize, &str)],
        answers: &[Answers],
    ) -> Result<Self> {
        let true_tokens = truths
            .iter()
            .map(|truth| unit.split(truth.text))
            .collect::<Result<Vec<_>>>()?;
        let others = others
            .iter()
            .map(|&(history, text)| Ok((history, unit.split(text)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut alternatives: HashMap<usize, Vec<&[String]>> = HashMap::new();
        let own = truths.iter().map(|truth| &truth.history).zip(&true_tokens);
        for (&history, tokens) in
            own.chain(others.iter().map(|(history, tokens)| (history, tokens)))
        {
            let known = alternatives.entry(history).or_default();
            if !known.contains(&&tokens[..]) {
                known.push(tokens);
            }
        }
        let (mut rows, mut all_samples) = (Vec::new(), Vec::new());
        for answers in answers {
            let replies = answers
                .replies
                .iter()
                .map(|reply| unit.split(reply))
                .collect::<Result<Vec<_>>>()?;
            let each =
                truths
                    .iter()
                    .zip(&true_tokens)
                    .zip(&replies)
                    .map(|((truth, tokens), reply)| {
                        let bleu = BleuCounts::new(reply, &alternatives[&truth.history]);
                        (
                            truth.dialogue,
                            Sums {
                                replies: 1.0,
                                rouge: metrics::rouge(reply, tokens),
                                bleu,
                            },
                        )
                    });
            let each: Vec<_> = each.collect();
            let dialogues = each.chunk_by(|a, b| a.0 == b.0).map(|same| {
                same.iter()
                    .fold(Sums::default(), |sum, one| sum.add(&one.1))
            });
            let samples = resample(&dialogues.collect::<Vec<_>>());
            let column = |at: usize| interval(samples.iter().map(|scores| scores[at]));
            rows.push(Row {
                name: answers.name,
                rouge: [0, 1, 2].map(column),
                bleu: [3, 4, 5, 6].map(column),
                distinct: [1, 2].map(|n| metrics::distinct(&replies, n)),
                copied: answers.copied,
            });
            all_samples.push(samples);
        }
        let last = all_samples.pop().unwrap_or_default();
        let gains = rows.iter().zip(all_samples).map(|(row, samples)| {
            let both = || last.iter().zip(&samples);
            let column = |at: usize| interval(both().map(|(last, other)| last[at] - other[at]));
            Gain {
                over: row.name,
                rouge: [0, 1, 2].map(column),
                bleu: [3, 4, 5, 6].map(column),
            }
        });
        Ok(Self {
            unit: unit.name(),
            gains: gains.collect(),
            rows,
        })
    }

    /// The header, then a line for each row and gain.
    pub fn cells(&self) -> Vec<Vec<String>> {
        let spread = |score: &Score| format!("±{:.1}", (score.high - score.low) / 2.0);
        let header = COLUMNS
            .into_iter()
            .chain(["distinct-1", "distinct-2", "copied"])
            .map(String::from);
        let rows = self.rows.iter().map(|row| {
            let scores = row
                .rouge
                .iter()
                .chain(&row.bleu)
                .map(|score| format!("{:.1} {}", score.value, spread(score)));
            let shares = row
                .distinct
                .into_iter()
                .chain(row.copied)
                .map(|share| format!("{share:.0}%"));
            [row.name.to_owned()]
                .into_iter()
                .chain(scores)
                .chain(shares)
                .collect()
        });
        let gains = self.gains.iter().map(|gain| {
            let scores = gain
                .rouge
                .iter()
                .chain(&gain.bleu)
                .map(|score| format!("{:+.1} {}", score.value, spread(score)));
            [format!("  gain over {}", gain.over)]
                .into_iter()
                .chain(scores)
                .collect()
        });
        [[format!("by {}", self.unit)]
            .into_iter()
            .chain(header)
            .collect()]
        .into_iter()
        .chain(rows)
        .chain(gains)
        .collect()
    }
}

/// The scores of all the dialogues, then of each resample. Every row gets the same resamples.
fn resample(dialogues: &[Sums]) -> Vec<[f64; 7]> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut draw = |_| {
        dialogues.iter().fold(Sums::default(), |sum, _| {
            sum.add(&dialogues[rng.random_range(0..dialogues.len())])
        })
    };
    let whole = dialogues.iter().fold(Sums::default(), Sums::add);
    [whole]
        .into_iter()
        .chain((0..RESAMPLES).map(&mut draw))
        .map(|sums| sums.scores())
        .collect()
}

impl fmt::Display for ScoreTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.cells().iter().try_for_each(|line| {
            write!(f, "{:<38}", line[0])?;
            line[1..]
                .iter()
                .try_for_each(|cell| write!(f, "{cell:>12}"))?;
            writeln!(f)
        })
    }
}
