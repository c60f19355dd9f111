//! Fine-tunes an embedder, and writes it as a folder that sentence-transformers loads.

mod examples;
mod losses;
mod teacher;

use super::{
    optimiser::Optimiser,
    run::Run,
    tensors::{self, StoredTensor},
    trainer::{Loss, Task},
};
use crate::{
    corpus::SentenceRow,
    dialogue::Dialogue,
    model::{
        Files,
        backend::{Dropout, Torch},
        files::{EmbedderFolder, SAFETENSORS},
        load_embedder,
        nets::sbert::{self, Sbert},
    },
    storage,
};
use anyhow::{Context, Result, ensure};
use examples::{Dataset, Source, Target};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use serde_json::{Value, json};
use std::{fs, path::Path};
use tch::Tensor;

/// Marks the folder as ours, and says how it was trained.
const RECORD: &str = "embedder.json";
/// Copied from the base, if it has them.
const UNCHANGED_FILES: [&str; 6] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "sentence_bert_config.json",
    "modules.json",
    "1_Pooling/config.json",
];
/// A token's embedding gets a gradient only from the batches that hold it, so it learns faster.
const TOKEN_RATE_SCALE: f32 = 5.0;
/// oneDNN compiles a kernel for each new shape, so a filler text rounds a batch's tokens up to a
/// multiple of this.
const FILLER: [u32; 64] = [0; 64];

pub fn files() -> Vec<String> {
    [RECORD]
        .into_iter()
        .chain(UNCHANGED_FILES)
        .map(String::from)
        .collect()
}

pub struct Outcome {
    pub steps: usize,
    pub held_out_loss: Option<f32>,
}

struct EmbedderTask<'a> {
    model: &'a Sbert<Torch>,
    training: Vec<Source<'a>>,
    held_out: Vec<Source<'a>>,
    /// The teacher's vector for each translation.
    targets: Tensor,
    batch_size: usize,
    seed: u64,
}

struct Example {
    ids: Vec<u32>,
    target: Target,
}

impl EmbedderTask<'_> {
    fn rng(&self, epoch: usize) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed ^ (epoch as u64).rotate_right(16))
    }

    fn batches(&self, sources: &[Source], epoch: usize) -> Result<Vec<Vec<Example>>> {
        let mut rng = self.rng(epoch);
        let mut batches: Vec<_> = sources
            .iter()
            .flat_map(|source| source.batches(self.batch_size, &mut rng))
            .collect();
        batches.shuffle(&mut rng);
        let encode = |batch: Vec<(&str, Target)>| {
            let texts: Vec<_> = batch
                .iter()
                .map(|(text, _)| examples::retyped(text, &mut rng))
                .collect();
            let ids = self
                .model
                .tokenize(&texts.iter().map(String::as_str).collect::<Vec<_>>())?;
            Ok(ids
                .into_iter()
                .zip(batch)
                .map(|(ids, (_, target))| Example { ids, target })
                .collect())
        };
        batches.into_iter().map(encode).collect()
    }
}

impl Task for EmbedderTask<'_> {
    type Example = Example;

    fn backend(&self) -> &Torch {
        &self.model.backend
    }

    fn dropout(&self) -> Dropout {
        self.model.dropout
    }

    fn steps_per_epoch(&self) -> usize {
        let steps = |source: &Source| source.batches(self.batch_size, &mut self.rng(0)).len();
        self.training.iter().map(steps).sum()
    }

    fn training_batches(&self, epoch: usize) -> Result<Vec<Vec<Example>>> {
        self.batches(&self.training, epoch)
    }

    fn validation_batches(&self) -> Result<Vec<Vec<Example>>> {
        self.batches(&self.held_out, 0)
    }

    fn loss(&self, batch: &[Example]) -> Loss {
        let mut texts: Vec<_> = batch.iter().map(|example| &example.ids[..]).collect();
        let tokens: usize = texts.iter().map(|ids| ids.len()).sum();
        let longest = texts.iter().map(|ids| ids.len()).max().unwrap_or(1);
        texts.extend(FILLER[..tokens.next_multiple_of(FILLER.len()) - tokens].chunks(longest));
        let vectors = self.model.forward(&texts).narrow(0, 0, batch.len() as i64);

        let (mut numbers, mut scores) = (Vec::new(), Vec::new());
        for example in batch {
            match example.target {
                Target::Group(number) | Target::Teacher(number) => numbers.push(number),
                Target::Score(score) => scores.push(score),
            }
        }
        let numbers = self.backend().indices(numbers);
        let mean = match batch[0].target {
            Target::Group(_) => losses::contrastive(&vectors, &numbers),
            Target::Teacher(_) => {
                losses::distillation(&vectors, &self.targets.index_select(0, &numbers))
            }
            Target::Score(_) => {
                let of_pairs = Tensor::from_slice(&scores).slice(0, 0, None, 2);
                losses::cosent(&vectors, &of_pairs.to_device(vectors.device()))
            }
        };
        Loss {
            mean,
            count: batch.len(),
        }
    }
}

impl Run<'_> {
    /// `sentences` has a list of rows for each file.
    pub fn train_embedder(
        mut self,
        sentences: &[Vec<SentenceRow>],
        dialogues: &[Dialogue],
    ) -> Result<Outcome> {
        let settings = self.settings;
        self.bind(&(sentences, dialogues))?;
        let load = || {
            let mut folder = EmbedderFolder::open(settings.base())?;
            anyhow::Ok((folder.load(self.runtime.for_training()?)?, folder))
        };
        let (model, base) =
            load().with_context(|| format!("cannot load the base embedder {}", settings.base()))?;
        let mut optimiser = Optimiser::new(&model.backend, &base.weights)?;
        for parameter in &mut optimiser.parameters {
            if parameter.names == [sbert::WORD_EMBEDDINGS] {
                parameter.rate_scale = TOKEN_RATE_SCALE;
            }
        }

        let Dataset {
            sources: mut training,
            translations,
        } = Dataset::new(sentences, dialogues);
        ensure!(
            !training.is_empty(),
            "every pair is labelled neutral, so there is nothing to learn"
        );
        let targets = if translations.is_empty() {
            Tensor::new()
        } else {
            let teacher = load_embedder(
                settings.teacher.as_deref().unwrap_or(settings.base()),
                &self.runtime.with_auto_precision(),
            )?;
            let student = load_embedder(settings.base(), &self.runtime.with_auto_precision())?;
            teacher::targets(&translations, &*teacher, &*student)?.to_device(self.runtime.device)
        };
        let split = settings.examples.split;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(split.seed);
        let held_out = training
            .iter_mut()
            .map(|source| source.hold_out(|total| split.held_out_count(total), &mut rng))
            .collect();
        let task = EmbedderTask {
            model: &model,
            training,
            held_out,
            targets,
            batch_size: settings.batch_size(),
            seed: split.seed,
        };
        let progress = self.fit(&task, &mut optimiser)?;

        let mut named = optimiser.named(&progress.best);
        let is_untrained = |name: &str| {
            ["embeddings.", "pooler."]
                .iter()
                .any(|part| name.starts_with(part))
                && named.iter().all(|(known, _)| known != name)
        };
        named.extend(base.weights.tensors(is_untrained)?);
        let outcome = Outcome {
            steps: progress.losses.len(),
            held_out_loss: progress.best_validation().map(|best| best.loss),
        };
        let record = json!({
            "format_version": 1,
            "base": settings.base_to_record(),
            "steps": outcome.steps,
            "batch_size": settings.batch_size(),
            "learning_rate": settings.peak_rate().to_string().parse::<f64>()?,
            "held_out_loss": outcome.held_out_loss,
        });
        self.finish(|folder| {
            save(&base.files, &named, settings.half, folder)?;
            storage::write_json(&folder.join(RECORD), &record)
        })?;
        Ok(outcome)
    }
}

fn save(base: &Files, weights: &[(String, Tensor)], half: bool, folder: &Path) -> Result<()> {
    let stored = weights
        .iter()
        .map(|(name, tensor)| (name.clone(), StoredTensor::new(tensor, half)));
    tensors::write(&folder.join(SAFETENSORS), stored, ("format", "pt".into()))?;
    let mut config: serde_json::Map<String, Value> = base.required_json("config.json")?;
    for stale in ["_name_or_path", "architectures", "torch_dtype"] {
        config.shift_remove(stale);
    }
    config.insert("dtype".into(), "float32".into());
    storage::write_json(&folder.join("config.json"), &config)?;
    for name in UNCHANGED_FILES {
        if let Some(bytes) = base.read(name)? {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            storage::write(&path, (*bytes).as_ref())?;
        }
    }
    Ok(())
}
