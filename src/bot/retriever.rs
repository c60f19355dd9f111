//! Which indexes a bot uses, and the references that it finds there.

use super::{IndexInfo, Reference};
use crate::{
    dialogue::{Courtesy, HANDED_OFF, Role, turns},
    faq::{Faq, FaqQuery, Outcome},
    model::{EMBEDDER, Files, ModelFolder, Runtime},
    retrieval::{CachedEmbedder, Index, IndexKind, Match, Method, SearchQuery, starter},
};
use anyhow::Result;
use std::{path::PathBuf, rc::Rc, sync::Arc};

/// In screened chat a history that matches this well gets the reply that followed it. Otherwise the
/// last turn is matched as an FAQ's question is, and gets a stock reply that is this likely.
const CLOSE_HISTORY: f32 = 0.7;
const LIKELY_STOCK_REPLY: f32 = 0.2;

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
    /// Once it is prepared, if the index is an FAQ or screened chat.
    sheet: Option<Faq>,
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
                let embedder = Rc::new(CachedEmbedder::load(EMBEDDER, runtime, cache)?);
                return Ok(vec![Retriever::new(
                    starter::index(&*embedder)?.into(),
                    embedder,
                )]);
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
            retrievers.push(Retriever::new(index, embedder));
        }
        Ok(retrievers)
    }
}

impl Retriever {
    pub fn new(index: Arc<Index>, embedder: Rc<CachedEmbedder>) -> Self {
        Self {
            index,
            embedder,
            sheet: None,
        }
    }

    /// Readies it to answer requests. Training and scoring use only its index and embedder.
    pub(super) fn prepare(&mut self) -> Result<()> {
        let Self {
            index, embedder, ..
        } = self;
        let sheet = match (index.settings.kind, index.settings.method) {
            (IndexKind::Faq, _) => Some(Faq::new(index.clone())),
            (IndexKind::Screened, Method::Tuned) => {
                Some(Faq::of_stock_replies(index.clone(), &**embedder)?)
            }
            _ => None,
        };
        // The first question compiles patterns and reads word lists, which no customer should wait for.
        if let Some(sheet) = &sheet {
            let history = turns([(Role::User, "안녕하세요 환뷸이랑 교환은 어떻게 하나요?")]);
            sheet.answer(
                &[FaqQuery {
                    history: &history,
                    style: None,
                    except: None,
                }],
                index.settings.min_score(),
                &**embedder,
            )?;
        }
        self.sheet = sheet;
        Ok(())
    }

    pub fn is_faq(&self) -> bool {
        self.index.settings.kind == IndexKind::Faq
    }

    pub(super) fn info(&self, min_score: Option<f32>) -> IndexInfo {
        let settings = &self.index.settings;
        IndexInfo {
            contexts: self.index.contexts(),
            faq: self.is_faq(),
            embedder: settings.embedder.clone(),
            retrieval: settings.method.name(),
            min_score: min_score.unwrap_or(settings.min_score()),
        }
    }
}

/// What the indexes have for a request.
#[derive(Clone, Default)]
pub(super) struct Found {
    pub reference: Option<Reference>,
    /// An FAQ's questions that are close, when it is not sure.
    pub suggestions: Vec<String>,
}

impl From<Outcome> for Found {
    fn from(
        Outcome {
            answers,
            suggestions,
            ..
        }: Outcome,
    ) -> Self {
        let texts: Vec<_> = answers.iter().map(|row| &*row.answer).collect();
        let least = answers.iter().map(|row| row.probability).reduce(f32::min);
        Self {
            reference: least.map(|probability| Reference {
                text: texts.join("\n\n"),
                score: Some(probability),
                context: answers.iter().map(|row| row.question.clone()).collect(),
                kind: IndexKind::Faq,
                needs_staff: false,
            }),
            suggestions: suggestions.into_iter().map(|row| row.question).collect(),
        }
    }
}

/// The likeliest stock reply to a message, if it is likely enough.
fn stock_reply(Outcome { nearest, .. }: Outcome, message: &str) -> Option<Match> {
    let fits = |answer: &str| Courtesy::of(answer).is_none() || Courtesy::of(message).is_some();
    let best = nearest
        .iter()
        .filter(|row| fits(&row.answer))
        .max_by(|a, b| a.probability.total_cmp(&b.probability))?;
    // Each request that staff dealt with competes by itself. If one leads, the others agree with it.
    let score = match &*best.answer {
        HANDED_OFF => nearest
            .iter()
            .filter(|row| row.answer == HANDED_OFF)
            .map(|row| row.probability)
            .sum(),
        _ => best.probability,
    };
    (score >= LIKELY_STOCK_REPLY).then(|| Match {
        reply: best.answer.clone(),
        score,
        context: Vec::new(),
    })
}

impl Retriever {
    fn find(&self, queries: &[SearchQuery], min_score: f32) -> Result<Vec<Found>> {
        let ask = |sheet: &Faq, queries: &[SearchQuery]| {
            let queries = queries.iter().map(|query| FaqQuery {
                history: query.history,
                style: query.style,
                except: None,
            });
            sheet.answer(&queries.collect::<Vec<_>>(), min_score, &*self.embedder)
        };
        if let Some(sheet) = self.sheet.as_ref().filter(|_| self.is_faq()) {
            return Ok(ask(sheet, queries)?.into_iter().map(Found::from).collect());
        }
        let mut matches = self.index.search(queries, &*self.embedder)?;
        if let Some(sheet) = &self.sheet {
            let loose = matches.iter_mut().zip(queries).filter(|(found, _)| {
                found
                    .as_ref()
                    .is_none_or(|found| found.score < CLOSE_HISTORY)
            });
            let (loose, queries): (Vec<_>, Vec<SearchQuery>) = loose.unzip();
            for ((found, query), outcome) in
                loose.into_iter().zip(&queries).zip(ask(sheet, &queries)?)
            {
                let by_question =
                    stock_reply(outcome, &query.history[query.history.len() - 1].text);
                *found = by_question.or(found.take().filter(|_| query.history.len() > 1));
            }
        }
        let found = matches.into_iter().map(|found| Found {
            reference: found
                .filter(|found| found.score >= min_score)
                .map(|found| Reference {
                    needs_staff: found.needs_staff(),
                    text: found.reply,
                    score: Some(found.score),
                    context: found.context,
                    kind: self.index.settings.kind,
                }),
            suggestions: Vec::new(),
        });
        Ok(found.collect())
    }
}

/// For each query an FAQ's answer if one is sure, or else the match that passes its index's least
/// score by the most; and the suggestions of the first FAQ that has any.
pub(super) fn find(
    retrievers: &[Retriever],
    infos: &[IndexInfo],
    queries: &[SearchQuery],
) -> Result<Vec<Found>> {
    let mut best = vec![(None, Found::default()); queries.len()];
    for (retriever, info) in retrievers.iter().zip(infos) {
        for ((known, best), found) in best
            .iter_mut()
            .zip(retriever.find(queries, info.min_score)?)
        {
            let rank = found
                .reference
                .as_ref()
                .and_then(|reference| Some((info.faq, reference.score? - info.min_score)));
            if rank > *known {
                (*known, best.reference) = (rank, found.reference);
            }
            if best.suggestions.is_empty() {
                best.suggestions = found.suggestions;
            }
        }
    }
    for (rank, _) in best.iter().filter(|_| !retrievers.is_empty()) {
        let result = if rank.is_some() { "hit" } else { "miss" };
        metrics::counter!("malbeot_references_total", "result" => result).increment(1);
    }
    Ok(best.into_iter().map(|(_, found)| found).collect())
}
