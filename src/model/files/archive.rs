//! The files inside a TorchScript archive.

use anyhow::{Context, Result};
use std::{
    cell::RefCell,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};
use zip::ZipArchive;

/// A TorchScript file, as the zip that it is.
pub struct Archive {
    pub path: PathBuf,
    /// The one folder that holds everything.
    pub root: String,
    zip: RefCell<ZipArchive<File>>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        const ADVICE: &str = "it is not a whole TorchScript file; give a model's folder, or what torch.jit.save wrote";
        let zip = ZipArchive::new(File::open(path)?).context(ADVICE)?;
        let root = zip
            .file_names()
            .find_map(|name| name.strip_suffix("/constants.pkl"));
        Ok(Self {
            path: path.into(),
            root: root.context(ADVICE)?.into(),
            zip: zip.into(),
        })
    }

    pub fn entry(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let mut zip = self.zip.borrow_mut();
        let Some(index) = zip.index_for_name(&format!("{}/{name}", self.root)) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        zip.by_index(index)?
            .read_to_end(&mut bytes)
            .with_context(|| format!("its {name} is damaged"))?;
        Ok(Some(bytes))
    }

    pub fn extra_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.entry(&format!("extra/{name}"))
    }

    pub fn is_self_contained(&self) -> bool {
        self.zip
            .borrow()
            .index_for_name(&format!("{}/extra/config.json", self.root))
            .is_some()
    }
}
