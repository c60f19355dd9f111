//! Finds the reference: the reply that followed the most similar history in a corpus.

mod cache;
mod entries;
mod faq;
mod files;
mod graph;
mod index;
mod method;
mod mining;
mod ngrams;
mod records;
mod saved;
mod search;
mod space;
pub mod starter;
pub mod starter_corpus;
mod thesaurus;

pub use cache::CachedEmbedder;
pub use index::{Index, IndexKind, IndexSettings};
pub use method::Method;
pub use mining::{MINING_THRESHOLD, Miner, Mining};
pub use saved::SavedEmbeddings;
pub use search::{Match, SearchQuery};
