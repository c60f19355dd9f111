//! The training loop.

use super::{
    checkpoint::{Checkpoint, Progress},
    examples::{Batcher, Encoded, Example},
    optimiser::schedule,
    settings::Settings,
    student::Student,
};
use crate::{kernels, model::Dropout, progress};
use anyhow::{Context, Result, anyhow, bail};
use std::{
    ffi::c_long,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::{Duration, Instant},
};

/// The held-out loss is taken after each epoch, or after so many steps of a long one.
const VALIDATE_EVERY: usize = 1000;
const VALIDATION_BATCHES: usize = 64;
const KEEP_MEMORY_MS: c_long = 30_000;

/// While this is set, an interrupt clears it and the loop stops at a checkpoint. At any other time,
/// and so at a second interrupt, the process ends at once.
static CAN_PAUSE: AtomicBool = AtomicBool::new(false);

pub fn on_interrupt() {
    if !CAN_PAUSE.swap(false, SeqCst) {
        kernels::exit_now(130);
    }
}

pub struct Course<'a> {
    pub settings: &'a Settings,
    pub training: &'a [Example<'a>],
    pub held_out: &'a [Example<'a>],
    pub checkpoint: &'a Checkpoint,
    pub checkpoint_every: Duration,
}

impl Course<'_> {
    pub fn fit(
        &self,
        student: &mut Student,
        batcher: &Batcher,
        progress: &mut Progress,
    ) -> Result<()> {
        let per_epoch = self.training.len().div_ceil(batcher.size);
        let steps = self.settings.steps(per_epoch);
        let everywhere = |chance: f32| Dropout {
            hidden: chance.into(),
            attention: chance.into(),
            activation: chance.into(),
        };
        let dropout = self
            .settings
            .dropout
            .map_or(student.base.config.dropout(), everywhere);
        let mut validation = batcher.epoch(self.held_out, 0)?;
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
                batches = batcher.epoch(self.training, step / per_epoch)?;
            }
            let batch = &batches[step % per_epoch];
            tch::manual_seed(
                (batcher.seed as i64)
                    .wrapping_mul(1_000_003)
                    .wrapping_add(step as i64),
            );
            let (loss, _) = student.loss(batch, dropout);
            let value = loss.double_value(&[]) as f32;
            let rate = self.settings.peak_rate() * schedule(step, steps);
            let outcome = match value.is_finite() {
                true => student.gradients(&loss).and_then(|gradients| {
                    student
                        .optimiser
                        .step(&gradients, step, rate, self.settings.weight_decay())
                }),
                false => Err(anyhow!("the loss is NaN or infinite")),
            };
            outcome.with_context(|| diverged(step))?;
            progress.losses.push(value);
            (examples, busy) = (examples + batch.len(), busy + started.elapsed());

            let (done, recent) = (step + 1, &progress.losses[step.saturating_sub(49)..]);
            let mean = recent.iter().sum::<f32>() / recent.len() as f32;
            bar.set_message(format!(
                "(loss {mean:.3}, {:.1} examples/s)",
                examples as f64 / busy.as_secs_f64()
            ));
            bar.inc(1);
            if !validation.is_empty()
                && (done % per_epoch.min(VALIDATE_EVERY) == 0 || done == steps)
            {
                let loss = validate(student, &validation).with_context(|| diverged(step))?;
                bar.suspend(|| {
                    tracing::info!("step {done} of {steps}: loss {mean:.3}, held out {loss:.3}")
                });
                if progress
                    .best_validation()
                    .is_none_or(|(_, best)| loss < best)
                {
                    progress.best = student.snapshot();
                }
                progress.validations.push((done, loss));
            }
            let interrupted = !CAN_PAUSE.load(SeqCst);
            if interrupted || done == steps || saved.elapsed() >= self.checkpoint_every {
                self.checkpoint.save(progress, &student.optimiser)?;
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

/// The mean loss of a token.
fn validate(student: &Student, batches: &[Vec<Encoded>]) -> Result<f32> {
    let (mut sum, mut count) = (0.0, 0.0);
    for batch in batches {
        let (loss, tokens) = tch::no_grad(|| student.loss(batch, Dropout::default()));
        (sum, count) = (
            sum + loss.double_value(&[]) * tokens as f64,
            count + tokens as f64,
        );
    }
    Some((sum / count) as f32)
        .filter(|loss| loss.is_finite())
        .context("the held-out loss is NaN or infinite")
}
