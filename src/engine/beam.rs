//! Beam search, with the scores and stopping rules of transformers.

use super::{Finish, constraints::Constraints, step::StepOutcome};
use crate::{kernels, model::EarlyStopping};

pub struct Beams {
    /// The log probability of each live sequence.
    scores: Vec<f32>,
    /// Best first.
    finished: Vec<Hypothesis>,
}

struct Hypothesis {
    /// After the length penalty.
    score: f32,
    reply: Vec<u32>,
    finish: Finish,
}

/// A live sequence with one more token.
struct Candidate {
    score: f32,
    parent: usize,
    token: u32,
}

impl Beams {
    pub fn new() -> Self {
        Self {
            scores: vec![0.0],
            finished: Vec::new(),
        }
    }

    /// Extends `sequences`, given a row of logits for each.
    pub fn advance(
        &mut self,
        sequences: &mut Vec<Vec<u32>>,
        logits: &mut [&mut [f32]],
        rules: &Constraints,
    ) -> StepOutcome {
        let decoding = rules.decoding;
        let (width, length) = (decoding.beams, sequences[0].len());
        // Enough that a full set goes on even if every beam offers every end token.
        let wanted = width * (1 + rules.special.ends.len());
        let mut rows: Vec<_> = logits
            .iter_mut()
            .map(|logits| (logits, Vec::new()))
            .collect();
        kernels::for_each_mut(&mut rows, |parent, (logits, best)| {
            let total = kernels::log_sum_exp(logits);
            logits.iter_mut().for_each(|logit| *logit -= total);
            rules.apply(&sequences[parent], logits);
            let top = kernels::top_k(logits, wanted).into_iter();
            best.extend(top.map(|(token, score)| Candidate {
                score: self.scores[parent] + score,
                parent,
                token,
            }));
        });
        let mut candidates: Vec<Candidate> = rows.into_iter().flat_map(|(_, best)| best).collect();
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));

        let penalised =
            |score: f32, length: usize| score / (length as f32).powf(decoding.length_penalty);
        let mut live = Vec::new();
        for (rank, candidate) in candidates.into_iter().take(wanted).enumerate() {
            match rules.ending(&sequences[candidate.parent], candidate.token) {
                Some((reply, finish)) if rank < width => self.finished.push(Hypothesis {
                    score: penalised(candidate.score, length),
                    reply,
                    finish,
                }),
                None if live.len() < width => live.push(candidate),
                _ => {}
            }
        }
        self.finished.sort_by(|a, b| b.score.total_cmp(&a.score));
        self.finished.truncate(width);

        let done = match (live.first(), self.finished.get(width - 1)) {
            (None, _) => true,
            (_, None) => false,
            (Some(&Candidate { score: best, .. }), Some(&Hypothesis { score: worst, .. })) => {
                match decoding.early_stopping {
                    EarlyStopping::WhenFull => true,
                    EarlyStopping::Never if decoding.length_penalty > 0.0 => {
                        penalised(best, decoding.max_tokens) <= worst
                    }
                    _ => penalised(best, length) <= worst,
                }
            }
        };
        if done {
            let best = self.finished.drain(..).next();
            return best.map_or(StepOutcome::Stuck, |best| {
                StepOutcome::Done(best.reply, best.finish)
            });
        }
        *sequences = live
            .iter()
            .map(|next| [&sequences[next.parent][..], &[next.token]].concat())
            .collect();
        self.scores = live.iter().map(|next| next.score).collect();
        StepOutcome::Branched(live.into_iter().map(|next| next.parent).collect())
    }
}
