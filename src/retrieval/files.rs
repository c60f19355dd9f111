//! An index as a folder.

use super::{
    entries::Entries,
    graph::{self, Graph, Turns},
    index::{Index, Settings},
    space::Space,
};
use crate::storage;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fs, path::Path};

const VERSION: u32 = 1;
const ENTRIES: &str = "entries.json";
const RECORDS: &str = "turns.bin";
const SPACE: &str = "space.bin";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    #[serde(flatten)]
    settings: Settings,
    /// Of each other file, and under `settings` of those that shape the graph. The embedder is not
    /// among them, so that its path can be edited after a move.
    checksums: BTreeMap<String, String>,
}

fn settings_checksum(settings: &Settings) -> Result<String> {
    Ok(storage::checksum(&serde_json::to_vec(&(
        settings.method,
        settings.history_turns,
        settings.private,
    ))?))
}

impl Index {
    /// The file that marks a folder as an index.
    pub const MANIFEST: &str = "index.json";

    /// Writes into an empty folder.
    pub fn save(&self, folder: &Path) -> Result<()> {
        storage::write_with(&folder.join(ENTRIES), |file| {
            Ok(serde_json::to_writer(file, &self.entries)?)
        })?;
        storage::write(&folder.join(RECORDS), &self.graph.turns().records)?;
        storage::write(&folder.join(SPACE), &self.space.to_bytes())?;
        self.graph.save(folder)?;
        let mut checksums =
            BTreeMap::from([("settings".into(), settings_checksum(&self.settings)?)]);
        for name in [ENTRIES, RECORDS, SPACE].into_iter().chain(graph::FILES) {
            checksums.insert(
                name.into(),
                storage::checksum(&fs::read(folder.join(name))?),
            );
        }
        let manifest = Manifest {
            format_version: VERSION,
            settings: self.settings.clone(),
            checksums,
        };
        storage::write_json(&folder.join(Self::MANIFEST), &manifest)
    }

    pub fn load(folder: &Path) -> Result<Self> {
        Self::read(folder).with_context(|| format!("cannot load the index {}", folder.display()))
    }

    fn read(folder: &Path) -> Result<Self> {
        ensure!(
            folder.is_dir(),
            "there is no such folder; build it with `malbeot index`, or pass --no-index"
        );
        let read =
            |name: &str| fs::read(folder.join(name)).with_context(|| format!("cannot read {name}"));
        let Manifest {
            settings,
            checksums,
            ..
        } = storage::parse_versioned(Self::MANIFEST, &read(Self::MANIFEST)?, VERSION)?;
        let verify = |name: &str, checksum| {
            ensure!(
                checksums.get(name) == Some(&checksum),
                "{name} does not match its checksum in index.json: the index is damaged; build it again"
            );
            Ok(())
        };
        let checked = |name: &str| {
            read(name).and_then(|bytes| verify(name, storage::checksum(&bytes)).map(|()| bytes))
        };
        verify("settings", settings_checksum(&settings)?)?;
        graph::FILES
            .iter()
            .try_for_each(|name| checked(name).map(drop))?;
        let entries: Entries = storage::parse_json(ENTRIES, &checked(ENTRIES)?)?;
        let records = checked(RECORDS)?;
        let record_len = records
            .len()
            .checked_div(entries.turns.len())
            .context("it is empty")?;
        let space = Space::from_bytes(&checked(SPACE)?, record_len)?;
        let turns = Turns {
            records: records.into(),
            record_len,
            window: settings.window(),
            method: settings.method,
        };
        Ok(Self {
            graph: Graph::load(folder, turns)?,
            settings,
            entries,
            space,
        })
    }
}
