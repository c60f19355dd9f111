//! The integer products in AVX2 instructions.

use super::{
    block::{Block, NEAR, PANEL, Sums, four},
    short_sums::{RUN, Totals},
};
use crate::kernels::lanes::LANES;
use std::{arch::x86_64::*, array::from_fn, hint::black_box, mem::transmute};

/// `ROWS` rows times a panel, `STRIPS` strips at a time. `vpmaddubsw` adds two products in 16
/// bits; the packing has bounded each pair of weights so that this cannot saturate.
///
/// # Safety
/// The CPU has AVX2, and `block` holds `ROWS` rows.
#[target_feature(enable = "avx2")]
pub unsafe fn product<const ROWS: usize, const STRIPS: usize>(block: &Block, sums: &mut Sums) {
    let (inputs, weights) = (block.inputs.as_ptr(), block.weights.as_ptr());
    let (strip, quads) = (block.depth * LANES, block.depth / 4);
    let ones = _mm256_set1_epi16(1);
    for first in (0..4).step_by(STRIPS) {
        let mut totals = [[[_mm256_setzero_si256(); 2]; STRIPS]; ROWS];
        let upcoming = block.upcoming.wrapping_add(first * quads * block.pace / 4);
        for quad in 0..quads {
            _mm_prefetch::<_MM_HINT_T1>(upcoming.wrapping_add(quad * (block.pace * STRIPS / 4)));
            for at in 0..STRIPS {
                let from = weights.wrapping_add((first + at) * strip + quad * 64);
                if block.first {
                    _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(NEAR));
                }
                // SAFETY: a panel is four strips of `depth / 4` lines.
                let line = unsafe { from.cast::<[__m256i; 2]>().read_unaligned() };
                for (row, totals) in totals.iter_mut().enumerate() {
                    // SAFETY: each of the block's rows is `depth` bytes.
                    let four =
                        _mm256_set1_epi32(unsafe { four(inputs, row * block.depth + quad * 4) });
                    for (total, half) in totals[at].iter_mut().zip(line) {
                        let pairs = _mm256_maddubs_epi16(four, half);
                        *total = _mm256_add_epi32(*total, _mm256_madd_epi16(pairs, ones));
                    }
                }
            }
        }
        for (sums, totals) in sums.iter_mut().zip(totals) {
            for (sums, total) in sums.as_chunks_mut().0[first..].iter_mut().zip(totals) {
                // SAFETY: both are 16 integers.
                *sums = unsafe { transmute::<[__m256i; 2], [i32; LANES]>(total) };
            }
        }
    }
}

/// `ROWS` rows times a panel, in [short sums](super::short_sums), less the rows' zero points.
///
/// # Safety
/// The CPU has AVX2, and `block` holds `ROWS` rows.
#[target_feature(enable = "avx2")]
pub unsafe fn short_product<const ROWS: usize>(
    block: &Block,
    totals: &[Totals],
    ranges: &[[f32; 2]],
    sums: &mut Sums,
) {
    // Opaque, so that each stays in a register and is not worked out from the last.
    let rows: [_; ROWS] = black_box(from_fn(|row| block.inputs[row * block.depth..].as_ptr()));
    let weights = block.weights.as_ptr();
    let (runs, ones) = (block.depth / RUN, _mm256_set1_epi16(1));
    let zeros: [_; ROWS] = from_fn(|row| _mm256_set1_epi16(-ranges[row][1] as i16));
    sums[..ROWS].fill([0; PANEL]);
    // The bytes to ask for in each run: the panel's own, if it has only this block.
    let (mut upcoming, pace) = match block.pace {
        0 => (weights.wrapping_add(2 * NEAR), RUN * LANES),
        pace => (block.upcoming, pace * RUN / 16),
    };
    for (strip, totals) in totals.chunks(runs).enumerate() {
        for (run, total) in totals.iter().enumerate() {
            _mm_prefetch::<_MM_HINT_T1>((&raw const *total).wrapping_add(4 * runs).cast());
            for line in (0..pace).step_by(64) {
                _mm_prefetch::<_MM_HINT_T1>(upcoming.wrapping_add(line));
            }
            upcoming = upcoming.wrapping_add(pace);
            // SAFETY: both are 32 integers.
            let total = unsafe { transmute::<Totals, [__m256i; 2]>(*total) };
            let mut shorts = [total; ROWS];
            for (shorts, zero) in shorts.iter_mut().zip(zeros) {
                *shorts = [
                    _mm256_mullo_epi16(total[0], zero),
                    _mm256_mullo_epi16(total[1], zero),
                ];
            }
            for quad in run * RUN / 4..(run + 1) * RUN / 4 {
                let from = weights.wrapping_add(strip * block.depth * LANES + quad * 64);
                // SAFETY: a panel is four strips of `depth / 4` lines.
                let line = unsafe { from.cast::<[__m256i; 2]>().read_unaligned() };
                for (shorts, row) in shorts.iter_mut().zip(rows) {
                    // SAFETY: each of the block's rows is `depth` bytes.
                    let four = _mm256_set1_epi32(unsafe { four(row, quad * 4) });
                    for (short, half) in shorts.iter_mut().zip(line) {
                        *short = _mm256_add_epi16(*short, _mm256_maddubs_epi16(four, half));
                    }
                }
            }
            for (sums, shorts) in sums.iter_mut().zip(shorts) {
                for (sum, short) in sums.as_chunks_mut::<8>().0[2 * strip..]
                    .iter_mut()
                    .zip(shorts)
                {
                    // SAFETY: both are 8 integers.
                    *sum = unsafe {
                        let before = transmute::<[i32; 8], __m256i>(*sum);
                        transmute::<__m256i, [i32; 8]>(_mm256_add_epi32(
                            before,
                            _mm256_madd_epi16(short, ones),
                        ))
                    };
                }
            }
        }
    }
}
