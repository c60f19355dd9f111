//! A generator's folder: what transformers reads, and `malbeot.json`.

use super::{
    bart,
    config::Config,
    decoding::{Decoding, GenerationConfig, SpecialTokens},
    files::Files,
    generator::Generator,
    int8::Int8,
    lexicon::{self, Lexicon},
    runtime::{Choice, Runtime},
    subwords::Subwords,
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

/// What a model has learnt from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CorpusKind {
    Public,
    /// Private chat, of which it learnt only what may be repeated.
    Screened,
}

/// `malbeot.json`, which a model from elsewhere lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    /// Absent in format 1, which learnt every reply that any customer got.
    pub corpus: Option<CorpusKind>,
    pub history_turns: usize,
    pub embedder: String,
    /// Trained without references, and so written without an index.
    #[serde(default)]
    pub no_index: bool,
    /// The styles that a request may choose.
    pub styles: Vec<String>,
    pub decoding: Decoding,
    pub weights_checksum: Option<String>,
    /// How it was trained. For people: nothing reads it.
    pub training: Value,
}

impl Manifest {
    pub const FILE: &str = "malbeot.json";
    pub const VERSION: u32 = 2;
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
        Self::read(Files::open(name)?)
    }

    pub fn read(files: Files) -> Result<Self> {
        let config = Config::read(&files)?;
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
        let special = generation.special_tokens(&legacy, config.vocabulary())?;
        let mut decoding = manifest.as_ref().map_or_else(
            || generation.decoding(),
            |manifest| manifest.decoding.clone(),
        );
        decoding.max_tokens = decoding.max_tokens.clamp(1, config.max_tokens().max(2) - 1);
        Ok(Self {
            files,
            config,
            manifest,
            special,
            decoding,
        })
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        match &self.config {
            Config::Bart(_) => self.tokenizer_from(&self.files.required("tokenizer.json")?),
            Config::Rnn(config) => {
                let lexicon =
                    Lexicon::new(self.files.required_json(lexicon::FILE)?, config.vocab_size)?;
                Tokenizer::new(Box::new(lexicon), config.last_turn_only)
            }
        }
    }

    /// With this `tokenizer.json` in the place of its own.
    pub fn tokenizer_from(&self, json: &[u8]) -> Result<Tokenizer> {
        Tokenizer::new(
            Box::new(Subwords::new(json, self.config.vocabulary())?),
            false,
        )
    }

    /// Whether it may have learnt what one customer was told.
    pub fn is_unscreened(&self) -> bool {
        self.manifest
            .as_ref()
            .is_some_and(|manifest| manifest.corpus.is_none())
    }

    pub fn is_private(&self) -> bool {
        self.manifest
            .as_ref()
            .is_some_and(|manifest| manifest.corpus == Some(CorpusKind::Screened))
    }

    /// Whether it was trained without ever seeing a reference.
    pub fn takes_no_reference(&self) -> bool {
        self.manifest
            .as_ref()
            .is_some_and(|manifest| manifest.no_index)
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
        (!self.takes_no_reference()).then(|| folder.join("index"))
    }

    /// The weights; a BART's under its canonical names.
    pub fn weights(&self) -> Result<Weights> {
        if let Files::TorchScript(archive) = &self.files {
            let lifted = Graph::load(archive, Device::Cpu)?.lift(archive, self.config.bart()?)?;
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
        match self.config {
            Config::Bart(_) => bart::canonical(weights),
            Config::Rnn(_) => Ok(weights),
        }
    }

    /// The model ready to generate, and the name of what runs it.
    pub fn generator(&self, runtime: &Runtime) -> Result<(Box<dyn Generator>, String)> {
        let choice = runtime.choose()?;
        let weights = match &self.files {
            Files::TorchScript(archive) => {
                let graph = Graph::load(archive, runtime.device)?;
                match graph.lift(archive, self.config.bart()?)? {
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
        let generator = match choice {
            Choice::Int8(isa) => self.config.generator(Int8(isa), &weights),
            Choice::Torch(torch) => self.config.generator(torch, &weights),
        };
        Ok((generator?, name))
    }
}
