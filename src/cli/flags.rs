//! Flags that several subcommands share.

use crate::{
    bot::{self, IndexChoice},
    corpus::{self, Extras, ReadOptions, SentenceRow, Summary},
    dialogue::Dialogue,
    model::{Runtime, STARTER, load_embedder},
    train::fraction,
};
use anyhow::{Result, anyhow};
use std::{cell::LazyCell, path::PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Corpus")]
pub struct Corpus {
    /// Files, folders or zips
    #[arg(required = true, value_name = "CORPUS")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: ReadOptions,
}

impl Corpus {
    /// Streams the dialogues, then says what was kept and skipped.
    pub fn stream(
        &self,
        runtime: &Runtime,
        sentences: Option<&mut Vec<Vec<SentenceRow>>>,
        sink: &mut dyn FnMut(Dialogue) -> Result<()>,
    ) -> Result<Summary> {
        // Always the built-in embedder, so that every command keeps the same replies.
        let embedder =
            LazyCell::new(|| load_embedder(crate::model::EMBEDDER, &runtime.with_auto_precision()));
        let embed = |texts: &[&str]| {
            embedder
                .as_ref()
                .map_err(|error| anyhow!("{error:#}"))?
                .embed(texts)
        };
        let extras = Extras {
            embed: Some(&embed),
            sentences,
        };
        let summary = corpus::read_with(&self.paths, &self.options, extras, sink)?;
        eprintln!("{}", summary.to_string().trim_end());
        Ok(summary)
    }

    pub fn read(
        &self,
        runtime: &Runtime,
        sentences: Option<&mut Vec<Vec<SentenceRow>>>,
    ) -> Result<(Vec<Dialogue>, Summary)> {
        let mut dialogues = Vec::new();
        let summary = self.stream(runtime, sentences, &mut |dialogue| {
            dialogues.push(dialogue);
            Ok(())
        })?;
        Ok((dialogues, summary))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Where to write
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
    /// Replace what this command wrote there before
    #[arg(long)]
    pub force: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct Model {
    /// A folder, a TorchScript file or a hub id
    #[arg(long, env = "MALBEOT_MODEL", value_name = "DIR|FILE.pt|HUB_ID", default_value = STARTER)]
    pub model: String,
    /// An index or an FAQ; repeat it, or part folders with a comma, for several [default: the model's own]
    #[arg(
        long,
        env = "MALBEOT_INDEX",
        value_name = "DIR",
        num_args = 1,
        value_delimiter = ','
    )]
    pub index: Vec<PathBuf>,
    /// Generate without references
    #[arg(long, env = "MALBEOT_NO_INDEX", conflicts_with = "index", value_parser = switch())]
    pub no_index: bool,
    /// The least score, from 0 to 1, at which a match becomes the reference or an FAQ's answer [default: set by the index's kind and method]
    #[arg(long, env = "MALBEOT_MIN_SCORE", value_name = "X", value_parser = fraction)]
    pub min_score: Option<f32>,
    /// What the bot says when it has nothing to say
    #[arg(long, env = "MALBEOT_FALLBACK", value_name = "TEXT", default_value = bot::FALLBACK)]
    pub fallback: String,
    /// What the bot says when a person should take over
    #[arg(long, env = "MALBEOT_HANDOFF", value_name = "TEXT", default_value = bot::HANDOFF)]
    pub handoff: String,
    /// Do not guess tokens ahead from the reference; the replies are the same
    #[arg(long, env = "MALBEOT_NO_DRAFT", value_parser = switch())]
    pub no_draft: bool,
    #[command(flatten)]
    pub runtime: Runtime,
}

/// `--public` for the commands that read no corpus.
#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct Public {
    /// Anyone may hear any reply of a model or chat index that malbeot 0.1 made
    #[arg(long, env = "MALBEOT_PUBLIC", value_parser = switch())]
    pub public: bool,
}

/// Lets a flag's variable be `1`, `true`, `yes` or `on`, and their opposites.
pub fn switch() -> clap::builder::BoolishValueParser {
    clap::builder::BoolishValueParser::new()
}

impl Model {
    pub fn settings(&self, public: bool) -> bot::BotSettings {
        let index = match self.index[..] {
            [] if self.no_index => IndexChoice::None,
            [] => IndexChoice::OfModel,
            _ => IndexChoice::Folders(self.index.clone()),
        };
        bot::BotSettings {
            min_score: self.min_score,
            fallback: self.fallback.clone(),
            handoff: self.handoff.clone(),
            public,
            drafting: !self.no_draft,
            ..bot::BotSettings::new(&self.model, index, self.runtime)
        }
    }
}
