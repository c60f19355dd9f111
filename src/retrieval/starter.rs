//! The starter's index, which is built on first use.

use super::{
    Index, IndexKind, IndexSettings, Method,
    starter_corpus::{CORPUS, TOPICS, read},
};
use crate::{
    dialogue::HISTORY_TURNS,
    model::{EMBEDDER, Embedder},
    storage::{self, Destination},
};
use anyhow::Result;

/// From the user's cache; or built, and kept there if the cache can be written.
pub fn index(embedder: &dyn Embedder) -> Result<Index> {
    let files = [CORPUS, TOPICS].concat();
    let checksums: String = files
        .iter()
        .map(|(_, bytes)| storage::checksum(bytes))
        .collect();
    let name = format!(
        "starter-index-{}-{EMBEDDER}-{}",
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
    let settings = IndexSettings {
        embedder: EMBEDDER.into(),
        method: Method::default(),
        history_turns: HISTORY_TURNS,
        kind: IndexKind::Starter,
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
