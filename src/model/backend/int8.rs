//! The back end that serves on a CPU: the packed int8 kernels.

use super::{
    ops::{Activation, Backend, Heads, Span, row_ranges},
    weights::Parameter,
};
use crate::kernels::{
    self, AttentionQuery, EmbeddingTable, Isa, KvCache, LayerNorm, Matrix, PackedLinear,
};
use std::ops::Range;

pub struct Int8(pub Isa);

pub struct Batch {
    ids: Vec<u32>,
    positions: Vec<u32>,
    sequences: Vec<Range<usize>>,
}

impl Backend for Int8 {
    type Rows = Matrix;
    type Batch = Batch;
    type Linear = PackedLinear;
    type Norm = LayerNorm;
    type EmbeddingTable = EmbeddingTable;
    type KvCache = KvCache;

    fn linear(&self, weight: Parameter, bias: Option<Parameter>) -> PackedLinear {
        let bias = bias.as_ref().map(|bias| &*bias.values);
        PackedLinear::new(self.0, &weight.values, bias, weight.shape[1])
    }

    fn norm(&self, weight: Parameter, bias: Parameter, epsilon: f64) -> LayerNorm {
        LayerNorm::new(self.0, &weight.values, &bias.values, epsilon as f32)
    }

    fn table(&self, weight: Parameter) -> EmbeddingTable {
        EmbeddingTable::new(&weight.values, weight.shape[1])
    }

    fn batch(&self, spans: &[Span]) -> Batch {
        Batch {
            ids: spans.iter().flat_map(|span| span.ids).copied().collect(),
            positions: spans
                .iter()
                .flat_map(|span| (span.position as u32..).take(span.ids.len()))
                .collect(),
            sequences: row_ranges(spans.iter().map(|span| span.ids.len())),
        }
    }

    fn embed(
        &self,
        batch: &Batch,
        [tokens, positions]: [&EmbeddingTable; 2],
        scale: f32,
        norm: &LayerNorm,
    ) -> Matrix {
        norm.apply(
            tokens.look_up(&batch.ids, scale),
            &positions.look_up(&batch.positions, 1.0),
        )
    }

    fn project(&self, x: &Matrix, linear: &PackedLinear, activation: Activation) -> Matrix {
        linear.apply(x, activation)
    }

    fn add_norm(&self, x: Matrix, residual: &Matrix, norm: &LayerNorm) -> Matrix {
        norm.apply(x, residual)
    }

    fn attend(&self, x: &Matrix, heads: Heads, batch: &Batch) -> Matrix {
        let mut caches = vec![KvCache::default(); batch.sequences.len()];
        let rows = || batch.sequences.iter().cloned();
        self.append_kv(
            x,
            heads,
            &mut caches.iter_mut().zip(rows()).collect::<Vec<_>>(),
        );
        self.attend_cached(
            x,
            heads,
            &caches.iter().zip(rows()).collect::<Vec<_>>(),
            false,
        )
    }

    fn append_kv(&self, x: &Matrix, heads: Heads, caches: &mut [(&mut KvCache, Range<usize>)]) {
        kernels::append_kv(self.0, x, heads, caches);
    }

    fn attend_cached(
        &self,
        x: &Matrix,
        heads: Heads,
        caches: &[(&KvCache, Range<usize>)],
        causal: bool,
    ) -> Matrix {
        let queries = caches.iter().map(|(cache, rows)| AttentionQuery {
            cache,
            rows: rows.clone(),
            causal,
        });
        kernels::attend(self.0, x, heads, &queries.collect::<Vec<_>>())
    }

    fn truncate(cache: &mut KvCache, len: usize) {
        cache.truncate(len);
    }

    fn to_matrix(&self, x: Matrix) -> Matrix {
        x
    }
}
