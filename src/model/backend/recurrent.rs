//! The further operations that a recurrent network needs, in both back ends.

use super::{
    dropout,
    int8::Int8,
    ops::Backend,
    torch::{Linear, Torch},
    weights::Parameter,
};
use crate::kernels::{Cell, EmbeddingTable, Hidden, Inputs, Matrix, PackedLinear, TokenProducts};
use std::convert::Infallible;
use tch::Tensor;

pub trait Recurrent: Backend {
    type Products;

    /// One of a layer's two products.
    fn gates(&self, cell: Cell, weight: Parameter, bias: Parameter) -> Self::Linear;
    fn look_up(&self, table: &Self::EmbeddingTable, ids: &[u32]) -> Self::Rows;
    /// Each token's product with `linear`, if looking it up is better than computing it.
    fn tabulate(
        &self,
        _tokens: &Self::EmbeddingTable,
        _linear: &Self::Linear,
    ) -> Option<Self::Products> {
        None
    }
    fn zeros(&self, rows: usize, columns: usize) -> Self::Rows;
    fn take(&self, x: &Self::Rows, rows: &[usize]) -> Self::Rows;
    /// One row of each.
    fn gather(&self, rows: &[(&Self::Rows, usize)]) -> Self::Rows;
    /// Runs a layer over time, as [`Cell::run`] does.
    fn recur(
        &self,
        cell: Cell,
        inputs: Inputs<Self::Rows, Self::Products>,
        recurrent: &Self::Linear,
        hidden: &mut Hidden<Self::Rows>,
        counts: &[usize],
    ) -> Self::Rows;
    fn drop_out(&self, x: Self::Rows) -> Self::Rows;
}

impl Recurrent for Int8 {
    type Products = TokenProducts;

    fn gates(&self, cell: Cell, weight: Parameter, bias: Parameter) -> PackedLinear {
        cell.pack(self.0, &weight.values, &bias.values)
    }

    fn look_up(&self, table: &EmbeddingTable, ids: &[u32]) -> Matrix {
        table.look_up(ids, 1.0)
    }

    fn tabulate(&self, tokens: &EmbeddingTable, linear: &PackedLinear) -> Option<TokenProducts> {
        TokenProducts::new(tokens, linear)
    }

    fn zeros(&self, rows: usize, columns: usize) -> Matrix {
        Matrix::zeroed(rows, columns)
    }

    fn take(&self, x: &Matrix, rows: &[usize]) -> Matrix {
        self.gather(&rows.iter().map(|&row| (x, row)).collect::<Vec<_>>())
    }

    fn gather(&self, rows: &[(&Matrix, usize)]) -> Matrix {
        let values: Vec<_> = rows.iter().map(|&(x, row)| x.row(row)).collect();
        Matrix::gather(&values, rows[0].0.columns())
    }

    fn recur(
        &self,
        cell: Cell,
        inputs: Inputs,
        recurrent: &PackedLinear,
        hidden: &mut Hidden<Matrix>,
        counts: &[usize],
    ) -> Matrix {
        cell.run(self.0, inputs, recurrent, hidden, counts)
    }

    fn drop_out(&self, x: Matrix) -> Matrix {
        x
    }
}

impl Recurrent for Torch {
    type Products = Infallible;

    fn gates(&self, _: Cell, weight: Parameter, bias: Parameter) -> Self::Linear {
        self.linear(weight, Some(bias))
    }

    fn look_up(&self, table: &Tensor, ids: &[u32]) -> Tensor {
        let ids = self.indices(ids.iter().map(|&id| id as usize));
        Tensor::embedding(table, &ids, -1, false, false)
    }

    fn zeros(&self, rows: usize, columns: usize) -> Tensor {
        Tensor::zeros([rows as i64, columns as i64], (self.kind, self.device))
    }

    fn take(&self, x: &Tensor, rows: &[usize]) -> Tensor {
        x.index_select(0, &self.indices(rows.iter().copied()))
    }

    fn gather(&self, rows: &[(&Tensor, usize)]) -> Tensor {
        let rows: Vec<_> = rows.iter().map(|&(x, row)| x.get(row as i64)).collect();
        Tensor::stack(&rows, 0)
    }

    fn recur(
        &self,
        cell: Cell,
        inputs: Inputs<Tensor, Infallible>,
        Linear { weight, bias }: &Linear,
        hidden: &mut Hidden<Tensor>,
        counts: &[usize],
    ) -> Tensor {
        let inputs = match inputs {
            Inputs::Rows(rows) => rows,
            Inputs::Tokens(never, _) => match *never {},
        };
        let sums = bias.iter().fold(inputs.shallow_clone(), |x, bias| x + bias);
        let counts: Vec<_> = counts.iter().map(|&count| count as i64).collect();
        let fixed = weight.detach().tr();
        let (mut read, mut outputs, mut ended) = (Vec::new(), Vec::new(), Vec::new());
        for (sums, &count) in sums.split_with_sizes(&counts, 0).iter().zip(&counts) {
            // The longest sequences come first, so those that have ended are the last rows.
            let done = hidden.output.size()[0] - count;
            if done > 0 {
                let [output, state] =
                    [&hidden.output, &hidden.state].map(|x| x.split_with_sizes([count, done], 0));
                let part = |at: usize| Hidden {
                    output: output[at].shallow_clone(),
                    state: state[at].shallow_clone(),
                };
                ended.push(part(1));
                *hidden = part(0);
            }
            read.push(hidden.output.detach());
            *hidden = update(cell, &sums.addmm(&hidden.output, &fixed), &hidden.state);
            outputs.push(hidden.output.shallow_clone());
        }
        let in_order = || [&*hidden].into_iter().chain(ended.iter().rev());
        *hidden = Hidden {
            output: Tensor::cat(&in_order().map(|part| &part.output).collect::<Vec<_>>(), 0),
            state: Tensor::cat(&in_order().map(|part| &part.state).collect::<Vec<_>>(), 0),
        };
        self.defer_gradient(weight, &read, sums);
        Tensor::cat(&outputs, 0)
    }

    fn drop_out(&self, x: Tensor) -> Tensor {
        dropout::drop_out(x, self.dropout.get().hidden)
    }
}

/// The next output and state.
fn update(cell: Cell, sums: &Tensor, state: &Tensor) -> Hidden<Tensor> {
    match cell {
        Cell::Lstm => {
            let gates = sums.chunk(4, 1);
            let new = gates[1].sigmoid() * state + gates[0].sigmoid() * gates[2].tanh();
            Hidden {
                output: gates[3].sigmoid() * new.tanh(),
                state: new,
            }
        }
        Cell::Leaky(tau) => {
            let new = state.lerp(sums, f64::from(tau).recip());
            Hidden {
                output: new.tanh(),
                state: new,
            }
        }
    }
}
