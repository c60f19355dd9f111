//! Fine-tunes a generator on dialogues, and writes it with its index and a report.

mod base;
mod copy_task;
pub mod examples;
mod model;
pub mod prepare;
mod report;

use super::{
    checkpoint::Progress,
    references::ReferenceKind,
    run::Run,
    trainer::{Loss, Task},
};
use crate::{
    bot::{BotSettings, IndexChoice, Retriever},
    corpus::{Summary, split::Split},
    dialogue::Dialogue,
    eval::{self, EvalOptions, Evaluation, Evaluator, Sample, TokenUnit},
    model::{
        CorpusKind, Decoding, Files, Manifest, Trained,
        backend::{Dropout, Torch},
    },
    retrieval::{self, CachedEmbedder, Index},
    storage,
    tokens::lexicon,
};
use anyhow::{Result, ensure};
pub use base::Base;
use copy_task::CopyTask;
use examples::{Batcher, Encoded, Example};
pub use model::TrainableGenerator;
use std::{collections::BTreeSet, fs, path::Path};

pub const REPORT: &str = "report.html";
const MOST_REPLIES_SCORED: usize = 1000;

/// The file that marks a model's folder, then those that only some runs write. A run that replaces
/// the folder must not carry them over.
pub fn files() -> Vec<String> {
    let own = [
        Manifest::FILE,
        "tokenizer.json",
        "tokenizer_config.json",
        lexicon::FILE,
    ];
    let of_index = Index::FILES.iter().map(|name| format!("index/{name}"));
    own.into_iter().map(String::from).chain(of_index).collect()
}

/// Predicting each token of a reply.
struct GeneratorTask<'a> {
    model: &'a TrainableGenerator,
    batcher: Batcher<'a>,
    training: &'a [Example<'a>],
    held_out: &'a [Example<'a>],
}

impl Task for GeneratorTask<'_> {
    type Example = Encoded;

    fn backend(&self) -> &Torch {
        self.model.backend()
    }

    fn dropout(&self) -> Dropout {
        self.model.base.config.dropout()
    }

    fn steps_per_epoch(&self) -> usize {
        self.training.len().div_ceil(self.batcher.size)
    }

    fn training_batches(&self, epoch: usize) -> Result<Vec<Vec<Encoded>>> {
        self.batcher.epoch(self.training, epoch)
    }

    fn validation_batches(&self) -> Result<Vec<Vec<Encoded>>> {
        self.batcher.epoch(self.held_out, 0)
    }

    fn loss(&self, batch: &[Encoded]) -> Loss {
        self.model.loss(batch)
    }
}

impl Run<'_> {
    /// Gives some replies of the finished model. `is_public` is the user's `--public`.
    pub fn train_generator(
        mut self,
        dialogues: &[Dialogue],
        summary: &Summary,
        is_public: bool,
    ) -> Result<Vec<Sample>> {
        let settings = self.settings;
        self.bind(&dialogues)?;
        let split = settings.examples.split.split(dialogues);
        let styles: BTreeSet<_> = split
            .training
            .iter()
            .filter_map(|dialogue| dialogue.style.clone())
            .filter(|_| !settings.is_last_turn_only())
            .collect();
        let styles = Vec::from_iter(styles);
        let (model, mut optimiser) = TrainableGenerator::new(
            Base::choose(settings, &split.training, styles.len())?,
            &self.runtime,
        )?;
        ensure!(
            is_public || !model.base.is_unscreened(),
            "the base {} was trained by malbeot 0.1, and may repeat what one customer was told; choose another --base, or pass --public if anyone may hear all that it and this corpus hold",
            settings.base()
        );
        let inherited = model
            .base
            .manifest
            .as_ref()
            .map(|manifest| &*manifest.embedder);
        let index_settings = retrieval::IndexSettings {
            embedder: Files::lasting_name(settings.embedder(inherited)),
            method: settings.retrieval,
            history_turns: settings.history_turns(model.base.history_turns()),
            kind: retrieval::IndexKind::of_chat(dialogues),
        };
        let [mut training, mut held_out] = [&split.training, &split.held_out]
            .map(|side| examples::collect(side, index_settings.history_turns));
        ensure!(
            !training.is_empty(),
            "every reply that may be learnt was held out; pass --holdout 0"
        );
        tracing::info!(
            "{} pairs to learn from, and {} held out",
            training.len(),
            held_out.len()
        );
        let retriever = settings
            .references()
            .shows_any()
            .then(|| self.find_references(&split, &index_settings, &mut training, &mut held_out))
            .transpose()?;

        let mix = settings.references();
        let config = &model.base.config;
        let replies = training.iter().map(|example| example.pair.reply);
        let batcher = Batcher {
            tokenizer: &model.tokenizer,
            special: &model.base.special,
            max_tokens: config.max_tokens(),
            styles: &styles,
            mix: &mix,
            copy_task: mix
                .has(ReferenceKind::Random)
                .then(|| CopyTask::new(replies, &model.tokenizer, config.vocabulary())),
            size: settings.batch_size(),
            seed: settings.examples.split.seed,
        };
        let task = GeneratorTask {
            model: &model,
            batcher,
            training: &training,
            held_out: &held_out,
        };
        let mut progress = self.fit(&task, &mut optimiser)?;
        let weights = optimiser.named(&std::mem::take(&mut progress.best));
        let manifest = self.manifest(&model, styles, &training, &index_settings, &progress)?;

        self.finish(|folder| {
            model.save(weights, settings.half, manifest.clone(), folder)?;
            let mut trained = model
                .base
                .files
                .json::<Trained>(Trained::FILE)?
                .unwrap_or_default();
            trained
                .dialogues
                .extend(split.training.iter().map(|dialogue| dialogue.fingerprint()));
            storage::write(&folder.join(Trained::FILE), &serde_json::to_vec(&trained)?)?;
            drop((model, optimiser));
            if let Some(Retriever {
                index, embedder, ..
            }) = &retriever
            {
                fs::create_dir(folder.join("index"))?;
                let whole = (!split.held_out.is_empty())
                    .then(|| Index::build(dialogues, index_settings, &**embedder, true))
                    .transpose()?;
                whole
                    .as_ref()
                    .unwrap_or(index)
                    .save(&folder.join("index"))?;
            }
            let (evaluation, samples) =
                self.evaluate(folder, dialogues, &split, &training, retriever.as_ref())?;
            let page = report::page(summary, &manifest, &progress, evaluation.as_ref(), &samples);
            storage::write(&folder.join(REPORT), page.as_bytes())?;
            Ok(samples)
        })
    }

    /// Gives the examples their references, all from the training side, and gives that side's index.
    fn find_references<'e>(
        &self,
        split: &Split,
        settings: &retrieval::IndexSettings,
        training: &mut [Example<'e>],
        held_out: &mut [Example<'e>],
    ) -> Result<Retriever> {
        let embedder = CachedEmbedder::load(
            &settings.embedder,
            &self.runtime.with_auto_precision(),
            CachedEmbedder::LARGE,
        )?;
        let index = Index::build(
            split.training.iter().copied(),
            settings.clone(),
            &embedder,
            true,
        )?;
        if self.settings.references().has(ReferenceKind::Mined) {
            examples::mine(
                training,
                held_out,
                self.settings.examples.mining_threshold,
                &embedder,
            )?;
            let mined = training
                .iter()
                .filter(|example| example.mined.kept().is_some())
                .count();
            tracing::info!(
                "mined a reference for {:.1}% of them",
                100.0 * mined as f64 / training.len() as f64
            );
        }
        if self.settings.references().has(ReferenceKind::Retrieved) {
            examples::retrieve(training, &index, &embedder)?;
            examples::retrieve(held_out, &index, &embedder)?;
        }
        Ok(Retriever::new(index.into(), embedder.into()))
    }

    /// Scores the model in `folder` if any dialogue was held out, and gives some of its replies.
    fn evaluate(
        &self,
        folder: &Path,
        corpus: &[Dialogue],
        split: &Split,
        training: &[Example],
        retriever: Option<&Retriever>,
    ) -> Result<(Option<Evaluation>, Vec<Sample>)> {
        let examples = &self.settings.examples;
        let is_mined = self.settings.references().has(ReferenceKind::Mined);
        let options = EvalOptions {
            mining_threshold: is_mined.then_some(examples.mining_threshold),
            every_method: false,
            units: &[TokenUnit::Character, TokenUnit::Word],
            most_replies: MOST_REPLIES_SCORED,
            split: &examples.split,
            corpus,
        };
        let settings = BotSettings::new(
            &folder.to_string_lossy(),
            IndexChoice::None,
            self.runtime.with_auto_precision(),
        );
        let evaluator = Evaluator::start(settings, None, retriever, options)?;
        if split
            .held_out
            .iter()
            .all(|dialogue| dialogue.pairs(1).next().is_none())
        {
            let pairs: Vec<_> = training.iter().map(|example| example.pair).collect();
            return Ok((None, eval::samples(&evaluator.bot, &pairs, 10)?));
        }
        let mut evaluation = evaluator.run(&split.held_out)?;
        let samples = std::mem::take(&mut evaluation.samples);
        Ok((Some(evaluation), samples))
    }

    fn manifest(
        &self,
        model: &TrainableGenerator,
        styles: Vec<String>,
        training: &[Example],
        index: &retrieval::IndexSettings,
        progress: &Progress,
    ) -> Result<Manifest> {
        let mut lengths = training
            .iter()
            .map(|example| Ok(model.tokenizer.encode_reply(example.pair.reply)?.len()))
            .collect::<Result<Vec<_>>>()?;
        lengths.sort_unstable();
        // Room for half as much again as all but the longest hundredth of the corpus's replies.
        let max_tokens =
            (lengths[lengths.len() * 99 / 100] * 3 / 2).max(Decoding::default().max_tokens);
        let mut how = serde_json::to_value(self.settings)?;
        how["base"] = self.settings.base_to_record().into();
        how["references"] = serde_json::to_value(self.settings.references())?;
        how["batch_size"] = self.settings.batch_size().into();
        how["embedder"] = index.embedder.clone().into();
        how["learning_rate"] = self.settings.peak_rate().to_string().parse::<f64>()?.into();
        how["held_out_loss"] = progress
            .best_validation()
            .map(|best| (f64::from(best.loss) * 1e3).round() / 1e3)
            .into();
        how["pairs"] = training.len().into();
        how["steps"] = progress.losses.len().into();
        how["kept_step"] = progress
            .best_validation()
            .map_or(progress.losses.len(), |best| best.step)
            .into();
        let is_private = index.kind == retrieval::IndexKind::Screened || model.base.is_private();
        Ok(Manifest {
            format_version: Manifest::VERSION,
            corpus: Some(if is_private {
                CorpusKind::Screened
            } else {
                CorpusKind::Public
            }),
            history_turns: index.history_turns,
            embedder: index.embedder.clone(),
            no_index: !self.settings.references().shows_any(),
            styles,
            decoding: Decoding {
                max_tokens: max_tokens.min(model.base.config.max_tokens() - 1),
                ..Default::default()
            },
            weights_checksum: None,
            training: how,
        })
    }
}
