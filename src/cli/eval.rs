//! `malbeot eval`

use super::flags::{Corpus, Model};
use crate::{
    bot::{self, Bot, IndexChoice, Retriever},
    corpus::split::{Split, SplitOptions},
    dialogue::Dialogue,
    eval::{Trial, Unit},
    model::{ModelFolder, Morphemes, Trained},
    retrieval::{self, CachedEmbedder, Index, Kind, MINING_THRESHOLD, starter},
    train::fraction,
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::HashSet,
    io::{self, Write},
};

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

fn open(name: &str) -> Result<(ModelFolder, HashSet<u64>)> {
    let model = ModelFolder::open(name).with_context(|| format!("cannot load the model {name}"))?;
    let trained = model
        .files
        .json::<Trained>(Trained::FILE)?
        .unwrap_or_default();
    Ok((model, trained.dialogues.into_iter().collect()))
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (dialogues, _) = self.corpus.read(&self.model.runtime, None)?;
        let (model, mut seen) = open(&self.model.model)?;
        if let Some(baseline) = &self.baseline {
            seen.extend(open(baseline)?.1);
        }
        let (mut held_out, retriever) = self.choose(&dialogues, &model, &seen)?;
        if let Some(retriever) = &retriever {
            let indexed: HashSet<_> = retriever.index.dialogues().iter().collect();
            held_out.retain(|dialogue| !indexed.contains(&dialogue.fingerprint()));
        }
        ensure!(
            !held_out.is_empty(),
            "the model or its index has seen every one of these dialogues; give others, or train with --holdout"
        );
        tracing::info!(
            "{} of the {} dialogues are in neither the training data nor the index",
            held_out.len(),
            dialogues.len()
        );

        // For a model that takes no reference, the index only gives rows to compare with.
        let guided = !model.takes_no_reference();
        let index = retriever
            .as_ref()
            .filter(|_| guided)
            .map_or(IndexChoice::None, |retriever| {
                IndexChoice::Built(retriever.index.clone())
            });
        let bot = Bot::start(bot::Settings {
            index,
            ..self.settings()
        })?;
        let baseline = self.baseline.as_ref().map(|name| {
            Bot::start(bot::Settings {
                public: self.corpus.options.public,
                ..bot::Settings::new(name, IndexChoice::None, self.model.runtime)
            })
        });
        let baseline = baseline.transpose()?;
        let morphemes = Morphemes::load()
            .inspect_err(|error| tracing::warn!("there are no scores by morpheme: {error:#}"))
            .ok();
        let units: Vec<_> = morphemes
            .iter()
            .map(Unit::Morpheme)
            .chain([Unit::Word, Unit::Character])
            .collect();
        let trial = Trial {
            bot: &bot,
            baseline: baseline.as_ref(),
            index: retriever
                .as_ref()
                .map(|retriever| (&*retriever.index, &*retriever.embedder as _)),
            mining_threshold: (guided && !self.served_only).then_some(self.mining_threshold),
            every_method: guided && !self.served_only,
            units: &units,
            most_replies: self.max_replies,
            other_truths: &dialogues
                .iter()
                .filter(|_| self.split.by_pair())
                .collect::<Vec<_>>(),
        };
        let evaluation = trial.run(&held_out)?;
        let text = if self.json {
            serde_json::to_string_pretty(&evaluation)?
        } else {
            evaluation.to_string()
        };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }

    fn settings(&self) -> bot::Settings {
        self.model.settings(self.corpus.options.public)
    }

    /// The dialogues to score, and the index to score them with.
    fn choose<'a>(
        &self,
        dialogues: &'a [Dialogue],
        model: &ModelFolder,
        seen: &HashSet<u64>,
    ) -> Result<(Vec<&'a Dialogue>, Option<Retriever>)> {
        let (trained, unseen): (Vec<_>, Vec<_>) = dialogues
            .iter()
            .partition(|dialogue| seen.contains(&dialogue.fingerprint()));
        let (choice, runtime) = (self.settings().index, &self.model.runtime);
        let mut retrievers = choice.load(model, runtime, CachedEmbedder::LARGE)?;
        let retriever = retrievers.pop();
        ensure!(retrievers.is_empty(), "eval scores one --index at a time");
        let (settings, embedder) = match (choice, retriever) {
            // The index that `train` ships holds the held-out dialogues too, so it is built anew.
            (IndexChoice::OfModel, Some(own)) if model.index().is_some() && !trained.is_empty() => {
                (own.index.settings.clone(), own.embedder)
            }
            (IndexChoice::OfModel, None) => {
                let name = model
                    .manifest
                    .as_ref()
                    .map_or(starter::EMBEDDER, |manifest| &manifest.embedder);
                let settings = retrieval::Settings {
                    embedder: name.into(),
                    method: Default::default(),
                    history_turns: model.history_turns(),
                    kind: Kind::of_chat(dialogues),
                };
                (
                    settings,
                    CachedEmbedder::load(name, runtime, CachedEmbedder::LARGE)?.into(),
                )
            }
            (_, retriever) => return Ok((unseen, retriever)),
        };
        let split = if trained.is_empty() {
            self.split.split(dialogues)
        } else {
            Split {
                training: trained,
                held_out: unseen,
            }
        };
        let index = Index::build(split.training, settings, &*embedder, true)?.into();
        Ok((split.held_out, Some(Retriever { index, embedder })))
    }
}
