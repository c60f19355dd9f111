//! Rows of activations, as floats and quantised to bytes.

use super::{
    Isa,
    isa::Level,
    lanes::{LANES, Lanes, groups, groups_mut},
    memory::Buffer,
    pool,
    products::{PANEL, short_sums},
};
use std::sync::OnceLock;

/// Rows of floats, each padded with zeros to whole panels.
pub struct Matrix {
    pub(super) values: Buffer<f32>,
    rows: usize,
    columns: usize,
    /// Made once, however many linear layers read these rows.
    pub(super) quantised: OnceLock<Quantised>,
}

impl Matrix {
    pub fn from_rows(values: &[f32], columns: usize) -> Self {
        Self::gather(&values.chunks(columns).collect::<Vec<_>>(), columns)
    }

    pub fn gather(rows: &[&[f32]], columns: usize) -> Self {
        let mut matrix = Self::zeroed(rows.len(), columns);
        matrix
            .rows_mut()
            .zip(rows)
            .for_each(|(to, from)| to.copy_from_slice(from));
        matrix
    }

    pub fn zeroed(rows: usize, columns: usize) -> Self {
        let values = Buffer::zeroed(rows * columns.next_multiple_of(PANEL));
        Self {
            values,
            rows,
            columns,
            quantised: OnceLock::new(),
        }
    }

    /// # Safety
    /// Every value, the padding too, must be written before any is read.
    pub(super) unsafe fn uninit(rows: usize, columns: usize) -> Self {
        // SAFETY: passed on to the caller.
        let values = unsafe { Buffer::uninit(rows * columns.next_multiple_of(PANEL)) };
        Self {
            values,
            rows,
            columns,
            quantised: OnceLock::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.padded_row(row)[..self.columns]
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.quantised.take();
        let (stride, columns) = (self.stride(), self.columns);
        self.values
            .chunks_mut(stride)
            .map(move |row| &mut row[..columns])
    }

    pub(super) fn stride(&self) -> usize {
        self.columns.next_multiple_of(PANEL)
    }

    pub(super) fn padded_row(&self, row: usize) -> &[f32] {
        &self.values[row * self.stride()..][..self.stride()]
    }

    /// Calls `task` with each row's number; on all threads if that repays the hand-over.
    pub(super) fn each_row(&self, task: impl Fn(usize) + Sync) {
        self.each_of_first(self.rows, task);
    }

    pub(super) fn each_of_first(&self, rows: usize, task: impl Fn(usize) + Sync) {
        let together = (4096 / self.stride()).max(1);
        pool::run(rows.div_ceil(together), |at| {
            (at * together..rows.min((at + 1) * together)).for_each(&task);
        });
    }

    pub(super) fn quantised(&self, isa: Isa) -> &Quantised {
        self.quantised.get_or_init(|| {
            let quantised = Quantised::zeroed(isa, self);
            // SAFETY: each row goes to one thread.
            self.each_row(|row| unsafe { quantised.set_row(isa, row, self.padded_row(row)) });
            quantised
        })
    }
}

/// The scale of a row of zeros.
pub(super) const LEAST_SCALE: f32 = 1e-30;

/// Each value is `scale * (byte - zero)`, with a scale and a zero for each row. A range that need
/// not be symmetric halves the error after GELU, whose outputs are hardly ever negative.
pub(super) struct Quantised {
    pub bytes: Buffer<u8>,
    /// `[scale, zero]`
    pub ranges: Buffer<[f32; 2]>,
}

impl Quantised {
    pub fn zeroed(isa: Isa, like: &Matrix) -> Self {
        // Tile registers read sixteen rows at a time.
        let tiled = isa.level() == Level::Amx;
        let rows = like.rows.next_multiple_of(if tiled { 16 } else { 1 });
        Self {
            bytes: Buffer::zeroed(rows * like.stride()),
            ranges: Buffer::zeroed(rows),
        }
    }

    /// # Safety
    /// No other thread uses this row meanwhile.
    pub unsafe fn set_row(&self, isa: Isa, row: usize, values: &[f32]) {
        // SAFETY: passed on to the caller.
        unsafe {
            let range = quantise(
                isa,
                values,
                isa.level() == Level::Avx2,
                self.bytes.part(row * values.len(), values.len()),
            );
            self.ranges.write(row, &[range]);
        }
    }
}

dispatch!(fn quantise(values: &[f32], short: bool, bytes: &mut [u8]) -> [f32; 2] = quantise_with);

/// With `short` the bytes suit [`short_sums`].
#[inline(always)]
fn quantise_with<V: Lanes>(values: &[f32], short: bool, bytes: &mut [u8]) -> [f32; 2] {
    // Two chains of each, so that one comparison need not wait for the last.
    let (mut low, mut high) = ([V::zero(); 2], [V::zero(); 2]);
    for pair in values.as_chunks::<{ 2 * LANES }>().0 {
        for (at, group) in groups(pair).iter().enumerate() {
            let x = V::load(group);
            (low[at], high[at]) = (low[at].min(x), high[at].max(x));
        }
    }
    let depth = (V::zero() - low[0].min(low[1])).highest();
    let mut scale = ((high[0].max(high[1]).highest() + depth) / 255.0).max(LEAST_SCALE);
    if short {
        scale = scale.max(short_sums::longest_group(values) / short_sums::INPUTS_LENGTH);
    }
    let zero = (depth / scale).round_ties_even();
    let (inverse, shift) = (V::splat(scale.recip()), V::splat(zero));
    for (to, from) in groups_mut(bytes).iter_mut().zip(groups(values)) {
        *to = V::load(from).mul_add(inverse, shift).to_u8();
    }
    [scale, zero]
}
