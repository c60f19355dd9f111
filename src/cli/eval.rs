//! `malbeot eval`

use super::flags::{Corpus, Model};
use crate::{
    corpus::split::SplitOptions,
    eval::{
        EvalOptions, Evaluator, TokenUnit, Unseen,
        faq::{FaqReport, NO_ANSWER, Verdict},
    },
    faq::Faq,
    retrieval::{CachedEmbedder, Index, IndexKind, MINING_THRESHOLD},
    tokens::Morphemes,
    train::fraction,
};
use anyhow::{Result, bail, ensure};
use std::io::{self, Write};

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present("faq")))]
pub struct Args {
    /// Check the FAQ given by --index against a table of questions and their expected answers; with no table, against its own wordings
    #[arg(long, requires = "index", conflicts_with_all = ["served_only", "baseline"])]
    faq: bool,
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
    fn print(&self, report: &(impl serde::Serialize + std::fmt::Display)) -> Result<()> {
        let text = if self.json {
            serde_json::to_string_pretty(report)?
        } else {
            report.to_string()
        };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }

    fn check_faq(mut self) -> Result<()> {
        let [folder] = &self.model.index[..] else {
            bail!("eval --faq checks one --index at a time")
        };
        let index = Index::load(folder)?;
        ensure!(
            index.settings.kind == IndexKind::Faq,
            "{} is not an FAQ; build one with `index --faq`",
            folder.display()
        );
        let embedder = CachedEmbedder::load(
            &index.settings.embedder,
            &self.model.runtime,
            CachedEmbedder::SMALL,
        )?;
        index.check(&embedder)?;
        let sure = self.model.min_score.unwrap_or(index.settings.min_score());
        let faq = Faq::new(index.into());
        if self.corpus.paths.is_empty() {
            return self.print(&FaqReport::leaving_one_out(&faq, sure, &embedder)?);
        }
        (
            self.corpus.options.published,
            self.corpus.options.blank_answer,
        ) = (true, Some(NO_ANSWER));
        let (dialogues, _) = self.corpus.read(&self.model.runtime, None)?;
        let report = FaqReport::of_questions(&faq, &dialogues, sure, &embedder)?;
        self.print(&report)?;
        let wrong = report.count(Verdict::Wrong);
        ensure!(
            wrong == 0,
            "{wrong} of {} questions got a wrong answer",
            report.questions.len()
        );
        Ok(())
    }

    pub fn run(self) -> Result<()> {
        if self.faq {
            return self.check_faq();
        }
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
        self.print(&evaluation)
    }
}
