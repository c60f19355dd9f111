//! Reads a model's weights, from safetensors or from PyTorch's older format.

use super::source::Files;
use crate::model::backend::Weights;
use anyhow::{Context, Result};
use safetensors::Dtype;
use std::path::Path;

pub const SAFETENSORS: &str = "model.safetensors";
const PICKLE: &str = "pytorch_model.bin";

pub fn read(files: &Files) -> Result<Weights> {
    if let Some(bytes) = files.read(SAFETENSORS)? {
        return Weights::from_safetensors(bytes)
            .with_context(|| format!("{SAFETENSORS} is damaged"));
    }
    let path = files
        .path(PICKLE)?
        .with_context(|| format!("there is no {SAFETENSORS} or {PICKLE}"))?;
    from_pickle(&path).with_context(|| format!("{PICKLE} is damaged, or holds more than weights"))
}

/// The reader only parses the pickle: it runs nothing that the file names.
fn from_pickle(path: &Path) -> Result<Weights> {
    use pytorch_reader::DType;
    let mut weights = Weights::default();
    for (name, tensor) in pytorch_reader::PytorchReader::new(path)?.tensors() {
        let dtype = match tensor.dtype() {
            DType::F32 => Dtype::F32,
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::BF16,
            _ => continue,
        };
        weights.put(name, dtype, tensor.shape(), Box::new(tensor.read()?));
    }
    Ok(weights)
}
