//! The starter's corpus, which is compiled in, and its index, which is built on first use.

use super::{Index, Kind, Method, Settings};
use crate::{
    corpus::{self, ReadOptions},
    dialogue::{Dialogue, HISTORY_TURNS},
    model::Embedder,
    storage::{self, Destination},
};
use anyhow::Result;

pub const EMBEDDER: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

macro_rules! corpus_files {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../index/starter/", $name)))),*]
    };
}
static CORPUS: &[(&str, &[u8])] = corpus_files!(
    "casual.jsonl",
    "polite.jsonl",
    "context.jsonl",
    "openers.csv"
);

/// These are only indexed.
static TOPICS: &[(&str, &[u8])] = corpus_files!(
    "topics/people.csv",
    "topics/daily.csv",
    "topics/leisure.csv",
    "topics/crisis.csv"
);

/// The dialogues that are the background of every tuned index.
pub fn dialogues() -> Result<Vec<Dialogue>> {
    read(CORPUS)
}

fn read(files: &[(&str, &[u8])]) -> Result<Vec<Dialogue>> {
    let (mut dialogues, options) = (
        Vec::new(),
        ReadOptions {
            published: true,
            ..Default::default()
        },
    );
    for (name, bytes) in files {
        corpus::read_bytes(name, bytes, &options, &mut |dialogue| {
            dialogues.push(dialogue);
            Ok(())
        })?;
    }
    Ok(dialogues)
}

/// From the user's cache; or built, and kept there if the cache can be written.
pub fn index(embedder: &dyn Embedder) -> Result<Index> {
    let files = [CORPUS, TOPICS].concat();
    let checksums: String = files
        .iter()
        .map(|(_, bytes)| storage::checksum(bytes))
        .collect();
    let name = format!(
        "starter-index-{}-{}",
        env!("CARGO_PKG_VERSION"),
        storage::checksum(checksums.as_bytes())
    );
    let folder = storage::cache().join(name);
    if let Ok(index) = Index::load(&folder)
        && index.check(embedder).is_ok()
    {
        return Ok(index);
    }
    tracing::info!("building the starter's index, which is done once");
    let settings = Settings {
        embedder: EMBEDDER.into(),
        method: Method::default(),
        history_turns: HISTORY_TURNS,
        kind: Kind::Starter,
    };
    let index = Index::build(&read(&files)?, settings, embedder, true)?;
    _ = std::fs::remove_dir_all(&folder);
    if let Err(error) = Destination::new(&folder, Index::FILES, true)
        .and_then(|place| place.write(|new| index.save(new)))
    {
        tracing::warn!("the next start will build it again: {error:#}");
    }
    Ok(index)
}
