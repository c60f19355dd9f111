//! One run of `train`: where it writes, and whether it starts afresh or resumes.

use super::{
    checkpoint::{self, Checkpoint, Progress},
    optimiser::Optimiser,
    settings::TrainSettings,
    trainer::{Task, Trainer},
};
use crate::{model::Runtime, storage::Destination};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::{path::Path, time::Duration};

pub struct RunOptions<'a> {
    pub out: &'a Path,
    /// The files that the run may write, as [`Destination::new`] takes them.
    pub files: Vec<String>,
    /// Replace an earlier run's folder or checkpoint.
    pub force: bool,
    pub resume: bool,
    pub checkpoint_every: Duration,
}

/// A run whose destination has been checked.
pub struct Run<'a> {
    pub(super) settings: &'a TrainSettings,
    pub(super) runtime: Runtime,
    destination: Destination,
    checkpoint: Checkpoint,
    checkpoint_every: Duration,
    progress: Progress,
    is_resumed: bool,
}

impl<'a> Run<'a> {
    pub fn new(settings: &'a TrainSettings, runtime: Runtime, options: RunOptions) -> Result<Self> {
        settings.check()?;
        let destination = Destination::new(options.out, options.files, options.force)?;
        let checkpoint = Checkpoint::of(options.out);
        let resumed = match checkpoint.progress()? {
            Some(progress) if options.resume => Some(progress),
            Some(_) if !options.force => bail!(
                "{} holds an unfinished run; add --resume to go on, or --force to start over",
                checkpoint.path.display()
            ),
            _ => None,
        };
        if options.resume && resumed.is_none() {
            tracing::info!("there is no checkpoint yet, so training starts from the beginning");
        }
        Ok(Self {
            settings,
            runtime,
            destination,
            checkpoint,
            checkpoint_every: options.checkpoint_every,
            is_resumed: resumed.is_some(),
            progress: resumed.unwrap_or_default(),
        })
    }

    /// Ties the run to its training data. A checkpoint of other data or settings is an error.
    pub(super) fn bind(&mut self, data: &impl Serialize) -> Result<()> {
        let checksum = checkpoint::run_checksum(&(self.settings, data))?;
        ensure!(
            !self.is_resumed || self.progress.run == checksum,
            "{} is of a run with another corpus or other settings; repeat that command, or start over with --force and no --resume",
            self.checkpoint.path.display()
        );
        self.progress.run = checksum;
        Ok(())
    }

    /// Trains to the last step. The result's `best` holds the weights to keep.
    pub(super) fn fit(&mut self, task: &impl Task, optimiser: &mut Optimiser) -> Result<Progress> {
        let mut progress = std::mem::take(&mut self.progress);
        if self.is_resumed {
            self.checkpoint
                .restore(&mut progress, optimiser)
                .with_context(|| {
                    format!("cannot resume from {}", self.checkpoint.path.display())
                })?;
            tracing::info!("resuming after step {}", progress.losses.len());
        }
        let trainer = Trainer {
            settings: self.settings,
            checkpoint: &self.checkpoint,
            checkpoint_every: self.checkpoint_every,
        };
        trainer.fit(task, optimiser, &mut progress)?;
        if progress.best.is_empty() {
            progress.best = optimiser.snapshot();
        }
        Ok(progress)
    }

    /// Has `fill` write the model's folder, and then removes the checkpoint.
    pub(super) fn finish<T>(&self, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let value = self.destination.write(fill)?;
        self.checkpoint.remove();
        Ok(value)
    }
}
