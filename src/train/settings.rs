//! The choices that shape a training run. The defaults are the paper's.

use super::references::Mix;
use crate::{
    corpus::split::SplitOptions,
    retrieval::{MINING_THRESHOLD, Method},
};
use clap::value_parser;
use serde::Serialize;

pub const BASE: &str = "gogamza/kobart-base-v2";
pub const EMBEDDER: &str = "jhgan/ko-sroberta-multitask";

/// How pairs are cut from dialogues, and references mined for them.
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct ExampleSettings {
    /// Turns of history that the model and the index see [default: the base's, or 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=16))]
    pub history_turns: Option<u8>,
    /// Least cosine between a reply and its mined reference
    #[arg(long, value_name = "X", default_value_t = MINING_THRESHOLD, value_parser = fraction)]
    pub mining_threshold: f32,
    #[command(flatten)]
    #[serde(flatten)]
    pub split: SplitOptions,
}

#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct Settings {
    /// The model to start from: a hub id, a folder, a TorchScript file or `starter`
    #[arg(long, value_name = "ID|DIR|starter", default_value = BASE)]
    pub base: String,
    /// [default: the base's if it is a malbeot model, or jhgan/ko-sroberta-multitask]
    #[arg(long, value_name = "ID|DIR")]
    pub embedder: Option<String>,
    /// How the index compares histories
    #[arg(long, value_enum, default_value_t)]
    pub retrieval: Method,
    /// The references that the generator is shown: robust, paper, none, or shares such as
    /// retrieved=3,none=1 of mined, retrieved, misleading, true, random and none
    #[arg(long, value_name = "RECIPE", default_value = "robust")]
    pub references: Mix,
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=100_000))]
    pub epochs: u32,
    /// Train for this many steps, however many epochs that takes
    #[arg(long, value_name = "N", conflicts_with = "epochs", value_parser = value_parser!(u32).range(1..))]
    pub steps: Option<u32>,
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..=4096))]
    pub batch_size: u16,
    /// AdamW's peak rate [default: 5e-5, or 5e-4 from the starter]
    #[arg(long, value_name = "X", value_parser = positive)]
    pub learning_rate: Option<f32>,
    /// Replaces all the base's dropout rates
    #[arg(long, value_name = "X", value_parser = fraction)]
    pub dropout: Option<f32>,
    /// Save the weights in f16, at half the size
    #[arg(long)]
    pub half: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub examples: ExampleSettings,
}

impl Settings {
    /// The starter is a tenth of KoBART's size, and hardly moves at KoBART's rate.
    pub fn peak_rate(&self) -> f32 {
        self.learning_rate
            .unwrap_or(if self.base == crate::model::STARTER {
                5e-4
            } else {
                5e-5
            })
    }
}

pub fn fraction(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|x| (0.0..=1.0).contains(x))
        .ok_or("use a number from 0 to 1")
}

fn positive(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|x: &f32| x.is_normal() && *x > 0.0)
        .ok_or("use a number above 0")
}
