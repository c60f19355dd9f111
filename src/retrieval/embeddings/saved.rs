//! The embeddings that an index was built from, kept so that a rebuild embeds only new turns.

use super::cache::key;
use crate::{model::Embedder, storage};
use anyhow::Result;
use half::{f16, slice::HalfFloatSliceExt, vec::HalfFloatVecExt};
use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs,
    path::Path,
};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// For each text its hash and its f16 vector, then a checksum of all. Serving never reads it.
pub const FILE: &str = "embeddings.bin";
/// Its embedding tells whether the saved embeddings are this embedder's.
const PROBE: &str = "오늘 주문하면 언제 받을 수 있나요?";

type Vectors = BTreeMap<u128, Vec<f16>>;

pub struct SavedEmbeddings {
    embedder: Box<dyn Embedder>,
    earlier: RefCell<Vectors>,
    /// Only these are saved, so nothing is left of a deleted turn.
    used: RefCell<Vectors>,
    pub embedded: Cell<usize>,
}

impl SavedEmbeddings {
    /// Starts from the embeddings in `folder`, if they are undamaged and this embedder made them.
    pub fn open(folder: &Path, embedder: Box<dyn Embedder>) -> Result<Self> {
        let probe = embedder.embed(&[PROBE])?.concat();
        let same = |earlier: &Vec<f16>| {
            earlier
                .iter()
                .zip(&probe)
                .map(|(a, b)| a.to_f32() * b)
                .sum::<f32>()
                > 0.999
        };
        let earlier = read(&folder.join(FILE), probe.len())
            .filter(|earlier| earlier.get(&key(PROBE)).is_some_and(same));
        Ok(Self {
            earlier: earlier.unwrap_or_default().into(),
            used: Vectors::from([(key(PROBE), Vec::from_f32_slice(&probe))]).into(),
            embedder,
            embedded: Cell::new(0),
        })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        storage::write_with(&folder.join(FILE), |file| {
            let mut checksum = Xxh3Default::new();
            for (key, vector) in self.used.borrow().iter() {
                let entry = [&key.to_le_bytes(), bytemuck::cast_slice(vector)].concat();
                checksum.update(&entry);
                file.write_all(&entry)?;
            }
            Ok(file.write_all(&checksum.digest().to_le_bytes())?)
        })
    }
}

fn read(path: &Path, dimensions: usize) -> Option<Vectors> {
    let bytes = fs::read(path).ok()?;
    let (entries, _) = bytes
        .split_last_chunk()
        .filter(|(entries, checksum)| xxh3_64(entries).to_le_bytes() == **checksum)?;
    let entries = entries.chunks_exact(size_of::<u128>() + dimensions * size_of::<f16>());
    let entries = entries.filter_map(<[u8]>::split_first_chunk);
    Some(
        entries
            .map(|(key, vector)| {
                (
                    u128::from_le_bytes(*key),
                    bytemuck::pod_collect_to_vec(vector),
                )
            })
            .collect(),
    )
}

impl Embedder for SavedEmbeddings {
    /// New vectors are rounded as kept ones were, so a rebuild gives what a first build would.
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let (mut earlier, mut used) = (self.earlier.borrow_mut(), self.used.borrow_mut());
        used.extend(
            texts
                .iter()
                .filter_map(|text| earlier.remove_entry(&key(text))),
        );
        let new: Vec<&str> = texts
            .iter()
            .copied()
            .filter(|text| !used.contains_key(&key(text)))
            .collect();
        self.embedded.update(|count| count + new.len());
        let vectors = self.embedder.embed(&new)?;
        used.extend(
            new.into_iter()
                .zip(vectors)
                .map(|(text, vector)| (key(text), Vec::from_f32_slice(&vector))),
        );
        Ok(texts
            .iter()
            .map(|text| used[&key(text)].to_f32_vec())
            .collect())
    }
}
