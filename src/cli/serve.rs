//! `malbeot serve`

use super::flags::{Model, Public, switch};
use crate::server;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: server::ServerSettings,
    /// Write the log as JSON Lines
    #[arg(long, env = "MALBEOT_LOG_JSON", value_parser = switch())]
    pub log_json: bool,
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    audience: Public,
}

impl Args {
    pub fn run(self) -> Result<()> {
        server::serve(self.server, self.model.settings(self.audience.public))
    }
}
