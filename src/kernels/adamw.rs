//! AdamW in one pass over memory. Through libtorch it takes ten, and a third of a training step.

use super::{Isa, lanes::Lanes, pool};
use half::bf16;
use std::ptr::NonNull;
use tch::{Device, Kind, Tensor};

const CHUNK: usize = 1 << 16;

/// The numbers that are the same for every weight in a step.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    /// Scales the gradient, to clip it.
    pub clip: f32,
    pub betas: [f32; 2],
    /// The learning rate over the first moment's bias correction.
    pub rate: f32,
    /// One over the root of the second moment's bias correction.
    pub correction: f32,
    pub epsilon: f32,
    /// What weight decay leaves of a weight.
    pub keep: f32,
}

/// What AdamW keeps of a parameter, in f32.
pub struct AdamState {
    pub weights: Tensor,
    /// The gradient's first moment.
    pub mean: Tensor,
    /// Its second moment.
    pub variance: Tensor,
}

/// Where a contiguous CPU tensor of `kind` has its elements.
fn elements<T: bytemuck::Pod>(tensor: &Tensor, kind: Kind) -> *mut [T] {
    assert!(tensor.device() == Device::Cpu && tensor.is_contiguous() && tensor.kind() == kind);
    assert_eq!(kind.elt_size_in_bytes(), size_of::<T>());
    // An empty tensor's pointer is null, which a slice's must not be.
    let start = NonNull::new(tensor.data_ptr().cast()).unwrap_or(NonNull::dangling());
    std::ptr::slice_from_raw_parts_mut(start.as_ptr(), tensor.numel())
}

/// Tensors can be views of one buffer, so a `&mut Tensor` does not prove that its memory is its own.
fn assert_disjoint(tensors: &[&Tensor]) {
    let bytes = |tensor: &&Tensor| {
        let start = tensor.data_ptr() as usize;
        start..start + tensor.numel() * tensor.kind().elt_size_in_bytes()
    };
    let mut ranges: Vec<_> = tensors.iter().map(bytes).collect();
    ranges.sort_by_key(|range| range.start);
    assert!(
        ranges.windows(2).all(|two| two[0].end <= two[1].start),
        "the tensors overlap"
    );
}

/// A run of one parameter: its f32 weights and two moments, and its gradient.
struct Run<'a> {
    state: [&'a mut [f32]; 3],
    gradient: Gradient<'a>,
}

enum Gradient<'a> {
    F32(&'a [f32]),
    /// With the bf16 weights that the model computes with.
    Bf16(&'a [u16], &'a mut [u16]),
}

/// Updates a parameter on the CPU. With a bf16 gradient, the `working` copy of the weights is
/// refreshed in the same pass. Panics if the tensors differ in size or share memory.
pub fn adamw(step: AdamStep, state: &mut AdamState, gradient: &Tensor, working: &mut Tensor) {
    let mut tensors = vec![&state.weights, &state.mean, &state.variance, gradient];
    tensors.extend((gradient.kind() != Kind::Float).then_some(&*working));
    assert!(
        tensors
            .iter()
            .all(|tensor| tensor.numel() == gradient.numel())
    );
    assert_disjoint(&tensors);
    // SAFETY: each pointer covers a live tensor's memory, and no two of those overlap.
    let mut runs: Vec<Run> = unsafe {
        let [weights, mean, variance] = [&state.weights, &state.mean, &state.variance]
            .map(|tensor| (*elements(tensor, Kind::Float)).chunks_mut(CHUNK));
        let gradients: Vec<_> = if gradient.kind() == Kind::Float {
            (*elements(gradient, Kind::Float))
                .chunks(CHUNK)
                .map(Gradient::F32)
                .collect()
        } else {
            let working = (*elements(working, Kind::BFloat16)).chunks_mut(CHUNK);
            let pairs = (*elements(gradient, Kind::BFloat16))
                .chunks(CHUNK)
                .zip(working);
            pairs
                .map(|(gradient, working)| Gradient::Bf16(gradient, working))
                .collect()
        };
        let all = weights.zip(mean).zip(variance).zip(gradients);
        all.map(|(((w, m), v), gradient)| Run {
            state: [w, m, v],
            gradient,
        })
        .collect()
    };
    pool::for_each_mut(&mut runs, |_, run| update(Isa::best(), step, run));
}

dispatch!(fn update(step: AdamStep, run: &mut Run) = update_with);

/// The compiler vectorises these loops for the instruction set that `V` stands for.
#[allow(clippy::extra_unused_type_parameters)]
#[inline(always)]
fn update_with<V: Lanes>(step: AdamStep, run: &mut Run) {
    let [weights, mean, variance] = &mut run.state;
    let state = weights
        .iter_mut()
        .zip(mean.iter_mut())
        .zip(variance.iter_mut());
    match &mut run.gradient {
        Gradient::F32(gradient) => {
            for (((weight, mean), variance), &gradient) in state.zip(gradient.iter()) {
                step.apply(weight, mean, variance, gradient);
            }
        }
        Gradient::Bf16(gradient, working) => {
            for (((weight, mean), variance), (&gradient, working)) in
                state.zip(gradient.iter().zip(working.iter_mut()))
            {
                step.apply(weight, mean, variance, widen(gradient));
                *working = bf16::from_f32_const(*weight).to_bits();
            }
        }
    }
}

#[inline(always)]
fn widen(bf16: u16) -> f32 {
    f32::from_bits(u32::from(bf16) << 16)
}

impl AdamStep {
    #[inline(always)]
    fn apply(self, weight: &mut f32, mean: &mut f32, variance: &mut f32, gradient: f32) {
        // The moments of unused rows decay towards subnormal numbers, which are slow.
        let flush = |x: f32| if x.abs() < 1e-30 { 0.0 } else { x };
        let (gradient, [first, second]) = (flush(gradient * self.clip), self.betas);
        *mean = flush(first * *mean + (1.0 - first) * gradient);
        *variance = flush(second * *variance + (1.0 - second) * gradient * gradient);
        let spread = variance.sqrt() * self.correction + self.epsilon;
        *weight = *weight * self.keep - self.rate * *mean / spread;
    }
}

/// The sum of the squares of an f32 or bf16 tensor on the CPU.
pub fn sum_of_squares(tensor: &Tensor) -> f64 {
    fn of<T: Copy + Sync>(values: &[T], float: impl Fn(T) -> f32 + Sync) -> f64 {
        let sums = pool::map(&values.chunks(CHUNK).collect::<Vec<_>>(), |chunk| {
            let mut sums = [0.0f32; 32];
            let (whole, rest) = chunk.as_chunks::<32>();
            for group in whole {
                sums.iter_mut()
                    .zip(group)
                    .for_each(|(sum, &x)| *sum += float(x) * float(x));
            }
            sums.iter().sum::<f32>() + rest.iter().map(|&x| float(x) * float(x)).sum::<f32>()
        });
        sums.into_iter().map(f64::from).sum()
    }
    // SAFETY: the pointer covers a live tensor's memory, which is only read.
    unsafe {
        match tensor.kind() {
            Kind::Float => of(&*elements(tensor, Kind::Float), |x: f32| x),
            _ => of(&*elements(tensor, Kind::BFloat16), widen),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "the tensors overlap"]
    fn views_that_share_memory_are_refused() {
        let zeros = |len| Tensor::zeros([len], tch::kind::FLOAT_CPU);
        let buffer = zeros(12);
        let mut state = AdamState {
            weights: buffer.narrow(0, 0, 8),
            mean: buffer.narrow(0, 4, 8),
            variance: zeros(8),
        };
        let step = AdamStep {
            clip: 1.0,
            betas: [0.9, 0.999],
            rate: 0.1,
            correction: 1.0,
            epsilon: 1e-8,
            keep: 1.0,
        };
        adamw(step, &mut state, &zeros(8), &mut zeros(8));
    }
}
