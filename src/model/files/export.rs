//! Writes a model as one TorchScript file, with its configuration and tokenizer inside.

use super::{
    archive::Archive,
    folder::{ModelFolder, SETTINGS_FILES},
    torchscript::{CONSTANTS, Constant},
};
use crate::{
    model::{
        backend::{Torch, padding::Batch, tensors::floats},
        nets::bart::{Bart, POSITION_OFFSET},
    },
    storage,
};
use anyhow::{Context, Result};
use std::{collections::HashMap, fs::File, io::Write, path::Path};
use tch::{CModule, Device, Kind, Tensor};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

/// Whether `export` wrote this file.
pub fn is_export(path: &Path) -> bool {
    Archive::open(path).is_ok_and(|archive| matches!(archive.extra_file(CONSTANTS), Ok(Some(_))))
}

pub fn export(model: &ModelFolder, out: &Path) -> Result<()> {
    let bart = Bart::load(
        Torch::new(Device::Cpu, Kind::Float),
        model.config.bart()?,
        &model.weights()?,
    )?;
    let example = [5, 5, 3].map(|len| Tensor::ones([2, len], (Kind::Int64, Device::Cpu)));
    let module = CModule::create_by_tracing("Bart", "forward", &example, &mut |inputs| {
        let prompts = Batch::padded(&inputs[0], Some(&inputs[1]), POSITION_OFFSET);
        vec![bart.forward(&prompts, &Batch::padded(&inputs[2], None, POSITION_OFFSET))]
    })?;
    let scratch = storage::Scratch::beside(out)?;
    let file = scratch.path().join("model.pt");
    module.save(&file)?;

    let archive = Archive::open(&file)?;
    let mut extras = vec![(
        CONSTANTS,
        serde_json::to_vec(&name_constants(&archive, &bart.backend)?)?,
    )];
    for name in SETTINGS_FILES {
        extras.extend(
            model
                .files
                .read(name)?
                .map(|bytes| (name, (*bytes).as_ref().to_vec())),
        );
    }
    let mut zip = ZipWriter::new_append(File::options().read(true).write(true).open(&file)?)?;
    for (name, bytes) in extras {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(format!("{}/extra/{name}", archive.root), options)?;
        zip.write_all(&bytes)?;
    }
    zip.finish()?.sync_all()?;
    std::fs::rename(&file, out).with_context(|| format!("cannot write {}", out.display()))
}

/// A trace keeps weights as numbered constants. We find each again by its bytes.
fn name_constants(archive: &Archive, torch: &Torch) -> Result<Vec<Constant>> {
    let mut entries = HashMap::new();
    for entry in (0..).map(|number| format!("constants/{number}")) {
        let Some(bytes) = archive.entry(&entry)? else {
            break;
        };
        entries.insert(storage::checksum(&bytes), entry);
    }
    let variables = torch.variables.borrow();
    let constants = variables.iter().map(|variable| {
        let entry = entries.get(&storage::checksum(bytemuck::cast_slice(&floats(
            &variable.tensor,
        ))));
        let entry = entry
            .with_context(|| format!("the trace has lost {}", variable.names[0]))?
            .clone();
        Ok(Constant {
            entry,
            names: variable.names.clone(),
            shape: variable.part_shape(),
        })
    });
    constants.collect()
}
