//! Finds the reference: the reply that followed the most similar history in a corpus.

mod embeddings;
pub(crate) mod entries;
mod files;
mod graph;
mod index;
mod method;
mod mining;
pub(crate) mod ngrams;
mod records;

mod search;
mod space;
pub mod starter;
pub mod starter_corpus;

pub use embeddings::{CachedEmbedder, SavedEmbeddings};
pub use index::{Index, IndexKind, IndexSettings};
pub use method::Method;
pub use mining::{MINING_THRESHOLD, Miner, Mining};

pub use search::{Match, SearchQuery};
