//! AdamW with gradient clipping, over f32 weights; and the learning rate's schedule.

use crate::{
    kernels::{self, AdamState, AdamStep},
    model::{
        backend::{Torch, Weights},
        nets::bart,
    },
};
use anyhow::{Result, ensure};
use tch::{Device, Kind, Tensor};

const BETAS: [f32; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;
const MAX_NORM: f64 = 1.0;
const WARM_UP: f32 = 0.06;

/// The share of the peak rate at a step counted from zero: a straight rise, then a straight fall.
pub fn schedule(step: usize, steps: usize) -> f32 {
    let rising = (step + 1) as f32 / (steps as f32 * WARM_UP).max(1.0);
    let falling = (steps - step) as f32 / (steps as f32 * (1.0 - WARM_UP));
    rising.min(falling).min(1.0)
}

/// One trained tensor, with what AdamW keeps of it.
pub struct ParameterState {
    /// The parameters that the tensors stack.
    pub names: Vec<String>,
    /// What the model computes with: the f32 weights themselves, or a bf16 copy.
    pub working: Tensor,
    pub state: AdamState,
    /// Multiplies the learning rate.
    pub rate_scale: f32,
}

impl ParameterState {
    pub fn new(names: Vec<String>, working: Tensor, weights: &Tensor) -> Self {
        let weights = if working.kind() == Kind::Float {
            working.detach()
        } else {
            weights.to_device(working.device())
        };
        let (mean, variance) = (weights.zeros_like(), weights.zeros_like());
        Self {
            names,
            working: working.set_requires_grad(true),
            state: AdamState {
                weights,
                mean,
                variance,
            },
            rate_scale: 1.0,
        }
    }

    /// In the order in which a checkpoint numbers them.
    pub fn tensors(&self) -> [&Tensor; 3] {
        [&self.state.weights, &self.state.mean, &self.state.variance]
    }

    /// Brings the working copy up to date, after the f32 weights have been changed.
    pub fn refresh(&self) {
        self.working.detach().copy_(&self.state.weights);
    }

    /// [`kernels::adamw`] in tensor operations, for a GPU.
    fn update_on_device(&mut self, step: AdamStep, gradient: &Tensor) {
        let AdamState {
            weights,
            mean,
            variance,
        } = &mut self.state;
        let gradient = gradient.to_kind(Kind::Float) * f64::from(step.clip);
        _ = mean.lerp_(&gradient, f64::from(1.0 - step.betas[0]));
        _ = variance.lerp_(&gradient.square(), f64::from(1.0 - step.betas[1]));
        *weights *= f64::from(step.keep);
        *weights -= &*mean * f64::from(step.rate)
            / (variance.sqrt() * f64::from(step.correction) + f64::from(step.epsilon));
        self.refresh();
    }
}

pub struct Optimiser {
    pub parameters: Vec<ParameterState>,
}

impl Optimiser {
    /// For the variables that a model has loaded into `backend` from `weights`.
    pub fn new(backend: &Torch, weights: &Weights) -> Result<Self> {
        let variables = backend.variables.borrow();
        let trained = variables
            .iter()
            .filter(|variable| variable.names != [bart::OUTPUT_BIAS]);
        let parameters = trained.map(|variable| {
            let exact = weights.stacked(variable.names.clone(), &variable.part_shape())?;
            Ok(ParameterState::new(
                variable.names.clone(),
                variable.tensor.shallow_clone(),
                &exact.tensor(),
            ))
        });
        Ok(Self {
            parameters: parameters.collect::<Result<_>>()?,
        })
    }

    /// Each parameter's gradient, for the loss that `backend` computed last.
    pub fn gradients(&self, backend: &Torch, loss: &Tensor) -> Result<Vec<Tensor>> {
        let weights: Vec<_> = self
            .parameters
            .iter()
            .map(|parameter| &parameter.working)
            .collect();
        backend.gradients(loss, &weights)
    }

    /// A copy of the f32 weights, on the CPU.
    pub fn snapshot(&self) -> Vec<Tensor> {
        let copy = |parameter: &ParameterState| {
            parameter
                .state
                .weights
                .to_device_(Device::Cpu, Kind::Float, false, true)
        };
        self.parameters.iter().map(copy).collect()
    }

    /// Splits a snapshot, or the gradients, into the checkpoint's named tensors.
    pub fn named(&self, tensors: &[Tensor]) -> Vec<(String, Tensor)> {
        let parts = self
            .parameters
            .iter()
            .zip(tensors)
            .flat_map(|(parameter, stacked)| {
                let names = parameter.names.iter().cloned();
                names.zip(stacked.chunk(parameter.names.len() as i64, 0))
            });
        parts.collect()
    }

    /// Takes the step that is counted from zero. Changes nothing if a gradient is not finite.
    /// Only matrices decay.
    pub fn step(&mut self, gradients: &[Tensor], step: usize, rate: f32, decay: f32) -> Result<()> {
        let on_cpu = gradients
            .iter()
            .all(|gradient| gradient.device() == Device::Cpu);
        let squares = if on_cpu {
            gradients.iter().map(kernels::sum_of_squares).sum()
        } else {
            let norms: Vec<_> = gradients
                .iter()
                .map(|gradient| gradient.to_kind(Kind::Float).norm())
                .collect();
            Tensor::stack(&norms, 0)
                .square()
                .sum(None)
                .double_value(&[])
        };
        ensure!(squares.is_finite(), "a gradient is not a number");
        for (parameter, gradient) in self.parameters.iter_mut().zip(gradients) {
            let step = adam_step(
                step,
                rate * parameter.rate_scale,
                squares.sqrt(),
                if gradient.dim() > 1 { decay } else { 0.0 },
            );
            match on_cpu {
                true => {
                    kernels::adamw(step, &mut parameter.state, gradient, &mut parameter.working)
                }
                false => parameter.update_on_device(step, gradient),
            }
        }
        Ok(())
    }
}

fn adam_step(step: usize, rate: f32, gradient_norm: f64, decay: f32) -> AdamStep {
    let [first, second] = BETAS.map(|beta| 1.0 - beta.powf((step + 1) as f32));
    AdamStep {
        clip: (MAX_NORM / (gradient_norm + 1e-6)).min(1.0) as f32,
        betas: BETAS,
        rate: rate / first,
        correction: second.sqrt().recip(),
        epsilon: EPSILON,
        keep: 1.0 - rate * decay,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tch::nn::{AdamW, OptimizerConfig, VarStore};

    fn wave(rate: f64) -> Tensor {
        (Tensor::arange(70_007, (Kind::Float, Device::Cpu)) * rate)
            .sin()
            .view([7, -1])
    }

    #[test]
    fn the_kernel_and_the_device_path_follow_libtorchs_adamw_with_clipping() {
        for kind in [Kind::Float, Kind::BFloat16] {
            let store = VarStore::new(Device::Cpu);
            let theirs = store.root().var_copy("weights", &wave(0.3));
            let mut reference = AdamW::default().wd(0.01).build(&store, 0.1).unwrap();
            let parameter = || ParameterState::new(Vec::new(), wave(0.3).to_kind(kind), &wave(0.3));
            let (mut ours, mut on_device) = (
                Optimiser {
                    parameters: vec![parameter()],
                },
                parameter(),
            );
            for step in 0..4 {
                let gradient = (wave(1.0 + step as f64) * 10f64.powi(step - 3)).to_kind(kind);
                reference.backward_step_clip_norm(
                    &(&theirs * gradient.to_kind(Kind::Float)).sum(None),
                    MAX_NORM,
                );
                let norm = gradient.to_kind(Kind::Double).norm().double_value(&[]);
                on_device.update_on_device(adam_step(step as usize, 0.1, norm, 0.01), &gradient);
                ours.step(&[gradient], step as usize, 0.1, 0.01).unwrap();
            }
            for parameter in [&ours.parameters[0], &on_device] {
                assert!(parameter.state.weights.allclose(&theirs, 0.0, 1e-4, false));
                assert!(
                    parameter
                        .working
                        .equal(&parameter.state.weights.to_kind(kind))
                );
            }
        }
    }

    #[test]
    fn the_rate_warms_up_and_falls_but_is_never_zero() {
        let rates = [0, 59, 530, 999].map(|step| schedule(step, 1000));
        assert!(
            rates
                .iter()
                .zip([1.0 / 60.0, 1.0, 0.5, 1.0 / 940.0])
                .all(|(a, b)| (a - b).abs() < 1e-5),
            "{rates:?}"
        );
        assert_eq!(schedule(0, 1), 1.0);
    }
}
