//! How the likeness of single turns adds up to the likeness of two contexts.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Later turns weigh more, vectors are whitened, and character n-grams count too
    #[default]
    Tuned,
    /// The cosine of the concatenated turn vectors
    Paper,
    /// The cosine of the last turn alone
    LastTurn,
}

/// One turn in each of two contexts, counted back from the last.
#[derive(Clone, Copy)]
pub enum TurnSimilarity {
    Cosine(f32),
    OnlyFirst,
    OnlySecond,
    Neither,
}

impl TurnSimilarity {
    #[inline]
    pub fn of<A, B>(first: Option<A>, second: Option<B>, cosine: impl FnOnce(A, B) -> f32) -> Self {
        match (first, second) {
            (Some(first), Some(second)) => Self::Cosine(cosine(first, second)),
            (Some(_), None) => Self::OnlyFirst,
            (None, Some(_)) => Self::OnlySecond,
            (None, None) => Self::Neither,
        }
    }
}

impl Method {
    pub const ALL: [Self; 3] = [Self::LastTurn, Self::Paper, Self::Tuned];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tuned => "tuned",
            Self::Paper => "paper",
            Self::LastTurn => "last-turn",
        }
    }

    /// The least score at which a match becomes the reference.
    pub(super) fn min_score(self) -> f32 {
        match self {
            Self::Tuned => 0.2,
            Self::Paper | Self::LastTurn => 0.7,
        }
    }

    /// Orders contexts. For the paper's method a missing turn is a zero vector.
    pub(super) fn rank(self, turns: impl Iterator<Item = TurnSimilarity>) -> f32 {
        if self == Self::Tuned {
            // An opening is a safer guide than a context whose earlier turns are unrelated, so a
            // missing turn counts for a little more than the zero of unrelated ones.
            return weighted_mean(turns.map(|turn| match turn {
                TurnSimilarity::Cosine(cosine) => cosine,
                TurnSimilarity::OnlyFirst | TurnSimilarity::OnlySecond => 0.15,
                TurnSimilarity::Neither => 0.3,
            }));
        }
        let (mut dot, mut first, mut second) = (0.0, 0.0f32, 0.0f32);
        for turn in turns {
            match turn {
                TurnSimilarity::Cosine(cosine) => {
                    (dot, first, second) = (dot + cosine, first + 1.0, second + 1.0)
                }
                TurnSimilarity::OnlyFirst => first += 1.0,
                TurnSimilarity::OnlySecond => second += 1.0,
                TurnSimilarity::Neither => {}
            }
        }
        dot / (first * second).sqrt()
    }

    /// How sure a match is, from the agreement of the turns that both contexts have. So it does not
    /// fall when one history is shorter than the other.
    pub(super) fn score(self, turns: impl ExactSizeIterator<Item = f32>) -> f32 {
        let score = match (self, turns.len()) {
            (Self::Tuned, _) => weighted_mean(turns),
            (Self::Paper | Self::LastTurn, count) => turns.sum::<f32>() / count as f32,
        };
        score.clamp(0.0, 1.0)
    }
}

/// The last turn weighs 0.7, the one before 0.2, and each earlier one half of the next.
fn weighted_mean(values: impl Iterator<Item = f32>) -> f32 {
    let weights = [0.7]
        .into_iter()
        .chain(std::iter::successors(Some(0.2), |weight| {
            Some(weight / 2.0)
        }));
    let (sum, total) = values
        .zip(weights)
        .fold((0.0, 0.0), |(sum, total), (value, weight)| {
            (sum + value * weight, total + weight)
        });
    sum / total
}
