//! The recurrent layers. A cell is updated as its product leaves the registers, by the same thread:
//! in a pass of its own it would wait for the other threads' caches.

use super::{
    Activation, EmbeddingTable, Isa, Matrix, PackedLinear,
    lanes::{LANES, Lanes, groups, groups_mut},
    linear::Outputs,
    pool, prefetch,
    products::PANEL,
};
use half::{f16, slice::HalfFloatSliceExt};

/// A recurrent layer's last output and its cell state, with a row for each sequence.
pub struct Hidden<Rows> {
    pub output: Rows,
    pub state: Rows,
}

impl<Rows> Hidden<Rows> {
    pub fn map(self, change: impl Fn(Rows) -> Rows) -> Self {
        Self {
            output: change(self.output),
            state: change(self.state),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Cell {
    /// Its gates are in PyTorch's order: input, forget, candidate, output.
    Lstm,
    /// An MTRNN's, with its time constant.
    Leaky(f32),
}

/// A layer's products with what it reads.
pub enum Inputs<'a, Rows = Matrix, Tokens = TokenProducts> {
    Rows(&'a Rows),
    Tokens(&'a Tokens, &'a [u32]),
}

/// A first layer's product with each token's embedding, which is quicker to read than to compute.
pub struct TokenProducts {
    halves: Vec<f16>,
    stride: usize,
}

impl TokenProducts {
    /// With more tokens than fit this many values, the output layer takes most of the time.
    const LARGEST: usize = 20 << 20;
    const TOGETHER: usize = 48;

    /// None if it would be too large.
    pub fn new(tokens: &EmbeddingTable, linear: &PackedLinear) -> Option<Self> {
        let stride = linear.outputs().next_multiple_of(PANEL);
        let len = Some(tokens.rows() * stride).filter(|&len| len <= Self::LARGEST)?;
        let mut halves = bytemuck::zeroed_vec::<f16>(len);
        let mut work: Vec<_> = halves.chunks_mut(Self::TOGETHER * stride).collect();
        pool::for_each_mut(&mut work, |at, halves| {
            let ids: Vec<_> = ((at * Self::TOGETHER) as u32..)
                .take(halves.len() / stride)
                .collect();
            halves.convert_from_f32_slice(
                &linear
                    .apply(&tokens.look_up(&ids, 1.0), Activation::None)
                    .values,
            );
        });
        Some(Self { halves, stride })
    }
}

impl Inputs<'_> {
    /// A row's panel that starts at `column`. The next one is asked for: a product goes down the rows,
    /// panel by panel, which the CPU does not foresee.
    #[inline(always)]
    fn panel<V: Lanes>(&self, row: usize, column: usize) -> [V; 4] {
        let mut panel = [V::zero(); 4];
        match self {
            Self::Rows(rows) => {
                let (this, later) = rows.padded_row(row)[column..].split_at(PANEL);
                later.get(..PANEL).map(prefetch);
                for (to, from) in panel.iter_mut().zip(groups(this)) {
                    *to = V::load(from);
                }
            }
            Self::Tokens(table, ids) => {
                let (this, later) =
                    table.halves[ids[row] as usize * table.stride + column..].split_at(PANEL);
                later.get(..PANEL).map(prefetch);
                for (to, from) in panel.iter_mut().zip(groups(this)) {
                    *to = V::from_f16(from);
                }
            }
        }
        panel
    }
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Leaky(_) => 1,
        }
    }

    /// Packs `[gates * units, inputs]` weights so that a panel has all the gates of its units, which
    /// must be whole lanes.
    pub fn pack(self, isa: Isa, weights: &[f32], bias: &[f32]) -> PackedLinear {
        let (gates, strips) = (self.gates(), bias.len() / LANES);
        let [weights, bias] = [weights, bias].map(|values| {
            let from: Vec<_> = values.chunks(values.len() / strips).collect();
            let order = (0..strips).map(|at| from[at % gates * (strips / gates) + at / gates]);
            order.collect::<Vec<_>>().concat()
        });
        PackedLinear::new(isa, &weights, Some(&bias), weights.len() / bias.len())
    }

    /// Runs a layer over time, and gives its output for each row of `inputs`.
    /// A step has `counts[time]` of those rows, and updates that many rows of the hidden state.
    /// Both products' weights come from [`Cell::pack`].
    pub fn run(
        self,
        isa: Isa,
        inputs: Inputs,
        recurrent: &PackedLinear,
        Hidden { output, state }: &mut Hidden<Matrix>,
        counts: &[usize],
    ) -> Matrix {
        assert_eq!(output.values.len(), state.values.len());
        state.quantised.take();
        // SAFETY: the steps below write every row, with its padding.
        let outputs = unsafe { Matrix::uninit(counts.iter().sum(), output.columns()) };
        let (stride, mut first) = (output.stride(), 0);
        for &count in counts {
            let step = Step {
                cell: self,
                inputs: &inputs,
                first,
                output,
                state,
            };
            recurrent.each_block(output, count, |block| update(isa, &step, block));
            let quantised = output.quantised(isa);
            // SAFETY: we alone have the matrices, and each row goes to one thread.
            output.each_of_first(count, |at| unsafe {
                quantised.set_row(isa, at, output.padded_row(at));
                let start = (first + at) * stride;
                outputs.values.write(start, output.padded_row(at));
            });
            first += count;
        }
        outputs
    }
}

struct Step<'a> {
    cell: Cell,
    inputs: &'a Inputs<'a>,
    /// The step's first row of `inputs`.
    first: usize,
    output: &'a Matrix,
    state: &'a Matrix,
}

dispatch!(fn update(step: &Step, block: &Outputs) = update_with);

#[inline(always)]
fn update_with<V: Lanes>(step: &Step, block: &Outputs) {
    let gates = step.cell.gates();
    let units = |row: usize| {
        let start = row * step.state.stride() + block.column / gates;
        // SAFETY: no other block has these units, and the product reads only the quantised output.
        [step.output, step.state]
            .map(|x| groups_mut(unsafe { x.values.part(start, PANEL / gates) }))
    };
    for row in block.rows.clone() {
        let mut sums = step.inputs.panel::<V>(step.first + row, block.column);
        for (sum, product) in sums.iter_mut().zip(block.row::<V>(row)) {
            *sum = *sum + product;
        }
        let [output, state] = units(row);
        for (at, (output, state)) in output.iter_mut().zip(state).enumerate() {
            let last = V::load(state);
            let (new, shown) = match step.cell {
                Cell::Lstm => (
                    sigmoid(sums[1]) * last + sigmoid(sums[0]) * tanh(sums[2]),
                    sigmoid(sums[3]),
                ),
                Cell::Leaky(tau) => (last + (sums[at] - last) / V::splat(tau), V::splat(1.0)),
            };
            (*output, *state) = (shown.to_array(), new.to_array());
        }
    }
    // In the loop above, each row would wait for its own gates.
    for row in block.rows.clone() {
        let [output, state] = units(row);
        for (output, state) in output.iter_mut().zip(state) {
            *output = (V::load(output) * tanh(V::load(state))).to_array();
        }
    }
}

#[inline(always)]
fn sigmoid<V: Lanes>(x: V) -> V {
    let half = V::splat(0.5);
    tanh(x * half).mul_add(half, half)
}

/// Seven terms of Lambert's continued fraction, up to where they reach 1. They are within 1e-4, a
/// fortieth of what rounding the output to a byte may cost.
#[inline(always)]
fn tanh<V: Lanes>(x: V) -> V {
    let x = x.max(V::splat(-4.97)).min(V::splat(4.97));
    let square = x * x;
    x * square.polynomial([1., 378., 17325., 135135.])
        / square.polynomial([28., 3150., 62370., 135135.])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::lanes::Portable;

    #[test]
    fn tanh_is_close_and_never_passes_one() {
        for x in (-2000..2000).map(|x| x as f32 / 200.0).chain([1e30, -1e30]) {
            let y = tanh(Portable::splat(x)).to_array()[0];
            assert!((y - x.tanh()).abs() < 1e-4 && y.abs() <= 1.0, "{x}: {y}");
        }
    }
}
