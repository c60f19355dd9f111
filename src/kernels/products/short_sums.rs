//! How AVX2 adds 32 products in 16 bits, exactly.
//!
//! Without VNNI, widening a sum costs as much as making it. So a 16-bit lane keeps its sum for a *run*
//! of 64 inputs, of which it sees a *group*: the first two of every four, or the last two. The sum
//! may wrap on the way, but ends within the product of the groups' Euclidean lengths, and quantising
//! keeps that below 2¹⁵. A lane starts from minus the inputs' zero point times its weights' total.

use crate::kernels::{lanes::LANES, pool};

pub const RUN: usize = 64;
/// The longest that a group may be, in steps of its scale. Rounding adds under 2.9, and
/// 159.9 × 204.9 < 2¹⁵.  docs/results.md has what that costs in precision.
pub const WEIGHTS_LENGTH: f32 = 157.0;
pub const INPUTS_LENGTH: f32 = 202.0;

/// The Euclidean length of the longest group in a padded row.
#[inline(always)]
pub fn longest_group(row: &[f32]) -> f32 {
    let mut longest = 0;
    for run in row.as_chunks::<RUN>().0 {
        let mut squares = [0.0; 8];
        for eight in run.as_chunks::<8>().0 {
            squares
                .iter_mut()
                .zip(eight)
                .for_each(|(sum, x)| *sum += x * x);
        }
        let [a, b, c, d, e, f, g, h] = squares;
        let [first, last] = [(a + e) + (b + f), (c + g) + (d + h)].map(f32::to_bits);
        longest = longest.max(first.max(last));
    }
    f32::from_bits(longest).sqrt()
}

/// Of each lane's group of weights, in one run of a strip.
pub type Totals = [i16; 2 * LANES];

pub fn totals(packed: &[i8]) -> Vec<Totals> {
    let total = |run: &[i8; RUN * LANES]| {
        let mut totals = [0; 2 * LANES];
        for line in run.as_chunks::<{ 4 * LANES }>().0 {
            for (total, &[a, b]) in totals.iter_mut().zip(line.as_chunks().0) {
                *total += i16::from(a) + i16::from(b);
            }
        }
        totals
    };
    let mut totals = vec![[0; 2 * LANES]; packed.len() / (RUN * LANES)];
    let mut work: Vec<_> = totals
        .chunks_mut(64)
        .zip(packed.as_chunks().0.chunks(64))
        .collect();
    pool::for_each_mut(&mut work, |_, (totals, runs)| {
        totals
            .iter_mut()
            .zip(*runs)
            .for_each(|(to, run)| *to = total(run))
    });
    totals
}
