//! The back end that trains, traces and runs on a GPU: libtorch.

use super::{
    backend::{Activation, Backend, Heads, Span},
    weights::Parameter,
};
use crate::kernels::Matrix;
use std::{
    cell::{Cell, OnceCell, RefCell},
    ops::Range,
};
use tch::{Device, Kind, Tensor};

/// The chances of dropping a value; all zero outside training.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropout {
    pub hidden: f64,
    pub attention: f64,
    pub activation: f64,
}

/// A tensor that the model computes with: the named parameters, stacked along the first dimension.
pub struct Variable {
    pub names: Vec<String>,
    pub tensor: Tensor,
}

impl Variable {
    /// The shape of each of the parameters.
    pub fn part_shape(&self) -> Vec<usize> {
        let mut shape = shape(&self.tensor);
        shape[0] /= self.names.len();
        shape
    }
}

pub struct Torch {
    pub device: Device,
    pub kind: Kind,
    pub dropout: Cell<Dropout>,
    /// In the order of loading.
    pub variables: RefCell<Vec<Variable>>,
}

impl Torch {
    pub fn new(device: Device, kind: Kind) -> Self {
        Self {
            device,
            kind,
            dropout: Cell::default(),
            variables: RefCell::default(),
        }
    }

    /// A parameter that is asked for twice (a tied one) is one tensor.
    fn variable(&self, parameter: Parameter) -> Tensor {
        let mut variables = self.variables.borrow_mut();
        if let Some(tied) = variables
            .iter()
            .find(|known| known.names == parameter.names)
        {
            return tied.tensor.shallow_clone();
        }
        let tensor = parameter.tensor().to_device(self.device).to_kind(self.kind);
        variables.push(Variable {
            names: parameter.names,
            tensor: tensor.shallow_clone(),
        });
        tensor
    }

    pub fn indices(&self, values: impl IntoIterator<Item = usize>) -> Tensor {
        let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
        Tensor::from_slice(&values).to_device(self.device)
    }

    /// The tokens of `asking` attend to those of the same sequence in `asked`. With `causal` the
    /// two are one batch, and no token sees a later one.
    pub fn attend_across(
        &self,
        (queries, asking): (&Tensor, &Batch),
        (keys_values, asked): (Option<&Tensor>, &Batch),
        heads: Heads,
        causal: bool,
    ) -> Tensor {
        // Each part is [sequences, heads, length, head_dim].
        let parts = |x: &Tensor, batch: &Batch| {
            let parts = batch
                .spread(self, x)
                .unflatten(-1, [-1, heads.count as i64, heads.dim()])
                .unbind(2);
            parts.into_iter().map(|part| part.transpose(1, 2))
        };
        let more = keys_values.into_iter().flat_map(|x| parts(x, asked));
        let qkv: Vec<_> = parts(queries, asking).chain(more).collect();
        // Padding is on the right, where a causal query does not look.
        let mask = if causal { None } else { asked.mask(self) };
        let dropout = self.dropout.get().attention;
        let (q, k, v) = (&qkv[0], &qkv[1], &qkv[2]);
        let out = if self.device == Device::Cpu && self.kind == Kind::BFloat16 {
            // In bf16 on a CPU, libtorch's fused attention sets up a product for each head of each
            // sequence, which takes a third of a training step. This sets up two for the batch.
            let scores =
                (q * (heads.dim() as f64).sqrt().recip()).matmul(&k.contiguous().transpose(2, 3));
            let earlier = || Tensor::ones(&scores.size()[2..], (Kind::Bool, self.device)).tril(0);
            let hidden = mask
                .map_or_else(earlier, Tensor::shallow_clone)
                .to_kind(self.kind)
                .log();
            drop_out((scores + hidden).softmax(-1, None), dropout).matmul(v)
        } else {
            Tensor::scaled_dot_product_attention(q, k, v, mask, dropout, causal, None, false)
        };
        asking.gather(self, out.transpose(1, 2).flatten(2, 3))
    }
}

/// A generator as training needs it.
pub trait Network {
    fn backend(&self) -> &Torch;
    /// `[tokens of the replies, vocabulary]`
    fn logits(&self, prompts: &[&[u32]], replies: &[&[u32]]) -> Tensor;
}

impl Heads {
    fn dim(self) -> i64 {
        (self.width / self.count) as i64
    }
}

pub(super) fn drop_out(x: Tensor, chance: f64) -> Tensor {
    if chance > 0.0 {
        x.dropout(chance, true)
    } else {
        x
    }
}

pub struct Batch {
    ids: Tensor,
    positions: Tensor,
    layout: Layout,
}

enum Layout {
    /// Rows are `[tokens, columns]`, and are padded only for attention.
    Packed {
        lens: Vec<usize>,
        grid: OnceCell<Grid>,
    },
    /// Rows are `[sequences, length, columns]`, as a traced graph needs.
    Padded { mask: Option<Tensor> },
}

/// The way between packed rows and a padded grid.
struct Grid {
    spread: Tensor,
    gather: Tensor,
    mask: Tensor,
}

impl Batch {
    /// From `[sequences, length]` ids. No size is read as a number, so a trace fits any shape.
    pub fn padded(ids: &Tensor, mask: Option<&Tensor>, first_position: usize) -> Self {
        let positions = ids.ones_like().cumsum(1, Kind::Int64) + (first_position as i64 - 1);
        let mask = mask.map(|mask| mask.ne(0).unsqueeze(1).unsqueeze(1));
        Self {
            ids: ids.shallow_clone(),
            positions,
            layout: Layout::Padded { mask },
        }
    }

    fn grid(&self, torch: &Torch) -> Option<&Grid> {
        let Layout::Packed { lens, grid } = &self.layout else {
            return None;
        };
        Some(grid.get_or_init(|| {
            // Rounded up, so that shapes come again.
            let longest = lens.iter().copied().max().unwrap_or(0).next_multiple_of(8);
            let rows = super::backend::row_ranges(lens.iter().copied());
            let spread = rows.iter().flat_map(|rows| {
                (rows.start..)
                    .take(longest)
                    .map(|row| row.min(rows.end - 1))
            });
            let gather = lens
                .iter()
                .enumerate()
                .flat_map(|(at, &len)| (at * longest..).take(len));
            let ends = torch.indices(lens.iter().copied()).view([-1, 1, 1, 1]);
            Grid {
                spread: torch.indices(spread).view([-1, longest as i64]),
                gather: torch.indices(gather),
                mask: torch.indices(0..longest).lt_tensor(&ends),
            }
        }))
    }

    fn spread(&self, torch: &Torch, x: &Tensor) -> Tensor {
        match self.grid(torch) {
            Some(grid) => x
                .index_select(0, &grid.spread.view([-1]))
                .unflatten(0, grid.spread.size()),
            None => x.shallow_clone(),
        }
    }

    fn gather(&self, torch: &Torch, x: Tensor) -> Tensor {
        match self.grid(torch) {
            Some(grid) => x.flatten(0, 1).index_select(0, &grid.gather),
            None => x,
        }
    }

    fn mask(&self, torch: &Torch) -> Option<&Tensor> {
        match &self.layout {
            Layout::Padded { mask } => mask.as_ref(),
            Layout::Packed { .. } => self.grid(torch).map(|grid| &grid.mask),
        }
    }
}

/// `[capacity, 2 * width]`, written in place; the capacity doubles when it is full.
#[derive(Default)]
pub struct Cache {
    stored: Option<Tensor>,
    len: i64,
}

impl Clone for Cache {
    fn clone(&self) -> Self {
        Self {
            stored: self.stored.as_ref().map(Tensor::copy),
            len: self.len,
        }
    }
}

fn rows_of(x: &Tensor, rows: &Range<usize>) -> Tensor {
    x.narrow(0, rows.start as i64, rows.len() as i64)
}

impl Backend for Torch {
    type Rows = Tensor;
    type Batch = Batch;
    type Linear = (Tensor, Option<Tensor>);
    type Norm = (Tensor, Tensor, f64);
    type Table = Tensor;
    type Cache = Cache;

    fn linear(&self, weight: Parameter, bias: Option<Parameter>) -> Self::Linear {
        (self.variable(weight), bias.map(|bias| self.variable(bias)))
    }

    fn norm(&self, weight: Parameter, bias: Parameter, epsilon: f64) -> Self::Norm {
        (self.variable(weight), self.variable(bias), epsilon)
    }

    fn table(&self, weight: Parameter) -> Tensor {
        self.variable(weight)
    }

    fn batch(&self, spans: &[Span]) -> Batch {
        let lens = spans.iter().map(|span| span.ids.len()).collect();
        Batch {
            ids: self.indices(
                spans
                    .iter()
                    .flat_map(|span| span.ids)
                    .map(|&id| id as usize),
            ),
            positions: self.indices(
                spans
                    .iter()
                    .flat_map(|span| (span.position..).take(span.ids.len())),
            ),
            layout: Layout::Packed {
                lens,
                grid: OnceCell::new(),
            },
        }
    }

    fn embed(
        &self,
        batch: &Batch,
        [tokens, positions]: [&Tensor; 2],
        scale: f32,
        norm: &Self::Norm,
    ) -> Tensor {
        let mut x = Tensor::embedding(tokens, &batch.ids, -1, false, false);
        if scale != 1.0 {
            x *= f64::from(scale);
        }
        let x = x + Tensor::embedding(positions, &batch.positions, -1, false, false);
        drop_out(normalise(&x, norm), self.dropout.get().hidden)
    }

    fn project(&self, x: &Tensor, (weight, bias): &Self::Linear, activation: Activation) -> Tensor {
        let y = x.linear(weight, bias.as_ref());
        match activation {
            Activation::None => y,
            Activation::Gelu => drop_out(y.gelu("none"), self.dropout.get().activation),
        }
    }

    fn add_norm(&self, x: Tensor, residual: &Tensor, norm: &Self::Norm) -> Tensor {
        normalise(&(drop_out(x, self.dropout.get().hidden) + residual), norm)
    }

    fn attend(&self, x: &Tensor, heads: Heads, batch: &Batch) -> Tensor {
        self.attend_across((x, batch), (None, batch), heads, false)
    }

    fn remember(&self, x: &Tensor, heads: Heads, caches: &mut [(&mut Cache, Range<usize>)]) {
        let columns = 2 * heads.width as i64;
        let x = x.narrow(1, -columns, columns);
        for (cache, rows) in caches {
            let len = cache.len + rows.len() as i64;
            let stored = match cache.stored.take() {
                Some(stored) if stored.size()[0] >= len => stored,
                Some(stored) => stored.constant_pad_nd([0, 0, 0, len]),
                None => Tensor::empty([len.max(32), columns], (self.kind, self.device)),
            };
            stored
                .narrow(0, cache.len, rows.len() as i64)
                .copy_(&rows_of(&x, rows));
            **cache = Cache {
                stored: Some(stored),
                len,
            };
        }
    }

    fn recall(
        &self,
        x: &Tensor,
        heads: Heads,
        caches: &[(&Cache, Range<usize>)],
        causal: bool,
    ) -> Tensor {
        let (count, dim) = (heads.count as i64, heads.dim());
        let queries = x
            .narrow(1, 0, heads.width as i64)
            .unflatten(1, [1, count, dim]);
        let outputs = caches.iter().map(|(cache, rows)| {
            let stored = cache
                .stored
                .as_ref()
                .expect("a cache is written before it is read");
            // [1, heads, positions, head_dim]
            let kv = stored
                .narrow(0, 0, cache.len)
                .view([cache.len, 2, 1, count, dim])
                .permute([1, 2, 3, 0, 4]);
            let (q, new) = (
                rows_of(&queries, rows).permute([1, 2, 0, 3]),
                rows.len() as i64,
            );
            let mask = (causal && new > 1).then(|| {
                Tensor::ones([new, cache.len], (Kind::Bool, self.device)).tril(cache.len - new)
            });
            let out = Tensor::scaled_dot_product_attention(
                &q,
                &kv.get(0),
                &kv.get(1),
                mask,
                0.0,
                false,
                None,
                false,
            );
            out.transpose(1, 2).reshape([new, -1])
        });
        Tensor::cat(&outputs.collect::<Vec<_>>(), 0)
    }

    fn truncate(cache: &mut Cache, len: usize) {
        cache.len = cache.len.min(len as i64);
    }

    fn to_matrix(&self, x: Tensor) -> Matrix {
        to_matrix(&x)
    }
}

fn normalise(x: &Tensor, (weight, bias, epsilon): &(Tensor, Tensor, f64)) -> Tensor {
    x.layer_norm(weight.size(), Some(weight), Some(bias), *epsilon, true)
}

pub fn shape(x: &Tensor) -> Vec<usize> {
    x.size().into_iter().map(|size| size as usize).collect()
}

/// A tensor's values, in order, as f32 on the CPU.
pub fn floats(x: &Tensor) -> Vec<f32> {
    let mut values = vec![0.0; x.numel()];
    x.detach()
        .to_kind(Kind::Float)
        .copy_data(&mut values, x.numel());
    values
}

/// A row for each run of the last dimension.
pub fn to_matrix(x: &Tensor) -> Matrix {
    Matrix::from_rows(
        &floats(x),
        x.size().last().map_or(1, |&columns| columns as usize),
    )
}
