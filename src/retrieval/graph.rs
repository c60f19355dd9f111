//! The HNSW graph of contexts.
//!
//! hnsw_rs builds it. Its points hold each link behind a pointer of its own, which at the paper's
//! scale takes too much memory; so the links are then kept in one array.

use super::records::{NO_TURN, Turns};
use crate::{kernels, progress};
use anyhow::{Result, ensure};
use hnsw_rs::prelude::Hnsw;
use rayon::prelude::*;
use std::{cmp::Reverse, collections::BinaryHeap, iter::repeat};

const LINKS: usize = 16;
const LAYERS: usize = 8;
const EF_CONSTRUCTION: usize = 96;
/// A point gains links back to those that link to it, until it has this many.
const MOST_LINKS: usize = 64;

pub struct Graph {
    pub turns: Turns,
    /// The numbers of each context's turns: `[contexts, window]`.
    context_turns: Vec<u32>,
    /// In one array, as `graph.bin` has it: the entry point, then the offset of each point's list and
    /// of the end, then the lists.
    pub neighbour_lists: Vec<u32>,
}

fn context_turns<'a>(contexts: impl Iterator<Item = &'a [u32]>, window: usize) -> Vec<u32> {
    contexts
        .flat_map(|turns| turns.iter().copied().chain(repeat(NO_TURN)).take(window))
        .collect()
}

impl Graph {
    /// Each context lists its turns, the last first. Built on one thread the graph is the same
    /// every time; on several it is quicker.
    pub fn build<'a>(
        turns: Turns,
        contexts: impl Iterator<Item = &'a [u32]>,
        repeatable: bool,
    ) -> Result<Self> {
        let context_turns = context_turns(contexts, turns.window);
        let count = context_turns.len() / turns.window;
        let hnsw = Hnsw::new(LINKS, count, LAYERS, EF_CONSTRUCTION, turns.clone());
        let bar = progress::count("linking", count);
        let insert = |(number, context): (usize, &[u32])| {
            hnsw.insert((context, number));
            bar.inc(1);
        };
        // Points that race into an empty graph may end up with no links.
        let serial = if repeatable { count } else { 256 };
        context_turns
            .chunks(turns.window)
            .enumerate()
            .take(serial)
            .for_each(insert);
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(kernels::threads())
            .build()?;
        threads.install(|| {
            context_turns
                .par_chunks(turns.window)
                .enumerate()
                .skip(serial)
                .for_each(insert)
        });

        // The upper layers' links join the lowest's, as its long ones.
        let (mut links, mut entry) = (vec![Vec::new(); count], (0, 0));
        for point in hnsw.get_point_indexation() {
            let (number, layer) = (point.get_origin_id(), point.get_point_id().0);
            let layers = point
                .get_neighborhood_id()
                .into_iter()
                .take(usize::from(layer) + 1);
            links[number].extend(layers.flatten().map(|neighbour| neighbour.d_id as u32));
            links[number].sort_unstable();
            links[number].dedup();
            entry = entry.max((layer, number as u32));
        }
        link_back(&mut links);
        let mut neighbour_lists = vec![entry.1, count as u32 + 2];
        for links in &links {
            neighbour_lists.push(neighbour_lists[neighbour_lists.len() - 1] + links.len() as u32);
        }
        neighbour_lists.extend(links.into_iter().flatten());
        Ok(Self {
            turns,
            context_turns,
            neighbour_lists,
        })
    }

    /// With the `neighbour_lists` of a graph that was built from these contexts.
    pub fn restore<'a>(
        turns: Turns,
        contexts: impl Iterator<Item = &'a [u32]>,
        neighbour_lists: Vec<u32>,
    ) -> Result<Self> {
        let graph = Self {
            context_turns: context_turns(contexts, turns.window),
            turns,
            neighbour_lists,
        };
        ensure!(
            graph.neighbour_lists.get(graph.len() + 1)
                == Some(&(graph.neighbour_lists.len() as u32)),
            "its graph has the wrong size"
        );
        Ok(graph)
    }

    fn len(&self) -> usize {
        self.context_turns.len() / self.turns.window
    }

    fn context(&self, point: u32) -> &[u32] {
        &self.context_turns[point as usize * self.turns.window..][..self.turns.window]
    }

    /// A distance that is not negative is ordered as its bits are.
    fn distance(&self, records: &[u8], point: u32) -> u32 {
        let records = records
            .chunks(self.turns.record_len)
            .map(Some)
            .chain(repeat(None));
        self.turns.distance(records, self.context(point)).to_bits()
    }

    /// The contexts nearest to the one whose turns, last first, have these records: by comparing with all.
    pub fn exactly_nearest(&self, records: &[u8], count: usize) -> Vec<usize> {
        let mut best = BinaryHeap::new();
        for point in 0..self.len() as u32 {
            keep(&mut best, (self.distance(records, point), point), count);
        }
        first(best, count)
    }

    /// The size of a search's candidate list: about 120 of 7,500, and 380 of 750,000.
    pub fn ef_search(&self) -> usize {
        ((13.0 * (self.len() as f32).powf(0.25)) as usize).max(64)
    }

    /// As [`Graph::exactly_nearest`], by following links.
    pub fn nearest(&self, records: &[u8], count: usize) -> Vec<usize> {
        let ef_search = self.ef_search().max(count);
        if self.len() <= 16 * ef_search {
            return self.exactly_nearest(records, count);
        }
        let mut seen = vec![0u64; self.len().div_ceil(64)];
        let mut is_new = |&point: &u32| {
            let (word, bit) = (&mut seen[point as usize / 64], 1 << (point % 64));
            std::mem::replace(word, *word | bit) & bit == 0
        };
        let (mut best, mut open) = (BinaryHeap::new(), BinaryHeap::new());
        let mut fresh: Vec<u32> = self.neighbour_lists[..1]
            .iter()
            .copied()
            .filter(&mut is_new)
            .collect();
        loop {
            fresh
                .iter()
                .for_each(|&point| kernels::prefetch(self.context(point)));
            for (at, &point) in fresh.iter().enumerate() {
                let ahead = fresh
                    .get(at + 2)
                    .map_or(&[][..], |&next| self.context(next));
                ahead
                    .iter()
                    .filter_map(|&turn| self.turns.listed(turn))
                    .for_each(kernels::prefetch);
                let found = (self.distance(records, point), point);
                if keep(&mut best, found, ef_search) {
                    open.push(Reverse(found));
                }
            }
            let Some(Reverse((_, point))) = open.pop().filter(|next| Some(&next.0) <= best.peek())
            else {
                return first(best, count);
            };
            let [start, end] =
                [1, 2].map(|next| self.neighbour_lists[point as usize + next] as usize);
            fresh.clear();
            fresh.extend(
                self.neighbour_lists[start..end]
                    .iter()
                    .copied()
                    .filter(&mut is_new),
            );
        }
    }
}

/// hnsw_rs keeps a point's nearest links alone, so outliers lose every link that leads to them.
fn link_back(links: &mut [Vec<u32>]) {
    let own: Vec<usize> = links.iter().map(Vec::len).collect();
    for from in 0..links.len() {
        let mut reachable = false;
        for at in 0..own[from] {
            let to = links[from][at] as usize;
            let back = &mut links[to];
            let known = back.contains(&(from as u32));
            if !known && (back.len() < MOST_LINKS || !reachable && at + 1 == own[from]) {
                back.push(from as u32);
                reachable = true;
            }
            reachable |= known;
        }
    }
}

/// Whether `found` is among the `count` least so far.
fn keep(best: &mut BinaryHeap<(u32, u32)>, found: (u32, u32), count: usize) -> bool {
    if best.len() < count {
        best.push(found);
        return true;
    }
    best.peek_mut()
        .filter(|worst| found < **worst)
        .map(|mut worst| *worst = found)
        .is_some()
}

fn first(best: BinaryHeap<(u32, u32)>, count: usize) -> Vec<usize> {
    best.into_sorted_vec()
        .into_iter()
        .take(count)
        .map(|(_, point)| point as usize)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::retrieval::{method::Method, records::record};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    #[test]
    fn following_links_finds_what_comparing_with_all_does() {
        let mut rng = StdRng::seed_from_u64(0);
        let mut random = || record(&[(); 24].map(|()| rng.random_range(-1.0..1.0)));
        let records: Vec<_> = (0..4000).map(|_| random()).collect();
        let turns = Turns {
            record_len: records[0].len(),
            records: records.concat().into(),
            window: 1,
            method: Method::LastTurn,
        };
        let numbers: Vec<u32> = (0..4000).collect();
        let graph = Graph::build(turns, numbers.chunks(1), true).unwrap();
        assert!(
            graph.len() > 16 * graph.ef_search(),
            "so small a graph is searched exactly"
        );
        let found = (0..200)
            .map(|_| random())
            .filter(|query| graph.nearest(query, 1) == graph.exactly_nearest(query, 1));
        assert!(found.count() >= 196);
    }
}
