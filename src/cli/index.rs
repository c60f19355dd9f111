//! `malbeot index`

use super::flags::{Corpus, Output};
use crate::{
    dialogue::HISTORY_TURNS,
    model::{Files, Runtime},
    retrieval::{CachedEmbedder, Index, Method, Settings, starter},
    storage::Destination,
};
use anyhow::Result;
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Args {
    /// A sentence-transformers model of the BERT or RoBERTa type
    #[arg(long, value_name = "ID|DIR", default_value = starter::EMBEDDER)]
    embedder: String,
    /// How histories are compared
    #[arg(long, value_enum, default_value_t)]
    retrieval: Method,
    /// Turns of history in each context
    #[arg(long, value_name = "N", default_value_t = HISTORY_TURNS as u8, value_parser = clap::value_parser!(u8).range(1..=16))]
    history_turns: u8,
    #[command(flatten)]
    runtime: Runtime,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    corpus: Corpus,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let destination = Destination::new(&self.output.out, Index::MANIFEST, self.output.force)?;
        let (dialogues, _) = self.corpus.read()?;
        let embedder = CachedEmbedder::load(&self.embedder, &self.runtime, CachedEmbedder::SMALL)?;
        let settings = Settings {
            embedder: Files::lasting_name(&self.embedder),
            method: self.retrieval,
            history_turns: self.history_turns.into(),
            private: true,
        };
        let index = Index::build(&dialogues, settings, &embedder, false)?;
        destination.write(|folder| index.save(folder))?;
        let out = super::quoted(&self.output.out);
        Ok(writeln!(
            io::stdout(),
            "Indexed {} contexts. Serve them with:\n\n  malbeot serve --index {out}",
            index.contexts()
        )?)
    }
}
