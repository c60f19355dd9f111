//! The integer product in AVX-512 VNNI instructions.

use super::block::{Block, NEAR, PANEL, Sums, four};
use crate::kernels::lanes::LANES;
use std::{arch::x86_64::*, mem::transmute};

/// `ROWS` rows times a panel, one `vpdpbusd` for each 64 products.
///
/// # Safety
/// The CPU has AVX-512 VNNI, and `block` holds `ROWS` rows.
#[target_feature(enable = "avx512f,avx512vnni")]
pub unsafe fn product<const ROWS: usize>(block: &Block, sums: &mut Sums) {
    let (inputs, weights) = (block.inputs.as_ptr(), block.weights.as_ptr());
    let strip = block.depth * LANES;
    let mut totals = [[_mm512_setzero_si512(); 4]; ROWS];
    for quad in 0..block.depth / 4 {
        let mut lines = [_mm512_setzero_si512(); 4];
        for (at, line) in lines.iter_mut().enumerate() {
            let from = weights.wrapping_add(at * strip + quad * 64);
            // SAFETY: a panel is four strips of `depth / 4` lines.
            *line = unsafe { _mm512_loadu_epi32(from.cast()) };
            if block.first {
                _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(NEAR));
            }
        }
        _mm_prefetch::<_MM_HINT_T1>(block.upcoming.wrapping_add(quad * block.pace));
        for (row, totals) in totals.iter_mut().enumerate() {
            // SAFETY: each of the block's rows is `depth` bytes.
            let four = _mm512_set1_epi32(unsafe { four(inputs, row * block.depth + quad * 4) });
            for (total, line) in totals.iter_mut().zip(lines) {
                *total = _mm512_dpbusd_epi32(*total, four, line);
            }
        }
    }
    for (sums, totals) in sums.iter_mut().zip(totals) {
        // SAFETY: both are 64 integers.
        *sums = unsafe { transmute::<[__m512i; 4], [i32; PANEL]>(totals) };
    }
}
