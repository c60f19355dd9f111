//! The model in training: a base with its vocabulary made ready, its loss, and its saving.

use super::{
    examples::Encoded,
    optimiser::{Optimiser, Slot},
    tensors::{self, Stored},
};
use crate::{
    model::{
        Manifest, ModelFolder, Runtime, SAFETENSORS, Weights,
        bart::{self, Bart},
        tokenizer::Tokenizer,
        torch::{Dropout, Torch},
        vocabulary::TokenizerJson,
    },
    storage,
};
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::{path::Path, sync::Arc};
use tch::{Device, Kind, Tensor};

/// Keys of an old `config.json` that set decoding, or say where it came from.
const STALE_KEYS: &str = "_name_or_path torch_dtype transformers_version task_specific_params early_stopping num_beams \
    no_repeat_ngram_size forced_bos_token_id forced_eos_token_id force_bos_token_to_be_generated min_length max_length \
    length_penalty do_sample temperature top_k top_p repetition_penalty";

const FILLER: [u32; 32] = [0; 32];
/// The label that libtorch's losses pass over.
const IGNORED: f64 = -100.0;

pub struct Student {
    pub base: ModelFolder,
    pub tokenizer: Arc<Tokenizer>,
    tokenizer_json: String,
    pub bart: Bart<Torch>,
    pub optimiser: Optimiser,
}

/// Adds rows for new tokens, each the mean of the old ones with a little seeded noise.
fn grow_vocabulary(weights: &mut Weights, [old, new]: [usize; 2], width: usize) -> Result<()> {
    tch::manual_seed(0);
    let added = (new - old) as i64;
    for name in [bart::EMBEDDINGS, bart::OUTPUT]
        .into_iter()
        .filter(|name| weights.has(name))
        .collect::<Vec<_>>()
    {
        let table = weights.get(name, &[old, width])?.tensor();
        let rows = table.mean_dim(0, true, None)
            + Tensor::randn([added, width as i64], tch::kind::FLOAT_CPU) * table.std(true) / 2.0;
        weights.insert_tensor(name, &Tensor::cat(&[table, rows], 0));
    }
    if weights.has(bart::OUTPUT_BIAS) {
        let bias = weights.get(bart::OUTPUT_BIAS, &[1, old])?.tensor();
        weights.insert_tensor(bart::OUTPUT_BIAS, &bias.constant_pad_nd([0, added]));
    }
    Ok(())
}

impl Student {
    pub fn new(mut base: ModelFolder, runtime: &Runtime) -> Result<Self> {
        let torch = runtime.for_training()?;
        let mut json = TokenizerJson::parse(&base.files.required("tokenizer.json")?)?;
        json.prepare();
        let (mut weights, old) = (base.weights()?, base.config.vocab_size);
        if json.size() > old {
            grow_vocabulary(&mut weights, [old, json.size()], base.config.d_model)?;
            base.config.vocab_size = json.size();
        }
        let tokenizer_json = json.into_string();
        let tokenizer = Tokenizer::new(tokenizer_json.as_bytes(), base.config.vocab_size)?.into();
        let bart = Bart::load(torch, &base.config, &weights)?;
        let mut slots = Vec::new();
        for variable in bart
            .backend
            .variables
            .borrow()
            .iter()
            .filter(|variable| variable.names != [bart::OUTPUT_BIAS])
        {
            let exact = weights.stacked(variable.names.clone(), &variable.part_shape())?;
            slots.push(Slot::new(
                variable.names.clone(),
                variable.tensor.shallow_clone(),
                &exact.tensor(),
            ));
        }
        Ok(Self {
            base,
            tokenizer,
            tokenizer_json,
            bart,
            optimiser: Optimiser(slots),
        })
    }

    /// The mean cross-entropy of the replies' tokens, and how many there are.
    pub fn loss(&self, batch: &[Encoded], dropout: Dropout) -> (Tensor, usize) {
        let mut prompts: Vec<_> = batch.iter().map(|example| &example.prompt[..]).collect();
        let mut read: Vec<_> = batch
            .iter()
            .map(|example| &example.reply[..example.reply.len() - 1])
            .collect();
        let next = self.bart.backend.indices(
            batch
                .iter()
                .flat_map(|example| &example.reply[1..])
                .map(|&id| id as usize),
        );
        // oneDNN compiles a kernel for each new shape, which costs more than running it. One more
        // example, whose loss is not counted, rounds the rows up so that shapes come again.
        for sequences in [&mut prompts, &mut read] {
            let rows: usize = sequences.iter().map(|sequence| sequence.len()).sum();
            let unit = if rows < 512 {
                FILLER.len() / 2
            } else {
                FILLER.len()
            }
            .min(self.base.config.max_position_embeddings);
            sequences.push(&FILLER[..unit - rows % unit]);
        }
        self.bart.backend.dropout.set(dropout);
        let logits = self
            .bart
            .forward(&self.bart.batch(&prompts), &self.bart.batch(&read));
        let labels = next.pad([0, logits.size()[0] - next.size()[0]], "constant", IGNORED);
        (
            logits.log_softmax(-1, Kind::Float).nll_loss(&labels),
            next.numel(),
        )
    }

    /// A copy of the f32 weights, on the CPU.
    pub fn snapshot(&self) -> Vec<Tensor> {
        self.optimiser
            .0
            .iter()
            .map(|slot| slot.state[0].to_device_(Device::Cpu, Kind::Float, false, true))
            .collect()
    }

    /// Writes a folder that transformers loads as a `BartForConditionalGeneration`.
    pub fn save(
        &self,
        snapshot: &[Tensor],
        half: bool,
        mut manifest: Manifest,
        folder: &Path,
    ) -> Result<()> {
        let vocabulary = self.base.config.vocab_size;
        let variables = self.bart.backend.variables.borrow();
        let bias = variables
            .iter()
            .find(|variable| variable.names == [bart::OUTPUT_BIAS])
            .map(|bias| bias.tensor.shallow_clone());
        let mut named = vec![(
            bart::OUTPUT_BIAS.to_owned(),
            bias.unwrap_or_else(|| Tensor::zeros([1, vocabulary as i64], tch::kind::FLOAT_CPU)),
        )];
        for (slot, weights) in self.optimiser.0.iter().zip(snapshot) {
            let names = slot.names.iter().map(|name| {
                if name == bart::OUTPUT {
                    name.clone()
                } else {
                    format!("model.{name}")
                }
            });
            named.extend(names.zip(weights.chunk(slot.names.len() as i64, 0)));
        }
        let stored = named
            .iter()
            .map(|(name, tensor)| (name.clone(), Stored::new(tensor, half)));
        tensors::write(&folder.join(SAFETENSORS), stored, ("format", "pt".into()))?;
        manifest.weights_checksum = Some(storage::checksum(&crate::kernels::map_file(
            &folder.join(SAFETENSORS),
        )?));

        let mut config: Map<String, Value> = self.base.files.required_json("config.json")?;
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
        let text_of = |id: Option<u64>| id.and_then(|id| self.tokenizer.control_text(id as u32));
        let tokenizer_config = json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": text_of(generation["eos_token_id"].as_u64()),
            "pad_token": text_of(generation["pad_token_id"].as_u64()),
            "model_max_length": self.base.config.max_position_embeddings,
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": false,
        });
        storage::write(
            &folder.join("tokenizer.json"),
            self.tokenizer_json.as_bytes(),
        )?;
        storage::write_json(&folder.join("tokenizer_config.json"), &tokenizer_config)?;
        storage::write_json(&folder.join("generation_config.json"), &generation)?;
        storage::write_json(&folder.join("config.json"), &config)?;
        storage::write_json(&folder.join(Manifest::FILE), &manifest)
    }
}
