//! What training starts from: a BART whose vocabulary is made ready, or an untrained RNN.

use crate::{
    dialogue::{Dialogue, Role},
    model::{
        Files, ModelFolder,
        backend::Weights,
        files::SAFETENSORS,
        nets::{GeneratorConfig, bart},
    },
    tokens::{Tokenizer, TokenizerJson, lexicon},
    train::{
        settings::{Arch, TrainSettings},
        tensors::StoredTensor,
    },
};
use anyhow::{Context, Result};
use serde_json::json;
use std::ops::Range;
use tch::Tensor;

pub struct Base {
    pub model: ModelFolder,
    pub weights: Weights,
    pub tokenizer: Tokenizer,
    /// The name and content of the tokenizer's file.
    pub vocabulary: (&'static str, Vec<u8>),
}

impl Base {
    pub(super) fn choose(
        settings: &TrainSettings,
        training: &[&Dialogue],
        styles: usize,
    ) -> Result<Self> {
        if settings.arch == Arch::Bart {
            let base =
                ModelFolder::open(settings.base()).and_then(|model| Self::new(model, styles));
            return base.with_context(|| format!("cannot load the base model {}", settings.base()));
        }
        // Sampling can pick any word of the lexicon, so customers' own words stay out of it.
        let turns = training.iter().flat_map(|dialogue| {
            dialogue
                .turns
                .iter()
                .filter(|turn| !dialogue.is_private() || turn.role == Role::Agent)
        });
        let tokens = lexicon::learn(turns.map(|turn| &*turn.text))?;
        let config = settings.rnn(lexicon::FIRST_LISTED + tokens.len());
        tch::manual_seed(settings.examples.split.seed as i64);
        let weights = config.initial_weights()?;
        let weights = safetensors::serialize(
            weights
                .iter()
                .map(|(name, tensor)| (name, StoredTensor::new(tensor, false))),
            None,
        )?;
        let mut config = json!(config);
        config["model_type"] = json!(settings.arch);
        (config["decoder_start_token_id"], config["eos_token_id"]) =
            (lexicon::END.into(), lexicon::END.into());
        let files = vec![
            ("config.json", serde_json::to_vec(&config)?),
            (lexicon::FILE, serde_json::to_vec(&tokens)?),
            (SAFETENSORS, weights),
        ];
        Self::new(ModelFolder::read(Files::Fresh(files))?, styles)
    }

    pub fn new(mut model: ModelFolder, styles: usize) -> Result<Self> {
        let mut weights = model.weights()?;
        let GeneratorConfig::Bart(config) = &mut model.config else {
            let vocabulary = (lexicon::FILE, model.files.required(lexicon::FILE)?);
            return Ok(Self {
                tokenizer: model.tokenizer()?,
                model,
                weights,
                vocabulary,
            });
        };
        let mut json = TokenizerJson::parse(&model.files.required("tokenizer.json")?)?;
        json.prepare(styles);
        if json.size() > config.vocab_size {
            grow_vocabulary(&mut weights, config.vocab_size..json.size(), config.d_model)?;
            config.vocab_size = json.size();
        }
        let json = json.into_string().into_bytes();
        Ok(Self {
            tokenizer: model.tokenizer_from(&json)?,
            model,
            weights,
            vocabulary: ("tokenizer.json", json),
        })
    }
}

/// Adds rows for new tokens, each the mean of the old ones with a little seeded noise.
fn grow_vocabulary(weights: &mut Weights, new_ids: Range<usize>, width: usize) -> Result<()> {
    tch::manual_seed(0);
    let old = new_ids.start;
    let added = new_ids.len() as i64;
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
