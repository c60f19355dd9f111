//! Writes tensors as safetensors, copying one at a time.

use crate::model::backend::tensors::{floats, shape};
use anyhow::{Context, Result};
use half::f16;
use safetensors::{Dtype, View};
use std::{
    borrow::Cow,
    fs::{self, File},
    path::Path,
};
use tch::Tensor;

pub struct StoredTensor<'a> {
    tensor: &'a Tensor,
    shape: Vec<usize>,
    half: bool,
}

impl<'a> StoredTensor<'a> {
    /// In f16 if `half`, or else in f32.
    pub fn new(tensor: &'a Tensor, half: bool) -> Self {
        Self {
            tensor,
            shape: shape(tensor),
            half,
        }
    }
}

impl View for StoredTensor<'_> {
    fn dtype(&self) -> Dtype {
        if self.half { Dtype::F16 } else { Dtype::F32 }
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let values = floats(self.tensor);
        match self.half {
            true => values
                .into_iter()
                .flat_map(|x| f16::from_f32(x).to_le_bytes())
                .collect(),
            false => bytemuck::cast_slice(&values).to_vec().into(),
        }
    }

    fn data_len(&self) -> usize {
        self.tensor.numel() * self.dtype().bitsize() / 8
    }
}

/// `note` goes into the file's metadata.
pub fn write<'a>(
    path: &Path,
    tensors: impl Iterator<Item = (String, StoredTensor<'a>)>,
    note: (&str, String),
) -> Result<()> {
    let metadata = Some([(note.0.to_owned(), note.1)].into());
    let attempt = || -> Result<()> {
        // The library writes a file that only its owner can read. An empty one shows what the umask allows.
        let permissions = File::create(path)?.metadata()?.permissions();
        safetensors::serialize_to_file(tensors, metadata, path)?;
        Ok(fs::set_permissions(path, permissions)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
