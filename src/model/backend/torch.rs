//! The back end that trains, traces and runs on a GPU: libtorch.

use super::{
    dropout::{Dropout, drop_out},
    ops::{Activation, Backend, Heads, Span},
    padding::Batch,
    tensors::{self, shape, to_matrix},
    weights::Parameter,
};
use crate::kernels::Matrix;
use anyhow::Result;
use std::{
    cell::{Cell, RefCell},
    ops::Range,
};
use tch::{Device, Kind, Tensor};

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
    deferred: RefCell<Vec<Deferred>>,
}

/// A weight whose product with `read` was added to `sums` out of autograd's sight.
struct Deferred {
    weight: Tensor,
    read: Tensor,
    sums: Tensor,
}

impl Torch {
    pub fn new(device: Device, kind: Kind) -> Self {
        Self {
            device,
            kind,
            dropout: Cell::default(),
            variables: RefCell::default(),
            deferred: RefCell::default(),
        }
    }

    /// Leaves a recurrent weight's gradient to [`Torch::gradients`], which takes it in one product.
    /// Autograd would make one for each time step, and add them up in bf16.
    pub(super) fn defer_gradient(&self, weight: &Tensor, read: &[Tensor], sums: Tensor) {
        if sums.requires_grad() {
            let mut deferred = self.deferred.borrow_mut();
            deferred.retain(|old| !old.weight.is_set_to(weight));
            deferred.push(Deferred {
                weight: weight.shallow_clone(),
                read: Tensor::cat(read, 0),
                sums,
            });
        }
    }

    /// Of the loss that was computed last.
    pub fn gradients(&self, loss: &Tensor, weights: &[&Tensor]) -> Result<Vec<Tensor>> {
        let deferred = self.deferred.take();
        let late = |weight| deferred.iter().find(|late| late.weight.is_set_to(weight));
        let targets: Vec<_> = weights
            .iter()
            .map(|&weight| late(weight).map_or(weight, |late| &late.sums))
            .collect();
        let gradients = Tensor::f_run_backward(&[loss], &targets, false, false)?;
        let whole = |(gradient, &weight): (Tensor, _)| match late(weight) {
            Some(late) => gradient.tr().mm(&late.read),
            None => gradient.contiguous(),
        };
        Ok(gradients.into_iter().zip(weights).map(whole).collect())
    }

    /// A parameter that is key_batch for twice (a tied one) is one tensor.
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
        tensors::indices(values, self.device)
    }

    /// The tokens of `query_batch` attend to those of the same sequence in `key_batch`. With `causal` the
    /// two are one batch, and no token sees a later one.
    pub fn attend_across(
        &self,
        (queries, query_batch): (&Tensor, &Batch),
        (keys_values, key_batch): (Option<&Tensor>, &Batch),
        heads: Heads,
        causal: bool,
    ) -> Tensor {
        // Each part is [sequences, heads, length, head_dim].
        let parts = |x: &Tensor, batch: &Batch| {
            let parts = batch
                .pad(x)
                .unflatten(-1, [-1, heads.count as i64, head_dim(heads)])
                .unbind(2);
            parts.into_iter().map(|part| part.transpose(1, 2))
        };
        let more = keys_values.into_iter().flat_map(|x| parts(x, key_batch));
        let qkv: Vec<_> = parts(queries, query_batch).chain(more).collect();
        // Padding is on the right, where a causal query does not look.
        let mask = if causal { None } else { key_batch.mask() };
        let dropout = self.dropout.get().attention;
        let (q, k, v) = (&qkv[0], &qkv[1], &qkv[2]);
        let out = if self.device == Device::Cpu && self.kind == Kind::BFloat16 {
            // In bf16 on a CPU, libtorch's fused attention sets up a product for each head of each
            // sequence, which takes a third of a training step. This sets up two for the batch.
            let scores = (q * (head_dim(heads) as f64).sqrt().recip())
                .matmul(&k.contiguous().transpose(2, 3));
            let earlier = || Tensor::ones(&scores.size()[2..], (Kind::Bool, self.device)).tril(0);
            let hidden = mask
                .map_or_else(earlier, Tensor::shallow_clone)
                .to_kind(self.kind)
                .log();
            drop_out((scores + hidden).softmax(-1, None), dropout).matmul(v)
        } else {
            Tensor::scaled_dot_product_attention(q, k, v, mask, dropout, causal, None, false)
        };
        query_batch.unpad(out.transpose(1, 2).flatten(2, 3))
    }
}

/// A generator as training needs it.
pub trait Network {
    fn backend(&self) -> &Torch;
    /// `[tokens of the replies, vocabulary]`
    fn logits(&self, prompts: &[&[u32]], replies: &[&[u32]]) -> Tensor;
}

fn head_dim(heads: Heads) -> i64 {
    (heads.width / heads.count) as i64
}

pub struct Linear {
    pub(super) weight: Tensor,
    pub(super) bias: Option<Tensor>,
}

pub struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

/// `[capacity, 2 * width]`, written in place; the capacity doubles when it is full.
#[derive(Default)]
pub struct KvCache {
    stored: Option<Tensor>,
    len: i64,
}

impl Clone for KvCache {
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
    type Linear = Linear;
    type Norm = LayerNorm;
    type EmbeddingTable = Tensor;
    type KvCache = KvCache;

    fn linear(&self, weight: Parameter, bias: Option<Parameter>) -> Self::Linear {
        Linear {
            weight: self.variable(weight),
            bias: bias.map(|bias| self.variable(bias)),
        }
    }

    fn norm(&self, weight: Parameter, bias: Parameter, epsilon: f64) -> Self::Norm {
        LayerNorm {
            weight: self.variable(weight),
            bias: self.variable(bias),
            epsilon,
        }
    }

    fn table(&self, weight: Parameter) -> Tensor {
        self.variable(weight)
    }

    fn batch(&self, spans: &[Span]) -> Batch {
        Batch::packed(self.device, spans)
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

    fn project(
        &self,
        x: &Tensor,
        Linear { weight, bias }: &Linear,
        activation: Activation,
    ) -> Tensor {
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

    fn append_kv(&self, x: &Tensor, heads: Heads, caches: &mut [(&mut KvCache, Range<usize>)]) {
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
            **cache = KvCache {
                stored: Some(stored),
                len,
            };
        }
    }

    fn attend_cached(
        &self,
        x: &Tensor,
        heads: Heads,
        caches: &[(&KvCache, Range<usize>)],
        causal: bool,
    ) -> Tensor {
        let (count, dim) = (heads.count as i64, head_dim(heads));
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

    fn truncate(cache: &mut KvCache, len: usize) {
        cache.len = cache.len.min(len as i64);
    }

    fn to_matrix(&self, x: Tensor) -> Matrix {
        to_matrix(&x)
    }
}

fn normalise(
    x: &Tensor,
    LayerNorm {
        weight,
        bias,
        epsilon,
    }: &LayerNorm,
) -> Tensor {
    x.layer_norm(weight.size(), Some(weight), Some(bias), *epsilon, true)
}
