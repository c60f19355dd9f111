//! TF-IDF over character 1- to 3-grams, which sees the shared words that an embedder blurs.

use crate::{dialogue::by_sound, kernels};

/// N-grams are counted by hash, in this many buckets.
pub const BUCKETS: usize = 1 << 18;
/// Like an embedder, we read only the start of a very long turn.
const MAX_CHARS: usize = 400;

/// The inverse document frequency of each bucket.
pub struct Ngrams(pub Vec<f32>);

/// A vector's dimensions that are not zero, in order, with their values.
#[derive(Default)]
pub struct Sparse(pub Vec<(u32, f32)>);

fn letters(text: &str) -> Vec<u32> {
    let letters = text
        .chars()
        .take(MAX_CHARS)
        .flat_map(char::to_lowercase)
        .filter(|c| !c.is_whitespace());
    letters.map(by_sound).map(u32::from).collect()
}

fn hash(ngram: &[u32]) -> u32 {
    xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(ngram)) as u32
}

/// In order, with repeats.
fn hashes(text: &str) -> Vec<u32> {
    let letters = letters(text);
    let mut hashes: Vec<_> = (1..=3).flat_map(|n| letters.windows(n)).map(hash).collect();
    hashes.sort_unstable();
    hashes
}

/// Of an n-gram that is in lower case and spelt by sound.
pub fn dimension(ngram: &[char]) -> u32 {
    hash(bytemuck::cast_slice(ngram))
}

impl Ngrams {
    pub fn idf(&self, dimension: u32) -> f32 {
        self.0[dimension as usize % BUCKETS]
    }

    pub fn fit<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let (mut counts, mut total) = (vec![0u32; BUCKETS], 0.0f32);
        for text in texts {
            total += 1.0;
            hashes(text)
                .chunk_by(u32::eq)
                .for_each(|same| counts[same[0] as usize % BUCKETS] += 1);
        }
        Self(
            counts
                .into_iter()
                .map(|count| ((1.0 + total) / (1 + count) as f32).ln() + 1.0)
                .collect(),
        )
    }

    pub fn vector(&self, text: &str) -> Sparse {
        let weigh = |same: &[u32]| {
            (
                same[0],
                (1.0 + (same.len() as f32).ln()) * self.idf(same[0]),
            )
        };
        let (hashes, mut weights): (Vec<_>, Vec<_>) =
            hashes(text).chunk_by(u32::eq).map(weigh).unzip();
        kernels::to_unit_length(&mut weights);
        Sparse(hashes.into_iter().zip(weights).collect())
    }
}

impl Sparse {
    pub fn dot(&self, other: &Self) -> f32 {
        let (mut ours, mut theirs, mut sum) = (0, 0, 0.0);
        while let (Some(a), Some(b)) = (self.0.get(ours), other.0.get(theirs)) {
            sum += f32::from(a.0 == b.0) * a.1 * b.1;
            ours += usize::from(a.0 <= b.0);
            theirs += usize::from(b.0 <= a.0);
        }
        sum
    }

    /// A dense unit vector whose cosines are about the same.
    pub fn sketch(&self, dimensions: usize) -> Vec<f32> {
        let mut dense = vec![0.0; dimensions];
        for &(hash, weight) in &self.0 {
            dense[hash as usize % dimensions] += if hash >> 31 == 0 { weight } else { -weight };
        }
        kernels::to_unit_length(&mut dense);
        dense
    }
}
