//! The row-wise layers: embedding look-up, and layer normalisation with its residual.

use super::{
    Isa, Matrix,
    lanes::{LANES, Lanes, groups, groups_mut},
    linear,
    matrix::Quantised,
    pool,
    products::PANEL,
};
use half::{f16, slice::HalfFloatSliceExt};

/// Beyond this many values, a table would be most of a server's memory.
const LARGE_TABLE: usize = 64 << 20;

pub struct EmbeddingTable {
    values: Values,
    rows: usize,
    width: usize,
}

enum Values {
    Half(Vec<f16>),
    /// With a scale for each row.
    Bytes(Vec<i8>, Vec<f32>),
}

impl EmbeddingTable {
    /// At half precision, or in bytes if it is large.
    pub fn new(values: &[f32], width: usize) -> Self {
        let rows = values.len() / width;
        let values = if values.len() > LARGE_TABLE && width.is_multiple_of(LANES) {
            Values::bytes(values, width)
        } else {
            Values::half(values)
        };
        Self {
            values,
            rows,
            width,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The rows that `ids` name, times `scale`.
    pub fn look_up(&self, ids: &[u32], scale: f32) -> Matrix {
        let mut out = Matrix::zeroed(ids.len(), self.width);
        for (row, id) in out.rows_mut().zip(ids.iter().map(|&id| id as usize)) {
            match &self.values {
                Values::Half(halves) => {
                    halves[id * self.width..][..self.width].convert_to_f32_slice(row)
                }
                Values::Bytes(bytes, scales) => row
                    .iter_mut()
                    .zip(&bytes[id * self.width..])
                    .for_each(|(x, &byte)| *x = f32::from(byte) * scales[id]),
            }
            if scale != 1.0 {
                row.iter_mut().for_each(|x| *x *= scale);
            }
        }
        out
    }
}

impl Values {
    fn half(values: &[f32]) -> Self {
        const CHUNK: usize = 1 << 18;
        let mut halves = bytemuck::zeroed_vec::<f16>(values.len());
        let mut work: Vec<_> = halves.chunks_mut(CHUNK).zip(values.chunks(CHUNK)).collect();
        pool::for_each_mut(&mut work, |_, (to, from)| to.convert_from_f32_slice(from));
        Self::Half(halves)
    }

    fn bytes(values: &[f32], width: usize) -> Self {
        let (mut bytes, mut scales) = (vec![0; values.len()], vec![0.0; values.len() / width]);
        let mut work: Vec<_> = bytes.chunks_mut(width).zip(&mut scales).collect();
        pool::for_each_mut(&mut work, |at, (to, scale)| {
            **scale = linear::quantise(Isa::best(), &values[at * width..][..width], false, to)[0];
        });
        Self::Bytes(bytes, scales)
    }
}

pub struct LayerNorm {
    isa: Isa,
    /// Both padded with zeros, which keeps a row's padding at zero.
    weight: Vec<f32>,
    bias: Vec<f32>,
    width: usize,
    epsilon: f32,
}

impl LayerNorm {
    pub fn new(isa: Isa, weight: &[f32], bias: &[f32], epsilon: f32) -> Self {
        let width = weight.len();
        let [weight, bias] = [weight, bias].map(|values| {
            let mut padded = values.to_vec();
            padded.resize(width.next_multiple_of(PANEL), 0.0);
            padded
        });
        Self {
            isa,
            weight,
            bias,
            width,
            epsilon,
        }
    }

    /// Normalises `x + residual` in place, and quantises it while it is in the cache.
    pub fn apply(&self, mut x: Matrix, residual: &Matrix) -> Matrix {
        assert_eq!((x.columns(), residual.columns()), (self.width, self.width));
        let quantised = Quantised::zeroed(self.isa, &x);
        x.each_row(|at| {
            // SAFETY: we own `x`, and each row goes to one thread.
            unsafe {
                let row = x.values.part(at * x.stride(), x.stride());
                normalise(self.isa, self, row, residual.padded_row(at));
                quantised.set_row(self.isa, at, row);
            }
        });
        x.quantised = quantised.into();
        x
    }
}

dispatch!(fn normalise(norm: &LayerNorm, row: &mut [f32], residual: &[f32]) = normalise_with);

#[inline(always)]
fn normalise_with<V: Lanes>(norm: &LayerNorm, row: &mut [f32], residual: &[f32]) {
    let mut sum = V::zero();
    for (x, residual) in groups_mut(row).iter_mut().zip(groups(residual)) {
        let both = V::load(x) + V::load(residual);
        sum = sum + both;
        *x = both.to_array();
    }
    let mean = sum.sum() / norm.width as f32;
    let mut squares = V::zero();
    for x in groups(row) {
        let centred = V::load(x) - V::splat(mean);
        squares = centred.mul_add(centred, squares);
    }
    let of_padding = (row.len() - norm.width) as f32 * mean * mean;
    let variance = (squares.sum() - of_padding).max(0.0) / norm.width as f32;
    let inverse = V::splat((variance + norm.epsilon).sqrt().recip());
    let affine = groups(&norm.weight).iter().zip(groups(&norm.bias));
    for (x, (weight, bias)) in groups_mut(row).iter_mut().zip(affine) {
        let standard = (V::load(x) - V::splat(mean)) * inverse;
        *x = standard.mul_add(V::load(weight), V::load(bias)).to_array();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tch::Tensor;

    #[test]
    fn the_norm_of_looked_up_rows_is_libtorchs_on_an_odd_width() {
        let wave = |len, rate: f32| {
            (0..len)
                .map(|i| (i as f32 * rate).sin() + 0.5)
                .collect::<Vec<_>>()
        };
        let (table, residual, weight, bias) =
            (wave(74, 0.7), wave(37, 1.3), wave(37, 2.1), wave(37, 0.2));
        let sum = Tensor::from_slice(&table[37..]) * 2.0 + Tensor::from_slice(&residual);
        let [w, b] = [&weight, &bias].map(|values| Some(Tensor::from_slice(values)));
        let expected = Vec::<f32>::try_from(sum.layer_norm([37], w, b, 1e-5, false)).unwrap();
        for isa in Isa::supported() {
            let x = EmbeddingTable::new(&table, 37).look_up(&[1], 2.0);
            let y = LayerNorm::new(isa, &weight, &bias, 1e-5)
                .apply(x, &Matrix::from_rows(&residual, 37));
            assert!(
                y.row(0)
                    .iter()
                    .zip(&expected)
                    .all(|(a, b)| (a - b).abs() < 2e-3),
                "{isa:?}"
            );
        }
    }
}
