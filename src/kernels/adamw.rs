//! AdamW in one pass over memory. Through libtorch it takes ten, and a third of a training step.

use super::{Isa, lanes::Lanes, pool};
use half::bf16;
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

/// A tensor's memory, as numbers of its own size.
///
/// # Safety
/// Nothing else uses the tensor's memory in a conflicting way while the slice lives.
unsafe fn elements<'a, T: bytemuck::Pod>(tensor: &Tensor, kind: Kind) -> &'a mut [T] {
    assert!(tensor.device() == Device::Cpu && tensor.is_contiguous() && tensor.kind() == kind);
    assert_eq!(kind.elt_size_in_bytes(), size_of::<T>());
    // SAFETY: a contiguous CPU tensor is `numel` elements; exclusive by the contract.
    unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), tensor.numel()) }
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

/// Updates f32 `[weights, mean, variance]` on the CPU. A bf16 gradient's `working` copy of the
/// weights is refreshed in the same pass.
pub fn adamw(step: AdamStep, state: [&mut Tensor; 3], gradient: &Tensor, working: &Tensor) {
    let mut starts: Vec<_> = state.iter().map(|tensor| tensor.data_ptr()).collect();
    starts.push(gradient.data_ptr());
    starts.extend((gradient.kind() == Kind::BFloat16).then(|| working.data_ptr()));
    assert!((1..starts.len()).all(|at| !starts[..at].contains(&starts[at])));
    assert!(
        state
            .iter()
            .all(|tensor| tensor.numel() == gradient.numel())
    );
    // SAFETY: the tensors are distinct, and not `Sync`, so no other thread has them.
    let mut runs: Vec<Run> = unsafe {
        let [weights, mean, variance] =
            state.map(|tensor| elements(tensor, Kind::Float).chunks_mut(CHUNK));
        let gradients: Vec<_> = if gradient.kind() == Kind::Float {
            elements(gradient, Kind::Float)
                .chunks(CHUNK)
                .map(Gradient::F32)
                .collect()
        } else {
            let working = elements(working, Kind::BFloat16).chunks_mut(CHUNK);
            let pairs = elements(gradient, Kind::BFloat16)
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
    // SAFETY: only read, and a tensor is not `Sync`, so no other thread has it.
    unsafe {
        match tensor.kind() {
            Kind::Float => of(elements(tensor, Kind::Float), |x: f32| x),
            _ => of(elements(tensor, Kind::BFloat16), widen),
        }
    }
}
