//! A linear layer with int8 weights, packed once in the order that the CPU reads them.

#[cfg(target_arch = "x86_64")]
use super::products::{amx, avx2, vnni};
use super::{
    Isa, Matrix,
    isa::Level,
    lanes::{LANES, Lanes, groups, groups_mut},
    matrix::LEAST_SCALE,
    memory::Buffer,
    pool,
    products::{
        Block, PANEL, Sums,
        short_sums::{self, Totals},
    },
};
use std::{cell::RefCell, ops::Range};

/// A thread keeps about this many bytes of input in its cache while the panels pass.
const INPUT_BYTES: usize = 192 << 10;

#[repr(align(64))]
struct Scratch(Sums);

thread_local! {
    static SUMS: RefCell<Scratch> = const { RefCell::new(Scratch([[0; PANEL]; 32])) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None,
    Gelu,
}

/// What turns a panel's integer sums into its outputs.
#[derive(Clone)]
struct Columns {
    scale: [f32; PANEL],
    /// The sum of each output's weights, which cancels the inputs' zero point.
    total: [f32; PANEL],
    bias: [f32; PANEL],
}

pub struct PackedLinear {
    isa: Isa,
    weights: Buffer<i8>,
    /// On AVX2; else empty.
    short_totals: Vec<Totals>,
    panels: Vec<Columns>,
    inputs: usize,
    outputs: usize,
}

impl PackedLinear {
    /// Packs `[outputs, inputs]` weights, with a scale for each output.
    pub fn new(isa: Isa, weights: &[f32], bias: Option<&[f32]>, inputs: usize) -> Self {
        let (outputs, depth) = (weights.len() / inputs, inputs.next_multiple_of(PANEL));
        let blank = Columns {
            scale: [0.0; PANEL],
            total: [0.0; PANEL],
            bias: [0.0; PANEL],
        };
        let mut panels = vec![blank; outputs.div_ceil(PANEL)];
        let short = isa.level() == Level::Avx2;
        let mut packed = Buffer::zeroed(panels.len() * PANEL * depth);
        let mut work: Vec<_> = packed.chunks_mut(PANEL * depth).zip(&mut panels).collect();
        pool::for_each_mut(&mut work, |panel, (packed, columns)| {
            let (mut row, mut bytes) = (vec![0.0; depth], vec![0; depth]);
            let rows = weights.chunks(inputs).enumerate().skip(panel * PANEL);
            for (at, (output, weights)) in rows.take(PANEL).enumerate() {
                row[..inputs].copy_from_slice(weights);
                [columns.scale[at], columns.total[at]] = quantise(isa, &row, short, &mut bytes);
                columns.bias[at] = bias.map_or(0.0, |bias| bias[output]);
                let strip = &mut packed[at / LANES * LANES * depth..];
                for (line, four) in strip.chunks_mut(64).zip(bytes.as_chunks::<4>().0) {
                    line[at % LANES * 4..][..4].copy_from_slice(four);
                }
            }
        });
        Self {
            isa,
            short_totals: short_sums::totals(if short { &packed } else { &[] }),
            weights: packed,
            panels,
            inputs,
            outputs,
        }
    }

    pub(super) fn outputs(&self) -> usize {
        self.outputs
    }

    /// `activation(x · weightsᵀ + bias)`
    pub fn apply(&self, x: &Matrix, activation: Activation) -> Matrix {
        // SAFETY: the blocks cover every panel of every row.
        let out = unsafe { Matrix::uninit(x.rows(), self.outputs) };
        self.each_block(x, x.rows(), |block| {
            store(self.isa, block, activation, &out)
        });
        out
    }

    /// Multiplies the first `rows` of `x`, and hands each block to `take` on the thread that made it.
    /// Blocks do not overlap.
    pub(super) fn each_block(&self, x: &Matrix, rows: usize, take: impl Fn(&Outputs) + Sync) {
        assert!(x.columns() == self.inputs && rows <= x.rows());
        let (depth, panels) = (x.stride(), self.panels.len());
        let quantised = x.quantised(self.isa);
        let height = self.block_height(rows);
        let chunks = (rows * depth).div_ceil(INPUT_BYTES).max(1);
        let chunk = rows.div_ceil(chunks).max(1).next_multiple_of(height);
        pool::run(rows.div_ceil(chunk) * panels, |task| {
            let (start, panel) = (task / panels * chunk, task % panels);
            let end = rows.min(start + chunk);
            let weights = &self.weights[panel * PANEL * depth..][..PANEL * depth];
            let blocks = (end - start).div_ceil(height);
            let pace = 256usize
                .div_ceil(blocks)
                .next_multiple_of(4)
                .min(self.fastest_pace());
            for (at, row) in (start..end).step_by(height).enumerate() {
                let block = Block {
                    inputs: &quantised.bytes[row * depth..],
                    weights,
                    rows: height.min(end - row),
                    depth,
                    first: at == 0,
                    upcoming: weights
                        .as_ptr_range()
                        .end
                        .wrapping_add(at * pace * depth / 4),
                    pace: if blocks == 1 && height < 16 { 0 } else { pace },
                };
                let (ranges, columns) =
                    (&quantised.ranges[row..][..block.rows], &self.panels[panel]);
                SUMS.with_borrow_mut(|Scratch(sums)| {
                    let centred = self.multiply(&block, panel, ranges, sums);
                    take(&Outputs {
                        rows: row..row + block.rows,
                        column: panel * PANEL,
                        sums,
                        centred,
                        ranges,
                        columns,
                    });
                });
            }
        });
    }

    fn block_height(&self, rows: usize) -> usize {
        match self.isa.level() {
            Level::Amx if rows > 6 => 32,
            _ => 6,
        }
    }

    /// The vector kernels prefetch at most one cache line for each four inputs.
    fn fastest_pace(&self) -> usize {
        if self.isa.level() == Level::Avx512Vnni {
            64
        } else {
            256
        }
    }

    /// True if the rows' zero points have been taken off the sums.
    fn multiply(&self, block: &Block, panel: usize, ranges: &[[f32; 2]], sums: &mut Sums) -> bool {
        assert!(block.inputs.len() >= block.rows * block.depth);
        // Rows of zeros need no product. A recurrent layer starts from them.
        if ranges.iter().all(|&[scale, _]| scale == LEAST_SCALE) {
            sums[..block.rows].fill([0; PANEL]);
            return true;
        }
        let level = self.isa.level();
        let per_panel = PANEL / LANES * block.depth / short_sums::RUN;
        let totals = || &self.short_totals[panel * per_panel..][..per_panel];
        // SAFETY: the CPU has `self.isa`, and each kernel gets the rows it is built for.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            match (level, block.rows) {
                (Level::Portable, _) => block.portable_product(sums),
                // So few rows wait on memory, and the totals would be more to read.
                (Level::Avx2, 1) => avx2::product::<1, 4>(block, sums),
                (Level::Avx2, 2) => avx2::product::<2, 2>(block, sums),
                (Level::Avx2, 3) => avx2::short_product::<3>(block, totals(), ranges, sums),
                (Level::Avx2, 4) => avx2::short_product::<4>(block, totals(), ranges, sums),
                (Level::Avx2, 5) => avx2::short_product::<5>(block, totals(), ranges, sums),
                (Level::Avx2, _) => avx2::short_product::<6>(block, totals(), ranges, sums),
                (_, 1) => vnni::product::<1>(block, sums),
                (_, 2) => vnni::product::<2>(block, sums),
                (_, 3) => vnni::product::<3>(block, sums),
                (_, 4) => vnni::product::<4>(block, sums),
                (_, 5) => vnni::product::<5>(block, sums),
                (_, 6) => vnni::product::<6>(block, sums),
                (_, rows) => {
                    assert!(
                        block.inputs.len() >= rows.next_multiple_of(amx::TILE_ROWS) * block.depth
                    );
                    amx::product(&mut amx::Hardware, block, sums);
                }
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        block.portable_product(sums);
        level == Level::Avx2 && block.rows > 2
    }
}

dispatch!(pub(super) fn quantise(row: &[f32], short: bool, bytes: &mut [i8]) -> [f32; 2] = quantise_with);

/// Quantises one output's weights; gives their scale and their sum. With `short` they suit
/// [`short_sums`], and neighbours add up to at most 128 after rounding, so that the first sum, of two
/// products, does not saturate.
#[inline(always)]
fn quantise_with<V: Lanes>(row: &[f32], short: bool, bytes: &mut [i8]) -> [f32; 2] {
    let mut largest = V::zero();
    for group in groups(row) {
        largest = largest.max(V::load(group).abs());
    }
    let (largest, mut steps) = (largest.highest(), 127.0);
    if short {
        let sums = row
            .as_chunks()
            .0
            .iter()
            .map(|[a, b]| (a + b).abs().to_bits());
        let bound = largest
            .max(f32::from_bits(sums.max().unwrap_or(0)))
            .max(short_sums::longest_group(row) * 127.0 / short_sums::WEIGHTS_LENGTH);
        // A whole number, so that the largest weight stays exact.
        steps = (steps * (largest / bound)).floor();
    }
    let scale = (largest / steps).max(LEAST_SCALE);
    let mut total = V::zero();
    for (to, from) in groups_mut(bytes).iter_mut().zip(groups(row)) {
        let whole = (V::load(from) * V::splat(scale.recip())).round();
        total = total + whole;
        *to = (whole + V::splat(128.0))
            .to_u8()
            .map(|byte| (byte ^ 0x80) as i8);
    }
    [scale, total.sum()]
}

/// One panel of some rows of a product.
pub(super) struct Outputs<'a> {
    pub rows: Range<usize>,
    pub column: usize,
    sums: &'a Sums,
    /// Whether the zero points have been taken off the sums.
    centred: bool,
    ranges: &'a [[f32; 2]],
    columns: &'a Columns,
}

impl Outputs<'_> {
    #[inline(always)]
    pub fn row<V: Lanes>(&self, row: usize) -> [V; 4] {
        let (row, mut strips) = (row - self.rows.start, [V::zero(); 4]);
        let ([scale, zero], columns) = (self.ranges[row], self.columns);
        let zero = if self.centred { 0.0 } else { zero };
        for (at, (y, sums)) in strips.iter_mut().zip(groups(&self.sums[row])).enumerate() {
            let total = V::load(&groups(&columns.total)[at]);
            let exact = total.mul_add(V::splat(-zero), V::from_i32(sums));
            let scale = V::load(&groups(&columns.scale)[at]) * V::splat(scale);
            *y = exact.mul_add(scale, V::load(&groups(&columns.bias)[at]));
        }
        strips
    }
}

dispatch!(fn store(block: &Outputs, activation: Activation, out: &Matrix) = store_with);

#[inline(always)]
fn store_with<V: Lanes>(block: &Outputs, activation: Activation, out: &Matrix) {
    for row in block.rows.clone() {
        let start = row * out.stride() + block.column;
        for (at, mut y) in block.row::<V>(row).into_iter().enumerate() {
            if activation == Activation::Gelu {
                y = y.gelu();
            }
            // SAFETY: no other block has these outputs.
            unsafe { out.values.write(start + at * LANES, &y.to_array()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    /// Whole numbers that span the byte ranges, in short groups, quantise without loss: the result is exact.
    #[test]
    fn every_kernel_equals_the_integer_product_on_odd_shapes() {
        let mut rng = StdRng::seed_from_u64(1);
        let shapes = (1..=40).map(|rows| (rows, 3 + rows * 7, 131 - rows * 3));
        for (rows, inputs, outputs) in shapes.chain([(701, 333, 65), (1, 3, 1)]) {
            let mut draw = |rows, ends: [i32; 4], [near, far]: [i32; 2]| -> Vec<i32> {
                let mut value = |at: usize| match at {
                    ..4 => ends[at],
                    4..short_sums::RUN => rng.random_range(-near..=near),
                    _ => rng.random_range(-far..=far),
                };
                (0..rows * inputs).map(|at| value(at % inputs)).collect()
            };
            let (x, w) = (
                draw(rows, [200, 0, -55, 0], [5, 35]),
                draw(outputs, [127, 0, -127, 0], [16, 27]),
            );
            let floats = |values: &[i32]| values.iter().map(|&v| v as f32).collect::<Vec<_>>();
            let bias: Vec<f32> = (0..outputs).map(|at| at as f32).collect();
            for isa in Isa::supported() {
                let layer = PackedLinear::new(isa, &floats(&w), Some(&bias), inputs);
                let y = layer.apply(&Matrix::from_rows(&floats(&x), inputs), Activation::None);
                for (row, x) in x.chunks(inputs).enumerate() {
                    let dot = |w: &[i32]| x.iter().zip(w).map(|(x, w)| x * w).sum::<i32>() as f32;
                    let expected: Vec<_> = w
                        .chunks(inputs)
                        .zip(&bias)
                        .map(|(w, b)| dot(w) + b)
                        .collect();
                    assert_eq!(y.row(row), expected, "{isa:?}, {rows}x{inputs}x{outputs}");
                }
            }
        }
    }

    #[test]
    fn the_largest_weights_and_inputs_do_not_saturate() {
        for isa in Isa::supported() {
            let layer = PackedLinear::new(isa, &[1.0; 100], None, 100);
            let y = layer.apply(&Matrix::from_rows(&[2.0; 100], 100), Activation::None);
            assert!(
                (y.row(0)[0] - 200.0).abs() < 2.0,
                "{isa:?} gave {:?}",
                y.row(0)
            );
        }
    }

    /// A row times itself is the largest sum that the groups' lengths allow.
    #[test]
    fn the_largest_sums_neither_saturate_nor_wrap_and_are_the_same_alone() {
        let mut rng = StdRng::seed_from_u64(2);
        for (lowest, density) in [
            (1.0, 1.0),
            (-1.0, 1.0),
            (0.0, 0.2),
            (-1.0, 0.2),
            (-1.0, 0.05),
        ] {
            let mut value =
                |_| f32::from(rng.random_bool(density)) * if rng.random() { 1.0 } else { lowest };
            let values: Vec<f32> = (0..17 * 200).map(&mut value).collect();
            for isa in Isa::supported() {
                let layer = PackedLinear::new(isa, &values, None, 200);
                let apply = |x| layer.apply(&Matrix::from_rows(x, 200), Activation::None);
                let y = apply(&values);
                for (at, row) in values.chunks(200).enumerate() {
                    let expected: f32 = row.iter().map(|x| x * x).sum();
                    assert!(
                        (y.row(at)[at] - expected).abs() <= 0.03 * expected,
                        "{isa:?}"
                    );
                    assert_eq!(apply(row).row(0), y.row(at), "{isa:?}");
                }
            }
        }
    }

    #[test]
    fn gelu_is_libtorchs() {
        let bias: Vec<f32> = (-300..300).map(|x| x as f32 / 20.0).collect();
        let expected = Vec::<f32>::try_from(tch::Tensor::from_slice(&bias).gelu("none")).unwrap();
        for isa in Isa::supported() {
            let layer = PackedLinear::new(isa, &[0.0; 600], Some(&bias), 1);
            let y = layer.apply(&Matrix::from_rows(&[0.0], 1), Activation::Gelu);
            assert!(
                y.row(0)
                    .iter()
                    .zip(&expected)
                    .all(|(a, b)| (a - b).abs() < 5e-6),
                "{isa:?}"
            );
        }
    }
}
