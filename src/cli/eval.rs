//! `malbeot eval`

use super::flags::{Corpus, Model};
use crate::{
    corpus::split::SplitOptions,
    eval::{EvalOptions, Evaluator, TokenUnit, Unseen},
    retrieval::MINING_THRESHOLD,
    tokens::Morphemes,
    train::fraction,
};
use anyhow::Result;
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with each score's interval and some samples
    #[arg(long)]
    json: bool,
    /// Skip the paper's protocol and the comparison of retrieval methods
    #[arg(long)]
    served_only: bool,
    /// A model trained with `--references none`, to compare with as the paper does
    #[arg(long, value_name = "DIR")]
    baseline: Option<String>,
    /// Score whole dialogues until there are this many replies
    #[arg(long, value_name = "N", default_value_t = 5000)]
    max_replies: usize,
    /// Least cosine between a reply and its mined reference
    #[arg(long, value_name = "X", default_value_t = MINING_THRESHOLD, value_parser = fraction)]
    mining_threshold: f32,
    /// For a model with no index: how the corpus is split into an index and dialogues to score
    #[command(flatten)]
    split: SplitOptions,
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    corpus: Corpus,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (dialogues, _) = self.corpus.read(&self.model.runtime, None)?;
        let settings = self.model.settings(self.corpus.options.public);
        let baseline = self.baseline.as_deref();
        let unseen = Unseen::find(&dialogues, &settings, baseline, &self.split)?;
        let morphemes = Morphemes::load()
            .inspect_err(|error| tracing::warn!("there are no scores by morpheme: {error:#}"))
            .ok();
        let units: Vec<_> = morphemes
            .iter()
            .map(TokenUnit::Morpheme)
            .chain([TokenUnit::Word, TokenUnit::Character])
            .collect();
        let options = EvalOptions {
            mining_threshold: (!self.served_only).then_some(self.mining_threshold),
            every_method: !self.served_only,
            units: &units,
            most_replies: self.max_replies,
            split: &self.split,
            corpus: &dialogues,
        };
        let evaluation = Evaluator::start(settings, baseline, unseen.retriever.as_ref(), options)?
            .run(&unseen.dialogues)?;
        let text = if self.json {
            serde_json::to_string_pretty(&evaluation)?
        } else {
            evaluation.to_string()
        };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }
}
