//! Shin and Cha's sequence-to-sequence generators: stacked LSTM or MTRNN layers, with attention.
//!
//! The decoder starts from the encoder's last state, layer by layer. Its top layer's output attends
//! to the encoder's, and the two are added and normalised before the output layer.

use super::{
    backend::{Activation, Backend, Heads, Span, row_ranges},
    generator::{Feed, Generator, State},
    layers::{Attention, Loader, Sizes},
    recurrent::Recurrent,
    torch::{Network, Torch},
    weights::Weights,
};
use crate::kernels::{Cell, Inputs, Matrix};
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

    /// A layer's two products, as PyTorch names them: the weight, the bias, and the weight's shape.
    fn products(&self, side: &str, layer: usize, cell: Cell) -> [(String, String, [usize; 2]); 2] {
        let inputs = if layer == 0 {
            self.embedding_size
        } else {
            self.hidden_size
        };
        [("ih", inputs), ("hh", self.hidden_size)].map(|(name, inputs)| {
            let [weight, bias] =
                ["weight", "bias"].map(|part| format!("{side}.{part}_{name}_l{layer}"));
            (weight, bias, [cell.gates() * self.hidden_size, inputs])
        })
    }

    fn output(&self) -> (String, String, [usize; 2]) {
        let shape = [self.vocab_size, self.hidden_size];
        ("output.weight".into(), "output.bias".into(), shape)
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
            (weight, bias, [width, width])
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
        for (weight, bias, shape) in linears {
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
    tokens: B::Table,
    encoder: Vec<Layer<B>>,
    decoder: Vec<Layer<B>>,
    attention: Attention<B>,
    /// Makes the prompt's keys and values, unless it is folded into `attention`.
    memory: Option<B::Linear>,
    heads: Heads,
    output: B::Linear,
}

/// For each layer its output and its state, with a row for each sequence.
type Hidden<B> = Vec<[<B as Backend>::Rows; 2]>;

impl<B: Recurrent> Rnn<B> {
    pub fn load(backend: B, config: &Config, weights: &Weights) -> Result<Self> {
        let (width, cells) = (config.hidden_size, config.cells()?);
        let product = |(weight, bias, shape): (String, String, [usize; 2])| {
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
            attention: match B::FOLDS {
                true => attention.folded_attention(["query", "key", "value", "out"], "norm")?,
                false => attention.attention(&["query"], "out", "norm")?,
            },
            memory: (!B::FOLDS)
                .then(|| attention.square(&["key", "value"]))
                .transpose()?,
            heads: sizes.heads,
            output: product(config.output())
                .map(|(weight, bias)| backend.linear(weight, Some(bias)))?,
            backend,
        })
    }

    /// The top layer's output for each token, and where each sequence ends. Nothing is padded: the
    /// longest sequences come first in a step, which has rows only for those that go on.
    fn read(
        &self,
        layers: &[Layer<B>],
        sequences: &[&[u32]],
        start: Hidden<B>,
    ) -> (B::Rows, Hidden<B>) {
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
    fn encode(&self, prompts: &[&[u32]]) -> (B::Rows, Hidden<B>) {
        let zeros = |()| self.backend.zeros(prompts.len(), self.heads.width);
        let start = self.encoder.iter().map(|_| [(); 2].map(zeros));
        let (outputs, end) = self.read(&self.encoder, prompts, start.collect());
        match &self.memory {
            Some(memory) => (
                self.backend.project(&outputs, memory, Activation::None),
                end,
            ),
            None => (outputs, end),
        }
    }

    fn decode(
        &self,
        replies: &[&[u32]],
        start: Hidden<B>,
        attend: impl FnOnce(&B::Rows) -> B::Rows,
    ) -> (B::Rows, Hidden<B>) {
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
        let [asked, asking] =
            [prompts, replies].map(|sequences| self.backend.batch(&Span::whole(sequences, 0)));
        let (memory, start) = self.encode(prompts);
        let attend = |queries: &Tensor| {
            self.backend.attend_across(
                (queries, &asking),
                (Some(&memory), &asked),
                self.heads,
                false,
            )
        };
        self.decode(replies, start, attend).0
    }
}

/// A sequence's prompt; and where its decoder is, as a row of the batch that it was last in.
type Kept<B> = (Rc<<B as Backend>::Cache>, Rc<Hidden<B>>, usize);

impl<B: Recurrent> Generator for Rnn<B> {
    fn start(&self, prompts: &[&[u32]]) -> Result<Vec<Box<dyn State>>> {
        let ((memory, start), mut caches) = (
            self.encode(prompts),
            vec![B::Cache::default(); prompts.len()],
        );
        let parts = caches
            .iter_mut()
            .zip(row_ranges(prompts.iter().map(|prompt| prompt.len())));
        self.backend
            .remember(&memory, self.heads, &mut parts.collect::<Vec<_>>());
        let start = Rc::new(start);
        let kept = |(row, cache)| -> Kept<B> { (Rc::new(cache), start.clone(), row) };
        let states = caches.into_iter().enumerate().map(kept);
        Ok(states.map(|state| Box::new(state) as _).collect())
    }

    fn can_forget(&self) -> bool {
        false
    }

    fn step(&self, feeds: &mut [Feed]) -> Result<Matrix> {
        let tokens: Vec<_> = feeds.iter().map(|feed| feed.tokens).collect();
        let kept: Vec<&mut Kept<B>> = feeds.iter_mut().map(Feed::state).collect();
        let start = (0..self.decoder.len()).map(|layer| {
            [0, 1].map(|part| {
                let rows = kept.iter().map(|(_, all, row)| (&all[layer][part], *row));
                self.backend.gather(&rows.collect::<Vec<_>>())
            })
        });
        let prompts = kept
            .iter()
            .map(|kept| &*kept.0)
            .zip(row_ranges(tokens.iter().map(|tokens| tokens.len())));
        let attend = |queries: &B::Rows| {
            self.backend
                .recall(queries, self.heads, &prompts.collect::<Vec<_>>(), false)
        };
        let (logits, end) = self.decode(&tokens, start.collect(), attend);
        let end = Rc::new(end);
        for (row, kept) in kept.into_iter().enumerate() {
            (kept.1, kept.2) = (end.clone(), row);
        }
        Ok(self.backend.to_matrix(logits))
    }
}
