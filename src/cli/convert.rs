//! `malbeot convert`

use super::flags::Corpus;
use crate::model::Runtime;
use anyhow::Result;
use std::io::{self, BufWriter, Write};

#[derive(clap::Args)]
pub struct Args {
    /// Read as `index --faq` does: unmasked, with answers word for word
    #[arg(long, conflicts_with = "private")]
    faq: bool,
    #[command(flatten)]
    runtime: Runtime,
    #[command(flatten)]
    corpus: Corpus,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        self.corpus.options.preview = true;
        self.corpus.options.published = self.faq;
        let mut out = BufWriter::new(io::stdout().lock());
        self.corpus.stream(&self.runtime, None, &mut |dialogue| {
            Ok(writeln!(out, "{}", serde_json::to_string(&dialogue)?)?)
        })?;
        Ok(out.flush()?)
    }
}
