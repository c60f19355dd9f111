//! Conversions between libtorch's tensors and plain values.

use crate::kernels::Matrix;
use tch::{Device, Kind, Tensor};

pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
    Tensor::from_slice(&values).to_device(device)
}

pub fn shape(x: &Tensor) -> Vec<usize> {
    x.size().into_iter().map(|size| size as usize).collect()
}

/// A tensor's values, in order, as f32 on the CPU.
pub fn floats(x: &Tensor) -> Vec<f32> {
    let mut values = vec![0.0; x.numel()];
    x.detach()
        .to_kind(Kind::Float)
        .copy_data(&mut values, x.numel());
    values
}

/// A row for each run of the last dimension.
pub fn to_matrix(x: &Tensor) -> Matrix {
    Matrix::from_rows(
        &floats(x),
        x.size().last().map_or(1, |&columns| columns as usize),
    )
}
