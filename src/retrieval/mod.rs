//! Finds the reference: the reply that followed the most similar history in a corpus.

mod cache;
mod entries;
mod files;
mod graph;
mod index;
mod method;
mod mining;
mod ngrams;
mod space;
pub mod starter;

pub use cache::CachedEmbedder;
pub use index::{Index, Match, Query, Settings};
pub use method::Method;
pub use mining::{MINING_THRESHOLD, Miner, Mining};
