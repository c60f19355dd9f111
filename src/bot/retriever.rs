//! Which indexes a bot uses, and the references that it finds there.

use super::{IndexInfo, Reference};
use crate::{
    model::{Files, ModelFolder, Runtime},
    retrieval::{CachedEmbedder, Index, IndexKind, SearchQuery, starter},
};
use anyhow::Result;
use std::{path::PathBuf, rc::Rc, sync::Arc};

#[derive(Clone)]
pub enum IndexChoice {
    /// The starter's, or the one that `train` wrote; none for a model from elsewhere.
    OfModel,
    None,
    Folders(Vec<PathBuf>),
    Built(Arc<Index>),
}

/// An index with its embedder, which it shares with the others that name the same.
pub struct Retriever {
    pub index: Arc<Index>,
    pub embedder: Rc<CachedEmbedder>,
}

impl IndexChoice {
    /// Each embedder keeps about `cache` bytes of embeddings.
    pub fn load(
        &self,
        model: &ModelFolder,
        runtime: &Runtime,
        cache: u64,
    ) -> Result<Vec<Retriever>> {
        let open = |folders: &[PathBuf]| {
            folders
                .iter()
                .map(|folder| Index::load(folder).map(Arc::new))
                .collect::<Result<Vec<_>>>()
        };
        let indexes = match self {
            Self::OfModel if matches!(model.files, Files::Starter) => {
                let embedder = Rc::new(CachedEmbedder::load(starter::EMBEDDER, runtime, cache)?);
                return Ok(vec![Retriever {
                    index: starter::index(&*embedder)?.into(),
                    embedder,
                }]);
            }
            Self::OfModel => open(model.index().as_slice())?,
            Self::None => Vec::new(),
            Self::Folders(folders) => open(folders)?,
            Self::Built(index) => vec![index.clone()],
        };
        let mut retrievers: Vec<Retriever> = Vec::new();
        for index in indexes {
            let name = &index.settings.embedder;
            let embedder = match retrievers
                .iter()
                .find(|other| other.index.settings.embedder == *name)
            {
                Some(other) => other.embedder.clone(),
                None => CachedEmbedder::load(name, runtime, cache)?.into(),
            };
            index.check(&*embedder)?;
            retrievers.push(Retriever { index, embedder });
        }
        Ok(retrievers)
    }
}

impl Retriever {
    pub(super) fn info(&self, min_score: Option<f32>) -> IndexInfo {
        let settings = &self.index.settings;
        IndexInfo {
            contexts: self.index.contexts(),
            faq: settings.kind == IndexKind::Faq,
            embedder: settings.embedder.clone(),
            retrieval: settings.method.name(),
            min_score: min_score.unwrap_or(settings.min_score()),
        }
    }
}

/// For each query an FAQ's answer if one matches, or else the match that passes its index's least
/// score by the most.
pub(super) fn references(
    retrievers: &[Retriever],
    infos: &[IndexInfo],
    queries: &[SearchQuery],
) -> Result<Vec<Option<Reference>>> {
    let mut best: Vec<Option<((bool, f32), Reference)>> = vec![None; queries.len()];
    for (Retriever { index, embedder }, info) in retrievers.iter().zip(infos) {
        for (best, found) in best.iter_mut().zip(index.search(queries, &**embedder)?) {
            let Some(found) = found.filter(|found| found.score >= info.min_score) else {
                continue;
            };
            let rank = (info.faq, found.score - info.min_score);
            if best.as_ref().is_none_or(|(known, _)| rank > *known) {
                *best = Some((
                    rank,
                    Reference {
                        needs_staff: found.needs_staff(),
                        text: found.reply,
                        score: Some(found.score),
                        context: found.context,
                        kind: index.settings.kind,
                    },
                ));
            }
        }
    }
    for found in best.iter().filter(|_| !retrievers.is_empty()) {
        let result = if found.is_some() { "hit" } else { "miss" };
        metrics::counter!("malbeot_references_total", "result" => result).increment(1);
    }
    Ok(best
        .into_iter()
        .map(|found| found.map(|(_, reference)| reference))
        .collect())
}
