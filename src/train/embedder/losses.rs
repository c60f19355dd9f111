//! The embedder's three losses. Each takes unit vectors, `[texts, width]`.

use tch::{Kind, Tensor};

/// Cosines are multiplied by this, as in sentence-transformers: a temperature of 0.05.
const SCALE: f64 = 20.0;
/// The logit of a pair that does not count.
const MASKED: f64 = -1e4;

/// InfoNCE for every pair of texts in one group, against the texts of all other groups. `groups`
/// holds each text's group number.
pub fn contrastive(vectors: &Tensor, groups: &Tensor) -> Tensor {
    // [texts, texts]
    let logits = vectors.mm(&vectors.tr()) * SCALE;
    let same = groups.unsqueeze(0).eq_tensor(&groups.unsqueeze(1));
    let negatives = logits.masked_fill(&same, MASKED).logsumexp([1], true);
    let positive = same.to_kind(Kind::Float).fill_diagonal_(0, false);
    ((negatives - logits).softplus() * &positive).sum(None) / positive.sum(None).clamp_min(1)
}

/// CoSENT: of any two pairs, the one with the higher score should have the higher cosine. Each
/// pair's texts are adjacent rows, and `scores` has one value for each pair.
pub fn cosent(vectors: &Tensor, scores: &Tensor) -> Tensor {
    let pairs = vectors.unflatten(0, [-1, 2]);
    let cosines = (pairs.select(1, 0) * pairs.select(1, 1)).sum_dim_intlist(1, false, None) * SCALE;
    // [pairs, pairs]
    let gaps = cosines.unsqueeze(1) - cosines.unsqueeze(0);
    let in_order = scores.unsqueeze(1).ge_tensor(&scores.unsqueeze(0));
    gaps.masked_fill(&in_order, MASKED)
        .logsumexp([0, 1], false)
        .softplus()
}

/// The mean cosine distance from the teacher's vectors, on the scale of the other losses.
pub fn distillation(vectors: &Tensor, targets: &Tensor) -> Tensor {
    ((vectors * targets)
        .sum_dim_intlist(1, false, None)
        .mean(None)
        .neg()
        + 1.0)
        * SCALE
}

#[cfg(test)]
mod tests {
    use super::*;

    /// TokenUnit vectors in a plane.
    fn at_angles(angles: &[f32]) -> Tensor {
        let angles = Tensor::from_slice(angles);
        Tensor::stack(&[angles.cos(), angles.sin()], 1)
    }

    #[test]
    fn the_losses_are_their_formulas() {
        let vectors = at_angles(&[0.0, 0.5, 0.6, 0.7]);
        let logit = |angle: f64| SCALE * angle.cos();
        let near = |loss: Tensor, expected: f64| {
            assert!(
                (loss.double_value(&[]) - expected).abs() < 1e-4,
                "{loss} {expected}"
            )
        };

        let info_nce = |positive: f64, negatives: [f64; 2]| {
            negatives
                .iter()
                .map(|&angle| (logit(angle) - logit(positive)).exp())
                .sum::<f64>()
                .ln_1p()
        };
        let expected = (info_nce(0.5, [0.6, 0.7]) + info_nce(0.5, [0.1, 0.2])) / 2.0;
        near(
            contrastive(&vectors, &Tensor::from_slice(&[7, 7, 8, 9])),
            expected,
        );
        near(
            contrastive(&vectors, &Tensor::from_slice(&[1, 2, 3, 4])),
            0.0,
        );

        near(
            cosent(&vectors, &Tensor::from_slice(&[5.0, 1.0])),
            (logit(0.1) - logit(0.5)).exp().ln_1p(),
        );
        near(
            distillation(&vectors, &at_angles(&[0.3, 0.8, 0.9, 1.0])),
            SCALE - logit(0.3),
        );
    }
}
