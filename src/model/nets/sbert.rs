//! Sentence-BERT: a BERT or RoBERTa encoder, whose token vectors are pooled into one.

use super::layers::{Encoder, Loader, Sizes};
use crate::{
    kernels::{self, Matrix},
    model::{
        backend::{Backend, Dropout, Span, Torch, Weights, row_ranges},
        embedder::Embedder,
    },
    tokens::Subwords,
};
use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use std::ops::Range;
use tch::{Kind, Tensor};

pub const WORD_EMBEDDINGS: &str = "embeddings.word_embeddings.weight";
const POSITION_EMBEDDINGS: &str = "embeddings.position_embeddings.weight";
const TYPE_EMBEDDINGS: &str = "embeddings.token_type_embeddings.weight";

/// Texts are encoded about this many tokens at a time.
const BATCH_TOKENS: usize = 512;

#[derive(Deserialize)]
pub struct Config {
    model_type: String,
    pub vocab_size: usize,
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
    #[serde(default)]
    hidden_dropout_prob: f64,
    #[serde(default)]
    attention_probs_dropout_prob: f64,
}

#[derive(Clone, Copy)]
pub enum Pooling {
    Mean,
    First,
    Max,
}

impl Pooling {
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

/// How a text is cut into tokens, and how their vectors become one.
pub struct TextSettings {
    pub tokenizer: Subwords,
    pub lower_case: bool,
    /// `None` for as many as the model has positions.
    pub max_tokens: Option<usize>,
    pub pooling: Pooling,
}

pub struct Sbert<B: Backend> {
    pub backend: B,
    /// The rates to train with.
    pub dropout: Dropout,
    tokenizer: Subwords,
    lower_case: bool,
    max_tokens: usize,
    first_position: usize,
    tables: [B::EmbeddingTable; 2],
    norm: B::Norm,
    encoder: Encoder<B>,
    pooling: Pooling,
}

impl<B: Backend> Sbert<B> {
    /// Renames and rearranges `weights` to what the model computes with.
    pub fn load(
        backend: B,
        config: &Config,
        text: TextSettings,
        weights: &mut Weights,
    ) -> Result<Self> {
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
        let max_tokens = text.max_tokens.unwrap_or(room).min(room);
        ensure!(
            max_tokens > 2 && config.type_vocab_size > 0,
            "config.json leaves no room for a text"
        );
        weights.strip_prefix_of(WORD_EMBEDDINGS)?;
        fold_token_types(weights, config)?;
        let weights = &*weights;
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
            weights,
            path,
            sizes,
        };
        let table = |name, rows| anyhow::Ok(backend.table(weights.get(name, &[rows, width])?));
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
                table(WORD_EMBEDDINGS, config.vocab_size)?,
                table(POSITION_EMBEDDINGS, config.max_position_embeddings)?,
            ],
            dropout: Dropout {
                hidden: config.hidden_dropout_prob,
                attention: config.attention_probs_dropout_prob,
                activation: 0.0,
            },
            norm: at("embeddings".into()).norm("LayerNorm")?,
            encoder: Encoder {
                layers: (0..config.num_hidden_layers)
                    .map(layer)
                    .collect::<Result<_>>()?,
                heads: sizes.heads,
            },
            lower_case: text.lower_case,
            backend,
            tokenizer: text.tokenizer,
            max_tokens,
            first_position,
            pooling: text.pooling,
        })
    }

    /// Each text's tokens, cut to the model's length.
    pub fn tokenize(&self, texts: &[&str]) -> Result<Vec<Vec<u32>>> {
        let (tokenizer, lower_case, limit) = (&self.tokenizer, self.lower_case, self.max_tokens);
        let tokenize = |text: &&str| match lower_case {
            true => tokenizer.truncated(&text.to_lowercase(), limit),
            false => tokenizer.truncated(text, limit),
        };
        let ids = kernels::map(texts, tokenize)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            ids.iter().all(|ids| !ids.is_empty()),
            "the embedder's tokenizer gave no token for a text"
        );
        Ok(ids)
    }

    /// `[tokens, width]`
    fn encode(&self, texts: &[&[u32]]) -> B::Rows {
        let batch = self.backend.batch(&Span::whole(texts, self.first_position));
        let embedded = self
            .backend
            .embed(&batch, self.tables.each_ref(), 1.0, &self.norm);
        self.encoder.forward(&self.backend, embedded, &batch)
    }

    fn embed_batch(&self, texts: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let encoded = self.encode(&texts.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let encoded = self.backend.to_matrix(encoded);
        let pooling = self.pooling;
        kernels::map(&row_ranges(texts.iter().map(Vec::len)), |rows| {
            pooling.apply(&encoded, rows.clone())
        })
    }
}

/// Every token has the first type, so that type's embedding is moved into the positions'.
fn fold_token_types(weights: &mut Weights, config: &Config) -> Result<()> {
    let width = config.hidden_size;
    let positions = weights
        .get(
            POSITION_EMBEDDINGS,
            &[config.max_position_embeddings, width],
        )?
        .tensor();
    let types = weights
        .get(TYPE_EMBEDDINGS, &[config.type_vocab_size, width])?
        .tensor();
    weights.insert_tensor(POSITION_EMBEDDINGS, &(positions + types.get(0)));
    weights.insert_tensor(TYPE_EMBEDDINGS, &(&types - types.get(0)));
    Ok(())
}

impl Sbert<Torch> {
    /// TokenUnit vectors that gradients flow through: `[texts, width]`, in f32.
    pub fn forward(&self, texts: &[&[u32]]) -> Tensor {
        let tokens = self.encode(texts).to_kind(Kind::Float);
        let lengths = texts.iter().map(|ids| ids.len());
        let owners = self.backend.indices(
            lengths
                .clone()
                .enumerate()
                .flat_map(|(text, len)| std::iter::repeat_n(text, len)),
        );
        let starts = self
            .backend
            .indices(row_ranges(lengths).into_iter().map(|rows| rows.start));
        let first = tokens.index_select(0, &starts);
        let pooled = match self.pooling {
            Pooling::First => first,
            Pooling::Mean => first.zeros_like().index_add(0, &owners, &tokens),
            Pooling::Max => first
                .zeros_like()
                .index_reduce(0, &owners, &tokens, "amax", false),
        };
        &pooled / pooled.norm_scalaropt_dim(2, [1], true)
    }
}

impl<B: Backend> Embedder for Sbert<B> {
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let ids = self.tokenize(texts)?;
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
