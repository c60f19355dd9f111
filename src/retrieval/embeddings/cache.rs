//! Remembers turns' embeddings: a conversation sends each turn again with its next request.

use crate::model::{Embedder, Runtime, load_embedder};
use anyhow::Result;
use std::{collections::HashMap, sync::Arc};

pub(super) fn key(text: &str) -> u128 {
    xxhash_rust::xxh3::xxh3_128(text.as_bytes())
}

pub struct CachedEmbedder {
    embedder: Box<dyn Embedder>,
    /// By the text's 128-bit hash, so that the cache holds nobody's words.
    cache: moka::sync::Cache<u128, Arc<[f32]>>,
}

impl CachedEmbedder {
    /// For a server.
    pub const SMALL: u64 = 32 << 20;
    /// For a command that goes over one corpus several times.
    pub const LARGE: u64 = 2 << 30;

    /// Keeps about `bytes` of embeddings.
    pub fn new(embedder: Box<dyn Embedder>, bytes: u64) -> Self {
        let cache = moka::sync::Cache::builder()
            .max_capacity(bytes)
            .weigher(|_, vector: &Arc<[f32]>| size_of_val(&**vector) as u32)
            .eviction_policy(moka::policy::EvictionPolicy::lru());
        Self {
            embedder,
            cache: cache.build(),
        }
    }

    pub fn load(name: &str, runtime: &Runtime, bytes: u64) -> Result<Self> {
        Ok(Self::new(load_embedder(name, runtime)?, bytes))
    }
}

impl Embedder for CachedEmbedder {
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let (mut known, mut missing) = (HashMap::new(), Vec::new());
        for &text in texts {
            known.entry(text).or_insert_with(|| {
                self.cache.get(&key(text)).unwrap_or_else(|| {
                    missing.push(text);
                    Arc::default()
                })
            });
        }
        for (vector, text) in self.embedder.embed(&missing)?.into_iter().zip(missing) {
            let vector = Arc::<[f32]>::from(vector);
            self.cache.insert(key(text), vector.clone());
            known.insert(text, vector);
        }
        Ok(texts.iter().map(|text| known[text].to_vec()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{cell::Cell, rc::Rc};

    struct Counting(Rc<Cell<usize>>);

    impl Embedder for Counting {
        fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
            self.0.set(self.0.get() + texts.len());
            Ok(texts
                .iter()
                .map(|text| vec![text.len() as f32; 25])
                .collect())
        }
    }

    #[test]
    fn a_turn_is_embedded_once_and_the_cache_stays_bounded() {
        let calls = Rc::new(Cell::new(0));
        let embedder = CachedEmbedder::new(Box::new(Counting(calls.clone())), 1000);
        embedder.embed(&["a", "bb", "a"]).unwrap();
        let vectors = embedder.embed(&["ccc", "bb"]).unwrap();
        assert_eq!((vectors[0][0], vectors[1][0], calls.get()), (3.0, 2.0, 3));
        (0..100).for_each(|n| drop(embedder.embed(&[&n.to_string()])));
        embedder.cache.run_pending_tasks();
        assert_eq!(embedder.cache.entry_count(), 10);
    }
}
