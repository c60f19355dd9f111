//! `malbeot index`

use super::flags::{Corpus, Output};
use crate::{
    dialogue::HISTORY_TURNS,
    faq::Faq,
    model::{EMBEDDER, Files, Runtime, load_embedder},
    retrieval::{Index, IndexKind, IndexSettings, Method, SavedEmbeddings},
    storage::Destination,
};
use anyhow::Result;
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Args {
    /// The corpus is published wording: it is not masked, and its answers are given word for word
    #[arg(long, conflicts_with_all = ["retrieval", "history_turns", "private"])]
    faq: bool,
    /// A sentence-transformers model of the BERT or RoBERTa type
    #[arg(long, value_name = "ID|DIR", default_value = EMBEDDER)]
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
    pub fn run(mut self) -> Result<()> {
        let destination = Destination::new(&self.output.out, Index::FILES, self.output.force)?;
        ctrlc::set_handler(crate::train::on_interrupt)?;
        self.corpus.options.published = self.faq;
        let (dialogues, _) = self.corpus.read(&self.runtime, None)?;
        let embedder = SavedEmbeddings::open(
            &self.output.out,
            load_embedder(&self.embedder, &self.runtime)?,
        )?;
        let name = Files::lasting_name(&self.embedder);
        let index = if self.faq {
            Faq::build_index(&dialogues, name, &embedder)?
        } else {
            let settings = IndexSettings {
                embedder: name,
                method: self.retrieval,
                history_turns: self.history_turns.into(),
                kind: IndexKind::of_chat(&dialogues),
            };
            Index::build(&dialogues, settings, &embedder, false)?
        };
        destination.write(|folder| index.save(folder).and_then(|()| embedder.save(folder)))?;
        tracing::info!("embedded {} new turns", embedder.embedded.get());
        let out = super::quoted(&self.output.out);
        Ok(writeln!(
            io::stdout(),
            "Indexed {} contexts. Serve them with:\n\n  malbeot serve --index {out}",
            index.contexts()
        )?)
    }
}
