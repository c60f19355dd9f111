//! A model's files, wherever they are: a folder, the hub, a TorchScript archive or this binary.

use super::{archive::Archive, hub::Repository};
use crate::{kernels, model::backend::Bytes, storage};
use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// The name of the model that is compiled into the binary.
pub const STARTER: &str = "starter";

/// The name of the embedder that is compiled in. Indexes record it, so new weights need a new name.
pub const EMBEDDER: &str = "malbeot-ko-1";

macro_rules! compiled_in {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../../models/", $folder, "/", $name)))),*]
    };
}
static STARTER_FILES: &[(&str, &[u8])] = compiled_in!("starter":
    "config.json", "generation_config.json", "malbeot.json", "model.safetensors", "tokenizer.json"
);
static EMBEDDER_FILES: &[(&str, &[u8])] = compiled_in!("embedder":
    "1_Pooling/config.json", "config.json", "model.safetensors", "modules.json",
    "sentence_bert_config.json", "tokenizer.json", "tokenizer_config.json"
);

fn find_compiled(files: &[(&str, &'static [u8])], name: &str) -> Option<Bytes> {
    let found = files.iter().find(|(known, _)| *known == name);
    found.map(|&(_, bytes)| Box::new(bytes) as _)
}

pub enum Files {
    Starter,
    Embedder,
    /// A model that is yet to be trained.
    Fresh(Vec<(&'static str, Vec<u8>)>),
    Folder(PathBuf),
    Hub(Repository),
    /// Its own extra files, or else those beside it.
    TorchScript(Archive),
}

impl Files {
    /// `name` is a folder, a TorchScript file, a built-in model's name or a hub id.
    pub fn open(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if name == STARTER {
            Ok(Self::Starter)
        } else if name == EMBEDDER {
            Ok(Self::Embedder)
        } else if path.is_dir() {
            Ok(Self::Folder(path.into()))
        } else if path.exists() {
            Ok(Self::TorchScript(Archive::open(path)?))
        } else if is_hub_id(name) {
            Ok(Self::Hub(Repository::new(name)?))
        } else {
            bail!("there is no such folder or file")
        }
    }

    /// The name by which `name` is found again from any working directory.
    pub fn lasting_name(name: &str) -> String {
        let local = fs::canonicalize(name)
            .ok()
            .filter(|_| name != STARTER && name != EMBEDDER);
        local.map_or(name.into(), |path| path.to_string_lossy().into_owned())
    }

    /// Where a file is on disk, if it is.
    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        anyhow::ensure!(
            is_relative(Path::new(name)),
            "{name} is outside the model's folder"
        );
        Ok(match self {
            Self::Starter | Self::Embedder | Self::Fresh(_) => None,
            Self::Folder(folder) => Some(folder.join(name)).filter(|path| path.exists()),
            Self::TorchScript(archive) => {
                Some(archive.path.with_file_name(name)).filter(|path| path.exists())
            }
            Self::Hub(repository) => repository.fetch(name)?,
        })
    }

    pub fn read(&self, name: &str) -> Result<Option<Bytes>> {
        match self {
            Self::Starter => Ok(find_compiled(STARTER_FILES, name)),
            Self::Embedder => Ok(find_compiled(EMBEDDER_FILES, name)),
            Self::Fresh(files) => Ok(files
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, bytes)| Box::new(bytes.clone()) as _)),
            Self::TorchScript(archive) if archive.is_self_contained() => {
                Ok(archive.extra_file(name)?.map(|bytes| Box::new(bytes) as _))
            }
            _ => {
                let map = |path: PathBuf| {
                    kernels::map_file(&path)
                        .with_context(|| format!("cannot read {}", path.display()))
                };
                Ok(self
                    .path(name)?
                    .map(map)
                    .transpose()?
                    .map(|map| Box::new(map) as _))
            }
        }
    }

    pub fn required(&self, name: &str) -> Result<Vec<u8>> {
        let place = if matches!(self, Self::TorchScript(_)) {
            " beside it"
        } else {
            ""
        };
        let bytes = self
            .read(name)?
            .with_context(|| format!("there is no {name}{place}"))?;
        Ok((*bytes).as_ref().to_vec())
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.read(name)?
            .map(|bytes| storage::parse_json(name, (*bytes).as_ref()))
            .transpose()
    }

    pub fn required_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        storage::parse_json(name, &self.required(name)?)
    }
}

fn is_relative(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_)))
}

/// `owner/name`, unless it looks like a mistyped path, which the hub need not hear of.
fn is_hub_id(name: &str) -> bool {
    let word = |part: &str| {
        part.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let fits = |(owner, model): (&str, &str)| {
        word(owner) && word(model) && !model.is_empty() && !Path::new(owner).is_dir()
    };
    name.split_once('/').is_some_and(fits) && is_relative(Path::new(name)) && !name.ends_with(".pt")
}
