//! The HNSW graph of contexts.
//!
//! A context is its turns' vectors concatenated, but windows overlap. So each turn's vector is
//! stored once, as bytes, and a point of the graph only lists its turns.

use super::method::{Likeness, Method};
use crate::{kernels, progress};
use anyhow::Result;
use hnsw_rs::prelude::{AnnT, Distance, Hnsw, HnswIo};
use rayon::prelude::*;
use std::{path::Path, sync::Arc};

const LINKS: usize = 16;
/// hnsw_rs dumps only a graph with this many layers.
const LAYERS: usize = 16;
const BUILD_BREADTH: usize = 128;
const SEARCH_BREADTH: usize = 96;
/// hnsw_rs adds `.hnsw.graph` and `.hnsw.data`.
const BASENAME: &str = "contexts";
pub const FILES: [&str; 2] = ["contexts.hnsw.graph", "contexts.hnsw.data"];

/// A point's first byte: turn numbers follow (the last turn first), or the turns' records do.
const LISTED: u8 = 0;
const INLINE: u8 = 1;
const NO_TURN: u32 = u32::MAX;

/// Appends a vector's record: a little-endian f32 scale, then a signed byte for each dimension.
pub fn push_record(records: &mut Vec<u8>, vector: &[f32]) {
    let step = vector.iter().fold(1e-12f32, |top, x| top.max(x.abs())) / 127.0;
    let bytes: Vec<i8> = vector
        .iter()
        .map(|x| (x / step).round_ties_even() as i8)
        .collect();
    let length = (kernels::dot_i8(&bytes, &bytes).max(1) as f32).sqrt();
    records.extend(length.recip().to_le_bytes());
    records.extend(bytemuck::cast_slice::<i8, u8>(&bytes));
}

fn cosine(a: &[u8], b: &[u8]) -> f32 {
    let scale = |record: &[u8]| f32::from_le_bytes([record[0], record[1], record[2], record[3]]);
    kernels::dot_i8(bytemuck::cast_slice(&a[4..]), bytemuck::cast_slice(&b[4..])) as f32
        * scale(a)
        * scale(b)
}

/// The turns' records, and the distance between points that list them.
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

    fn turn<'a>(&'a self, point: &'a [u8], back: usize) -> Option<&'a [u8]> {
        if point[0] == INLINE {
            return point.get(1 + back * self.record_len..1 + (back + 1) * self.record_len);
        }
        let turn = u32::from_le_bytes(point[1..].as_chunks().0[back]);
        (turn != NO_TURN).then(|| self.record(turn))
    }
}

impl Distance<u8> for Turns {
    fn eval(&self, a: &[u8], b: &[u8]) -> f32 {
        let turns = (0..self.window).map(|back| match (self.turn(a, back), self.turn(b, back)) {
            (Some(a), Some(b)) => Likeness::Cosine(cosine(a, b)),
            (Some(_), None) => Likeness::OnlyFirst,
            (None, Some(_)) => Likeness::OnlySecond,
            (None, None) => Likeness::Neither,
        });
        // hnsw_rs panics on a distance that rounding has made negative.
        (1.0 - self.method.rank(turns)).max(0.0)
    }
}

pub struct Graph(Hnsw<'static, u8, Turns>);

impl Graph {
    /// Each context lists its turns, the last first. Built on one thread the graph is the same
    /// every time; on several it is quicker.
    pub fn build(turns: Turns, contexts: &[&[u32]], repeatable: bool) -> Result<Self> {
        let window = turns.window;
        let mut hnsw = Hnsw::new(LINKS, contexts.len(), LAYERS, BUILD_BREADTH, turns);
        hnsw.set_keeping_pruned(true);
        let bar = progress::count("linking", contexts.len());
        let insert = |(number, context): (usize, &&[u32])| {
            let listed = context
                .iter()
                .copied()
                .chain(std::iter::repeat(NO_TURN))
                .take(window);
            let point: Vec<u8> = [LISTED]
                .into_iter()
                .chain(listed.flat_map(u32::to_le_bytes))
                .collect();
            hnsw.insert((&point, number));
            bar.inc(1);
        };
        // Points that race into an empty graph may end up with no links.
        let serial = if repeatable { contexts.len() } else { 256 };
        contexts.iter().enumerate().take(serial).for_each(insert);
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(kernels::threads())
            .build()?;
        threads.install(|| {
            contexts
                .par_iter()
                .enumerate()
                .skip(serial)
                .for_each(insert)
        });
        Ok(Self(hnsw))
    }

    pub fn turns(&self) -> &Turns {
        self.0.get_distance()
    }

    /// The contexts nearest to the one whose turns, last first, have these records.
    pub fn nearest(&self, records: &[u8], count: usize) -> Vec<usize> {
        let found = self
            .0
            .search(&[&[INLINE], records].concat(), count, SEARCH_BREADTH);
        found.into_iter().map(|neighbour| neighbour.d_id).collect()
    }

    /// The cosine of a stored turn with turn `back` of the same records.
    pub fn cosine(&self, records: &[u8], back: usize, turn: u32) -> f32 {
        let turns = self.turns();
        cosine(
            &records[back * turns.record_len..][..turns.record_len],
            turns.record(turn),
        )
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        self.0.file_dump(folder, BASENAME).map(drop)
    }

    /// The files' checksums must have been checked: hnsw_rs may end the process on a damaged one.
    pub fn load(folder: &Path, turns: Turns) -> Result<Self> {
        // The graph's type borrows from its reader, which holds only the path.
        let reader = Box::leak(Box::new(HnswIo::new(folder, BASENAME)));
        Ok(Self(reader.load_hnsw_with_dist(turns)?))
    }
}
