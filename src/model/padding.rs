//! How libtorch's back end lays out sequences of unequal lengths.

use super::{
    backend::{Span, row_ranges},
    torch::Torch,
};
use std::cell::OnceCell;
use tch::{Kind, Tensor};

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

/// The way between packed rows and a padded grid.
struct Grid {
    spread: Tensor,
    gather: Tensor,
    mask: Tensor,
}

impl Batch {
    pub(super) fn packed(torch: &Torch, spans: &[Span]) -> Self {
        let lens = spans.iter().map(|span| span.ids.len()).collect();
        Self {
            ids: torch.indices(
                spans
                    .iter()
                    .flat_map(|span| span.ids)
                    .map(|&id| id as usize),
            ),
            positions: torch.indices(
                spans
                    .iter()
                    .flat_map(|span| (span.position..).take(span.ids.len())),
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

    fn grid(&self, torch: &Torch) -> Option<&Grid> {
        let Layout::Packed { lens, grid } = &self.layout else {
            return None;
        };
        Some(grid.get_or_init(|| {
            // Rounded up, so that shapes come again.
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
            let ends = torch.indices(lens.iter().copied()).view([-1, 1, 1, 1]);
            Grid {
                spread: torch.indices(spread).view([-1, longest as i64]),
                gather: torch.indices(gather),
                mask: torch.indices(0..longest).lt_tensor(&ends),
            }
        }))
    }

    pub(super) fn spread(&self, torch: &Torch, x: &Tensor) -> Tensor {
        match self.grid(torch) {
            Some(grid) => x
                .index_select(0, &grid.spread.view([-1]))
                .unflatten(0, grid.spread.size()),
            None => x.shallow_clone(),
        }
    }

    pub(super) fn gather(&self, torch: &Torch, x: Tensor) -> Tensor {
        match self.grid(torch) {
            Some(grid) => x.flatten(0, 1).index_select(0, &grid.gather),
            None => x,
        }
    }

    pub(super) fn mask(&self, torch: &Torch) -> Option<&Tensor> {
        match &self.layout {
            Layout::Padded { mask } => mask.as_ref(),
            Layout::Packed { .. } => self.grid(torch).map(|grid| &grid.mask),
        }
    }
}
