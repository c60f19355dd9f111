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
use crate::kernels::{Cell, Matrix};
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
        let attention =
            ["query", "key", "value", "out"].map(|name| (format!("attention.{name}"), width));
        let plain = attention
            .into_iter()
            .chain([("output".into(), self.vocab_size)]);
        linears.extend(plain.map(|(name, outputs)| {
            (
                format!("{name}.weight"),
                format!("{name}.bias"),
                [outputs, width],
            )
        }));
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

struct Layer<B: Backend> {
    cell: Cell,
    input: B::Linear,
    recurrent: B::Linear,
}

pub struct Rnn<B: Backend> {
    backend: B,
    tokens: B::Table,
    encoder: Vec<Layer<B>>,
    decoder: Vec<Layer<B>>,
    attention: Attention<B>,
    /// Makes the prompt's keys and values.
    memory: B::Linear,
    heads: Heads,
    output: B::Linear,
}

/// For each layer its output and then its state, with a row for each sequence.
type Hidden<B> = Vec<<B as Backend>::Rows>;

impl<B: Recurrent> Rnn<B> {
    pub fn load(backend: B, config: &Config, weights: &Weights) -> Result<Self> {
        let (width, cells) = (config.hidden_size, config.cells()?);
        let linear = |(weight, bias, shape): (String, String, [usize; 2])| {
            anyhow::Ok(backend.linear(
                weights.get(&weight, &shape)?,
                Some(weights.get(&bias, &shape[..1])?),
            ))
        };
        let stack = |side| {
            let layer = |(layer, &cell)| {
                let [input, recurrent] = config.products(side, layer, cell).map(linear);
                Ok(Layer {
                    cell,
                    input: input?,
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
            tokens: backend.table(weights.get(
                "embedding.weight",
                &[config.vocab_size, config.embedding_size],
            )?),
            encoder: stack("encoder")?,
            decoder: stack("decoder")?,
            attention: attention.attention(&["query"], "out", "norm")?,
            memory: attention.square(&["key", "value"])?,
            heads: sizes.heads,
            output: linear((
                "output.weight".into(),
                "output.bias".into(),
                [config.vocab_size, width],
            ))?,
            backend,
        })
    }

    /// The top layer's output for each token, and where each sequence ends. Nothing is padded: the
    /// longest sequences come first in a step, which has rows only for those that go on.
    fn read(
        &self,
        layers: &[Layer<B>],
        sequences: &[&[u32]],
        start: &Hidden<B>,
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
        let last: Vec<_> = rows
            .iter()
            .filter_map(|rows| rows.last().copied())
            .collect();

        let (mut x, mut end) = (backend.look_up(&self.tokens, &ids), Vec::new());
        for (layer, start) in layers.iter().zip(start.as_chunks::<2>().0) {
            let inputs = backend.project(&backend.drop_out(x), &layer.input, Activation::None);
            let mut steps = vec![start.each_ref().map(|rows| backend.take(rows, &order))];
            for (time, input) in backend.split(&inputs, &counts).iter().enumerate() {
                let fewer = (time > 0 && counts[time] < counts[time - 1])
                    .then(|| (0..counts[time]).collect::<Vec<_>>());
                let going = fewer.map(|going| {
                    steps[time]
                        .each_ref()
                        .map(|rows| backend.take(rows, &going))
                });
                let [output, state] = going.as_ref().unwrap_or(&steps[time]);
                let recurrent = backend.project(output, &layer.recurrent, Activation::None);
                steps.push(backend.update(layer.cell, [input, &recurrent], state));
            }
            let [outputs, states] = [0, 1].map(|part| {
                backend.concat(
                    &steps[1..]
                        .iter()
                        .map(|step| &step[part])
                        .collect::<Vec<_>>(),
                )
            });
            end.extend([&outputs, &states].map(|all| backend.take(all, &last)));
            x = outputs;
        }
        (backend.take(&x, &rows.concat()), end)
    }

    /// The prompts' keys and values, and where the decoder starts.
    fn encode(&self, prompts: &[&[u32]]) -> (B::Rows, Hidden<B>) {
        let zeros = (0..2 * self.encoder.len())
            .map(|_| self.backend.zeros(prompts.len(), self.heads.width));
        let (outputs, end) = self.read(&self.encoder, prompts, &zeros.collect());
        (
            self.backend
                .project(&outputs, &self.memory, Activation::None),
            end,
        )
    }

    fn decode(
        &self,
        replies: &[&[u32]],
        start: &Hidden<B>,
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

    fn each_sequence(&self, all: &Hidden<B>, count: usize) -> impl Iterator<Item = Rc<Hidden<B>>> {
        let mut parts: Vec<_> = all
            .iter()
            .map(|rows| self.backend.split(rows, &vec![1; count]).into_iter())
            .collect();
        (0..count).map(move |_| Rc::new(parts.iter_mut().filter_map(Iterator::next).collect()))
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
        self.decode(replies, &start, attend).0
    }
}

/// A sequence's prompt, and where its decoder is.
type Kept<B> = (Rc<<B as Backend>::Cache>, Rc<Hidden<B>>);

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
        let kept = caches
            .into_iter()
            .map(Rc::new)
            .zip(self.each_sequence(&start, prompts.len()));
        Ok(kept.map(|kept: Kept<B>| Box::new(kept) as _).collect())
    }

    fn can_forget(&self) -> bool {
        false
    }

    fn step(&self, feeds: &mut [Feed]) -> Result<Matrix> {
        let tokens: Vec<_> = feeds.iter().map(|feed| feed.tokens).collect();
        let kept: Vec<&mut Kept<B>> = feeds.iter_mut().map(Feed::state).collect();
        let start = (0..2 * self.decoder.len()).map(|part| {
            self.backend
                .concat(&kept.iter().map(|kept| &kept.1[part]).collect::<Vec<_>>())
        });
        let prompts = kept
            .iter()
            .map(|kept| &*kept.0)
            .zip(row_ranges(tokens.iter().map(|tokens| tokens.len())));
        let attend = |queries: &B::Rows| {
            self.backend
                .recall(queries, self.heads, &prompts.collect::<Vec<_>>(), false)
        };
        let (logits, end) = self.decode(&tokens, &start.collect(), attend);
        kept.into_iter()
            .zip(self.each_sequence(&end, tokens.len()))
            .for_each(|(kept, hidden)| kept.1 = hidden);
        Ok(self.backend.to_matrix(logits))
    }
}
