//! The Transformer's sub-layers, and the encoder layer that BART and SBERT share.

use crate::model::backend::{Activation, Backend, Heads, Weights};
use anyhow::{Result, ensure};

/// The sizes of a stack of layers.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub heads: Heads,
    pub inner: usize,
    pub epsilon: f64,
}

impl Sizes {
    pub fn new(
        width: usize,
        heads: usize,
        inner: usize,
        epsilon: f64,
        activation: &str,
    ) -> Result<Self> {
        ensure!(
            activation == "gelu",
            "config.json: the activation is {activation:?}, and only \"gelu\" is supported"
        );
        ensure!(
            width > 0 && inner > 0 && width.is_multiple_of(heads),
            "config.json: a width of {width} does not go with {heads} heads and {inner} inner units"
        );
        Ok(Self {
            heads: Heads {
                width,
                count: heads,
            },
            inner,
            epsilon,
        })
    }
}

/// Loads the layers whose names in the checkpoint start with `path`.
pub struct Loader<'a, B> {
    pub backend: &'a B,
    pub weights: &'a Weights,
    pub path: String,
    pub sizes: Sizes,
}

impl<B: Backend> Loader<'_, B> {
    fn names(&self, layers: &[&str], part: &str) -> Vec<String> {
        layers
            .iter()
            .map(|layer| format!("{}.{layer}.{part}", self.path))
            .collect()
    }

    /// Layers that read the same input, as one.
    fn linear(&self, layers: &[&str], inputs: usize, outputs: usize) -> Result<B::Linear> {
        let weight = self
            .weights
            .stacked(self.names(layers, "weight"), &[outputs, inputs])?;
        let bias = self
            .weights
            .stacked(self.names(layers, "bias"), &[outputs])?;
        Ok(self.backend.linear(weight, Some(bias)))
    }

    pub fn square(&self, layers: &[&str]) -> Result<B::Linear> {
        self.linear(layers, self.sizes.heads.width, self.sizes.heads.width)
    }

    pub fn norm(&self, layer: &str) -> Result<B::Norm> {
        let part = |part| {
            self.weights
                .stacked(self.names(&[layer], part), &[self.sizes.heads.width])
        };
        Ok(self
            .backend
            .norm(part("weight")?, part("bias")?, self.sizes.epsilon))
    }

    pub fn attention(&self, inputs: &[&str], output: &str, norm: &str) -> Result<Attention<B>> {
        Ok(Attention {
            input: self.square(inputs)?,
            output: self.square(&[output])?,
            norm: self.norm(norm)?,
        })
    }

    pub fn feed_forward(&self, up: &str, down: &str, norm: &str) -> Result<FeedForward<B>> {
        let (width, inner) = (self.sizes.heads.width, self.sizes.inner);
        Ok(FeedForward {
            up: self.linear(&[up], width, inner)?,
            down: self.linear(&[down], inner, width)?,
            norm: self.norm(norm)?,
        })
    }
}

/// The projections around attention. The caller says what is attended to.
pub struct Attention<B: Backend> {
    input: B::Linear,
    output: B::Linear,
    norm: B::Norm,
}

impl<B: Backend> Attention<B> {
    pub fn forward(
        &self,
        backend: &B,
        x: B::Rows,
        attend: impl FnOnce(&B::Rows) -> B::Rows,
    ) -> B::Rows {
        let mixed = attend(&backend.project(&x, &self.input, Activation::None));
        backend.add_norm(
            backend.project(&mixed, &self.output, Activation::None),
            &x,
            &self.norm,
        )
    }
}

pub struct FeedForward<B: Backend> {
    up: B::Linear,
    down: B::Linear,
    norm: B::Norm,
}

impl<B: Backend> FeedForward<B> {
    pub fn forward(&self, backend: &B, x: B::Rows) -> B::Rows {
        let inner = backend.project(&x, &self.up, Activation::Gelu);
        backend.add_norm(
            backend.project(&inner, &self.down, Activation::None),
            &x,
            &self.norm,
        )
    }
}

pub struct Encoder<B: Backend> {
    pub layers: Vec<(Attention<B>, FeedForward<B>)>,
    pub heads: Heads,
}

impl<B: Backend> Encoder<B> {
    pub fn forward(&self, backend: &B, embedded: B::Rows, batch: &B::Batch) -> B::Rows {
        self.layers
            .iter()
            .fold(embedded, |x, (attention, feed_forward)| {
                let x = attention.forward(backend, x, |qkv| backend.attend(qkv, self.heads, batch));
                feed_forward.forward(backend, x)
            })
    }
}
