//! A request's decoding options, checked and laid over the model's defaults.

use super::{Error, Info};
use crate::model::Decoding;
use std::{fmt::Display, ops::RangeInclusive};

/// The range of each option that does not depend on the model. The OpenAPI schema is made from it too.
pub const OPTION_RANGES: [(&str, RangeInclusive<f32>); 6] = [
    ("beams", 1.0..=16.0),
    ("temperature", 0.0..=5.0),
    ("top_p", 1e-6..=1.0),
    ("top_k", 0.0..=1e6),
    ("repetition_penalty", 0.1..=10.0),
    ("no_repeat_ngram", 0.0..=64.0),
];

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub max_tokens: Option<usize>,
    pub min_tokens: Option<usize>,
    pub beams: Option<usize>,
    pub temperature: Option<f32>,
    pub top_p: Option<f32>,
    pub top_k: Option<usize>,
    pub seed: Option<u64>,
    pub repetition_penalty: Option<f32>,
    pub no_repeat_ngram: Option<usize>,
}

pub(super) struct Resolved {
    pub decoding: Decoding,
    pub seed: u64,
}

fn within<T: PartialOrd + Display + Copy>(
    field: &'static str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<Option<T>, Error> {
    match value {
        Some(value) if !range.contains(&value) => Err(Error::Invalid {
            field,
            reason: format!(
                "must be from {} to {}, not {value}",
                range.start(),
                range.end()
            ),
        }),
        _ => Ok(value),
    }
}

impl Options {
    fn check_ranges(&self) -> Result<(), Error> {
        let count = |value: Option<usize>| value.map(|value| value as f32);
        let values = [
            count(self.beams),
            self.temperature,
            self.top_p,
            count(self.top_k),
            self.repetition_penalty,
            count(self.no_repeat_ngram),
        ];
        OPTION_RANGES
            .into_iter()
            .zip(values)
            .try_for_each(|((field, range), value)| within(field, value, range).map(drop))
    }

    pub(super) fn resolve(&self, info: &Info) -> Result<Resolved, Error> {
        let (usual, longest) = (&info.decoding, info.max_prompt_tokens - 1);
        let max_tokens = within("max_tokens", self.max_tokens, 1..=longest)?;
        let min_tokens = within(
            "min_tokens",
            self.min_tokens,
            0..=max_tokens.unwrap_or(longest),
        )?;
        self.check_ranges()?;
        let Self {
            beams,
            top_p,
            top_k,
            repetition_penalty,
            no_repeat_ngram,
            ..
        } = *self;

        // Asking for top-p or top-k is asking to sample. What a request asks for, beams or
        // sampling, turns off the other if that is only the model's default.
        let narrowed = top_p.is_some_and(|p| p < 1.0) || top_k.is_some_and(|k| k > 0);
        let implied = narrowed.then_some(if usual.temperature > 0.0 {
            usual.temperature
        } else {
            1.0
        });
        let temperature = self.temperature.or(implied);
        let (beams, temperature) =
            match (beams, temperature.filter(|&temperature| temperature > 0.0)) {
                (Some(2..), Some(_)) => {
                    let reason =
                        "cannot be above 1 when temperature, top_p or top_k ask for sampling"
                            .into();
                    return Err(Error::Invalid {
                        field: "beams",
                        reason,
                    });
                }
                (Some(beams @ 2..), None) => (beams, 0.0),
                (_, Some(temperature)) => (1, temperature),
                (beams, None) => (
                    beams.unwrap_or(usual.beams),
                    temperature.unwrap_or(usual.temperature),
                ),
            };
        let decoding = Decoding {
            max_tokens: max_tokens.unwrap_or(usual.max_tokens.max(min_tokens.unwrap_or(0))),
            min_tokens: min_tokens.unwrap_or(usual.min_tokens),
            beams,
            temperature,
            top_p: top_p.unwrap_or(usual.top_p),
            top_k: top_k.unwrap_or(usual.top_k),
            repetition_penalty: repetition_penalty.unwrap_or(usual.repetition_penalty),
            no_repeat_ngram: no_repeat_ngram.unwrap_or(usual.no_repeat_ngram),
            loop_ngram: if no_repeat_ngram.is_some() {
                0
            } else {
                usual.loop_ngram
            },
            ..usual.clone()
        };
        Ok(Resolved {
            decoding,
            seed: self.seed.unwrap_or_else(rand::random),
        })
    }
}
