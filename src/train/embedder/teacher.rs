//! A teacher's vectors, rotated into the space of the embedder that learns from it.

use super::examples::Translation;
use crate::{model::Embedder, progress};
use anyhow::Result;
use std::collections::HashMap;
use tch::Tensor;

/// The rotation is fitted on at most this many translations.
const SAMPLE: usize = 8000;

/// `[texts, width]`. A text that is repeated is embedded once.
fn embed_all(embedder: &dyn Embedder, texts: &[&str]) -> Result<Tensor> {
    let (mut numbers, mut distinct) = (HashMap::new(), Vec::new());
    let rows: Vec<i64> = texts
        .iter()
        .map(|&text| {
            *numbers.entry(text).or_insert_with(|| {
                distinct.push(text);
                distinct.len() as i64 - 1
            })
        })
        .collect();
    let bar = progress::count("embedding translations", distinct.len());
    let mut parts = Vec::new();
    for texts in distinct.chunks(1024) {
        parts.push(Tensor::from_slice2(&embedder.embed(texts)?));
        bar.inc(texts.len() as u64);
    }
    Ok(Tensor::cat(&parts, 0).index_select(0, &Tensor::from_slice(&rows)))
}

/// A unit vector for each translation: `[translations, the student's width]`.
///
/// Two embedders share neither axes nor width. The teacher's vectors are turned by the orthogonal map
/// that brings them closest to the untrained student's (Procrustes), so little has to be unlearnt.
pub fn targets(
    translations: &[Translation],
    teacher: &dyn Embedder,
    student: &dyn Embedder,
) -> Result<Tensor> {
    let texts: Vec<_> = translations.iter().map(|pair| pair.for_teacher).collect();
    let taught = embed_all(teacher, &texts)?;
    let stride = translations.len().div_ceil(SAMPLE);
    let sample: Vec<_> = translations
        .iter()
        .step_by(stride)
        .map(|pair| pair.text)
        .collect();
    let covariance = taught
        .slice(0, 0, None, stride as i64)
        .tr()
        .mm(&embed_all(student, &sample)?);
    let (u, _, v) = covariance.f_svd(true, true)?;
    let turned = taught.mm(&u.mm(&v.tr()));
    Ok(&turned / turned.norm_scalaropt_dim(2, [1], true).clamp_min(1e-6))
}
