//! A generator's folder: what transformers reads, and `malbeot.json`.

use super::{
    bart::{self, Bart, Config},
    decoding::{Decoding, GenerationConfig, SpecialTokens},
    files::Files,
    generator::Generator,
    int8::Int8,
    runtime::{Choice, Runtime},
    tokenizer::Tokenizer,
    torchscript::Graph,
    weights::{SAFETENSORS, Weights},
};
use crate::{dialogue::HISTORY_TURNS, storage};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::PathBuf;
use tch::Device;

/// Every file but the weights that serving or evaluating a model reads.
pub(super) const SETTINGS_FILES: [&str; 5] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    Manifest::FILE,
];

/// `malbeot.json`, which a model from elsewhere lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub history_turns: usize,
    pub embedder: String,
    /// The styles that a request may choose.
    pub styles: Vec<String>,
    pub decoding: Decoding,
    pub weights_checksum: Option<String>,
    /// How it was trained. For people: nothing reads it.
    pub training: Value,
}

impl Manifest {
    pub const FILE: &str = "malbeot.json";
    pub const VERSION: u32 = 1;
}

/// `trained.json`: the fingerprints of the dialogues that a model has learnt from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trained {
    pub dialogues: Vec<u64>,
}

impl Trained {
    pub const FILE: &str = "trained.json";
}

pub struct ModelFolder {
    pub files: Files,
    pub config: Config,
    pub manifest: Option<Manifest>,
    pub special: SpecialTokens,
    pub decoding: Decoding,
}

impl ModelFolder {
    /// Reads the settings of a folder, a TorchScript file, a hub id or `starter`.
    pub fn open(name: &str) -> Result<Self> {
        let files = Files::open(name)?;
        let kind = files.required_json::<Value>("config.json")?["model_type"].take();
        ensure!(
            kind == "bart",
            "config.json: model_type is {kind}, and a generator must be \"bart\""
        );
        let config: Config = files.required_json("config.json")?;
        let manifest = files.read(Manifest::FILE)?;
        let manifest: Option<Manifest> = manifest
            .map(|bytes| {
                storage::parse_versioned(Manifest::FILE, (*bytes).as_ref(), Manifest::VERSION)
            })
            .transpose()?;
        ensure!(
            manifest
                .as_ref()
                .is_none_or(|manifest| manifest.history_turns > 0),
            "malbeot.json: history_turns is 0"
        );
        let legacy: GenerationConfig = files.required_json("config.json")?;
        let generation = files.json("generation_config.json")?;
        let generation = generation.as_ref().unwrap_or(&legacy);
        let special = generation.special_tokens(&legacy, config.vocab_size)?;
        let mut decoding = manifest.as_ref().map_or_else(
            || generation.decoding(),
            |manifest| manifest.decoding.clone(),
        );
        decoding.max_tokens = decoding
            .max_tokens
            .clamp(1, config.max_position_embeddings.max(2) - 1);
        Ok(Self {
            files,
            config,
            manifest,
            special,
            decoding,
        })
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        Tokenizer::new(
            &self.files.required("tokenizer.json")?,
            self.config.vocab_size,
        )
    }

    pub fn history_turns(&self) -> usize {
        self.manifest
            .as_ref()
            .map_or(HISTORY_TURNS, |manifest| manifest.history_turns)
    }

    pub fn styles(&self) -> &[String] {
        self.manifest
            .as_ref()
            .map_or(&[], |manifest| &manifest.styles)
    }

    /// The index that `train` wrote with the model.
    pub fn index(&self) -> Option<PathBuf> {
        let (Files::Folder(folder), Some(_)) = (&self.files, &self.manifest) else {
            return None;
        };
        Some(folder.join("index"))
    }

    /// The weights, under BART's canonical names.
    pub fn weights(&self) -> Result<Weights> {
        if let Files::TorchScript(archive) = &self.files {
            let lifted = Graph::load(archive, Device::Cpu)?.lift(archive, &self.config)?;
            return lifted.context("its weights cannot be taken from its graph");
        }
        let weights = Weights::read(&self.files)?;
        let expected = self
            .manifest
            .as_ref()
            .and_then(|manifest| manifest.weights_checksum.as_ref());
        if let (Some(expected), Some(bytes)) = (expected, self.files.read(SAFETENSORS)?) {
            ensure!(
                storage::checksum((*bytes).as_ref()) == *expected,
                "{SAFETENSORS} is damaged: it does not match weights_checksum in malbeot.json (remove that key if you changed the weights yourself)"
            );
        }
        bart::canonical(weights)
    }

    /// The model ready to generate, and the name of what runs it.
    pub fn generator(&self, runtime: &Runtime) -> Result<(Box<dyn Generator>, String)> {
        let choice = runtime.choose()?;
        let weights = match &self.files {
            Files::TorchScript(archive) => {
                let graph = Graph::load(archive, runtime.device)?;
                match graph.lift(archive, &self.config)? {
                    Ok(weights) => weights,
                    Err(reason) => {
                        tracing::warn!(
                            "running the TorchScript graph as it is, which is much slower: {reason:#}"
                        );
                        return Ok((Box::new(graph), "TorchScript graph".into()));
                    }
                }
            }
            _ => self.weights()?,
        };
        let name = choice.name();
        Ok(match choice {
            Choice::Int8(isa) => (
                Box::new(Bart::load(Int8(isa), &self.config, &weights)?),
                name,
            ),
            Choice::Torch(torch) => (Box::new(Bart::load(torch, &self.config, &weights)?), name),
        })
    }
}
