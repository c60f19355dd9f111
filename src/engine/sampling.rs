//! Draws a token with temperature, top-k and top-p.

use crate::{kernels, model::Decoding};
use rand::{Rng, RngExt};

/// Top-p needs no sort. We draw from all tokens, and keep the draw if the likelier ones together
/// fall short of `top_p`; if not, we draw again among those. That gives exactly the nucleus's odds.
pub fn sample(logits: &mut [f32], decoding: &Decoding, rng: &mut impl Rng) -> Option<u32> {
    let mut kept: (Vec<u32>, Vec<f32>) = Default::default();
    let weights = if (1..logits.len()).contains(&decoding.top_k) {
        kept = kernels::top_k(logits, decoding.top_k).into_iter().unzip();
        &mut kept.1[..]
    } else {
        logits
    };
    let total = kernels::exp_in_place(weights, decoding.temperature.recip().min(1e20));
    let (mut floor, mut mass) = (0.0, total);
    loop {
        let at = draw(weights, floor, rng.random::<f32>() * mass)?;
        floor = weights[at];
        mass = if decoding.top_p < 1.0 {
            kernels::mass_above(weights, floor)
        } else {
            0.0
        };
        if mass == 0.0 || mass < decoding.top_p * total {
            return Some(kept.0.get(at).copied().unwrap_or(at as u32));
        }
    }
}

/// The place at which the running sum of the weights above `floor` passes `target`.
fn draw(weights: &[f32], floor: f32, mut target: f32) -> Option<usize> {
    const RUN: usize = 512;
    for (run, weights) in weights.chunks(RUN).enumerate() {
        let mass = kernels::mass_above(weights, floor);
        if mass <= target {
            target -= mass;
            continue;
        }
        for (at, &weight) in weights
            .iter()
            .enumerate()
            .filter(|&(_, &weight)| weight > floor)
        {
            target -= weight;
            if target < 0.0 {
                return Some(run * RUN + at);
            }
        }
    }
    // Rounding has left the sum just short.
    weights.iter().rposition(|&weight| weight > floor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{SeedableRng, rngs::StdRng};

    fn assert_odds(decoding: Decoding, expected: [f32; 4]) {
        let (mut rng, mut counts) = (StdRng::seed_from_u64(3), [0.0f32; 4]);
        for _ in 0..20_000 {
            let mut logits = [0.1f32, 0.4, 0.2, 0.3].map(f32::ln);
            counts[sample(&mut logits, &decoding, &mut rng).unwrap() as usize] += 1.0 / 20_000.0;
        }
        let total: f32 = expected.iter().sum();
        let close =
            |(got, want): (&f32, f32)| (got - want / total).abs() <= 0.012 * want.ceil().min(1.0);
        assert!(counts.iter().zip(expected).all(close), "{counts:?}");
    }

    #[test]
    fn draws_follow_temperature_top_k_and_top_p() {
        let plain = Decoding {
            temperature: 1.0,
            ..Default::default()
        };
        assert_odds(plain.clone(), [1.0, 4.0, 2.0, 3.0]);
        assert_odds(
            Decoding {
                temperature: 0.5,
                ..plain.clone()
            },
            [1.0, 16.0, 4.0, 9.0],
        );
        assert_odds(
            Decoding {
                top_p: 0.75,
                ..plain.clone()
            },
            [0.0, 4.0, 2.0, 3.0],
        );
        assert_odds(
            Decoding {
                top_k: 3,
                top_p: 0.75,
                ..plain
            },
            [0.0, 4.0, 0.0, 3.0],
        );
    }

    #[test]
    fn gives_nothing_when_every_token_is_banned() {
        let decoding = Decoding {
            temperature: 1.0,
            ..Default::default()
        };
        assert_eq!(
            sample(
                &mut [f32::NEG_INFINITY; 20],
                &decoding,
                &mut StdRng::seed_from_u64(0)
            ),
            None
        );
    }
}
