//! Turns candidates' signals into probabilities. scripts/fit_faq.py fits the weights, over many fields.

use super::signals::Candidate;
use serde::Deserialize;
use std::sync::LazyLock;

/// A network of one hidden layer, which gives the log odds of a candidate against none.
#[derive(Deserialize)]
pub struct Network {
    direct: Vec<f32>,
    bias: f32,
    hidden: Vec<Unit>,
}

#[derive(Deserialize)]
struct Unit {
    weights: Vec<f32>,
    bias: f32,
    output: f32,
}

fn parse(weights: &str) -> Network {
    serde_json::from_str(weights).expect("compiled-in weights are valid")
}

/// Here "none" is any question that the sheet cannot answer, though it be of the sheet's field.
pub static ANSWER: LazyLock<Network> =
    LazyLock::new(|| parse(include_str!("../../models/faq/answer.json")));
/// Here "none" is a message that has nothing to do with the sheet.
pub static SUGGESTION: LazyLock<Network> =
    LazyLock::new(|| parse(include_str!("../../models/faq/suggestion.json")));

impl Network {
    /// Of each candidate being the one asked for. What they leave of 1 is that of none.
    pub fn probabilities(&self, candidates: &[Candidate]) -> Vec<f32> {
        let odds: Vec<f32> = candidates
            .iter()
            .map(|candidate| {
                let dot = |weights: &[f32]| {
                    weights
                        .iter()
                        .zip(&candidate.signals)
                        .map(|(weight, signal)| weight * signal)
                        .sum::<f32>()
                };
                let hidden = self
                    .hidden
                    .iter()
                    .map(|unit| unit.output * (dot(&unit.weights) + unit.bias).tanh());
                (self.bias + dot(&self.direct) + hidden.sum::<f32>())
                    .min(30.0)
                    .exp()
            })
            .collect();
        let total = 1.0 + odds.iter().sum::<f32>();
        odds.into_iter().map(|odds| odds / total).collect()
    }
}
