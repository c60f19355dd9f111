//! An embedder's folder, as sentence-transformers lays it out.

use super::{source::Files, weights};
use crate::{
    model::{
        backend::{Backend, Int8, Weights},
        embedder::Embedder,
        nets::sbert::{Config, Pooling, Sbert, TextSettings},
        runtime::{BackendChoice, Runtime},
    },
    tokens::Subwords,
};
use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

/// Loads a sentence-transformers model, or a plain encoder (which is mean-pooled), by hub id or folder.
pub fn load_embedder(name: &str, runtime: &Runtime) -> Result<Box<dyn Embedder>> {
    let load = || -> Result<Box<dyn Embedder>> {
        let mut folder = EmbedderFolder::open(name)?;
        Ok(match runtime.choose()? {
            BackendChoice::Int8(isa) => Box::new(folder.load(Int8(isa))?),
            BackendChoice::Torch(torch) => Box::new(folder.load(torch)?),
        })
    };
    load().with_context(|| format!("cannot load the embedder {name}"))
}

pub struct EmbedderFolder {
    pub files: Files,
    config: Config,
    pub weights: Weights,
}

impl EmbedderFolder {
    pub fn open(name: &str) -> Result<Self> {
        let files = Files::open(name)?;
        Ok(Self {
            config: files.required_json("config.json")?,
            weights: weights::read(&files)?,
            files,
        })
    }

    pub fn load<B: Backend>(&mut self, backend: B) -> Result<Sbert<B>> {
        let files = &self.files;
        let settings: SentenceBertConfig =
            files.json("sentence_bert_config.json")?.unwrap_or_default();
        let tokenizer_limit = files
            .json::<Value>("tokenizer_config.json")?
            .and_then(|json| json["model_max_length"].as_u64());
        let text = TextSettings {
            tokenizer: Subwords::for_embedding(
                &files.required("tokenizer.json")?,
                self.config.vocab_size,
            )?,
            lower_case: settings.do_lower_case,
            max_tokens: settings
                .max_seq_length
                .or(tokenizer_limit.map(|limit| limit as usize)),
            pooling: read_pooling(files)?,
        };
        Sbert::load(backend, &self.config, text, &mut self.weights)
    }
}

#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
struct SentenceBertConfig {
    max_seq_length: Option<usize>,
    #[serde(default)]
    do_lower_case: bool,
}

fn read_pooling(files: &Files) -> Result<Pooling> {
    let mut pooling = Pooling::Mean;
    for module in files
        .json::<Vec<Module>>("modules.json")?
        .unwrap_or_default()
    {
        match module.r#type.rsplit('.').next() {
            Some("Transformer") if module.path.is_empty() => {}
            Some("Normalize") => {}
            Some("Pooling") => {
                pooling =
                    parse_pooling(&files.required_json(&format!("{}/config.json", module.path))?)?
            }
            _ => bail!(
                "modules.json: the module {} at {:?} is not supported",
                module.r#type,
                module.path
            ),
        }
    }
    Ok(pooling)
}

/// Older folders have a flag for each mode, newer ones its name.
fn parse_pooling(config: &serde_json::Map<String, Value>) -> Result<Pooling> {
    let flags = config
        .iter()
        .filter(|(_, on)| **on == true)
        .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
    let named = config.get("pooling_mode").and_then(Value::as_str);
    match flags.chain(named).collect::<Vec<_>>()[..] {
        ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => Ok(Pooling::Mean),
        ["cls" | "cls_token"] => Ok(Pooling::First),
        ["max" | "max_tokens"] => Ok(Pooling::Max),
        ref modes => {
            bail!("the pooling {modes:?} is not supported; use one of mean, cls and max")
        }
    }
}
