//! Hidden folders in which output is put together, and the removal of those that a killed run left.

use anyhow::{Context, Result};
use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};
use tempfile::TempDir;

const PREFIX: &str = ".malbeot-";
const RANDOM_LETTERS: usize = 6;

/// Every folder that this process has made, for an interrupt to remove.
static OWN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A folder that only its owner can read, and that is removed when this is dropped.
pub struct Scratch {
    folder: TempDir,
    /// The system releases it however the process ends, so a folder that is not locked is abandoned.
    _lock: File,
}

impl Scratch {
    /// On the same file system as `path`, so that a rename can finish the job. Abandoned folders
    /// there are removed first.
    pub fn beside(path: &Path) -> Result<Self> {
        let attempt = || -> Result<_> {
            let path = std::path::absolute(path)?;
            let parent = path.parent().context("it is the root")?;
            fs::create_dir_all(parent)?;
            // The parent's lock keeps another run from removing the new folder before it is locked.
            let guard = File::open(parent)?;
            if guard.lock().is_ok() {
                let folders = fs::read_dir(parent)?.flatten().map(|entry| entry.path());
                folders
                    .filter(|folder| is_abandoned(folder))
                    .for_each(|folder| remove(&folder));
            }
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .rand_bytes(RANDOM_LETTERS)
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            let lock = File::open(folder.path())?;
            // On a file system without locks, no run removes another's folders either.
            _ = lock.lock();
            let mut own = OWN.lock().unwrap_or_else(PoisonError::into_inner);
            own.retain(|folder| folder.exists());
            own.push(folder.path().into());
            Ok(Self {
                folder,
                _lock: lock,
            })
        };
        attempt().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn is_abandoned(folder: &Path) -> bool {
    let suffix = folder
        .file_name()
        .and_then(|name| name.to_str()?.strip_prefix(PREFIX));
    let holds_only_ours = || {
        fs::read_dir(folder).is_ok_and(|entries| {
            entries.flatten().all(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                ["new", "old", "model.pt", "built"].contains(&&*name)
                    || name.starts_with(".tmp")
                    || name.starts_with("mecab-ko-dic")
            })
        })
    };
    suffix.is_some_and(|suffix| suffix.len() == RANDOM_LETTERS)
        && holds_only_ours()
        && File::open(folder).is_ok_and(|folder| folder.try_lock().is_ok())
}

/// Unless a swap stopped halfway, when it holds the only copy of the user's folder.
fn remove(folder: &Path) {
    if !(folder.join("old").exists() && folder.join("new").exists()) {
        _ = fs::remove_dir_all(folder);
    }
}

/// For a process that is about to end without running destructors.
pub fn remove_own_scratch() {
    OWN.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .iter()
        .for_each(|folder| remove(folder));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_folder_is_removed_but_not_one_in_use_or_a_users_own() {
        let root = tempfile::tempdir().unwrap();
        let in_use = Scratch::beside(&root.path().join("a")).unwrap();
        let [abandoned, users] =
            [".malbeot-Ab12Cd/new", ".malbeot-backup/notes"].map(|name| root.path().join(name));
        fs::create_dir_all(&abandoned).unwrap();
        fs::create_dir_all(&users).unwrap();
        drop(Scratch::beside(&root.path().join("b")).unwrap());
        assert_eq!(
            [&abandoned, &users, in_use.path()].map(Path::exists),
            [false, true, true]
        );
    }
}
