//! `malbeot train`

use super::flags::{Corpus, Output};
use crate::{
    model::Runtime,
    train::{self, Run, Settings},
};
use anyhow::Result;
use std::{
    io::{self, Write},
    time::Duration,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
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
        let (out, every) = (&self.output.out, Duration::from_secs(self.checkpoint_every));
        let run = Run::new(
            &self.settings,
            self.runtime,
            out,
            [self.output.force, self.resume],
            every,
        )?;
        ctrlc::set_handler(train::on_interrupt)?;
        let (dialogues, summary) = self.corpus.read()?;
        let samples = run.train(&dialogues, &summary)?;
        let mut stdout = io::stdout().lock();
        for sample in samples.iter().take(5) {
            writeln!(
                stdout,
                "user> {}\n bot> {}\n",
                sample.history.last().map_or("", String::as_str),
                sample.reply
            )?;
        }
        let report = out.join(train::REPORT);
        Ok(writeln!(
            stdout,
            "The report is {}. Serve the model with:\n\n  malbeot serve --model {}",
            report.display(),
            super::quoted(out)
        )?)
    }
}
