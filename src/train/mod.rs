//! Fine-tunes a generator on dialogues, and writes it with its index and a report.

mod base;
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
    bot::{self, Bot, IndexChoice, Retriever},
    corpus::{Summary, split::Split},
    dialogue::Dialogue,
    eval::{self, Evaluation, Sample, Trial, Unit},
    model::{Decoding, Files, Manifest, Precision, Runtime, Trained, lexicon},
    retrieval::{self, CachedEmbedder, Index},
    storage::{self, Destination},
};
use anyhow::{Context, Result, bail, ensure};
pub use base::Base;
use checkpoint::{Checkpoint, Progress};
use examples::{Batcher, Example};
pub use fit::on_interrupt;
use references::Kind;
pub use settings::{EMBEDDER, ExampleSettings, Settings, fraction};
use std::{collections::BTreeSet, fs, path::Path, time::Duration};
pub use student::Student;

pub const REPORT: &str = "report.html";
/// The marker, then the files that only some runs write, and that must not outlive their corpus.
const FILES: &[&str] = &[
    Manifest::FILE,
    "tokenizer.json",
    "tokenizer_config.json",
    lexicon::FILE,
    "index/index.json",
    "index/entries.json",
    "index/turns.bin",
    "index/space.bin",
    "index/graph.bin",
    "index/embeddings.bin",
];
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
        settings.check()?;
        let (destination, checkpoint) = (Destination::new(out, FILES, force)?, Checkpoint::of(out));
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
        let split = settings.examples.split.split(dialogues);
        let styles: BTreeSet<_> = split
            .training
            .iter()
            .filter_map(|dialogue| dialogue.style.clone())
            .filter(|_| !settings.is_last_turn_only())
            .collect();
        let styles = Vec::from_iter(styles);
        let mut student = Student::new(
            Base::choose(settings, &split.training, styles.len())?,
            &self.runtime,
        )?;
        let inherited = student
            .base
            .manifest
            .as_ref()
            .map(|manifest| &*manifest.embedder);
        let index_settings = retrieval::Settings {
            embedder: Files::lasting_name(settings.embedder(inherited)),
            method: settings.retrieval,
            history_turns: settings.history_turns(student.base.history_turns()),
            kind: retrieval::Kind::Private,
        };
        let [mut training, mut held_out] = [&split.training, &split.held_out]
            .map(|side| examples::collect(side, index_settings.history_turns));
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
        self.fit(&mut student, &styles, &training, &held_out, &mut progress)?;
        let weights = if progress.best.is_empty() {
            student.snapshot()
        } else {
            std::mem::take(&mut progress.best)
        };
        let manifest = self.manifest(&student, styles, &training, &index_settings, &progress)?;

        let samples = self.destination.write(|folder| {
            student.save(&weights, settings.half, manifest.clone(), folder)?;
            let mut trained = student
                .base
                .files
                .json::<Trained>(Trained::FILE)?
                .unwrap_or_default();
            trained
                .dialogues
                .extend(split.training.iter().map(|dialogue| dialogue.fingerprint()));
            storage::write(&folder.join(Trained::FILE), &serde_json::to_vec(&trained)?)?;
            drop((student, weights));
            if let Some(Retriever { index, embedder }) = &retriever {
                fs::create_dir(folder.join("index"))?;
                let whole = (!held_out.is_empty())
                    .then(|| Index::build(dialogues, index_settings, &**embedder, true))
                    .transpose()?;
                whole
                    .as_ref()
                    .unwrap_or(index)
                    .save(&folder.join("index"))?;
            }
            let (evaluation, samples) =
                self.examine(folder, &split, &training, retriever.as_ref())?;
            let page = report::page(summary, &manifest, &progress, evaluation.as_ref(), &samples);
            storage::write(&folder.join(REPORT), page.as_bytes())?;
            Ok(samples)
        })?;
        self.checkpoint.remove();
        Ok(samples)
    }

    /// References are found, and the model is tried, as a server would, whatever precision the training has.
    fn serving(&self) -> Runtime {
        Runtime {
            precision: Precision::Auto,
            ..self.runtime
        }
    }

    /// Gives the examples their references, all from the training side, and gives that side's index.
    fn find_references<'e>(
        &self,
        split: &Split,
        settings: &retrieval::Settings,
        training: &mut [Example<'e>],
        held_out: &mut [Example<'e>],
    ) -> Result<Retriever> {
        let embedder =
            CachedEmbedder::load(&settings.embedder, &self.serving(), CachedEmbedder::LARGE)?;
        let index = Index::build(
            split.training.iter().copied(),
            settings.clone(),
            &embedder,
            true,
        )?;
        if self.settings.references().has(Kind::Mined) {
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
        if self.settings.references().has(Kind::Retrieved) {
            examples::retrieve(training, &index, &embedder)?;
            examples::retrieve(held_out, &index, &embedder)?;
        }
        Ok(Retriever {
            index: index.into(),
            embedder: embedder.into(),
        })
    }

    /// Scores the model in `folder` if any dialogue was held out, and gives some of its replies.
    fn examine(
        &self,
        folder: &Path,
        split: &Split,
        training: &[Example],
        retriever: Option<&Retriever>,
    ) -> Result<(Option<Evaluation>, Vec<Sample>)> {
        let index = retriever.map_or(IndexChoice::None, |retriever| {
            IndexChoice::Built(retriever.index.clone())
        });
        let bot = Bot::start(bot::Settings::new(
            &folder.to_string_lossy(),
            index,
            self.serving(),
        ))?;
        if split.held_out.is_empty() {
            let pairs: Vec<_> = training.iter().map(|example| example.pair).collect();
            return Ok((None, eval::samples(&bot, &pairs, 10)?));
        }
        let examples = &self.settings.examples;
        let trial = Trial {
            bot: &bot,
            baseline: None,
            index: retriever.map(|retriever| (&*retriever.index, &*retriever.embedder as _)),
            mining_threshold: self
                .settings
                .references()
                .has(Kind::Mined)
                .then_some(examples.mining_threshold),
            every_method: false,
            units: &[Unit::Character, Unit::Word],
            most_replies: MOST_REPLIES_SCORED,
            other_truths: if examples.split.by_pair() {
                &split.training
            } else {
                &[]
            },
        };
        let mut evaluation = trial.run(&split.held_out)?;
        let samples = std::mem::take(&mut evaluation.samples);
        Ok((Some(evaluation), samples))
    }

    fn fit(
        &self,
        student: &mut Student,
        styles: &[String],
        training: &[Example],
        held_out: &[Example],
        progress: &mut Progress,
    ) -> Result<()> {
        let (settings, config) = (self.settings, &student.base.config);
        let (tokenizer, special) = (student.tokenizer.clone(), student.base.special.clone());
        let texts = training.iter().map(|example| example.pair.reply);
        let mix = settings.references();
        let batcher = Batcher {
            tokenizer: &tokenizer,
            special: &special,
            max_tokens: config.max_tokens(),
            styles,
            mix: &mix,
            drills: mix
                .has(Kind::Random)
                .then(|| drill::Drills::new(texts, &tokenizer, config.vocabulary())),
            size: settings.batch_size(),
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
        styles: Vec<String>,
        training: &[Example],
        index: &retrieval::Settings,
        progress: &Progress,
    ) -> Result<Manifest> {
        let mut lengths = training
            .iter()
            .map(|example| Ok(student.tokenizer.encode_reply(example.pair.reply)?.len()))
            .collect::<Result<Vec<_>>>()?;
        lengths.sort_unstable();
        // Room for half as much again as all but the longest hundredth of the corpus's replies.
        let max_tokens =
            (lengths[lengths.len() * 99 / 100] * 3 / 2).max(Decoding::default().max_tokens);
        let mut how = serde_json::to_value(self.settings)?;
        if let Some(base) = self
            .settings
            .base
            .as_deref()
            .map(Path::new)
            .filter(|base| base.exists())
        {
            // A local path would say something of the trainer's machine, and nothing to anyone else.
            how["base"] = base.file_name().map(|name| name.to_string_lossy()).into();
        } else if self.settings.arch == settings::Arch::Bart {
            how["base"] = self.settings.base().into();
        }
        how["references"] = serde_json::to_value(self.settings.references())?;
        how["batch_size"] = self.settings.batch_size().into();
        how["embedder"] = index.embedder.clone().into();
        how["learning_rate"] = self.settings.peak_rate().to_string().parse::<f64>()?.into();
        how["held_out_loss"] = progress
            .best_validation()
            .map(|(_, loss)| (f64::from(loss) * 1e3).round() / 1e3)
            .into();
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
            no_index: !self.settings.references().shows_any(),
            styles,
            decoding: Decoding {
                max_tokens: max_tokens.min(student.base.config.max_tokens() - 1),
                ..Default::default()
            },
            weights_checksum: None,
            training: how,
        })
    }
}
