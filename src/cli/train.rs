//! `malbeot train`

use super::flags::{Corpus, Output};
use crate::{
    model::Runtime,
    train::{self, Arch, Run, RunOptions, TrainSettings, embedder, generator},
};
use anyhow::Result;
use std::{
    io::{self, Write},
    time::Duration,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: TrainSettings,
    /// Go on from the checkpoint that the same command left
    #[arg(long)]
    resume: bool,
    /// Seconds between checkpoints
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    checkpoint_every: u64,
    #[command(flatten)]
    runtime: Runtime,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    corpus: Corpus,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let is_embedder = self.settings.arch == Arch::Sbert;
        let options = RunOptions {
            out: &self.output.out,
            files: if is_embedder {
                embedder::files()
            } else {
                generator::files()
            },
            force: self.output.force,
            resume: self.resume,
            checkpoint_every: Duration::from_secs(self.checkpoint_every),
        };
        let run = Run::new(&self.settings, self.runtime, options)?;
        ctrlc::set_handler(train::on_interrupt)?;
        if is_embedder {
            self.train_embedder(run)
        } else {
            self.train_generator(run)
        }
    }

    fn train_embedder(&self, run: Run) -> Result<()> {
        let mut sentences = Vec::new();
        let (dialogues, _) = self.corpus.read(&self.runtime, Some(&mut sentences))?;
        let outcome = run.train_embedder(&sentences, &dialogues)?;
        let loss = outcome
            .held_out_loss
            .map(|loss| format!(", to a held-out loss of {loss:.3}"));
        Ok(writeln!(
            io::stdout(),
            "Trained for {} steps{}. Use the embedder in `index` or `train` with:\n\n  --embedder {}",
            outcome.steps,
            loss.unwrap_or_default(),
            super::quoted(&self.output.out)
        )?)
    }

    fn train_generator(&self, run: Run) -> Result<()> {
        let out = &self.output.out;
        let (dialogues, summary) = self.corpus.read(&self.runtime, None)?;
        let samples = run.train_generator(&dialogues, &summary, self.corpus.options.public)?;
        let mut stdout = io::stdout().lock();
        for sample in samples.iter().take(5) {
            writeln!(
                stdout,
                "user> {}\n bot> {}\n",
                sample.history.last().map_or("(not shown)", String::as_str),
                sample.reply
            )?;
        }
        let report = out.join(generator::REPORT);
        Ok(writeln!(
            stdout,
            "The report is {}. Serve the model with:\n\n  malbeot serve --model {}",
            report.display(),
            super::quoted(out)
        )?)
    }
}
