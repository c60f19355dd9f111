//! All that retrieval needs of a sentence embedder.

use anyhow::Result;

pub trait Embedder {
    /// A vector of length one for each text.
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>>;
}
