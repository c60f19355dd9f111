//! Passes over one long vector: a row of logits, or a turn's embedding.

use super::{
    Isa,
    lanes::{LANES, Lanes, groups},
};

const NONE: f32 = f32::NEG_INFINITY;

/// The values after the last whole group, padded with `fill`.
#[inline(always)]
fn tail<V: Lanes>(values: &[f32], fill: f32) -> V {
    let (rest, mut padded) = (values.as_chunks::<LANES>().1, [fill; LANES]);
    if !rest.is_empty() {
        padded[..rest.len()].copy_from_slice(rest);
    }
    V::load(&padded)
}

#[inline(always)]
fn max_with<V: Lanes>(values: &[f32]) -> f32 {
    let mut best = tail::<V>(values, NONE);
    for group in groups(values) {
        best = best.max(V::load(group));
    }
    best.highest()
}

/// Replaces each value by `exp((value - max) * scale)`, and gives their sum.
pub fn exp_in_place(values: &mut [f32], scale: f32) -> f32 {
    dispatched_exp(Isa::best(), values, scale)
}
dispatch!(fn dispatched_exp(values: &mut [f32], scale: f32) -> f32 = exp_in_place_with);

#[inline(always)]
pub(super) fn exp_in_place_with<V: Lanes>(values: &mut [f32], scale: f32) -> f32 {
    let (top, scale) = (V::splat(max_with::<V>(values)), V::splat(scale));
    let (whole, rest) = values.as_chunks_mut();
    let mut sum = V::zero();
    for group in whole {
        let weights = ((V::load(group) - top) * scale).exp();
        sum = sum + weights;
        *group = weights.to_array();
    }
    if !rest.is_empty() {
        let weights = ((tail::<V>(rest, NONE) - top) * scale).exp();
        sum = sum + weights;
        rest.copy_from_slice(&weights.to_array()[..rest.len()]);
    }
    sum.sum()
}

pub fn log_sum_exp(values: &[f32]) -> f32 {
    dispatched_log_sum(Isa::best(), values)
}
dispatch!(fn dispatched_log_sum(values: &[f32]) -> f32 = log_sum_exp_with);

#[inline(always)]
fn log_sum_exp_with<V: Lanes>(values: &[f32]) -> f32 {
    let top = max_with::<V>(values);
    let mut sum = (tail::<V>(values, NONE) - V::splat(top)).exp();
    for group in groups(values) {
        sum = sum + (V::load(group) - V::splat(top)).exp();
    }
    top + sum.sum().ln()
}

/// The sum of the weights that are greater than `floor`.
pub fn mass_above(weights: &[f32], floor: f32) -> f32 {
    dispatched_mass(Isa::best(), weights, floor)
}
dispatch!(fn dispatched_mass(weights: &[f32], floor: f32) -> f32 = mass_above_with);

#[inline(always)]
fn mass_above_with<V: Lanes>(weights: &[f32], floor: f32) -> f32 {
    let (floor, rest) = (V::splat(floor), tail::<V>(weights, 0.0));
    let mut sum = rest.if_above(floor, rest);
    for group in groups(weights) {
        sum = sum + V::load(group).if_above(floor, V::load(group));
    }
    sum.sum()
}

/// The `k` greatest values with their places, greatest first; of equal ones, the earliest.
/// Minus infinity and NaN are never among them.
pub fn top_k(values: &[f32], k: usize) -> Vec<(u32, f32)> {
    dispatched_top_k(Isa::best(), values, k)
}
dispatch!(fn dispatched_top_k(values: &[f32], k: usize) -> Vec<(u32, f32)> = top_k_with);

#[inline(always)]
fn top_k_with<V: Lanes>(values: &[f32], k: usize) -> Vec<(u32, f32)> {
    const RUN: usize = 128;
    let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let (mut best, mut floor) = (Vec::new(), NONE);
    for (run, values) in values.chunks(RUN).enumerate() {
        let highest = max_with::<V>(values);
        if highest <= floor {
            continue;
        }
        let places = (run * RUN) as u32..;
        best.extend(
            places
                .zip(values.iter().copied())
                .filter(|&(_, value)| value > floor && (k > 1 || value >= highest)),
        );
        if k > 0 && best.len() >= 2 * k {
            floor = best.select_nth_unstable_by(k - 1, order).1.1;
            best.truncate(k);
        }
    }
    best.sort_unstable_by(order);
    best.truncate(k);
    best
}

/// Scales a vector to length one. A zero vector stays as it is.
pub fn to_unit_length(vector: &mut [f32]) {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
    vector.iter_mut().for_each(|x| *x /= length);
}

/// A vector times a matrix of `columns`, in f32.
pub fn mix_rows(factors: &[f32], matrix: &[f32], columns: usize) -> Vec<f32> {
    let mut sums = vec![0.0; columns];
    dispatched_mix(Isa::best(), factors, matrix, &mut sums);
    sums
}
dispatch!(fn dispatched_mix(factors: &[f32], matrix: &[f32], sums: &mut [f32]) = mix_with);

#[allow(clippy::extra_unused_type_parameters)]
#[inline(always)]
fn mix_with<V: Lanes>(factors: &[f32], matrix: &[f32], sums: &mut [f32]) {
    for (factor, row) in factors.iter().zip(matrix.chunks(sums.len())) {
        for (sum, x) in sums.iter_mut().zip(row) {
            *sum += factor * x;
        }
    }
}

/// The dot product of two byte vectors of one length.
pub fn dot_i8(a: &[i8], b: &[i8]) -> i32 {
    dispatched_dot(Isa::best(), a, b)
}
dispatch!(fn dispatched_dot(a: &[i8], b: &[i8]) -> i32 = dot_with);

/// The compiler vectorises this loop for the instruction set that `V` stands for.
#[allow(clippy::extra_unused_type_parameters)]
#[inline(always)]
fn dot_with<V: Lanes>(a: &[i8], b: &[i8]) -> i32 {
    let mut sum = 0i32;
    for (&a, &b) in a.iter().zip(b) {
        sum = sum.wrapping_add(i32::from(a) * i32::from(b));
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scans_equal_plain_loops_on_odd_lengths() {
        for len in [1, 15, 17, 300, 1001] {
            let mut values: Vec<f32> = (0..len)
                .map(|i| ((i * 37 % 101) as f32 - 90.0) / 4.0)
                .collect();
            values.push(NONE);
            let mut sorted: Vec<_> = (0..).zip(values[..len].iter().copied()).collect();
            sorted.sort_by(|a, b| b.1.total_cmp(&a.1));
            let weights: Vec<f32> = values.iter().map(|x| (x - sorted[0].1).exp()).collect();
            let total: f32 = weights.iter().sum();
            for isa in Isa::supported() {
                for k in [1, 10, 2000] {
                    assert_eq!(dispatched_top_k(isa, &values, k), sorted[..k.min(len)]);
                }
                assert!((dispatched_log_sum(isa, &values) - sorted[0].1 - total.ln()).abs() < 1e-5);
                let mut ours = values.clone();
                assert!((dispatched_exp(isa, &mut ours, 1.0) / total - 1.0).abs() < 1e-5);
                assert!(
                    ours.iter()
                        .zip(&weights)
                        .all(|(a, b)| (a - b).abs() <= b * 1e-5)
                );
                let above: f32 = weights.iter().filter(|&&weight| weight > 0.1).sum();
                assert!((dispatched_mass(isa, &weights, 0.1) / above - 1.0).abs() < 1e-5);
                assert_eq!(
                    dispatched_dot(isa, &vec![-127; len], &vec![127; len]),
                    -16129 * len as i32
                );
            }
        }
    }
}
