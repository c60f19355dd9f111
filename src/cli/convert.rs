//! `malbeot convert`

use super::flags::Corpus;
use anyhow::Result;
use std::io::{self, BufWriter, Write};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    corpus: Corpus,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        self.corpus.options.preview = true;
        let mut out = BufWriter::new(io::stdout().lock());
        self.corpus
            .stream(&mut |dialogue| Ok(writeln!(out, "{}", serde_json::to_string(&dialogue)?)?))?;
        Ok(out.flush()?)
    }
}
