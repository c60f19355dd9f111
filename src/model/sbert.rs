//! Sentence-BERT: a BERT or RoBERTa encoder, pooled as its folder says.

use super::{
    backend::{Backend, Span, row_ranges},
    files::Files,
    int8::Int8,
    layers::{Encoder, Loader, Sizes},
    runtime::{Choice, Runtime},
    subwords::Subwords,
    weights::Weights,
};
use crate::kernels::{self, Matrix};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::ops::Range;

/// Texts are encoded about this many tokens at a time.
const BATCH_TOKENS: usize = 512;

pub trait Embedder {
    /// A vector of length one for each text.
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>>;
}

/// Loads a sentence-transformers model, or a plain encoder (which is mean-pooled), by hub id or folder.
pub fn load_embedder(name: &str, runtime: &Runtime) -> Result<Box<dyn Embedder>> {
    let load = || -> Result<Box<dyn Embedder>> {
        let files = Files::open(name)?;
        Ok(match runtime.choose()? {
            Choice::Int8(isa) => Box::new(Sbert::load(Int8(isa), &files)?),
            Choice::Torch(torch) => Box::new(Sbert::load(torch, &files)?),
        })
    };
    load().with_context(|| format!("cannot load the embedder {name}"))
}

#[derive(Deserialize)]
struct Config {
    model_type: String,
    vocab_size: usize,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    hidden_act: String,
    layer_norm_eps: f64,
    pad_token_id: Option<usize>,
    position_embedding_type: Option<String>,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
struct Settings {
    max_seq_length: Option<usize>,
    #[serde(default)]
    do_lower_case: bool,
}

#[derive(Clone, Copy)]
enum Pooling {
    Mean,
    First,
    Max,
}

impl Pooling {
    fn read(files: &Files) -> Result<Self> {
        let mut pooling = Self::Mean;
        for module in files
            .json::<Vec<Module>>("modules.json")?
            .unwrap_or_default()
        {
            match module.r#type.rsplit('.').next() {
                Some("Transformer") if module.path.is_empty() => {}
                Some("Normalize") => {}
                Some("Pooling") => {
                    pooling =
                        Self::parse(&files.required_json(&format!("{}/config.json", module.path))?)?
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
    fn parse(config: &serde_json::Map<String, Value>) -> Result<Self> {
        let flags = config
            .iter()
            .filter(|(_, on)| **on == true)
            .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        let named = config.get("pooling_mode").and_then(Value::as_str);
        match flags.chain(named).collect::<Vec<_>>()[..] {
            ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => Ok(Self::Mean),
            ["cls" | "cls_token"] => Ok(Self::First),
            ["max" | "max_tokens"] => Ok(Self::Max),
            ref modes => {
                bail!("the pooling {modes:?} is not supported; use one of mean, cls and max")
            }
        }
    }

    fn apply(self, x: &Matrix, rows: Range<usize>) -> Vec<f32> {
        let mut pooled = x.row(rows.start).to_vec();
        for row in rows.skip(1) {
            let pairs = pooled.iter_mut().zip(x.row(row));
            match self {
                Self::Mean => pairs.for_each(|(sum, x)| *sum += x),
                Self::Max => pairs.for_each(|(top, &x)| *top = top.max(x)),
                Self::First => break,
            }
        }
        kernels::to_unit_length(&mut pooled);
        pooled
    }
}

struct Sbert<B: Backend> {
    backend: B,
    tokenizer: Subwords,
    lower_case: bool,
    max_tokens: usize,
    first_position: usize,
    tables: [B::Table; 2],
    norm: B::Norm,
    encoder: Encoder<B>,
    pooling: Pooling,
}

impl<B: Backend> Sbert<B> {
    fn load(backend: B, files: &Files) -> Result<Self> {
        let config: Config = files.required_json("config.json")?;
        let first_position = match config.model_type.as_str() {
            "bert" => 0,
            "roberta" | "xlm-roberta" => config.pad_token_id.unwrap_or(1) + 1,
            other => {
                bail!("its type is {other:?}, and an embedder must be bert, roberta or xlm-roberta")
            }
        };
        let absolute = config
            .position_embedding_type
            .as_deref()
            .is_none_or(|kind| kind == "absolute");
        ensure!(
            absolute,
            "config.json: only absolute position embeddings are supported"
        );
        let room = config
            .max_position_embeddings
            .saturating_sub(first_position);
        let settings: Settings = files.json("sentence_bert_config.json")?.unwrap_or_default();
        let tokenizer_limit = files
            .json::<Value>("tokenizer_config.json")?
            .and_then(|json| json["model_max_length"].as_u64());
        let max_tokens = settings
            .max_seq_length
            .or(tokenizer_limit.map(|limit| limit as usize))
            .unwrap_or(room)
            .min(room);
        ensure!(
            max_tokens > 2 && config.type_vocab_size > 0,
            "config.json leaves no room for a text"
        );
        let tokenizer =
            Subwords::for_embedding(&files.required("tokenizer.json")?, config.vocab_size)?;
        let pooling = Pooling::read(files)?;

        let mut weights = Weights::read(files)?;
        weights.strip_prefix_of("embeddings.word_embeddings.weight")?;
        let (width, heads) = (config.hidden_size, config.num_attention_heads);
        let sizes = Sizes::new(
            width,
            heads,
            config.intermediate_size,
            config.layer_norm_eps,
            &config.hidden_act,
        )?;
        let at = |path| Loader {
            backend: &backend,
            weights: &weights,
            path,
            sizes,
        };
        let table = |name: &str, rows| {
            weights.get(
                &format!("embeddings.{name}_embeddings.weight"),
                &[rows, width],
            )
        };
        // Every token has the first type, so its embedding can join the positions' once and for all.
        let mut positions = table("position", config.max_position_embeddings)?;
        let types = table("token_type", config.type_vocab_size)?;
        positions
            .values
            .to_mut()
            .iter_mut()
            .zip(types.values[..width].iter().cycle())
            .for_each(|(x, y)| *x += y);
        let layer = |index| {
            let layer = at(format!("encoder.layer.{index}"));
            let inputs = [
                "attention.self.query",
                "attention.self.key",
                "attention.self.value",
            ];
            let attention = layer.attention(
                &inputs,
                "attention.output.dense",
                "attention.output.LayerNorm",
            )?;
            Ok((
                attention,
                layer.feed_forward("intermediate.dense", "output.dense", "output.LayerNorm")?,
            ))
        };
        Ok(Self {
            tables: [
                backend.table(table("word", config.vocab_size)?),
                backend.table(positions),
            ],
            norm: at("embeddings".into()).norm("LayerNorm")?,
            encoder: Encoder {
                layers: (0..config.num_hidden_layers)
                    .map(layer)
                    .collect::<Result<_>>()?,
                heads: sizes.heads,
            },
            lower_case: settings.do_lower_case,
            backend,
            tokenizer,
            max_tokens,
            first_position,
            pooling,
        })
    }

    fn embed_batch(&self, texts: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let spans = texts.iter().map(|ids| Span {
            ids,
            position: self.first_position,
        });
        let batch = self.backend.batch(&spans.collect::<Vec<_>>());
        let embedded = self
            .backend
            .embed(&batch, self.tables.each_ref(), 1.0, &self.norm);
        let encoded = self
            .backend
            .to_matrix(self.encoder.forward(&self.backend, embedded, &batch));
        let pooling = self.pooling;
        kernels::map(&row_ranges(texts.iter().map(Vec::len)), |rows| {
            pooling.apply(&encoded, rows.clone())
        })
    }
}

impl<B: Backend> Embedder for Sbert<B> {
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let (tokenizer, lower_case, limit) = (&self.tokenizer, self.lower_case, self.max_tokens);
        let tokenise = |text: &&str| match lower_case {
            true => tokenizer.truncated(&text.to_lowercase(), limit),
            false => tokenizer.truncated(text, limit),
        };
        let ids = kernels::map(texts, tokenise)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            ids.iter().all(|ids| !ids.is_empty()),
            "the embedder's tokenizer gave no token for a text"
        );
        let (mut vectors, mut start, mut tokens) = (Vec::new(), 0, 0);
        for end in 1..=ids.len() {
            tokens += ids[end - 1].len();
            if tokens >= BATCH_TOKENS || end == ids.len() {
                vectors.extend(self.embed_batch(&ids[start..end]));
                (start, tokens) = (end, 0);
            }
        }
        Ok(vectors)
    }
}
