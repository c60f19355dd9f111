//! The training loop.

use super::{
    checkpoint::{Checkpoint, LossAt, Progress},
    optimiser::{Optimiser, schedule},
    settings::TrainSettings,
};
use crate::{
    kernels,
    model::backend::{Dropout, Torch},
    progress, storage,
};
use anyhow::{Context, Result, anyhow, bail};
use std::{
    ffi::c_long,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::{Duration, Instant},
};

use tch::Tensor;

/// The held-out loss is taken after each epoch, and within a long one at this interval of steps.
const VALIDATE_EVERY: usize = 1000;
const VALIDATION_BATCHES: usize = 64;
const KEEP_MEMORY_MS: c_long = 30_000;

/// While this is set, an interrupt clears it and the loop stops at a checkpoint. At any other time,
/// and so at a second interrupt, the process ends at once.
static CAN_PAUSE: AtomicBool = AtomicBool::new(false);

pub fn on_interrupt() {
    if !CAN_PAUSE.swap(false, SeqCst) {
        storage::remove_own_scratch();
        kernels::exit_now(130);
    }
}

/// A model with its data and its loss.
pub trait Task {
    type Example;

    fn backend(&self) -> &Torch;
    /// The model's own rates.
    fn dropout(&self) -> Dropout;
    fn steps_per_epoch(&self) -> usize;
    /// Depends only on the seed and the epoch, so that a resumed run gets the same batches.
    fn training_batches(&self, epoch: usize) -> Result<Vec<Vec<Self::Example>>>;
    fn validation_batches(&self) -> Result<Vec<Vec<Self::Example>>>;
    fn loss(&self, batch: &[Self::Example]) -> Loss;
}

pub struct Loss {
    pub mean: Tensor,
    /// How many tokens or texts it is the mean of.
    pub count: usize,
}

pub struct Trainer<'a> {
    pub settings: &'a TrainSettings,
    pub checkpoint: &'a Checkpoint,
    pub checkpoint_every: Duration,
}

impl Trainer<'_> {
    pub fn fit(
        &self,
        task: &impl Task,
        optimiser: &mut Optimiser,
        progress: &mut Progress,
    ) -> Result<()> {
        let per_epoch = task.steps_per_epoch();
        let steps = self.settings.steps(per_epoch);
        let everywhere = |chance: f32| Dropout {
            hidden: chance.into(),
            attention: chance.into(),
            activation: chance.into(),
        };
        let dropout = self.settings.dropout.map_or(task.dropout(), everywhere);
        let mut validation = task.validation_batches()?;
        validation.truncate(VALIDATION_BATCHES);

        let first = progress.losses.len();
        let bar = progress::count("training", steps).with_position(first as u64);
        bar.reset_eta();
        let (mut batches, mut saved) = (Vec::new(), Instant::now());
        let (mut examples, mut busy) = (0, Duration::ZERO);
        // Each step needs the memory that the last one freed, and the system would hand it back zeroed.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, KEEP_MEMORY_MS);
        CAN_PAUSE.store(true, SeqCst);
        for step in first..steps {
            let started = Instant::now();
            if step == first || step % per_epoch == 0 {
                batches = task.training_batches(step / per_epoch)?;
            }
            let batch = &batches[step % per_epoch];
            tch::manual_seed(
                (self.settings.examples.split.seed as i64)
                    .wrapping_mul(1_000_003)
                    .wrapping_add(step as i64),
            );
            task.backend().dropout.set(dropout);
            let loss = task.loss(batch).mean;
            let value = loss.double_value(&[]) as f32;
            let rate = self.settings.peak_rate() * schedule(step, steps);
            let outcome = match value.is_finite() {
                true => optimiser
                    .gradients(task.backend(), &loss)
                    .and_then(|gradients| {
                        optimiser.step(&gradients, step, rate, self.settings.weight_decay())
                    }),
                false => Err(anyhow!("the loss is NaN or infinite")),
            };
            outcome.with_context(|| diverged(step))?;
            progress.losses.push(value);
            examples += batch.len();
            busy += started.elapsed();

            let done = step + 1;
            let recent = &progress.losses[step.saturating_sub(49)..];
            let mean = recent.iter().sum::<f32>() / recent.len() as f32;
            bar.set_message(format!(
                "(loss {mean:.3}, {:.1} examples/s)",
                examples as f64 / busy.as_secs_f64()
            ));
            bar.inc(1);
            if !validation.is_empty()
                && (done % per_epoch.min(VALIDATE_EVERY) == 0 || done == steps)
            {
                let loss = validate(task, &validation).with_context(|| diverged(step))?;
                bar.suspend(|| {
                    tracing::info!("step {done} of {steps}: loss {mean:.3}, held out {loss:.3}")
                });
                if progress
                    .best_validation()
                    .is_none_or(|best| loss < best.loss)
                {
                    progress.best = optimiser.snapshot();
                }
                progress.validations.push(LossAt { step: done, loss });
            }
            let interrupted = !CAN_PAUSE.load(SeqCst);
            if interrupted || done == steps || saved.elapsed() >= self.checkpoint_every {
                self.checkpoint.save(progress, optimiser)?;
                saved = Instant::now();
            }
            if interrupted {
                bail!(
                    "interrupted after step {done} of {steps}; run the same command with --resume to go on"
                );
            }
        }
        CAN_PAUSE.store(false, SeqCst);
        if examples > 0 {
            tracing::info!(
                "trained on {examples} examples at {:.2} examples/s",
                examples as f64 / busy.as_secs_f64()
            );
        }
        Ok(())
    }
}

fn diverged(step: usize) -> String {
    format!(
        "training stopped at step {}; try a lower --learning-rate, or --precision f32",
        step + 1
    )
}

/// The mean loss over the batches, with dropout off.
fn validate<T: Task>(task: &T, batches: &[Vec<T::Example>]) -> Result<f32> {
    task.backend().dropout.set(Dropout::default());
    let (mut sum, mut count) = (0.0, 0.0);
    for batch in batches {
        let loss = tch::no_grad(|| task.loss(batch));
        sum += loss.mean.double_value(&[]) * loss.count as f64;
        count += loss.count as f64;
    }
    Some((sum / count) as f32)
        .filter(|loss| loss.is_finite())
        .context("the held-out loss is NaN or infinite")
}
