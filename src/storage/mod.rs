//! Our files on disk: the user's cache, JSON with a format version, and folders that appear whole.

mod scratch;

use anyhow::{Context, Result, anyhow, ensure};
pub use scratch::{Scratch, remove_own_scratch};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

/// `MALBEOT_CACHE`, or `malbeot` in the user's cache folder.
pub fn cache() -> PathBuf {
    let usual = || {
        dirs::cache_dir()
            .unwrap_or_else(|| ".cache".into())
            .join("malbeot")
    };
    std::env::var_os("MALBEOT_CACHE").map_or_else(usual, PathBuf::from)
}

/// XXH3, in hexadecimal. It finds damage, not forgery.
pub fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

/// Parses the JSON file `name`, with or without the byte order mark that Windows editors add.
pub fn parse_json<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    serde_json::from_str(&text)
        .map_err(|error| anyhow!("{name} is damaged or not of this kind: {error}"))
}

/// Parses a JSON file that has a `format_version`, and refuses one from a later release.
pub fn parse_versioned<T: DeserializeOwned>(name: &str, bytes: &[u8], newest: u32) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let version = parse_json::<Versioned>(name, bytes)?.format_version;
    ensure!(
        (1..=newest).contains(&version),
        "{name} has format version {version}, and this malbeot reads up to {newest}; upgrade it"
    );
    parse_json(name, bytes)
}

/// Writes a file through a buffer.
pub fn write_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        write(&mut file)?;
        Ok(file.flush()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |file| Ok(file.write_all(bytes)?))
}

/// Writes JSON for people to read.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(
        path,
        (serde_json::to_string_pretty(value)? + "\n").as_bytes(),
    )
}

/// Where a command will put a folder.
pub struct Destination {
    path: PathBuf,
    files: Vec<String>,
    force: bool,
}

impl Destination {
    /// Checks, before any work is done, that the folder can be written and that nothing would be
    /// lost. The first of `files`, JSON with a `format_version`, marks the folder as this command's.
    /// None of them is carried over from a folder that is replaced.
    pub fn new(path: &Path, files: impl IntoIterator<Item: ToString>, force: bool) -> Result<Self> {
        // Through a link, it is the folder that gets replaced.
        let destination = Self {
            path: fs::canonicalize(path).unwrap_or(path.components().collect()),
            files: files.into_iter().map(|name| name.to_string()).collect(),
            force,
        };
        destination.check()?;
        Scratch::beside(&destination.path)?;
        Ok(destination)
    }

    fn check(&self) -> Result<()> {
        let shown = self.path.display();
        if !self.path.exists()
            || fs::read_dir(&self.path).is_ok_and(|mut entries| entries.next().is_none())
        {
            return Ok(());
        }
        let marker = fs::read(self.path.join(&self.files[0])).unwrap_or_default();
        let ours =
            parse_versioned::<serde::de::IgnoredAny>(&self.files[0], &marker, u32::MAX).is_ok();
        ensure!(
            ours,
            "{shown} exists, and this command did not make it; choose another --out"
        );
        ensure!(self.force, "{shown} exists; add --force to replace it");
        Ok(())
    }

    /// Has `fill` write the folder beside its place, then renames it there. Files that someone has
    /// added to the folder being replaced are carried over.
    pub fn write<T>(&self, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let scratch = Scratch::beside(&self.path)?;
        let new = scratch.path().join("new");
        fs::create_dir(&new)?;
        let value = fill(&new)?;
        for entry in walkdir::WalkDir::new(&new) {
            File::open(entry?.path())?.sync_all()?;
        }
        self.check()?;
        self.swap_in(&new)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(value)
    }

    fn swap_in(&self, new: &Path) -> Result<()> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if fs::rename(new, &self.path).is_ok() {
            return Ok(());
        }
        for entry in walkdir::WalkDir::new(&self.path).min_depth(1) {
            let entry = entry?;
            let inside = entry.path().strip_prefix(&self.path)?;
            let (kept, ours) = (
                new.join(inside),
                self.files.iter().any(|name| inside == Path::new(name)),
            );
            if !entry.file_type().is_dir() && !ours && !kept.exists() {
                fs::create_dir_all(kept.parent().unwrap_or(new))?;
                fs::hard_link(entry.path(), kept)?;
            }
        }
        if renameat_with(CWD, new, CWD, &self.path, RenameFlags::EXCHANGE).is_err() {
            // Some network file systems cannot swap two folders in one step.
            let old = new.with_file_name("old");
            fs::rename(&self.path, &old)?;
            fs::rename(new, &self.path).inspect_err(|_| _ = fs::rename(&old, &self.path))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make(path: &Path, force: bool, text: &str) -> Result<()> {
        Destination::new(path, ["ours.json", "data", "old/data"], force)?.write(|folder| {
            write(&folder.join("ours.json"), br#"{"format_version": 1}"#)?;
            ensure!(!text.is_empty(), "failed midway");
            write(&folder.join("data"), text.as_bytes())
        })
    }

    #[test]
    fn our_folder_is_replaced_only_by_force_only_whole_and_keeps_added_files() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("deep/out");
        make(&path, false, "first").unwrap();
        fs::write(path.join("notes.txt"), "mine").unwrap();
        fs::create_dir(path.join("old")).unwrap();
        fs::write(path.join("old/data"), "stale").unwrap();
        assert!(
            make(&path, false, "second")
                .unwrap_err()
                .to_string()
                .contains("--force")
        );
        assert!(make(&path, true, "").is_err());
        assert_eq!(fs::read_to_string(path.join("data")).unwrap(), "first");
        make(&path, true, "third").unwrap();
        assert!(!path.join("old").exists());
        assert_eq!(fs::read_to_string(path.join("data")).unwrap(), "third");
        assert_eq!(fs::read_to_string(path.join("notes.txt")).unwrap(), "mine");
        assert_eq!(fs::read_dir(root.path().join("deep")).unwrap().count(), 1);
    }

    #[test]
    fn another_programs_folder_is_never_replaced() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("ours.json"), "{}").unwrap();
        assert!(
            make(root.path(), true, "x")
                .unwrap_err()
                .to_string()
                .contains("did not make it")
        );
    }
}
