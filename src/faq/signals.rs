//! Compares a question with the rows near it.
//!
//! Kernel ridge regression is fitted to the nearest wordings, with their answers as classes. It
//! discounts what neighbouring rows share, so the words that tell them apart decide, and each added
//! wording sharpens it.

use super::{
    differences::Comparison,
    reading::{Reading, bigrams, bigrams_at, found_in, letters_found, missing, overlap},
    sheet::Faq,
    spelling::differ_by_an_ending,
};
use crate::retrieval::ngrams::{Sparse, dimension};
use nalgebra::{DMatrix, DVector};

/// The graph gives this many wordings, the regression is fitted to the nearest of them, and this
/// many of its answers are judged.
const FROM_GRAPH: usize = 128;
const NEIGHBOURS: usize = 48;
const ANSWERS: usize = 6;
/// Of an answer's wordings, at most this many are read.
pub const WORDINGS: usize = 24;
/// A sheet of up to this many wordings keeps their cosines with each other, in at most 4 MB.
const KEEPS_COSINES: usize = 1000;
const RIDGE: f32 = 0.3;

/// An answer that may be the one asked for.
pub struct Candidate {
    /// The nearest of its wordings.
    pub wording: usize,
    /// What its probability is worked out from.
    pub signals: Vec<f32>,
    /// The question differs from it in something that matters.
    pub differs: bool,
    /// The question is its wording, but for a slip in an ending.
    pub is_retyped: bool,
}

struct Neighbour {
    wording: usize,
    answer: usize,
    /// The cosines with the question, of meaning and of wording.
    cosines: [f32; 2],
    /// That of meaning with the wording and its answer together.
    with_answer: f32,
}

fn mean(values: impl Iterator<Item = f32>) -> f32 {
    let (sum, count) = values.fold((0.0, 0.0f32), |(sum, count), value| {
        (sum + value, count + 1.0)
    });
    sum / count.max(1.0)
}

fn most(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(0.0, f32::max)
}

impl Faq {
    fn record(&self, wording: usize, turn: usize) -> &[u8] {
        self.index
            .graph
            .turns
            .record(self.context(wording).turns[turn])
    }

    fn cosines(&self, record: &[u8], ngrams: &Sparse, wording: usize) -> [f32; 2] {
        [
            self.index.space.meaning(record, self.record(wording, 0)),
            ngrams.dot(self.ngrams(wording)),
        ]
    }

    fn with_answer(&self, record: &[u8], wording: usize) -> f32 {
        let meaning = |a, b| self.index.space.meaning(a, b);
        let Some(answers) = &self.answer_records else {
            return meaning(record, self.record(wording, 1));
        };
        let (question, answer) = (
            self.record(wording, 0),
            &answers[self.wordings[wording].answer * record.len()..][..record.len()],
        );
        // The cosine with the sum of the two.
        (meaning(record, question) + meaning(record, answer))
            / (2.0 + 2.0 * meaning(question, answer)).max(1.0).sqrt()
    }

    /// The nearest first.
    fn neighbours(&self, record: &[u8], ngrams: &Sparse, except: Option<usize>) -> Vec<Neighbour> {
        let near = match self.wordings.len() {
            count @ ..=FROM_GRAPH => (0..count).collect(),
            _ => self.index.graph.nearest(
                &record.repeat(if self.answer_records.is_some() { 1 } else { 2 }),
                FROM_GRAPH,
            ),
        };
        let others = near.into_iter().filter(|&wording| Some(wording) != except);
        let mut near: Vec<_> = others
            .map(|wording| Neighbour {
                wording,
                answer: self.wordings[wording].answer,
                cosines: self.cosines(record, ngrams, wording),
                with_answer: self.with_answer(record, wording),
            })
            .collect();
        let nearness = |neighbour: &Neighbour| {
            neighbour.cosines[0].max(neighbour.with_answer) + neighbour.cosines[1]
        };
        near.sort_by(|a, b| {
            nearness(b)
                .total_cmp(&nearness(a))
                .then(a.wording.cmp(&b.wording))
        });
        near.truncate(NEIGHBOURS);
        near
    }

    fn between(&self, first: usize, second: usize) -> [f32; 2] {
        let (earlier, later) = (first.min(second), first.max(second));
        let with = |other| self.cosines(self.record(later, 0), self.ngrams(later), other);
        match self.wordings.len() {
            ..=KEEPS_COSINES => self.wordings[later]
                .cosines
                .get_or_init(|| (0..later).map(with).collect())[earlier],
            _ => with(earlier),
        }
    }

    /// The cosines of the neighbours with each other.
    fn kernels(&self, near: &[Neighbour]) -> [DMatrix<f32>; 2] {
        let mut kernels = [(); 2].map(|()| DMatrix::identity(near.len(), near.len()));
        for (row, first) in near.iter().enumerate() {
            for (column, second) in near[..row].iter().enumerate() {
                let cosines = self.between(first.wording, second.wording);
                for (kernel, cosine) in kernels.iter_mut().zip(cosines) {
                    (kernel[(row, column)], kernel[(column, row)]) = (cosine, cosine);
                }
            }
        }
        kernels
    }

    /// The share of the letters of a text's terms that `others` have. Those that are rare, in everyday
    /// chat and in the sheet, weigh more.
    fn coverage(&self, text: &Reading, others: &[&Reading]) -> f32 {
        let (mut found, mut all) = (1.0, 2.0);
        for term in &text.terms {
            for (at, is_found) in letters_found(term, others).into_iter().enumerate() {
                let pairs = bigrams_at(term, at);
                let rarities = pairs.map(|pair| {
                    self.index.space.idf(dimension(&pair)) * (1.0 - self.share_with(&pair)).powi(2)
                });
                let weight = rarities
                    .reduce(f32::min)
                    .unwrap_or_else(|| self.index.space.idf(dimension(term)));
                found += weight * f32::from(is_found == Some(true));
                all += weight * f32::from(is_found.is_some());
            }
        }
        found / all
    }

    /// `record` is the question's, as the index stores one. The wording `except` is left out of the sheet.
    pub fn candidates(
        &self,
        question: &str,
        record: &[u8],
        except: Option<usize>,
    ) -> Vec<Candidate> {
        let (asked, ngrams) = (Reading::of(question), self.index.space.ngrams(question));
        let near = self.neighbours(record, &ngrams, except);
        let kernels = self.kernels(&near);
        // Each neighbour's weight in the regression: by meaning, by wording, and by both.
        let weights = [1.0, 0.0, 0.6].map(|share| {
            let kernel = &kernels[0] * share
                + &kernels[1] * (1.0 - share)
                + DMatrix::identity(near.len(), near.len()) * RIDGE;
            let cosines = near.iter().map(|neighbour| {
                neighbour.cosines[0] * share + neighbour.cosines[1] * (1.0 - share)
            });
            let cosines = DVector::from_iterator(near.len(), cosines);
            kernel
                .cholesky()
                .map(|factors| factors.solve(&cosines))
                .unwrap_or(cosines)
        });
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (at, neighbour) in near.iter().enumerate() {
            match groups
                .iter_mut()
                .find(|group| near[group[0]].answer == neighbour.answer)
            {
                Some(group) => group.push(at),
                None => groups.push(vec![at]),
            }
        }
        // Each answer's scores: the three regressions', and its best of the three cosines.
        let mut scored: Vec<(&[usize], [f32; 6])> = groups
            .iter()
            .map(|group| {
                let [meaning, wording, both] = weights
                    .each_ref()
                    .map(|weights| group.iter().map(|&at| weights[at]).sum());
                let best =
                    |cosine: fn(&Neighbour) -> f32| most(group.iter().map(|&at| cosine(&near[at])));
                (
                    &group[..],
                    [
                        both,
                        meaning,
                        wording,
                        best(|n| n.cosines[0]),
                        best(|n| n.cosines[1]),
                        best(|n| n.with_answer),
                    ],
                )
            })
            .collect();
        scored.sort_by(|a, b| {
            (b.1[0] + b.1[3].max(b.1[5])).total_cmp(&(a.1[0] + a.1[3].max(a.1[5])))
        });

        let judge = |(place, (group, scores)): (usize, &(&[usize], [f32; 6]))| {
            let Neighbour {
                wording, answer, ..
            } = near[group[0]];
            let rest = self.answers[answer]
                .wordings
                .iter()
                .copied()
                .filter(|&other| other != wording && Some(other) != except);
            let wordings: Vec<_> = [wording]
                .into_iter()
                .chain(rest)
                .take(WORDINGS)
                .map(|wording| self.reading(wording))
                .collect();
            let (answer_text, answer_ngrams) = self.read_answer(answer);
            let new_terms = missing(&asked, &wordings);
            let rivals_terms = new_terms
                .iter()
                .filter(|term| bigrams(term).any(|pair| self.has_bigram(&pair)))
                .count();
            let differs = Comparison {
                asked: &asked,
                wordings: &wordings,
                answer: answer_text,
                names_rival: rivals_terms > 0,
            }
            .differs();
            let lead = |score: usize| {
                scores[score]
                    - most(
                        scored
                            .iter()
                            .enumerate()
                            .filter(|(other, _)| *other != place)
                            .map(|(_, (_, scores))| scores[score]),
                    )
            };
            let share_with =
                |term: &[char]| mean(wordings.iter().map(|wording| found_in(term, &[wording])));
            let (own, others): (Vec<_>, Vec<_>) = (0..near.len())
                .filter(|&at| at != group[0])
                .partition(|at| group.contains(at));
            let to_nearest = |at: &usize| kernels[0][(group[0], *at)];
            let more = [
                mean(group.iter().map(|&at| near[at].cosines[0])),
                // How alike its own wordings are, and how near another answer's come.
                mean(own.iter().map(to_nearest)),
                most(others.iter().map(to_nearest)),
                ngrams.dot(answer_ngrams),
                self.coverage(&asked, &wordings),
                self.coverage(&asked, &[&wordings[..], &[answer_text]].concat()),
                most(
                    wordings
                        .iter()
                        .map(|wording| self.coverage(wording, &[&asked])),
                ),
                most(missing(wordings[0], &[&asked]).into_iter().map(share_with)),
                overlap(&asked, wordings[0]),
                (new_terms.len() as f32).ln_1p(),
                (rivals_terms as f32).ln_1p(),
                mean(
                    wordings
                        .iter()
                        .map(|wording| f32::from(wording.is_negative != asked.is_negative)),
                ),
                f32::from(differs),
                // An embedder reads a text without spaces less well.
                (asked.letters.len() as f32 / asked.text.split(' ').count() as f32)
                    .clamp(3.0, 10.0)
                    .ln(),
                // Past these sizes more makes no difference, as only the neighbours compete.
                (wordings.len().min(8) as f32).ln(),
                (self.answers.len().min(200) as f32).ln(),
                (asked.letters.len().clamp(1, 40) as f32).ln(),
            ];
            Candidate {
                wording,
                signals: scores
                    .iter()
                    .copied()
                    .chain((0..scores.len()).map(lead))
                    .chain(more)
                    .collect(),
                differs,
                is_retyped: differ_by_an_ending(&asked, wordings[0]),
            }
        };
        scored.iter().enumerate().take(ANSWERS).map(judge).collect()
    }
}
