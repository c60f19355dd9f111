//! The further operations that a recurrent network needs, in both back ends.

use super::{
    backend::{Backend, row_ranges},
    int8::Int8,
    torch::{self, Torch},
};
use crate::kernels::{Cell, Matrix, Table};
use tch::Tensor;

pub trait Recurrent: Backend {
    fn look_up(&self, table: &Self::Table, ids: &[u32]) -> Self::Rows;
    fn zeros(&self, rows: usize, columns: usize) -> Self::Rows;
    fn take(&self, x: &Self::Rows, rows: &[usize]) -> Self::Rows;
    fn split(&self, x: &Self::Rows, lens: &[usize]) -> Vec<Self::Rows>;
    fn concat(&self, parts: &[&Self::Rows]) -> Self::Rows;
    /// The next output and state, from the products of the input and of the last output.
    fn update(&self, cell: Cell, products: [&Self::Rows; 2], state: &Self::Rows)
    -> [Self::Rows; 2];
    fn drop_out(&self, x: Self::Rows) -> Self::Rows;
}

impl Recurrent for Int8 {
    fn look_up(&self, table: &Table, ids: &[u32]) -> Matrix {
        table.look_up(ids, 1.0)
    }

    fn zeros(&self, rows: usize, columns: usize) -> Matrix {
        Matrix::zeroed(rows, columns)
    }

    fn take(&self, x: &Matrix, rows: &[usize]) -> Matrix {
        Matrix::gather(
            &rows.iter().map(|&row| x.row(row)).collect::<Vec<_>>(),
            x.columns(),
        )
    }

    fn split(&self, x: &Matrix, lens: &[usize]) -> Vec<Matrix> {
        row_ranges(lens.iter().copied())
            .into_iter()
            .map(|rows| self.take(x, &rows.collect::<Vec<_>>()))
            .collect()
    }

    fn concat(&self, parts: &[&Matrix]) -> Matrix {
        let rows = parts
            .iter()
            .flat_map(|part| (0..part.rows()).map(|row| part.row(row)));
        Matrix::gather(&rows.collect::<Vec<_>>(), parts[0].columns())
    }

    fn update(&self, cell: Cell, products: [&Matrix; 2], state: &Matrix) -> [Matrix; 2] {
        cell.update(self.0, products, state)
    }

    fn drop_out(&self, x: Matrix) -> Matrix {
        x
    }
}

impl Recurrent for Torch {
    fn look_up(&self, table: &Tensor, ids: &[u32]) -> Tensor {
        Tensor::embedding(
            table,
            &self.indices(ids.iter().map(|&id| id as usize)),
            -1,
            false,
            false,
        )
    }

    fn zeros(&self, rows: usize, columns: usize) -> Tensor {
        Tensor::zeros([rows as i64, columns as i64], (self.kind, self.device))
    }

    fn take(&self, x: &Tensor, rows: &[usize]) -> Tensor {
        x.index_select(0, &self.indices(rows.iter().copied()))
    }

    fn split(&self, x: &Tensor, lens: &[usize]) -> Vec<Tensor> {
        x.split_with_sizes(lens.iter().map(|&len| len as i64).collect::<Vec<_>>(), 0)
    }

    fn concat(&self, parts: &[&Tensor]) -> Tensor {
        Tensor::cat(parts, 0)
    }

    fn update(&self, cell: Cell, [input, recurrent]: [&Tensor; 2], state: &Tensor) -> [Tensor; 2] {
        let sum = input + recurrent;
        match cell {
            Cell::Lstm => {
                let gates = sum.chunk(4, 1);
                let new = gates[1].sigmoid() * state + gates[0].sigmoid() * gates[2].tanh();
                [gates[3].sigmoid() * new.tanh(), new]
            }
            Cell::Leaky(tau) => {
                let new = state.lerp(&sum, f64::from(tau).recip());
                [new.tanh(), new]
            }
        }
    }

    fn drop_out(&self, x: Tensor) -> Tensor {
        torch::drop_out(x, self.dropout.get().hidden)
    }
}
