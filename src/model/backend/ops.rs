//! The operations that the models are written over.

use super::weights::Parameter;
use crate::kernels::Matrix;
pub use crate::kernels::{Activation, Heads};
use std::ops::Range;

/// Tokens of one sequence, and the row of the position table that the first one takes.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub ids: &'a [u32],
    pub position: usize,
}

impl<'a> Span<'a> {
    /// Sequences that are all there from their start.
    pub fn whole(sequences: &[&'a [u32]], position: usize) -> Vec<Self> {
        sequences.iter().map(|ids| Self { ids, position }).collect()
    }
}

/// The rows that each of some sequences has in a batch.
pub fn row_ranges(lens: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let next = |start: &mut usize, len| Some(std::mem::replace(start, *start + len)..*start);
    lens.into_iter().scan(0, next).collect()
}

/// A batch is not padded: its sequences' tokens follow one another, one row each.
///
/// Attention takes its queries from the first `width` columns of its input, and its keys and
/// values from the last `2 * width`, so that one product can make all three.
pub trait Backend: 'static {
    /// `[tokens, columns]`
    type Rows;
    type Batch;
    type Linear;
    type Norm;
    type EmbeddingTable;
    /// One layer's keys and values for one sequence. A clone is independent of its original.
    type KvCache: Default + Clone;

    fn linear(&self, weight: Parameter, bias: Option<Parameter>) -> Self::Linear;
    fn norm(&self, weight: Parameter, bias: Parameter, epsilon: f64) -> Self::Norm;
    fn table(&self, weight: Parameter) -> Self::EmbeddingTable;
    fn batch(&self, spans: &[Span]) -> Self::Batch;

    /// The normalised sum of scaled token embeddings and position embeddings.
    fn embed(
        &self,
        batch: &Self::Batch,
        tables: [&Self::EmbeddingTable; 2],
        scale: f32,
        norm: &Self::Norm,
    ) -> Self::Rows;
    fn project(&self, x: &Self::Rows, linear: &Self::Linear, activation: Activation) -> Self::Rows;
    fn add_norm(&self, x: Self::Rows, residual: &Self::Rows, norm: &Self::Norm) -> Self::Rows;
    /// Each token attends to its whole sequence.
    fn attend(&self, x: &Self::Rows, heads: Heads, batch: &Self::Batch) -> Self::Rows;

    /// Appends rows' keys and values to caches.
    fn append_kv(
        &self,
        x: &Self::Rows,
        heads: Heads,
        caches: &mut [(&mut Self::KvCache, Range<usize>)],
    );
    /// Rows attend to caches; if `causal`, they are its last positions and see none after their own.
    fn attend_cached(
        &self,
        x: &Self::Rows,
        heads: Heads,
        caches: &[(&Self::KvCache, Range<usize>)],
        causal: bool,
    ) -> Self::Rows;
    /// Forgets every position from `len` on.
    fn truncate(cache: &mut Self::KvCache, len: usize);

    fn to_matrix(&self, x: Self::Rows) -> Matrix;
}
