//! BART: the one that training, evaluation, serving and export all run.

use super::layers::{Attention, Encoder, FeedForward, Loader, Sizes};
use crate::{
    kernels::Matrix,
    model::{
        backend::{
            Activation, Backend, Dropout, Heads, Network, Parameter, Span, Torch, Weights, padding,
            row_ranges,
        },
        generator::{Feed, Generator, State},
    },
};
use anyhow::{Result, ensure};
use serde::Deserialize;
use std::rc::Rc;
use tch::Tensor;

/// BART's position tables start with two unused rows.
pub const POSITION_OFFSET: usize = 2;
pub const EMBEDDINGS: &str = "shared.weight";
pub const OUTPUT: &str = "lm_head.weight";
/// Not trained, and nearly always zero.
pub const OUTPUT_BIAS: &str = "final_logits_bias";

/// What we read of `config.json`.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    pub d_model: usize,
    encoder_layers: usize,
    decoder_layers: usize,
    encoder_attention_heads: usize,
    decoder_attention_heads: usize,
    encoder_ffn_dim: usize,
    decoder_ffn_dim: usize,
    activation_function: Option<String>,
    #[serde(default)]
    scale_embedding: bool,
    tie_word_embeddings: Option<bool>,
    dropout: Option<f64>,
    #[serde(default)]
    attention_dropout: f64,
    #[serde(default)]
    activation_dropout: f64,
}

impl Config {
    pub fn dropout(&self) -> Dropout {
        let hidden = self.dropout.unwrap_or(0.1);
        Dropout {
            hidden,
            attention: self.attention_dropout,
            activation: self.activation_dropout,
        }
    }

    fn sizes(&self, heads: usize, inner: usize) -> Result<Sizes> {
        Sizes::new(
            self.d_model,
            heads,
            inner,
            1e-5,
            self.activation_function.as_deref().unwrap_or("gelu"),
        )
    }
}

struct Positions<B: Backend> {
    table: B::EmbeddingTable,
    norm: B::Norm,
}

struct DecoderLayer<B: Backend> {
    self_attention: Attention<B>,
    cross_attention: Attention<B>,
    /// Makes the prompt's keys and values, once for a whole reply.
    memory: B::Linear,
    feed_forward: FeedForward<B>,
}

pub struct Bart<B: Backend> {
    pub backend: B,
    tokens: B::EmbeddingTable,
    scale: f32,
    encoder_positions: Positions<B>,
    encoder: Encoder<B>,
    decoder_positions: Positions<B>,
    decoder: Vec<DecoderLayer<B>>,
    decoder_heads: Heads,
    output: B::Linear,
}

/// Makes a checkpoint's names those of a `BartModel`, whatever wrapped it.
pub fn canonical(mut weights: Weights) -> Result<Weights> {
    weights.strip_prefix_of("encoder.layernorm_embedding.weight")?;
    // Tied weights are saved under any one of their names.
    for alias in [
        "encoder.embed_tokens.weight",
        "decoder.embed_tokens.weight",
        OUTPUT,
    ] {
        weights.alias(EMBEDDINGS, alias);
    }
    weights.alias(OUTPUT, OUTPUT);
    weights.alias(OUTPUT_BIAS, OUTPUT_BIAS);
    Ok(weights)
}

impl<B: Backend> Bart<B> {
    /// From weights with [`canonical`] names.
    pub fn load(backend: B, config: &Config, weights: &Weights) -> Result<Self> {
        ensure!(
            config.max_position_embeddings >= 16,
            "config.json: max_position_embeddings is under 16"
        );
        let encoder_sizes = config.sizes(config.encoder_attention_heads, config.encoder_ffn_dim)?;
        let decoder_sizes = config.sizes(config.decoder_attention_heads, config.decoder_ffn_dim)?;
        let at = |path: String, sizes| Loader {
            backend: &backend,
            weights,
            path,
            sizes,
        };
        let positions = |side: &str, sizes| -> Result<_> {
            let shape = [
                config.max_position_embeddings + POSITION_OFFSET,
                config.d_model,
            ];
            Ok(Positions {
                table: backend
                    .table(weights.get(&format!("{side}.embed_positions.weight"), &shape)?),
                norm: at(side.into(), sizes).norm("layernorm_embedding")?,
            })
        };
        let common = |layer: &Loader<B>| -> Result<_> {
            let inputs = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"];
            let attention =
                layer.attention(&inputs, "self_attn.out_proj", "self_attn_layer_norm")?;
            Ok((
                attention,
                layer.feed_forward("fc1", "fc2", "final_layer_norm")?,
            ))
        };
        let encoder_layer = |index| common(&at(format!("encoder.layers.{index}"), encoder_sizes));
        let decoder_layer = |index| {
            let layer = at(format!("decoder.layers.{index}"), decoder_sizes);
            let (own, feed_forward) = common(&layer)?;
            let cross = layer.attention(
                &["encoder_attn.q_proj"],
                "encoder_attn.out_proj",
                "encoder_attn_layer_norm",
            )?;
            let memory = layer.square(&["encoder_attn.k_proj", "encoder_attn.v_proj"])?;
            Ok(DecoderLayer {
                self_attention: own,
                cross_attention: cross,
                memory,
                feed_forward,
            })
        };

        let vocabulary = [config.vocab_size, config.d_model];
        let output = if config.tie_word_embeddings == Some(false) {
            OUTPUT
        } else {
            EMBEDDINGS
        };
        let bias = weights
            .has(OUTPUT_BIAS)
            .then(|| weights.get(OUTPUT_BIAS, &[1, config.vocab_size]));
        let bias = bias
            .transpose()?
            .filter(|bias: &Parameter| bias.values.iter().any(|&x| x != 0.0));
        Ok(Self {
            tokens: backend.table(weights.get(EMBEDDINGS, &vocabulary)?),
            scale: if config.scale_embedding {
                (config.d_model as f32).sqrt()
            } else {
                1.0
            },
            encoder_positions: positions("encoder", encoder_sizes)?,
            encoder: Encoder {
                layers: (0..config.encoder_layers)
                    .map(encoder_layer)
                    .collect::<Result<_>>()?,
                heads: encoder_sizes.heads,
            },
            decoder_positions: positions("decoder", decoder_sizes)?,
            decoder: (0..config.decoder_layers)
                .map(decoder_layer)
                .collect::<Result<_>>()?,
            decoder_heads: decoder_sizes.heads,
            output: backend.linear(weights.get(output, &vocabulary)?, bias),
            backend,
        })
    }

    /// A batch of whole sequences.
    pub fn batch(&self, sequences: &[&[u32]]) -> B::Batch {
        self.backend.batch(&Span::whole(sequences, POSITION_OFFSET))
    }

    fn embed(&self, batch: &B::Batch, positions: &Positions<B>) -> B::Rows {
        self.backend.embed(
            batch,
            [&self.tokens, &positions.table],
            self.scale,
            &positions.norm,
        )
    }

    /// For each decoder layer, the prompts' keys and values: `[tokens, 2 * width]`.
    fn encode(&self, prompts: &B::Batch) -> impl Iterator<Item = B::Rows> {
        let encoded = self.encoder.forward(
            &self.backend,
            self.embed(prompts, &self.encoder_positions),
            prompts,
        );
        self.decoder.iter().map(move |layer| {
            self.backend
                .project(&encoded, &layer.memory, Activation::None)
        })
    }

    /// Logits, `[tokens, vocabulary]`. The closures do a numbered layer's two kinds of attention.
    fn decode(
        &self,
        batch: &B::Batch,
        mut own: impl FnMut(usize, &B::Rows) -> B::Rows,
        cross: impl Fn(usize, &B::Rows) -> B::Rows,
    ) -> B::Rows {
        let mut x = self.embed(batch, &self.decoder_positions);
        for (index, layer) in self.decoder.iter().enumerate() {
            x = layer
                .self_attention
                .forward(&self.backend, x, |qkv| own(index, qkv));
            x = layer
                .cross_attention
                .forward(&self.backend, x, |queries| cross(index, queries));
            x = layer.feed_forward.forward(&self.backend, x);
        }
        self.backend.project(&x, &self.output, Activation::None)
    }
}

impl Bart<Torch> {
    /// The logits at every position of the replies at once, as training and tracing need them.
    pub fn forward(&self, prompts: &padding::Batch, replies: &padding::Batch) -> Tensor {
        let (torch, heads) = (&self.backend, self.decoder_heads);
        let memory: Vec<_> = self.encode(prompts).collect();
        self.decode(
            replies,
            |_, qkv| torch.attend_across((qkv, replies), (None, replies), heads, true),
            |layer, queries| {
                torch.attend_across(
                    (queries, replies),
                    (Some(&memory[layer]), prompts),
                    heads,
                    false,
                )
            },
        )
    }
}

impl Network for Bart<Torch> {
    fn backend(&self) -> &Torch {
        &self.backend
    }

    fn logits(&self, prompts: &[&[u32]], replies: &[&[u32]]) -> Tensor {
        self.forward(&self.batch(prompts), &self.batch(replies))
    }
}

/// A cache for each decoder layer: of the prompt, which beams share, and of the reply so far.
#[derive(Clone)]
struct Caches<C> {
    prompt: Rc<[C]>,
    reply: Vec<C>,
}

impl<B: Backend> Generator for Bart<B> {
    fn start(&self, prompts: &[&[u32]]) -> Result<Vec<Box<dyn State>>> {
        let rows = row_ranges(prompts.iter().map(|prompt| prompt.len()));
        let empty = vec![B::KvCache::default(); self.decoder.len()];
        let mut caches = vec![empty.clone(); prompts.len()];
        for (layer, memory) in self.encode(&self.batch(prompts)).enumerate() {
            let parts = caches
                .iter_mut()
                .map(|caches| &mut caches[layer])
                .zip(rows.iter().cloned());
            self.backend
                .append_kv(&memory, self.decoder_heads, &mut parts.collect::<Vec<_>>());
        }
        let state = |prompt: Vec<_>| {
            Box::new(Caches {
                prompt: prompt.into(),
                reply: empty.clone(),
            }) as _
        };
        Ok(caches.into_iter().map(state).collect())
    }

    fn step(&self, feeds: &mut [Feed]) -> Result<Matrix> {
        let (backend, heads) = (&self.backend, self.decoder_heads);
        let spans = feeds.iter().map(|feed| Span {
            ids: feed.tokens,
            position: POSITION_OFFSET + feed.position,
        });
        let batch = backend.batch(&spans.collect::<Vec<_>>());
        let ranges = row_ranges(feeds.iter().map(|feed| feed.tokens.len()));
        let rows = || ranges.iter().cloned();
        let (mut prompts, mut replies) = (Vec::new(), Vec::new());
        for feed in feeds {
            let position = feed.position;
            let Caches::<B::KvCache> { prompt, reply } = feed.state();
            reply
                .iter_mut()
                .for_each(|cache| B::truncate(cache, position));
            prompts.push(&**prompt);
            replies.push(reply);
        }
        let own = |layer: usize, qkv: &B::Rows| {
            let parts = replies
                .iter_mut()
                .map(|caches| &mut caches[layer])
                .zip(rows());
            backend.append_kv(qkv, heads, &mut parts.collect::<Vec<_>>());
            let parts = replies.iter().map(|caches| &caches[layer]).zip(rows());
            backend.attend_cached(qkv, heads, &parts.collect::<Vec<_>>(), true)
        };
        let cross = |layer: usize, queries: &B::Rows| {
            let parts = prompts.iter().map(|caches| &caches[layer]).zip(rows());
            backend.attend_cached(queries, heads, &parts.collect::<Vec<_>>(), false)
        };
        Ok(backend.to_matrix(self.decode(&batch, own, cross)))
    }
}
