//! The recurrent cells' updates, from the products of their inputs and of their last outputs.

use super::{
    Isa, Matrix,
    lanes::{Lanes, groups, groups_mut},
};

#[derive(Clone, Copy, Debug)]
pub enum Cell {
    /// Its gates are in PyTorch's order: input, forget, candidate, output.
    Lstm,
    /// An MTRNN's, with its time constant.
    Leaky(f32),
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Leaky(_) => 1,
        }
    }

    /// The next output and state, whose width must be whole lanes.
    pub fn update(self, isa: Isa, [input, recurrent]: [&Matrix; 2], state: &Matrix) -> [Matrix; 2] {
        let [mut outputs, mut states] =
            [(); 2].map(|()| Matrix::zeroed(state.rows(), state.columns()));
        for (at, (output, next)) in outputs.rows_mut().zip(states.rows_mut()).enumerate() {
            update(
                isa,
                self,
                [input.row(at), recurrent.row(at), state.row(at)],
                output,
                next,
            );
        }
        [outputs, states]
    }
}

dispatch!(fn update(cell: Cell, from: [&[f32]; 3], output: &mut [f32], next: &mut [f32]) = update_with);

#[inline(always)]
fn update_with<V: Lanes>(
    cell: Cell,
    [input, recurrent, state]: [&[f32]; 3],
    output: &mut [f32],
    next: &mut [f32],
) {
    let (input, recurrent, state) = (groups(input), groups(recurrent), groups(state));
    for (at, (output, next)) in groups_mut(output)
        .iter_mut()
        .zip(groups_mut(next))
        .enumerate()
    {
        let mut gates = [V::zero(); 4];
        for (gate, sum) in gates[..cell.gates()].iter_mut().enumerate() {
            *sum = V::load(&input[gate * state.len() + at])
                + V::load(&recurrent[gate * state.len() + at]);
        }
        let last = V::load(&state[at]);
        let (new, shown) = match cell {
            Cell::Lstm => (
                sigmoid(gates[1]) * last + sigmoid(gates[0]) * tanh(gates[2]),
                sigmoid(gates[3]),
            ),
            Cell::Leaky(tau) => (last + (gates[0] - last) / V::splat(tau), V::splat(1.0)),
        };
        (*output, *next) = ((shown * tanh(new)).to_array(), new.to_array());
    }
}

#[inline(always)]
fn sigmoid<V: Lanes>(x: V) -> V {
    let (one, small) = (V::splat(1.0), (V::zero() - x.abs()).exp());
    (small + x.if_above(V::zero(), one - small)) / (one + small)
}

#[inline(always)]
fn tanh<V: Lanes>(x: V) -> V {
    sigmoid(x + x).mul_add(V::splat(2.0), V::splat(-1.0))
}
