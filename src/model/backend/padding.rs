//! How libtorch's back end lays out sequences of unequal lengths.

use super::{
    ops::{Span, row_ranges},
    tensors,
};
use std::cell::OnceCell;
use tch::{Device, Kind, Tensor};

pub struct Batch {
    pub(super) ids: Tensor,
    pub(super) positions: Tensor,
    layout: Layout,
}

enum Layout {
    /// Rows are `[tokens, columns]`, and are padded only for attention.
    Packed {
        lens: Vec<usize>,
        grid: OnceCell<Grid>,
    },
    /// Rows are `[sequences, length, columns]`, as a traced graph needs.
    Padded { mask: Option<Tensor> },
}

/// Converts between packed rows and a padded grid.
struct Grid {
    /// The packed row for each cell of the grid.
    spread: Tensor,
    /// The cell for each packed row.
    gather: Tensor,
    mask: Tensor,
}

impl Batch {
    pub(super) fn packed(device: Device, spans: &[Span]) -> Self {
        let indices = |values: Vec<usize>| tensors::indices(values, device);
        let lens = spans.iter().map(|span| span.ids.len()).collect();
        Self {
            ids: indices(
                spans
                    .iter()
                    .flat_map(|span| span.ids)
                    .map(|&id| id as usize)
                    .collect(),
            ),
            positions: indices(
                spans
                    .iter()
                    .flat_map(|span| (span.position..).take(span.ids.len()))
                    .collect(),
            ),
            layout: Layout::Packed {
                lens,
                grid: OnceCell::new(),
            },
        }
    }

    /// From `[sequences, length]` ids. No size is read as a number, so a trace fits any shape.
    pub fn padded(ids: &Tensor, mask: Option<&Tensor>, first_position: usize) -> Self {
        let positions = ids.ones_like().cumsum(1, Kind::Int64) + (first_position as i64 - 1);
        let mask = mask.map(|mask| mask.ne(0).unsqueeze(1).unsqueeze(1));
        Self {
            ids: ids.shallow_clone(),
            positions,
            layout: Layout::Padded { mask },
        }
    }

    fn grid(&self) -> Option<&Grid> {
        let Layout::Packed { lens, grid } = &self.layout else {
            return None;
        };
        let device = self.ids.device();
        Some(grid.get_or_init(|| {
            // Rounded up, because oneDNN compiles a kernel for each new shape.
            let longest = lens.iter().copied().max().unwrap_or(0).next_multiple_of(8);
            let rows = row_ranges(lens.iter().copied());
            let spread = rows.iter().flat_map(|rows| {
                (rows.start..)
                    .take(longest)
                    .map(|row| row.min(rows.end - 1))
            });
            let gather = lens
                .iter()
                .enumerate()
                .flat_map(|(at, &len)| (at * longest..).take(len));
            let ends = tensors::indices(lens.iter().copied(), device).view([-1, 1, 1, 1]);
            Grid {
                spread: tensors::indices(spread, device).view([-1, longest as i64]),
                gather: tensors::indices(gather, device),
                mask: tensors::indices(0..longest, device).lt_tensor(&ends),
            }
        }))
    }

    pub(super) fn pad(&self, x: &Tensor) -> Tensor {
        match self.grid() {
            Some(grid) => x
                .index_select(0, &grid.spread.view([-1]))
                .unflatten(0, grid.spread.size()),
            None => x.shallow_clone(),
        }
    }

    pub(super) fn unpad(&self, x: Tensor) -> Tensor {
        match self.grid() {
            Some(grid) => x.flatten(0, 1).index_select(0, &grid.gather),
            None => x,
        }
    }

    pub(super) fn mask(&self) -> Option<&Tensor> {
        match &self.layout {
            Layout::Padded { mask } => mask.as_ref(),
            Layout::Packed { .. } => self.grid().map(|grid| &grid.mask),
        }
    }
}
