//! `malbeot serve`

use super::flags::{Model, switch};
use crate::server;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The address and port
    #[arg(
        long,
        env = "MALBEOT_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8080"
    )]
    listen: String,
    /// For research: show prompts and private references, and let requests give their own reference
    #[arg(long, env = "MALBEOT_EXPLAIN", value_parser = switch())]
    explain: bool,
    /// Require `Authorization: Bearer KEY` on every route but /health
    #[arg(long, env = "MALBEOT_API_KEY", value_name = "KEY", hide_env_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    api_key: Option<String>,
    #[command(flatten)]
    model: Model,
}

impl Args {
    pub fn run(self) -> Result<()> {
        server::serve(
            server::Settings {
                listen: self.listen,
                explain: self.explain,
                api_key: self.api_key,
            },
            self.model.settings(),
        )
    }
}
