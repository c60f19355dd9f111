//! `malbeot prepare`

use super::flags::{Corpus, Output};
use crate::{
    model::EMBEDDER,
    model::Runtime,
    retrieval::CachedEmbedder,
    storage::Destination,
    train::{ExampleSettings, generator::prepare},
};
use anyhow::Result;
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Args {
    /// The sentence-transformers model that mines references
    #[arg(long, value_name = "ID|DIR", default_value = EMBEDDER)]
    embedder: String,
    #[command(flatten)]
    examples: ExampleSettings,
    #[command(flatten)]
    runtime: Runtime,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    corpus: Corpus,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let destination = Destination::new(&self.output.out, prepare::FILES, self.output.force)?;
        let (dialogues, _) = self.corpus.read(&self.runtime, None)?;
        let embedder = CachedEmbedder::load(&self.embedder, &self.runtime, CachedEmbedder::LARGE)?;
        let statistics = destination
            .write(|folder| prepare::prepare(&dialogues, &self.examples, &embedder, folder))?;
        Ok(writeln!(io::stdout(), "{statistics}")?)
    }
}
