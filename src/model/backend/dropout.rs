//! Dropout, in training.

use tch::{Device, Kind, Tensor};

/// The chances of dropping a value; all zero outside training.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropout {
    pub hidden: f64,
    pub attention: f64,
    pub activation: f64,
}

pub(super) fn drop_out(x: Tensor, chance: f64) -> Tensor {
    if chance == 0.0 {
        return x;
    }
    if x.device() != Device::Cpu || chance == 1.0 {
        return x.dropout(chance, true);
    }
    // On a CPU libtorch draws 64 bits for each value, on one thread. Sixteen will do.
    let count = x.numel() as i64;
    let bits = Tensor::empty([(count + 3) / 4], tch::kind::INT64_CPU).random_from_(i64::MIN, None);
    let draws = bits.view_dtype(Kind::Int16).narrow(0, 0, count).view_as(&x);
    let kept = draws.ge((chance * 65536.0) as i64 + i64::from(i16::MIN));
    let scale = kept.to_kind(x.kind()) / (1.0 - chance);
    x * scale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_asked_for_is_dropped_in_every_place_and_the_rest_scaled_up() {
        // A draw is a quarter of a random number, and each column gets one of the quarters.
        for chance in [0.1, 0.5, 0.9] {
            let ones = Tensor::ones([50_001, 4], tch::kind::FLOAT_CPU);
            let y = drop_out(ones, chance);
            let dropped = Vec::<f64>::try_from(y.eq(0).mean_dim(0, false, Kind::Double)).unwrap();
            assert!(
                dropped.iter().all(|share| (share - chance).abs() < 0.02),
                "{dropped:?}"
            );
            assert!((y.max().double_value(&[]) * (1.0 - chance) - 1.0).abs() < 1e-6);
        }
        let odd = Tensor::ones([3, 7], tch::kind::FLOAT_CPU).tr();
        assert_eq!(drop_out(odd, 0.5).size(), [7, 3]);
    }
}
