//! Fine-tunes a generator on dialogues, and writes it with its index and a report.

mod checkpoint;
mod drill;
pub mod examples;
mod fit;
mod optimiser;
pub mod prepare;
mod references;
mod report;
mod settings;
mod student;
mod tensors;

use crate::{
    bot::{self, Bot, IndexChoice},
    corpus::Summary,
    dialogue::Dialogue,
    eval::{self, Sample, Trial, Unit},
    model::{Decoding, Files, Manifest, ModelFolder, Precision, Runtime, Trained},
    retrieval::{self, CachedEmbedder, Index},
    storage::{self, Destination},
};
use anyhow::{Context, Result, bail, ensure};
use checkpoint::{Checkpoint, Progress};
use examples::{Batcher, Example};
pub use fit::on_interrupt;
use references::Kind;
pub use settings::{EMBEDDER, ExampleSettings, Settings, fraction};
use std::{collections::BTreeSet, fs, path::Path, sync::Arc, time::Duration};
pub use student::Student;

pub const REPORT: &str = "report.html";
const MOST_REPLIES_SCORED: usize = 1000;

/// A run whose destination has been checked.
pub struct Run<'a> {
    settings: &'a Settings,
    runtime: Runtime,
    destination: Destination,
    checkpoint: Checkpoint,
    checkpoint_every: Duration,
    resumed: Option<Progress>,
}

impl<'a> Run<'a> {
    pub fn new(
        settings: &'a Settings,
        runtime: Runtime,
        out: &Path,
        [force, resume]: [bool; 2],
        checkpoint_every: Duration,
    ) -> Result<Self> {
        let (destination, checkpoint) = (
            Destination::new(out, Manifest::FILE, force)?,
            Checkpoint::of(out),
        );
        let resumed = match checkpoint.progress()? {
            Some(progress) if resume => Some(progress),
            Some(_) if !force => bail!(
                "{} holds an unfinished run; add --resume to go on, or --force to start over",
                checkpoint.0.display()
            ),
            _ => None,
        };
        if resume && resumed.is_none() {
            tracing::info!("there is no checkpoint yet, so training starts from the beginning");
        }
        Ok(Self {
            settings,
            runtime,
            destination,
            checkpoint,
            checkpoint_every,
            resumed,
        })
    }

    /// Gives some replies of the finished model.
    pub fn train(mut self, dialogues: &[Dialogue], summary: &Summary) -> Result<Vec<Sample>> {
        let settings = self.settings;
        let run = checkpoint::run_checksum(&(settings, dialogues))?;
        let resumed = self.resumed.take();
        ensure!(
            resumed.as_ref().is_none_or(|progress| progress.run == run),
            "{} is of a run with another corpus or other settings; repeat that command, or start over with --force and no --resume",
            self.checkpoint.0.display()
        );
        let student =
            ModelFolder::open(&settings.base).and_then(|base| Student::new(base, &self.runtime));
        let mut student =
            student.with_context(|| format!("cannot load the base model {}", settings.base))?;
        let inherited = student
            .base
            .manifest
            .as_ref()
            .map(|manifest| &*manifest.embedder);
        let index_settings = retrieval::Settings {
            embedder: Files::lasting_name(
                settings
                    .embedder
                    .as_deref()
                    .or(inherited)
                    .unwrap_or(EMBEDDER),
            ),
            method: settings.retrieval,
            history_turns: settings
                .examples
                .history_turns
                .map_or(student.base.history_turns(), usize::from),
            kind: retrieval::Kind::Private,
        };
        // References are found as a server finds them, whatever precision the training has.
        let serving = Runtime {
            precision: Precision::Auto,
            ..self.runtime
        };
        let embedder =
            CachedEmbedder::load(&index_settings.embedder, &serving, CachedEmbedder::LARGE)?;

        let split = settings.examples.split.split(dialogues);
        let [mut training, mut held_out] = [&split.training, &split.held_out]
            .map(|side| examples::collect(side, index_settings.history_turns));
        tracing::info!(
            "{} pairs to learn from, and {} held out",
            training.len(),
            held_out.len()
        );
        let index = Arc::new(Index::build(
            split.training.iter().copied(),
            index_settings.clone(),
            &embedder,
            true,
        )?);
        if settings.references.has(Kind::Mined) {
            examples::mine(
                &mut training,
                &mut held_out,
                settings.examples.mining_threshold,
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
        if settings.references.has(Kind::Retrieved) {
            examples::retrieve(&mut training, &index, &embedder)?;
            examples::retrieve(&mut held_out, &index, &embedder)?;
        }

        let mut progress = match resumed {
            Some(mut progress) => {
                let restored = self
                    .checkpoint
                    .restore(&mut progress, &mut student.optimiser);
                restored.with_context(|| {
                    format!("cannot resume from {}", self.checkpoint.0.display())
                })?;
                tracing::info!("resuming after step {}", progress.losses.len());
                progress
            }
            None => Progress {
                run,
                ..Default::default()
            },
        };
        self.fit(&mut student, &training, &held_out, &mut progress)?;
        let weights = if progress.best.is_empty() {
            student.snapshot()
        } else {
            std::mem::take(&mut progress.best)
        };
        let manifest = self.manifest(&student, &training, &index_settings, &progress)?;

        let samples = self.destination.write(|folder| {
            student.save(&weights, settings.half, manifest.clone(), folder)?;
            let mut trained = student
                .base
                .files
                .json::<Trained>(Trained::FILE)?
                .unwrap_or_default();
            trained.dialogues.extend(index.dialogues());
            storage::write(&folder.join(Trained::FILE), &serde_json::to_vec(&trained)?)?;
            drop((student, weights));

            fs::create_dir(folder.join("index"))?;
            match held_out.is_empty() {
                true => index.save(&folder.join("index"))?,
                false => Index::build(dialogues, index_settings, &embedder, true)?
                    .save(&folder.join("index"))?,
            }
            let bot = Bot::start(bot::Settings::new(
                &folder.to_string_lossy(),
                IndexChoice::Built(index.clone()),
                serving,
            ))?;
            let trial = Trial {
                bot: &bot,
                baseline: None,
                index: Some((&index, &embedder)),
                mining_threshold: settings
                    .references
                    .has(Kind::Mined)
                    .then_some(settings.examples.mining_threshold),
                every_method: false,
                units: &[Unit::Character, Unit::Word],
                most_replies: MOST_REPLIES_SCORED,
            };
            let mut evaluation = (!held_out.is_empty())
                .then(|| trial.run(&split.held_out))
                .transpose()?;
            let samples = match &mut evaluation {
                Some(evaluation) => std::mem::take(&mut evaluation.samples),
                None => eval::samples(
                    &bot,
                    &training
                        .iter()
                        .map(|example| example.pair)
                        .collect::<Vec<_>>(),
                    10,
                )?,
            };
            let page = report::page(summary, &manifest, &progress, evaluation.as_ref(), &samples);
            storage::write(&folder.join(REPORT), page.as_bytes())?;
            Ok(samples)
        })?;
        self.checkpoint.remove();
        Ok(samples)
    }

    fn fit(
        &self,
        student: &mut Student,
        training: &[Example],
        held_out: &[Example],
        progress: &mut Progress,
    ) -> Result<()> {
        let (settings, config) = (self.settings, &student.base.config);
        let (tokenizer, special) = (student.tokenizer.clone(), student.base.special.clone());
        let texts = training.iter().map(|example| example.pair.reply);
        let batcher = Batcher {
            tokenizer: &tokenizer,
            special: &special,
            max_tokens: config.max_position_embeddings,
            mix: &settings.references,
            drills: settings
                .references
                .has(Kind::Random)
                .then(|| drill::Drills::new(texts, &tokenizer, config.vocab_size)),
            size: settings.batch_size.into(),
            seed: settings.examples.split.seed,
        };
        let course = fit::Course {
            settings,
            training,
            held_out,
            checkpoint: &self.checkpoint,
            checkpoint_every: self.checkpoint_every,
        };
        course.fit(student, &batcher, progress)
    }

    fn manifest(
        &self,
        student: &Student,
        training: &[Example],
        index: &retrieval::Settings,
        progress: &Progress,
    ) -> Result<Manifest> {
        let styles: BTreeSet<_> = training
            .iter()
            .filter_map(|example| example.pair.style)
            .collect();
        let mut lengths = training
            .iter()
            .map(|example| Ok(student.tokenizer.encode_reply(example.pair.reply)?.len()))
            .collect::<Result<Vec<_>>>()?;
        lengths.sort_unstable();
        // Room for half as much again as all but the longest hundredth of the corpus's replies.
        let max_tokens =
            (lengths[lengths.len() * 99 / 100] * 3 / 2).max(Decoding::default().max_tokens);
        let mut how = serde_json::to_value(self.settings)?;
        // A local path would say something of the trainer's machine, and nothing to anyone else.
        if Path::new(&self.settings.base).exists() {
            how["base"] = Path::new(&self.settings.base)
                .file_name()
                .map(|name| name.to_string_lossy())
                .into();
        }
        how["embedder"] = index.embedder.clone().into();
        how["learning_rate"] = self.settings.peak_rate().to_string().parse::<f64>()?.into();
        how["pairs"] = training.len().into();
        how["steps"] = progress.losses.len().into();
        how["kept_step"] = progress
            .best_validation()
            .map_or(progress.losses.len(), |(step, _)| step)
            .into();
        Ok(Manifest {
            format_version: Manifest::VERSION,
            history_turns: index.history_turns,
            embedder: index.embedder.clone(),
            styles: styles.into_iter().map(String::from).collect(),
            decoding: Decoding {
                max_tokens: max_tokens.min(student.base.config.max_position_embeddings - 1),
                ..Default::default()
            },
            weights_checksum: None,
            training: how,
        })
    }
}
