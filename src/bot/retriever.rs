//! Which index a bot uses, and the references that it finds there.

use super::{IndexInfo, Reference};
use crate::{
    model::{Files, ModelFolder, Runtime},
    retrieval::{CachedEmbedder, Index, Query, starter},
};
use anyhow::Result;
use std::{path::PathBuf, sync::Arc};

pub enum IndexChoice {
    /// The starter's, or the one that `train` wrote; none for a model from elsewhere.
    OfModel,
    None,
    Folder(PathBuf),
    Built(Arc<Index>),
}

/// An index with its embedder.
pub struct Retriever {
    pub index: Arc<Index>,
    pub embedder: CachedEmbedder,
}

impl IndexChoice {
    /// The embedder keeps about `cache` bytes of embeddings.
    pub fn load(
        &self,
        model: &ModelFolder,
        runtime: &Runtime,
        cache: u64,
    ) -> Result<Option<Retriever>> {
        let index: Arc<Index> = match (self, model.index()) {
            (Self::OfModel, _) if matches!(model.files, Files::Starter) => {
                let embedder = CachedEmbedder::load(starter::EMBEDDER, runtime, cache)?;
                return Ok(Some(Retriever {
                    index: starter::index(&embedder)?.into(),
                    embedder,
                }));
            }
            (Self::Built(index), _) => index.clone(),
            (Self::Folder(folder), _) => Index::load(folder)?.into(),
            (Self::OfModel, Some(folder)) => Index::load(&folder)?.into(),
            (Self::OfModel, None) | (Self::None, _) => return Ok(None),
        };
        let embedder = CachedEmbedder::load(&index.settings.embedder, runtime, cache)?;
        index.check(&embedder)?;
        Ok(Some(Retriever { index, embedder }))
    }
}

impl Retriever {
    pub(super) fn info(&self, min_score: Option<f32>) -> IndexInfo {
        let settings = &self.index.settings;
        let min_score = min_score.unwrap_or(settings.method.min_score());
        IndexInfo {
            contexts: self.index.contexts(),
            embedder: settings.embedder.clone(),
            retrieval: settings.method,
            min_score,
        }
    }

    pub(super) fn references(
        &self,
        queries: &[Query],
        min_score: f32,
    ) -> Result<Vec<Option<Reference>>> {
        let private = self.index.settings.private;
        let found = self.index.search(queries, &self.embedder)?.into_iter().map(|found| {
            let found = found.filter(|found| found.score >= min_score);
            metrics::counter!("malbeot_references_total", "result" => if found.is_some() { "hit" } else { "miss" }).increment(1);
            found.map(|found| Reference { text: found.reply, score: Some(found.score), context: found.context, private })
        });
        Ok(found.collect())
    }
}
