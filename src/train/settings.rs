//! The choices that shape a training run. The defaults are the papers'.

use super::references::{Mix, ReferenceKind};
use crate::{
    corpus::split::SplitOptions,
    dialogue::HISTORY_TURNS,
    model::{EMBEDDER, STARTER, nets::rnn},
    retrieval::{MINING_THRESHOLD, Method},
};
use anyhow::{Result, ensure};
use clap::value_parser;
use serde::Serialize;
use std::path::Path;

pub const BASE: &str = "gogamza/kobart-base-v2";

/// How pairs are cut from dialogues, and references mined for them.
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct ExampleSettings {
    /// Turns of history that the model and the index see [default: the base's, or 3; 1 for an RNN]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=16))]
    pub history_turns: Option<u8>,
    /// Least cosine between a reply and its mined reference
    #[arg(long, value_name = "X", default_value_t = MINING_THRESHOLD, value_parser = fraction)]
    pub mining_threshold: f32,
    #[command(flatten)]
    #[serde(flatten)]
    pub split: SplitOptions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    #[default]
    Bart,
    Lstm,
    Mtrnn,
    /// The embedder
    Sbert,
}

#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct TrainSettings {
    /// What to train: a BART or an embedder is fine-tuned, and an LSTM or an MTRNN starts from nothing
    #[arg(long, value_enum, default_value_t)]
    pub arch: Arch,
    /// The model to start from: a hub id, a folder, a TorchScript file or `starter` [default: gogamza/kobart-base-v2; for sbert, the built-in embedder]
    #[arg(long, value_name = "ID|DIR|starter")]
    pub base: Option<String>,
    /// [default: the base's if it is a malbeot model, or the built-in one]
    #[arg(long, value_name = "ID|DIR")]
    pub embedder: Option<String>,
    /// For sbert: the embedder whose vectors the `translation` pairs are trained towards [default: the base]
    #[arg(long, value_name = "ID|DIR")]
    pub teacher: Option<String>,
    /// How the index compares histories
    #[arg(long, value_enum, default_value_t)]
    pub retrieval: Method,
    /// The references that the generator is shown: robust, paper, none, or shares such as
    /// retrieved=3,none=1 of mined, retrieved, misleading, true, random and none [default: robust; paper from the starter; none for an RNN]
    #[arg(long, value_name = "RECIPE")]
    references: Option<Mix>,
    /// [default: 3; 10 for an RNN]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    epochs: Option<u32>,
    /// Train for this many steps, however many epochs that takes
    #[arg(long, value_name = "N", conflicts_with = "epochs", value_parser = value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// [default: 16; 64 for an RNN; 128 texts for sbert]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=4096))]
    batch_size: Option<u16>,
    /// The peak rate [default: 5e-5; 5e-4 from the starter; 1e-3 for an RNN]
    #[arg(long, value_name = "X", value_parser = positive)]
    learning_rate: Option<f32>,
    /// Replaces all the model's dropout rates
    #[arg(long, value_name = "X", value_parser = fraction)]
    pub dropout: Option<f32>,
    /// Save the weights in f16, at half the size
    #[arg(long)]
    pub half: bool,
    /// An MTRNN's time constants, one for each layer [default: 3,4]
    #[arg(
        long,
        value_name = "X,X",
        value_delimiter = ',',
        allow_negative_numbers = true
    )]
    tau: Option<Vec<f32>>,
    /// An RNN's layers [default: 2]
    #[arg(long, value_name = "N")]
    layers: Option<usize>,
    /// Give an RNN the history and the reference, as a BART has them, and not the last turn alone
    #[arg(long)]
    with_context: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub examples: ExampleSettings,
}

impl TrainSettings {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.tau.is_none() || self.arch == Arch::Mtrnn,
            "--tau is for --arch mtrnn"
        );
        ensure!(
            self.teacher.is_none() || self.arch == Arch::Sbert,
            "--teacher is for --arch sbert"
        );
        if self.arch == Arch::Sbert {
            ensure!(
                self.embedder.is_none(),
                "--embedder is for a generator; name the embedder to fine-tune with --base"
            );
            ensure!(self.references.is_none(), "--references is for a generator");
            ensure!(
                self.batch_size() >= 8,
                "--batch-size must be 8 or more for --arch sbert, which compares the texts of a batch"
            );
        }
        if !self.is_rnn() {
            ensure!(
                self.layers.is_none(),
                "--layers is for --arch lstm or mtrnn"
            );
            return Ok(());
        }
        ensure!(
            self.base.is_none(),
            "--base is for --arch bart or sbert; an LSTM or an MTRNN starts from nothing"
        );
        self.rnn(0).cells().map(drop)
    }

    /// The second paper's sizes.
    pub(super) fn rnn(&self, vocab_size: usize) -> rnn::Config {
        rnn::Config {
            vocab_size,
            max_position_embeddings: 256,
            embedding_size: 256,
            hidden_size: 512,
            layers: self.layers.unwrap_or(2),
            tau: (self.arch == Arch::Mtrnn).then(|| self.tau.clone().unwrap_or(vec![3.0, 4.0])),
            dropout: 0.2,
            last_turn_only: self.is_last_turn_only(),
        }
    }

    /// Whether the prompt is the last turn alone, with no marker and no style.
    pub fn is_last_turn_only(&self) -> bool {
        self.is_rnn() && self.history_turns(HISTORY_TURNS) == 1 && !self.references().shows_any()
    }

    fn is_rnn(&self) -> bool {
        matches!(self.arch, Arch::Lstm | Arch::Mtrnn)
    }

    fn by_arch<T>(&self, transformer: T, rnn: T) -> T {
        if self.is_rnn() { rnn } else { transformer }
    }

    pub fn base(&self) -> &str {
        let usual = if self.arch == Arch::Sbert {
            EMBEDDER
        } else {
            BASE
        };
        self.base.as_deref().unwrap_or(usual)
    }

    /// The base as a model's record names it. A local path would tell of the trainer's machine.
    pub(super) fn base_to_record(&self) -> Option<String> {
        let path = Path::new(self.base());
        match path.file_name() {
            _ if self.is_rnn() => None,
            Some(name) if path.exists() => Some(name.to_string_lossy().into()),
            _ => Some(self.base().into()),
        }
    }

    pub fn embedder<'a>(&'a self, inherited: Option<&'a str>) -> &'a str {
        self.embedder.as_deref().or(inherited).unwrap_or(EMBEDDER)
    }

    pub fn history_turns(&self, inherited: usize) -> usize {
        let usual = if self.with_context {
            inherited
        } else {
            self.by_arch(inherited, 1)
        };
        self.examples.history_turns.map_or(usual, usize::from)
    }

    pub fn references(&self) -> Mix {
        let usual = match self.arch {
            // It writes too poorly by itself to gain from doubting a reference.
            Arch::Bart if self.base() == STARTER => Mix::only(ReferenceKind::Mined),
            Arch::Lstm | Arch::Mtrnn if !self.with_context => Mix::only(ReferenceKind::None),
            _ => Mix::robust(),
        };
        self.references.clone().unwrap_or(usual)
    }

    pub fn batch_size(&self) -> usize {
        let usual = if self.arch == Arch::Sbert {
            128
        } else {
            self.by_arch(16, 64)
        };
        self.batch_size.unwrap_or(usual).into()
    }

    pub fn steps(&self, per_epoch: usize) -> usize {
        self.steps.map_or(
            per_epoch * self.epochs.unwrap_or(self.by_arch(3, 10)) as usize,
            |steps| steps as usize,
        )
    }

    /// The starter is a tenth of KoBART's size, and hardly moves at KoBART's rate. The second paper's
    /// rates, 1e-5 and 1e-4, need far more data than most corpora have.
    pub fn peak_rate(&self) -> f32 {
        let bart = if self.base() == STARTER { 5e-4 } else { 5e-5 };
        self.learning_rate.unwrap_or(self.by_arch(bart, 1e-3))
    }

    /// The first paper has AdamW, and the second Adam.
    pub fn weight_decay(&self) -> f32 {
        self.by_arch(0.01, 0.0)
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
