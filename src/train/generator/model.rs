//! The generator in training: its loss, and its saving.

use super::{base::Base, examples::Encoded};
use crate::{
    model::{
        Manifest, ModelFolder, Runtime,
        backend::{Network, Torch},
        files::SAFETENSORS,
        nets::bart,
    },
    storage,
    tokens::Tokenizer,
    train::{
        optimiser::Optimiser,
        tensors::{self, StoredTensor},
        trainer::Loss,
    },
};
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::path::Path;
use tch::{Kind, Tensor};

/// Keys of an old `config.json` that set decoding, or say where it came from.
const STALE_KEYS: &str = "_name_or_path torch_dtype transformers_version task_specific_params early_stopping num_beams \
    no_repeat_ngram_size forced_bos_token_id forced_eos_token_id force_bos_token_to_be_generated min_length max_length \
    length_penalty do_sample temperature top_k top_p repetition_penalty";

const FILLER: [u32; 32] = [0; 32];
/// The label that libtorch's losses pass over.
const IGNORED: f64 = -100.0;

pub struct TrainableGenerator {
    pub base: ModelFolder,
    pub tokenizer: Tokenizer,
    /// The name and content of the tokenizer's file.
    vocabulary: (&'static str, Vec<u8>),
    network: Box<dyn Network>,
}

impl TrainableGenerator {
    pub fn new(base: Base, runtime: &Runtime) -> Result<(Self, Optimiser)> {
        let network = base
            .model
            .config
            .network(runtime.for_training()?, &base.weights)?;
        let optimiser = Optimiser::new(network.backend(), &base.weights)?;
        let model = Self {
            base: base.model,
            tokenizer: base.tokenizer,
            vocabulary: base.vocabulary,
            network,
        };
        Ok((model, optimiser))
    }

    pub fn backend(&self) -> &Torch {
        self.network.backend()
    }

    fn is_bart(&self) -> bool {
        self.base.config.bart().is_ok()
    }

    /// The mean cross-entropy of the replies' tokens.
    pub fn loss(&self, batch: &[Encoded]) -> Loss {
        let mut prompts: Vec<_> = batch.iter().map(|example| &example.prompt[..]).collect();
        let mut read: Vec<_> = batch
            .iter()
            .map(|example| &example.reply[..example.reply.len() - 1])
            .collect();
        let next = self.network.backend().indices(
            batch
                .iter()
                .flat_map(|example| &example.reply[1..])
                .map(|&id| id as usize),
        );
        // oneDNN compiles a kernel for each new shape, which costs more than running it. Further
        // examples, whose loss is not counted, round the rows up so that shapes repeat. An RNN
        // pays for the longest sequence, so its are several and short.
        let fillers = if self.is_bart() { 1 } else { 4 };
        for sequences in [&mut prompts, &mut read] {
            let rows: usize = sequences.iter().map(|sequence| sequence.len()).sum();
            let unit = if rows < 512 {
                FILLER.len() / 2
            } else {
                FILLER.len()
            }
            .min(self.base.config.max_tokens());
            let missing = (rows + fillers).next_multiple_of(unit) - rows;
            sequences.extend((0..fillers).map(|at| &FILLER[..(missing + at) / fillers]));
        }
        let logits = self.network.logits(&prompts, &read);
        let labels = next.pad([0, logits.size()[0] - next.size()[0]], "constant", IGNORED);
        Loss {
            mean: logits.log_softmax(-1, Kind::Float).nll_loss(&labels),
            count: next.numel(),
        }
    }

    /// Writes the model's folder. transformers loads a BART's as a `BartForConditionalGeneration`.
    pub fn save(
        &self,
        weights: Vec<(String, Tensor)>,
        half: bool,
        mut manifest: Manifest,
        folder: &Path,
    ) -> Result<()> {
        let vocabulary = self.base.config.vocabulary();
        let variables = self.network.backend().variables.borrow();
        let bias = variables
            .iter()
            .find(|variable| variable.names == [bart::OUTPUT_BIAS])
            .map(|bias| bias.tensor.shallow_clone());
        let mut named = vec![(
            bart::OUTPUT_BIAS.to_owned(),
            bias.unwrap_or_else(|| Tensor::zeros([1, vocabulary as i64], tch::kind::FLOAT_CPU)),
        )];
        named.retain(|_| self.is_bart());
        named.extend(weights.into_iter().map(|(name, tensor)| {
            match name != bart::OUTPUT && self.is_bart() {
                true => (format!("model.{name}"), tensor),
                false => (name, tensor),
            }
        }));
        let stored = named
            .iter()
            .map(|(name, tensor)| (name.clone(), StoredTensor::new(tensor, half)));
        tensors::write(&folder.join(SAFETENSORS), stored, ("format", "pt".into()))?;
        manifest.weights_checksum = Some(storage::checksum(&crate::kernels::map_file(
            &folder.join(SAFETENSORS),
        )?));

        let mut config: Map<String, Value> = self.base.files.required_json("config.json")?;
        let special = &self.base.special;
        let unsaid = self
            .tokenizer
            .control_ids()
            .filter(|id| !special.ends.contains(id) && !special.opening[1..].contains(id));
        let generation = json!({
            "decoder_start_token_id": special.opening[0],
            "forced_bos_token_id": special.opening.get(1),
            "eos_token_id": special.ends[0],
            "pad_token_id": config.get("pad_token_id"),
            "max_new_tokens": manifest.decoding.max_tokens,
            "suppress_tokens": unsaid.collect::<Vec<_>>(),
        });
        if self.is_bart() {
            STALE_KEYS
                .split_whitespace()
                .for_each(|key| drop(config.shift_remove(key)));
            config.extend([
                (
                    "architectures".into(),
                    json!(["BartForConditionalGeneration"]),
                ),
                ("vocab_size".into(), vocabulary.into()),
                ("dtype".into(), "float32".into()),
                ("forced_eos_token_id".into(), Value::Null),
                ("tokenizer_class".into(), "PreTrainedTokenizerFast".into()),
            ]);
            let text_of =
                |id: Option<u64>| id.and_then(|id| self.tokenizer.control_text(id as u32));
            let tokenizer_config = json!({
                "tokenizer_class": "PreTrainedTokenizerFast",
                "eos_token": text_of(generation["eos_token_id"].as_u64()),
                "pad_token": text_of(generation["pad_token_id"].as_u64()),
                "model_max_length": self.base.config.max_tokens(),
                "model_input_names": ["input_ids", "attention_mask"],
                "clean_up_tokenization_spaces": false,
            });
            storage::write_json(&folder.join("tokenizer_config.json"), &tokenizer_config)?;
        }
        let (name, content) = &self.vocabulary;
        storage::write(&folder.join(name), content)?;
        storage::write_json(&folder.join("generation_config.json"), &generation)?;
        storage::write_json(&folder.join("config.json"), &config)?;
        storage::write_json(&folder.join(Manifest::FILE), &manifest)
    }
}
