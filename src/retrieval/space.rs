//! From a turn to the record that the graph compares.

use super::{
    ngrams::{BUCKETS, Ngrams, Sparse},
    records::{self, record},
    starter_corpus,
};
use crate::{
    kernels,
    model::{Embedder, backend::tensors::floats},
    progress,
};
use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

/// The dimensions that stand for a turn's n-grams.
const SKETCH: usize = 256;
/// Whitening is fitted on at most `SAMPLE` turns of the corpus, and `BACKGROUND` of everyday chat. The
/// latter keep it sound on a ten-row sheet, and keep scores alike from corpus to corpus.
const SAMPLE: usize = 4000;
const BACKGROUND: usize = 800;

pub enum Space {
    /// The embedding as it is.
    Plain,
    /// The whitened embedding, then a sketch of the n-grams; each half the weight.
    Tuned {
        mean: Vec<f32>,
        whitening: Vec<f32>,
        ngrams: Ngrams,
    },
}

/// Two turns' cosines: of their embeddings, and of their n-grams if the space has any.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub meaning: f32,
    pub wording: Option<f32>,
}

impl Comparison {
    pub fn cosine(self) -> f32 {
        self.wording
            .map_or(self.meaning, |wording| (self.meaning + wording) / 2.0)
    }

    /// High only if both are. A small embedder puts any two short chatty turns close together, so
    /// their mean cannot tell that nothing matches.
    pub fn agreement(self) -> f32 {
        self.wording.map_or(self.meaning, |wording| {
            (self.meaning.max(0.0) * wording).sqrt()
        })
    }
}

fn sample<'a>(texts: &[&'a str], count: usize) -> impl Iterator<Item = &'a str> {
    texts
        .iter()
        .copied()
        .step_by(texts.len().div_ceil(count).max(1))
}

impl Space {
    /// `shrinkage` is added to each eigenvalue, as a share of their mean, so that noise is not blown up.
    pub fn fit(texts: &[&str], shrinkage: f64, embedder: &dyn Embedder) -> Result<Self> {
        let dialogues = starter_corpus::dialogues()?;
        let everyday: Vec<&str> = dialogues
            .iter()
            .flat_map(|dialogue| &dialogue.turns)
            .map(|turn| &*turn.text)
            .collect();
        let vectors = embedder.embed(
            &sample(texts, SAMPLE)
                .chain(sample(&everyday, BACKGROUND))
                .collect::<Vec<_>>(),
        )?;
        // [turns, dimensions]
        let x = Tensor::from_slice2(&vectors).to_kind(Kind::Double);
        let mean = x.mean_dim(0, false, None);
        let centred = x - &mean;
        let (values, directions) =
            (centred.tr().matmul(&centred) / vectors.len() as f64).f_linalg_eigh("L")?;
        let whitening = directions * (&values + values.mean(None) * shrinkage + 1e-12).rsqrt();
        let ngrams = Ngrams::fit(texts.iter().chain(&everyday).copied());
        Ok(Self::Tuned {
            mean: floats(&mean),
            whitening: floats(&whitening),
            ngrams,
        })
    }

    /// The records of many texts, with progress shown.
    pub fn all_records(&self, texts: &[&str], embedder: &dyn Embedder) -> Result<Vec<u8>> {
        let (mut records, bar) = (Vec::new(), progress::count("embedding", texts.len()));
        for texts in texts.chunks(1024) {
            records.extend(self.records(texts, embedder)?);
            bar.inc(texts.len() as u64);
        }
        Ok(records)
    }

    /// The texts' records, one after another.
    pub fn records(&self, texts: &[&str], embedder: &dyn Embedder) -> Result<Vec<u8>> {
        let embedded: Vec<_> = texts.iter().zip(embedder.embed(texts)?).collect();
        let records = kernels::map(&embedded, |(text, embedding)| {
            let Self::Tuned {
                mean,
                whitening,
                ngrams,
            } = self
            else {
                return record(embedding);
            };
            let centred: Vec<f32> = embedding
                .iter()
                .zip(mean)
                .map(|(x, mean)| x - mean)
                .collect();
            let mut vector = kernels::mix_rows(&centred, whitening, mean.len());
            kernels::to_unit_length(&mut vector);
            vector.extend(ngrams.vector(text).sketch(SKETCH));
            record(&vector)
        });
        Ok(records.concat())
    }

    /// A turn's exact n-grams; none in a plain space.
    pub fn ngrams(&self, text: &str) -> Sparse {
        match self {
            Self::Plain => Sparse::default(),
            Self::Tuned { ngrams, .. } => ngrams.vector(text),
        }
    }

    /// At least 1.
    pub fn idf(&self, dimension: u32) -> f32 {
        match self {
            Self::Plain => 1.0,
            Self::Tuned { ngrams, .. } => ngrams.idf(dimension),
        }
    }

    /// The cosine of two records' embeddings.
    pub fn meaning(&self, a: &[u8], b: &[u8]) -> f32 {
        match self {
            Self::Plain => records::cosine(a, b),
            Self::Tuned { .. } => {
                2.0 * records::cosine(&a[..a.len() - SKETCH], &b[..a.len() - SKETCH])
            }
        }
    }

    /// Compares two turns, with their exact n-grams in the place of their sketches.
    pub fn compare(&self, [a, b]: [&[u8]; 2], ngrams: [&Sparse; 2]) -> Comparison {
        Comparison {
            meaning: self.meaning(a, b),
            wording: matches!(self, Self::Tuned { .. }).then(|| ngrams[0].dot(ngrams[1])),
        }
    }

    /// Little-endian f32: the mean, the whitening matrix, the IDF table. Nothing for a plain space.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Self::Tuned {
            mean,
            whitening,
            ngrams,
        } = self
        else {
            return Vec::new();
        };
        mean.iter()
            .chain(whitening)
            .chain(&ngrams.0)
            .flat_map(|x| x.to_le_bytes())
            .collect()
    }

    pub fn from_bytes(bytes: &[u8], record_len: usize) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::Plain);
        }
        let width = records::dimensions(record_len).saturating_sub(SKETCH);
        let mut mean: Vec<f32> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| f32::from_le_bytes(bytes))
            .collect();
        ensure!(
            mean.len() == width + width * width + BUCKETS,
            "its statistics have the wrong size"
        );
        let ngrams = Ngrams(mean.split_off(width + width * width));
        Ok(Self::Tuned {
            whitening: mean.split_off(width),
            mean,
            ngrams,
        })
    }
}
