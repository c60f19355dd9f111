//! Finds the reference: the reply that followed the most similar history in a corpus.

mod cache;
mod entries;
mod faq;
mod files;
mod graph;
mod index;
mod ledger;
mod method;
mod mining;
mod ngrams;
mod records;
mod search;
mod space;
pub mod starter;
mod thesaurus;

pub use cache::CachedEmbedder;
pub use index::{Index, Kind, Settings};
pub use ledger::Ledger;
pub use method::Method;
pub use mining::{MINING_THRESHOLD, Miner, Mining};
pub use search::{Match, Query};
