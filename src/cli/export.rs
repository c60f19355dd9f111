//! `malbeot export`

use super::flags::Output;
use crate::model::{ModelFolder, files::export};
use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a hub id or `starter`
    #[arg(long, value_name = "DIR")]
    model: String,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let out = &self.output.out;
        if out.exists() {
            ensure!(
                export::is_export(out),
                "{} exists, and this command did not make it; choose another --out",
                out.display()
            );
            ensure!(
                self.output.force,
                "{} exists; add --force to replace it",
                out.display()
            );
        }
        let model = ModelFolder::open(&self.model);
        model
            .and_then(|model| export::export(&model, out))
            .with_context(|| format!("cannot export the model {}", self.model))?;
        tracing::info!(
            "wrote {}; it holds no index, so serve it with --index",
            out.display()
        );
        Ok(())
    }
}
