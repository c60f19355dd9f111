//! A generator's folder: what transformers reads, and `malbeot.json`.

use super::{
    source::Files,
    torchscript::Graph,
    weights::{self, SAFETENSORS},
};
use crate::{
    dialogue::HISTORY_TURNS,
    model::{
        backend::{Int8, Weights},
        decoding::{Decoding, GenerationConfig, SpecialTokens},
        generator::Generator,
        nets::{GeneratorConfig, bart},
        runtime::{BackendChoice, Runtime},
    },
    storage,
    tokens::{
        Subwords, Tokenizer,
        lexicon::{self, Lexicon},
    },
};
use anyhow::{Context, Result, bail, ensure};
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
    pub config: GeneratorConfig,
    pub manifest: Option<Manifest>,
    pub special: SpecialTokens,
    pub decoding: Decoding,
}

fn read_config(files: &Files) -> Result<GeneratorConfig> {
    let kind = files.required_json::<serde_json::Value>("config.json")?["model_type"].take();
    match kind.as_str() {
        Some("bart") => files
            .required_json("config.json")
            .map(GeneratorConfig::Bart),
        Some("lstm" | "mtrnn") => files.required_json("config.json").map(GeneratorConfig::Rnn),
        _ => {
            bail!("config.json: model_type is {kind}, and a generator must be bart, lstm or mtrnn")
        }
    }
}

impl ModelFolder {
    /// Reads the settings of a folder, a TorchScript file, a hub id or `starter`.
    pub fn open(name: &str) -> Result<Self> {
        Self::read(Files::open(name)?)
    }

    pub fn read(files: Files) -> Result<Self> {
        let config = read_config(&files)?;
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
            GeneratorConfig::Bart(_) => {
                self.tokenizer_from(&self.files.required("tokenizer.json")?)
            }
            GeneratorConfig::Rnn(config) => {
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
        let weights = weights::read(&self.files)?;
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
            GeneratorConfig::Bart(_) => bart::canonical(weights),
            GeneratorConfig::Rnn(_) => Ok(weights),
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
            BackendChoice::Int8(isa) => self.config.generator(Int8(isa), &weights),
            BackendChoice::Torch(torch) => self.config.generator(torch, &weights),
        };
        Ok((generator?, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        dialogue::{History, prompt::Prompt},
        kernels::{Isa, Matrix},
        model::{Feed, STARTER, backend::Torch},
    };

    #[test]
    fn barts_int8_logits_are_close_to_its_f32_ones() {
        let model = ModelFolder::open(STARTER).unwrap();
        let (tokenizer, weights) = (model.tokenizer().unwrap(), model.weights().unwrap());
        let history = History::alternating(&["내일 몇 시에 볼까?"]).unwrap();
        let reference = "오후 3시에 강남역 2번 출구에서 보자";
        let prompt = Prompt {
            style: None,
            history: history.turns(),
            reference: Some(reference),
        };
        let prompt = tokenizer.encode_prompt(prompt, 512).unwrap().ids;
        let tokens = [
            model.special.opening.clone(),
            tokenizer.encode_reply(reference).unwrap(),
        ]
        .concat();
        let logits = |generator: Result<Box<dyn Generator>>| -> Matrix {
            let generator = generator.unwrap();
            let state = &mut *generator.start(&[&prompt]).unwrap().remove(0);
            generator
                .step(&mut [Feed {
                    state,
                    position: 0,
                    tokens: &tokens,
                }])
                .unwrap()
        };
        let exact = logits(
            model
                .config
                .generator(Torch::new(Device::Cpu, tch::Kind::Float), &weights),
        );
        for isa in Isa::supported().filter(|isa| isa.has_int8()) {
            let quantised = logits(model.config.generator(Int8(isa), &weights));
            for row in 0..tokens.len() {
                let squared_error: f32 = exact
                    .row(row)
                    .iter()
                    .zip(quantised.row(row))
                    .map(|(a, b)| (a - b).powi(2))
                    .sum();
                let relative =
                    (squared_error / exact.row(row).iter().map(|x| x * x).sum::<f32>()).sqrt();
                assert!(relative < 0.04, "{isa:?}, row {row}: {relative}");
            }
        }
    }
}
