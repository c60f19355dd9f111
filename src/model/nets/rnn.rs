//! Shin and Cha's sequence-to-sequence generators: stacked LSTM or MTRNN layers, with attention.
//!
//! The decoder starts from the encoder's last state, layer by layer. Its top layer's output attends
//! to the encoder's, and the two are added and normalised before the output layer.

use super::layers::{Attention, Loader, Sizes};
use crate::{
    kernels::{Cell, Hidden, Inputs, Matrix},
    model::{
        backend::{
            Activation, Backend, Heads, Network, Recurrent, Span, Torch, Weights, row_ranges,
        },
        generator::{Feed, Generator, State},
    },
};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, rc::Rc};
use tch::Tensor;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    /// The most tokens in a prompt or a reply.
    pub max_position_embeddings: usize,
    pub embedding_size: usize,
    pub hidden_size: usize,
    pub layers: usize,
    /// An MTRNN's time constant for each layer; none for an LSTM.
    pub tau: Option<Vec<f32>>,
    pub dropout: f64,
    pub last_turn_only: bool,
}

/// A linear layer as the checkpoint has it.
struct LinearSpec {
    weight: String,
    bias: String,
    /// `[outputs, inputs]`
    shape: [usize; 2],
}

impl Config {
    pub fn cells(&self) -> Result<Vec<Cell>> {
        let sound = (1..=16).contains(&self.layers)
            && self.embedding_size > 0
            && self.max_position_embeddings >= 16;
        ensure!(
            sound && self.hidden_size.is_multiple_of(16),
            "there must be 1 to 16 layers, whose size is a multiple of 16"
        );
        let Some(taus) = &self.tau else {
            return Ok(vec![Cell::Lstm; self.layers]);
        };
        ensure!(
            taus.len() == self.layers,
            "tau needs a time constant for each of the {} layers, but has {}",
            self.layers,
            taus.len()
        );
        let cell = |&tau: &f32| {
            ensure!(
                tau >= 1.0 && tau.is_finite(),
                "a tau of {tau} is not a time constant: it must be 1 or more"
            );
            Ok(Cell::Leaky(tau))
        };
        taus.iter().map(cell).collect()
    }

    /// A layer's two products, on its input and on its own last output, as PyTorch names them.
    fn products(&self, side: &str, layer: usize, cell: Cell) -> [LinearSpec; 2] {
        let inputs = if layer == 0 {
            self.embedding_size
        } else {
            self.hidden_size
        };
        [("ih", inputs), ("hh", self.hidden_size)].map(|(name, inputs)| {
            let [weight, bias] =
                ["weight", "bias"].map(|part| format!("{side}.{part}_{name}_l{layer}"));
            LinearSpec {
                weight,
                bias,
                shape: [cell.gates() * self.hidden_size, inputs],
            }
        })
    }

    fn output(&self) -> LinearSpec {
        let shape = [self.vocab_size, self.hidden_size];
        LinearSpec {
            weight: "output.weight".into(),
            bias: "output.bias".into(),
            shape,
        }
    }

    /// Untrained weights, drawn as PyTorch draws them.
    pub fn initial_weights(&self) -> Result<Vec<(String, Tensor)>> {
        let (width, float) = (self.hidden_size, tch::kind::FLOAT_CPU);
        let mut linears = Vec::new();
        for (layer, cell) in self.cells()?.into_iter().enumerate() {
            linears.extend(
                ["encoder", "decoder"]
                    .into_iter()
                    .flat_map(|side| self.products(side, layer, cell)),
            );
        }
        linears.extend(["query", "key", "value", "out"].map(|name| {
            let [weight, bias] = ["weight", "bias"].map(|part| format!("attention.{name}.{part}"));
            LinearSpec {
                weight,
                bias,
                shape: [width, width],
            }
        }));
        linears.push(self.output());
        let uniform =
            |shape: &[i64]| (Tensor::rand(shape, float) * 2.0 - 1.0) / (width as f64).sqrt();
        let mut weights = vec![
            (
                "embedding.weight".into(),
                Tensor::randn([self.vocab_size as i64, self.embedding_size as i64], float),
            ),
            (
                "attention.norm.weight".into(),
                Tensor::ones([width as i64], float),
            ),
            (
                "attention.norm.bias".into(),
                Tensor::zeros([width as i64], float),
            ),
        ];
        for LinearSpec {
            weight,
            bias,
            shape,
        } in linears
        {
            let shape = shape.map(|size| size as i64);
            weights.extend([(weight, uniform(&shape)), (bias, uniform(&shape[..1]))]);
        }
        Ok(weights)
    }
}

struct Layer<B: Recurrent> {
    cell: Cell,
    input: B::Linear,
    /// For the first layer, `input` applied to each token.
    table: Option<B::Products>,
    recurrent: B::Linear,
}

pub struct Rnn<B: Recurrent> {
    backend: B,
    tokens: B::EmbeddingTable,
    encoder: Vec<Layer<B>>,
    decoder: Vec<Layer<B>>,
    attention: Attention<B>,
    /// Makes the prompt's keys and values.
    memory: B::Linear,
    heads: Heads,
    output: B::Linear,
}

/// Each layer's output and state, with a row for each sequence.
type Stack<B> = Vec<Hidden<<B as Backend>::Rows>>;

impl<B: Recurrent> Rnn<B> {
    pub fn load(backend: B, config: &Config, weights: &Weights) -> Result<Self> {
        let (width, cells) = (config.hidden_size, config.cells()?);
        let product = |LinearSpec {
                           weight,
                           bias,
                           shape,
                       }| {
            anyhow::Ok((
                weights.get(&weight, &shape)?,
                weights.get(&bias, &shape[..1])?,
            ))
        };
        let tokens = backend.table(weights.get(
            "embedding.weight",
            &[config.vocab_size, config.embedding_size],
        )?);
        let stack = |side| {
            let layer = |(layer, &cell)| {
                let [input, recurrent] = config.products(side, layer, cell).map(|names| {
                    product(names).map(|(weight, bias)| backend.gates(cell, weight, bias))
                });
                let input = input?;
                Ok(Layer {
                    cell,
                    table: (layer == 0)
                        .then(|| backend.tabulate(&tokens, &input))
                        .flatten(),
                    input,
                    recurrent: recurrent?,
                })
            };
            cells.iter().enumerate().map(layer).collect::<Result<_>>()
        };
        let sizes = Sizes::new(width, 1, width, 1e-5, "gelu")?;
        let attention = Loader {
            backend: &backend,
            weights,
            path: "attention".into(),
            sizes,
        };
        Ok(Self {
            encoder: stack("encoder")?,
            decoder: stack("decoder")?,
            tokens,
            attention: attention.attention(&["query"], "out", "norm")?,
            memory: attention.square(&["key", "value"])?,
            heads: sizes.heads,
            output: product(config.output())
                .map(|(weight, bias)| backend.linear(weight, Some(bias)))?,
            backend,
        })
    }

    /// The top layer's output for each token, and each sequence's last state. Nothing is padded: the
    /// sequences are sorted longest first, and a time step has rows only for those that reach it.
    fn read(
        &self,
        layers: &[Layer<B>],
        sequences: &[&[u32]],
        start: Stack<B>,
    ) -> (B::Rows, Stack<B>) {
        let backend = &self.backend;
        let mut order: Vec<usize> = (0..sequences.len()).collect();
        order.sort_by_key(|&at| Reverse(sequences[at].len()));
        let counts: Vec<_> = (0..sequences[order[0]].len())
            .map(|time| order.partition_point(|&at| sequences[at].len() > time))
            .collect();
        // The tokens by time, and where each sequence's are among them.
        let (mut ids, mut rows) = (Vec::new(), vec![Vec::new(); sequences.len()]);
        for (time, &count) in counts.iter().enumerate() {
            for &at in &order[..count] {
                rows[at].push(ids.len());
                ids.push(sequences[at][time]);
            }
        }
        let ranks: Vec<_> = rows.iter().map(|rows| rows[0]).collect();
        let reorder = |x, rows: &[usize]| match rows.is_sorted() {
            true => x,
            false => backend.take(&x, rows),
        };

        let (mut below, mut end) = (None, Vec::new());
        for (layer, start) in layers.iter().zip(start) {
            let inputs = match &layer.table {
                Some(table) => Inputs::Tokens(table, &ids),
                None => {
                    let x = below.unwrap_or_else(|| backend.look_up(&self.tokens, &ids));
                    Inputs::Rows(&backend.project(
                        &backend.drop_out(x),
                        &layer.input,
                        Activation::None,
                    ))
                }
            };
            let mut hidden = start.map(|x| reorder(x, &order));
            below = Some(backend.recur(layer.cell, inputs, &layer.recurrent, &mut hidden, &counts));
            end.push(hidden.map(|x| reorder(x, &ranks)));
        }
        (
            reorder(below.expect("there is a layer"), &rows.concat()),
            end,
        )
    }

    /// The prompts' keys and values, and where the decoder starts.
    fn encode(&self, prompts: &[&[u32]]) -> (B::Rows, Stack<B>) {
        let zeros = || self.backend.zeros(prompts.len(), self.heads.width);
        let start = self.encoder.iter().map(|_| Hidden {
            output: zeros(),
            state: zeros(),
        });
        let (outputs, end) = self.read(&self.encoder, prompts, start.collect());
        (
            self.backend
                .project(&outputs, &self.memory, Activation::None),
            end,
        )
    }

    fn decode(
        &self,
        replies: &[&[u32]],
        start: Stack<B>,
        attend: impl FnOnce(&B::Rows) -> B::Rows,
    ) -> (B::Rows, Stack<B>) {
        let (outputs, end) = self.read(&self.decoder, replies, start);
        let mixed = self
            .backend
            .drop_out(self.attention.forward(&self.backend, outputs, attend));
        (
            self.backend.project(&mixed, &self.output, Activation::None),
            end,
        )
    }
}

impl Network for Rnn<Torch> {
    fn backend(&self) -> &Torch {
        &self.backend
    }

    fn logits(&self, prompts: &[&[u32]], replies: &[&[u32]]) -> Tensor {
        let [prompt_batch, reply_batch] =
            [prompts, replies].map(|sequences| self.backend.batch(&Span::whole(sequences, 0)));
        let (memory, start) = self.encode(prompts);
        let attend = |queries: &Tensor| {
            self.backend.attend_across(
                (queries, &reply_batch),
                (Some(&memory), &prompt_batch),
                self.heads,
                false,
            )
        };
        self.decode(replies, start, attend).0
    }
}

/// What is kept of one sequence between steps. The sequences of a step share its states, so that
/// nothing is copied when the step ends or when a beam forks.
struct DecoderState<B: Backend> {
    /// The prompt's keys and values.
    prompt: Rc<B::KvCache>,
    /// The states after the last step that this sequence took part in.
    batch: Rc<Stack<B>>,
    /// This sequence's row in `batch`.
    row: usize,
}

impl<B: Backend> Clone for DecoderState<B> {
    fn clone(&self) -> Self {
        Self {
            prompt: self.prompt.clone(),
            batch: self.batch.clone(),
            row: self.row,
        }
    }
}

impl<B: Recurrent> Generator for Rnn<B> {
    fn start(&self, prompts: &[&[u32]]) -> Result<Vec<Box<dyn State>>> {
        let (memory, start) = self.encode(prompts);
        let mut caches = vec![B::KvCache::default(); prompts.len()];
        let parts = caches
            .iter_mut()
            .zip(row_ranges(prompts.iter().map(|prompt| prompt.len())));
        self.backend
            .append_kv(&memory, self.heads, &mut parts.collect::<Vec<_>>());
        let batch = Rc::new(start);
        let state = |(row, cache)| DecoderState::<B> {
            prompt: Rc::new(cache),
            batch: batch.clone(),
            row,
        };
        Ok(caches
            .into_iter()
            .enumerate()
            .map(|sequence| Box::new(state(sequence)) as _)
            .collect())
    }

    fn can_forget(&self) -> bool {
        false
    }

    fn step(&self, feeds: &mut [Feed]) -> Result<Matrix> {
        let tokens: Vec<_> = feeds.iter().map(|feed| feed.tokens).collect();
        let states: Vec<&mut DecoderState<B>> = feeds.iter_mut().map(Feed::state).collect();
        // Each sequence's row is gathered from whichever batch it was last in.
        let start = (0..self.decoder.len()).map(|layer| {
            let gather = |part: fn(&Hidden<B::Rows>) -> &B::Rows| {
                let rows = states
                    .iter()
                    .map(|state| (part(&state.batch[layer]), state.row));
                self.backend.gather(&rows.collect::<Vec<_>>())
            };
            Hidden {
                output: gather(|hidden| &hidden.output),
                state: gather(|hidden| &hidden.state),
            }
        });
        let prompts = states
            .iter()
            .map(|state| &*state.prompt)
            .zip(row_ranges(tokens.iter().map(|tokens| tokens.len())));
        let attend = |queries: &B::Rows| {
            self.backend
                .attend_cached(queries, self.heads, &prompts.collect::<Vec<_>>(), false)
        };
        let (logits, end) = self.decode(&tokens, start.collect(), attend);
        let batch = Rc::new(end);
        for (row, state) in states.into_iter().enumerate() {
            state.batch = batch.clone();
            state.row = row;
        }
        Ok(self.backend.to_matrix(logits))
    }
}
