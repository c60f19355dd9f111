//! Embeds each text once: in memory while serving, and on disk from one build to the next.

mod cache;
mod saved;

pub use cache::CachedEmbedder;
pub(super) use saved::FILE;
pub use saved::SavedEmbeddings;
