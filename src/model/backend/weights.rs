//! A checkpoint's tensors by name, checked and turned into f32 as the layers ask for them.

use super::tensors;
use crate::kernels;
use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16, slice::HalfFloatSliceExt};
use safetensors::{Dtype, SafeTensors};
use std::{borrow::Cow, collections::BTreeMap, ops::Range, rc::Rc};
use tch::Tensor;

/// A file's content: mapped, compiled in or in memory.
pub type Bytes = Box<dyn AsRef<[u8]>>;

/// One tensor, or several of one shape stacked along the first dimension.
pub struct Parameter<'a> {
    pub names: Vec<String>,
    pub shape: Vec<usize>,
    pub values: Cow<'a, [f32]>,
}

impl Parameter<'_> {
    pub fn tensor(&self) -> Tensor {
        let shape: Vec<i64> = self.shape.iter().map(|&size| size as i64).collect();
        Tensor::from_slice(&self.values).view(&shape[..])
    }
}

#[derive(Clone)]
struct RawTensor {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Rc<Bytes>,
    range: Range<usize>,
}

#[derive(Default)]
pub struct Weights(BTreeMap<String, RawTensor>);

/// Floats that can stand in for a file's bytes.
struct Floats(Vec<f32>);

impl AsRef<[u8]> for Floats {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Weights {
    pub fn from_safetensors(bytes: Bytes) -> Result<Self> {
        let (header, metadata) = SafeTensors::read_metadata((*bytes).as_ref())?;
        let (bytes, start) = (Rc::new(bytes), size_of::<u64>() + header);
        let tensors = metadata.tensors().into_iter().map(|(name, info)| {
            let range = start + info.data_offsets.0..start + info.data_offsets.1;
            (
                name,
                RawTensor {
                    dtype: info.dtype,
                    shape: info.shape.clone(),
                    bytes: bytes.clone(),
                    range,
                },
            )
        });
        Ok(Self(tensors.collect()))
    }

    pub fn put(&mut self, name: &str, dtype: Dtype, shape: &[usize], bytes: Bytes) {
        let range = 0..(*bytes).as_ref().len();
        self.0.insert(
            name.into(),
            RawTensor {
                dtype,
                shape: shape.into(),
                bytes: Rc::new(bytes),
                range,
            },
        );
    }

    pub fn insert(&mut self, name: &str, shape: &[usize], values: Vec<f32>) {
        self.put(name, Dtype::F32, shape, Box::new(Floats(values)));
    }

    pub fn insert_tensor(&mut self, name: &str, tensor: &Tensor) {
        self.insert(name, &tensors::shape(tensor), tensors::floats(tensor));
    }

    /// Drops from all names what comes before `anchor` in the one that ends with it, and spells
    /// the layer norms of old checkpoints as today's.
    pub fn strip_prefix_of(&mut self, anchor: &str) -> Result<()> {
        let prefix = self.0.keys().find_map(|name| name.strip_suffix(anchor));
        let prefix = prefix
            .with_context(|| {
                format!("the weights have no {anchor}: they are another kind of model")
            })?
            .to_owned();
        let rename = |name: &str| {
            let name = name.strip_prefix(&prefix).unwrap_or(name);
            name.replace("LayerNorm.gamma", "LayerNorm.weight")
                .replace("LayerNorm.beta", "LayerNorm.bias")
        };
        self.0 = std::mem::take(&mut self.0)
            .into_iter()
            .map(|(name, stored)| (rename(&name), stored))
            .collect();
        Ok(())
    }

    /// Unless there is a tensor `name`, gives that name also to one whose own ends with `ending`.
    pub fn alias(&mut self, name: &str, ending: &str) {
        if let Some((_, stored)) = self.0.iter().find(|(known, _)| known.ends_with(ending)) {
            let stored = stored.clone();
            self.0.entry(name.into()).or_insert(stored);
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Every floating-point tensor whose name passes `wanted`.
    pub fn tensors(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<(String, Tensor)>> {
        let floats = self.0.iter().filter(|(name, stored)| {
            wanted(name) && matches!(stored.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16)
        });
        floats
            .map(|(name, stored)| Ok((name.clone(), self.get(name, &stored.shape)?.tensor())))
            .collect()
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Parameter<'_>> {
        self.stacked(vec![name.into()], shape)
    }

    /// Tensors that each have `shape`, as one.
    pub fn stacked(&self, names: Vec<String>, shape: &[usize]) -> Result<Parameter<'_>> {
        let mut parts = names
            .iter()
            .map(|name| self.values(name, shape))
            .collect::<Result<Vec<_>>>()?;
        let values = if parts.len() == 1 {
            parts.remove(0)
        } else {
            parts.concat().into()
        };
        let mut shape = shape.to_vec();
        shape[0] *= names.len();
        Ok(Parameter {
            names,
            shape,
            values,
        })
    }

    fn values(&self, name: &str, shape: &[usize]) -> Result<Cow<'_, [f32]>> {
        let stored = self
            .0
            .get(name)
            .with_context(|| format!("the weights have no {name}"))?;
        ensure!(
            stored.shape == shape,
            "{name} is {:?}, but config.json makes it {shape:?}",
            stored.shape
        );
        let bytes = &(**stored.bytes).as_ref()[stored.range.clone()];
        let values = match stored.dtype {
            Dtype::F32 => aligned(bytes),
            Dtype::F16 => aligned::<f16>(bytes).to_f32_vec().into(),
            Dtype::BF16 => aligned::<bf16>(bytes).to_f32_vec().into(),
            other => bail!("{name} is {other:?}, and weights must be F32, F16 or BF16"),
        };
        let finite = |run: &&[f32]| run.iter().fold(true, |all, x| all & x.is_finite());
        let sound = kernels::map(&values.chunks(1 << 16).collect::<Vec<_>>(), finite);
        ensure!(
            !sound.contains(&false),
            "{name} is damaged: it holds NaN or infinity"
        );
        Ok(values)
    }
}

fn aligned<T: bytemuck::Pod>(bytes: &[u8]) -> Cow<'_, [T]> {
    bytemuck::try_cast_slice(bytes).map_or_else(
        |_| bytemuck::pod_collect_to_vec(bytes).into(),
        Cow::Borrowed,
    )
}
