//! Turns' vectors as bytes, and the distance between contexts that list them.
//!
//! A context is its turns' vectors concatenated, but windows overlap. So each turn's vector is
//! stored once, and a context only lists its turns, the last first.

use super::method::{Method, TurnSimilarity};
use crate::kernels;
use std::sync::Arc;

/// Fills the list of a context that is shorter than the window.
pub const NO_TURN: u32 = u32::MAX;
const SCALE: usize = size_of::<f32>();

/// A vector's record: a little-endian f32 scale, then a signed byte for each dimension.
pub fn record(vector: &[f32]) -> Vec<u8> {
    let step = vector.iter().fold(1e-12f32, |top, x| top.max(x.abs())) / 127.0;
    let bytes: Vec<i8> = vector
        .iter()
        .map(|x| (x / step).round_ties_even() as i8)
        .collect();
    let length = (kernels::dot_i8(&bytes, &bytes).max(1) as f32).sqrt();
    [&length.recip().to_le_bytes(), bytemuck::cast_slice(&bytes)].concat()
}

pub fn dimensions(record_len: usize) -> usize {
    record_len.saturating_sub(SCALE)
}

/// The cosine of two records; of records cut short, what those dimensions add to it.
#[inline]
pub fn cosine(a: &[u8], b: &[u8]) -> f32 {
    let scale = |record: &[u8]| f32::from_le_bytes([record[0], record[1], record[2], record[3]]);
    kernels::dot_i8(
        bytemuck::cast_slice(&a[SCALE..]),
        bytemuck::cast_slice(&b[SCALE..]),
    ) as f32
        * scale(a)
        * scale(b)
}

#[derive(Clone)]
pub struct Turns {
    pub records: Arc<Vec<u8>>,
    pub record_len: usize,
    pub window: usize,
    pub method: Method,
}

impl Turns {
    pub fn record(&self, turn: u32) -> &[u8] {
        &self.records[turn as usize * self.record_len..][..self.record_len]
    }

    pub fn listed(&self, turn: u32) -> Option<&[u8]> {
        (turn != NO_TURN).then(|| self.record(turn))
    }

    /// From a context that has these records, if any, to one that lists its turns.
    #[inline]
    pub fn distance<'a>(
        &self,
        records: impl Iterator<Item = Option<&'a [u8]>>,
        context: &[u32],
    ) -> f32 {
        let turns = records
            .zip(context)
            .map(|(record, &turn)| TurnSimilarity::of(record, self.listed(turn), cosine));
        // hnsw_rs panics on a distance that rounding has made negative.
        (1.0 - self.method.rank(turns)).max(0.0)
    }
}

impl hnsw_rs::prelude::Distance<u32> for Turns {
    fn eval(&self, a: &[u32], b: &[u32]) -> f32 {
        self.distance(a.iter().map(|&turn| self.listed(turn)), b)
    }
}
