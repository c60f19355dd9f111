//! Chooses the dialogues that a model may fairly be scored on, and an index that holds none of them.

use crate::{
    bot::{BotSettings, IndexChoice, Retriever},
    corpus::split::{Split, SplitOptions},
    dialogue::Dialogue,
    model::{EMBEDDER, ModelFolder, Trained},
    retrieval::{CachedEmbedder, Index, IndexKind, IndexSettings},
};
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;

pub struct Unseen<'a> {
    pub dialogues: Vec<&'a Dialogue>,
    pub retriever: Option<Retriever>,
}

/// A model, and the fingerprints of the dialogues that it has learnt.
fn open(name: &str) -> Result<(ModelFolder, HashSet<u64>)> {
    let model = ModelFolder::open(name).with_context(|| format!("cannot load the model {name}"))?;
    let trained = model
        .files
        .json::<Trained>(Trained::FILE)?
        .unwrap_or_default();
    Ok((model, trained.dialogues.into_iter().collect()))
}

impl<'a> Unseen<'a> {
    /// `split` is for a model that has seen none of `corpus` and has no index.
    pub fn find(
        corpus: &'a [Dialogue],
        settings: &BotSettings,
        baseline: Option<&str>,
        split: &SplitOptions,
    ) -> Result<Self> {
        let (model, mut learnt) = open(&settings.model)?;
        if let Some(baseline) = baseline {
            let (_, by_baseline) = open(baseline)?;
            learnt.extend(by_baseline);
        }
        let (training, held_out) = corpus
            .iter()
            .partition(|dialogue| learnt.contains(&dialogue.fingerprint()));
        let mut unseen = Self::with_index(
            corpus,
            Split { training, held_out },
            &model,
            settings,
            split,
        )?;
        if let Some(retriever) = &unseen.retriever {
            let indexed: HashSet<_> = retriever.index.dialogues().iter().collect();
            unseen
                .dialogues
                .retain(|dialogue| !indexed.contains(&dialogue.fingerprint()));
        }
        ensure!(
            !unseen.dialogues.is_empty(),
            "the model or its index has seen every one of these dialogues; give others, or train with --holdout"
        );
        tracing::info!(
            "{} of the {} dialogues are in neither the training data nor the index",
            unseen.dialogues.len(),
            corpus.len()
        );
        Ok(unseen)
    }

    fn with_index(
        corpus: &'a [Dialogue],
        as_trained: Split<'a>,
        model: &ModelFolder,
        bot: &BotSettings,
        split: &SplitOptions,
    ) -> Result<Self> {
        let mut retrievers = bot.index.load(model, &bot.runtime, CachedEmbedder::LARGE)?;
        let retriever = retrievers.pop();
        ensure!(retrievers.is_empty(), "eval scores one --index at a time");
        ensure!(
            retriever
                .as_ref()
                .is_none_or(|retriever| !retriever.is_faq()),
            "the index is an FAQ; check it with `eval --faq`"
        );
        let was_trained_on_corpus = !as_trained.training.is_empty();
        let (settings, embedder) = match (&bot.index, retriever) {
            // The index that `train` ships holds the held-out dialogues too, so it is built anew.
            (IndexChoice::OfModel, Some(own))
                if model.index().is_some() && was_trained_on_corpus =>
            {
                (own.index.settings.clone(), own.embedder)
            }
            (IndexChoice::OfModel, None) => {
                let name = model
                    .manifest
                    .as_ref()
                    .map_or(EMBEDDER, |manifest| &manifest.embedder);
                let settings = IndexSettings {
                    embedder: name.into(),
                    method: Default::default(),
                    history_turns: model.history_turns(),
                    kind: IndexKind::of_chat(corpus),
                };
                (
                    settings,
                    CachedEmbedder::load(name, &bot.runtime, CachedEmbedder::LARGE)?.into(),
                )
            }
            (_, retriever) => {
                return Ok(Self {
                    dialogues: as_trained.held_out,
                    retriever,
                });
            }
        };
        let sides = if was_trained_on_corpus {
            as_trained
        } else {
            split.split(corpus)
        };
        let index = Index::build(sides.training, settings, &*embedder, true)?.into();
        Ok(Self {
            dialogues: sides.held_out,
            retriever: Some(Retriever::new(index, embedder)),
        })
    }
}
