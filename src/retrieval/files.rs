//! An index as a folder.

use super::{
    entries::Entries,
    graph::Graph,
    index::{Index, IndexSettings},
    space::Space,
};
use crate::storage;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fs, path::Path};

const VERSION: u32 = 2;
const ENTRIES: &str = "entries.json";
const RECORDS: &str = "turns.bin";
const GRAPH: &str = "graph.bin";
const SPACE: &str = "space.bin";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    #[serde(flatten)]
    settings: IndexSettings,
    /// Of each other file, and under `settings` of those that shape the graph. The embedder is not
    /// among them, so that its path can be edited after a move.
    checksums: BTreeMap<String, String>,
}

fn settings_checksum(settings: &IndexSettings) -> Result<String> {
    Ok(storage::checksum(&serde_json::to_vec(&(
        settings.method,
        settings.history_turns,
        settings.kind,
    ))?))
}

impl Index {
    const MANIFEST: &str = "index.json";
    pub const FILES: &[&str] = &[
        Self::MANIFEST,
        ENTRIES,
        RECORDS,
        SPACE,
        GRAPH,
        super::embeddings::FILE,
    ];

    /// Writes into an empty folder.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let mut checksums =
            BTreeMap::from([("settings".into(), settings_checksum(&self.settings)?)]);
        for (name, bytes) in [
            (ENTRIES, &serde_json::to_vec(&self.entries)?[..]),
            (RECORDS, &self.graph.turns.records),
            (SPACE, &self.space.to_bytes()),
            (GRAPH, bytemuck::cast_slice(&self.graph.neighbour_lists)),
        ] {
            storage::write(&folder.join(name), bytes)?;
            checksums.insert(name.into(), storage::checksum(bytes));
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
        let entries: Entries = storage::parse_json(ENTRIES, &checked(ENTRIES)?)?;
        ensure!(!entries.turns.is_empty(), "it is empty");
        let neighbour_lists = bytemuck::pod_collect_to_vec(&checked(GRAPH)?);
        let turns = settings.turns(checked(RECORDS)?, &entries);
        Ok(Self {
            space: Space::from_bytes(&checked(SPACE)?, turns.record_len)?,
            graph: Graph::restore(turns, entries.context_turns(), neighbour_lists)?,
            settings,
            entries,
        })
    }
}
