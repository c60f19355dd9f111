//! The layout that every product reads, and the product in plain Rust.
//!
//! A *strip* holds sixteen outputs as `[inputs / 4][16][4]` bytes, which is VNNI's and AMX's
//! order. Four strips make a *panel*, the unit of work of a thread.

use crate::kernels::lanes::LANES;

pub const PANEL: usize = 4 * LANES;
/// With few rows the product waits on memory: it asks for its own weights this many bytes early.
#[cfg(target_arch = "x86_64")]
pub const NEAR: usize = 1024;

/// The integer sums of one block.
pub type Sums = [[i32; PANEL]; 32];

/// As many rows as fit the registers, and the panel to multiply them by.
pub struct Block<'a> {
    pub inputs: &'a [u8],
    pub weights: &'a [i8],
    pub rows: usize,
    /// The padded number of inputs.
    pub depth: usize,
    /// Whether the panel may still be on its way from memory.
    pub first: bool,
    /// This block's part of the next panel, to prefetch at `pace` bytes for each four inputs.
    pub upcoming: *const i8,
    pub pace: usize,
}

impl Block<'_> {
    pub fn portable_product(&self, sums: &mut Sums) {
        for (sums, row) in sums[..self.rows]
            .iter_mut()
            .zip(self.inputs.chunks(self.depth))
        {
            for (output, sum) in sums.iter_mut().enumerate() {
                let strip = &self.weights[output / LANES * LANES * self.depth..];
                let weight = |at: usize| strip[at / 4 * 64 + output % LANES * 4 + at % 4];
                let products = row
                    .iter()
                    .enumerate()
                    .map(|(at, &x)| i32::from(x) * i32::from(weight(at)));
                *sum = products.sum();
            }
        }
    }
}

/// # Safety
/// There are four bytes at that place.
#[inline(always)]
#[cfg(target_arch = "x86_64")]
pub unsafe fn four(inputs: *const u8, at: usize) -> i32 {
    // SAFETY: passed on to the caller.
    unsafe { inputs.add(at).cast::<i32>().read_unaligned() }
}
