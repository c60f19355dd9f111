//! All that a run needs to go on as if it had not stopped, in one file that is replaced whole.

use super::{
    optimiser::Optimiser,
    tensors::{self, StoredTensor},
};
use crate::{
    kernels,
    model::backend::{Weights, tensors::shape},
    storage,
};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    path::{Path, PathBuf},
};
use tch::Tensor;

const KEY: &str = "malbeot_checkpoint";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LossAt {
    pub step: usize,
    pub loss: f32,
}

/// How far a run has come.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// A checksum of the corpus and the settings.
    pub run: String,
    /// One for each step taken.
    pub losses: Vec<f32>,
    pub validations: Vec<LossAt>,
    /// The weights at the best validation.
    #[serde(skip)]
    pub best: Vec<Tensor>,
}

impl Progress {
    pub fn best_validation(&self) -> Option<LossAt> {
        self.validations
            .iter()
            .copied()
            .min_by(|a, b| a.loss.total_cmp(&b.loss))
    }
}

pub struct Checkpoint {
    pub path: PathBuf,
}

impl Checkpoint {
    /// The one beside a model's folder.
    pub fn of(out: &Path) -> Self {
        let folder: PathBuf = out.components().collect();
        Self {
            path: folder.with_added_extension("checkpoint"),
        }
    }

    /// What is saved, if anything is. A file that is not a checkpoint is an error.
    pub fn progress(&self) -> Result<Option<Progress>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let read = || -> Result<_> {
            let (_, header) =
                safetensors::SafeTensors::read_metadata(&kernels::map_file(&self.path)?)?;
            let note = header.metadata().as_ref().and_then(|notes| notes.get(KEY));
            Ok(serde_json::from_str(note.context("it has no progress")?)?)
        };
        read().map(Some).with_context(|| {
            format!(
                "{} is damaged, or is not a checkpoint; move it away",
                self.path.display()
            )
        })
    }

    /// Puts the saved tensors into `optimiser` and `progress`.
    pub fn restore(&self, progress: &mut Progress, optimiser: &mut Optimiser) -> Result<()> {
        let saved = Weights::from_safetensors(Box::new(kernels::map_file(&self.path)?))?;
        for (at, parameter) in optimiser.parameters.iter_mut().enumerate() {
            let shape = shape(&parameter.working);
            for (part, tensor) in parameter.tensors().into_iter().enumerate() {
                tensor
                    .shallow_clone()
                    .copy_(&saved.get(&format!("{at}.{part}"), &shape)?.tensor());
            }
            parameter.refresh();
            if !progress.validations.is_empty() {
                progress
                    .best
                    .push(saved.get(&format!("{at}.best"), &shape)?.tensor());
            }
        }
        Ok(())
    }

    pub fn save(&self, progress: &Progress, optimiser: &Optimiser) -> Result<()> {
        ensure!(
            progress.losses.iter().all(|loss| loss.is_finite()),
            "a loss is not a number"
        );
        let state = optimiser
            .parameters
            .iter()
            .enumerate()
            .flat_map(|(at, parameter)| {
                parameter
                    .tensors()
                    .into_iter()
                    .enumerate()
                    .map(move |(part, tensor)| (format!("{at}.{part}"), tensor))
            });
        let best = progress
            .best
            .iter()
            .enumerate()
            .map(|(at, tensor)| (format!("{at}.best"), tensor));
        let scratch = storage::Scratch::beside(&self.path)?;
        let partial = scratch.path().join("new");
        let stored = state
            .chain(best)
            .map(|(name, tensor)| (name, StoredTensor::new(tensor, false)));
        tensors::write(&partial, stored, (KEY, serde_json::to_string(progress)?))?;
        fs::File::open(&partial)?.sync_all()?;
        fs::rename(&partial, &self.path)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn remove(&self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Tells a run from one on other dialogues or with other settings.
pub fn run_checksum(run: &impl Serialize) -> Result<String> {
    Ok(storage::checksum(&serde_json::to_vec(run)?))
}
