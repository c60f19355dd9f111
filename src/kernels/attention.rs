//! Attention over a half-precision key-value cache, read in place.

use super::{
    Isa, Matrix,
    lanes::{LANES, Lanes, groups, groups_mut},
    memory::Buffer,
    pool,
    scan::exp_in_place_with,
};
use half::f16;
use std::{array::from_fn, cell::RefCell, ops::Range, sync::Arc};

/// The positions in a page.
const PAGE: usize = LANES;

/// One layer's keys and values for one sequence, in pages. It grows by adding a page, and a clone
/// (a new beam) shares the pages until it writes to the last.
///
/// For each head a page holds keys as `[dim][position]`, then values as `[position][dim]`, with
/// `dim` padded to whole lanes.
#[derive(Clone, Default)]
pub struct KvCache {
    pages: Vec<Arc<Buffer<f16>>>,
    len: usize,
}

impl KvCache {
    /// Forgets every position from `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

/// Attention's width, and the number of heads that share it.
#[derive(Clone, Copy)]
pub struct Heads {
    pub width: usize,
    pub count: usize,
}

/// Some rows of queries, and what they attend to.
pub struct AttentionQuery<'a> {
    pub cache: &'a KvCache,
    pub rows: Range<usize>,
    /// The rows are the cache's last positions, and each sees none after its own.
    pub causal: bool,
}

#[derive(Clone, Copy)]
struct Head {
    index: usize,
    dim: usize,
}

impl Head {
    fn padded(self) -> usize {
        self.dim.next_multiple_of(LANES)
    }

    /// The length of this head's keys, and of its values, in a page.
    fn half(self) -> usize {
        self.padded() * PAGE
    }

    fn keys(self) -> usize {
        2 * self.index * self.half()
    }
}

/// Appends rows to caches. The last `2 * width` columns of `x` are the keys, then the values.
pub fn append_kv(
    isa: Isa,
    x: &Matrix,
    Heads {
        width,
        count: heads,
    }: Heads,
    caches: &mut [(&mut KvCache, Range<usize>)],
) {
    let dim = width / heads;
    for (cache, rows) in caches.iter_mut() {
        let pages = (cache.len + rows.len()).div_ceil(PAGE);
        let page = || Arc::new(Buffer::zeroed(Head { index: heads, dim }.keys()));
        cache.pages.resize_with(pages, page);
        cache.pages[cache.len / PAGE..]
            .iter_mut()
            .for_each(|page| _ = Arc::make_mut(page));
    }
    let caches_now = &*caches;
    let task = |task: usize| {
        let ((cache, rows), head) = (
            &caches_now[task / heads],
            Head {
                index: task % heads,
                dim,
            },
        );
        for (position, row) in (cache.len..).zip(rows.clone()) {
            let [key, value] = [2 * width, width]
                .map(|back| &x.row(row)[x.columns() - back + head.index * dim..][..dim]);
            // SAFETY: the page was made this cache's own above, and this task alone has this head.
            let page = unsafe { cache.pages[position / PAGE].part(head.keys(), 2 * head.half()) };
            store(isa, key, value, position % PAGE, page);
        }
    };
    share_out(caches.len() * heads, x.rows() > 2, task);
    caches
        .iter_mut()
        .for_each(|(cache, rows)| cache.len += rows.len());
}

/// Runs tasks on all threads, or on this one where the hand-over would cost more than it saves.
fn share_out(count: usize, worthwhile: bool, task: impl Fn(usize) + Sync) {
    if worthwhile {
        pool::run(count, task)
    } else {
        (0..count).for_each(task)
    }
}

dispatch!(fn store(key: &[f32], value: &[f32], slot: usize, page: &mut [f16]) = store_with);

#[inline(always)]
fn store_with<V: Lanes>(key: &[f32], value: &[f32], slot: usize, page: &mut [f16]) {
    let (keys, values) = page.split_at_mut(page.len() / 2);
    let count = key.len().div_ceil(LANES);
    for at in 0..count {
        let keys = &mut groups_mut(keys)[at * LANES..][..LANES];
        for (line, half) in keys.iter_mut().zip(halves::<V>(&key[at * LANES..])) {
            line[slot % PAGE] = half;
        }
        groups_mut(values)[slot * count + at] = halves::<V>(&value[at * LANES..]);
    }
}

/// The first lanes of `values`, padded with zeros, and kept finite.
#[inline(always)]
fn halves<V: Lanes>(values: &[f32]) -> [f16; LANES] {
    let lanes = match values.first_chunk() {
        Some(whole) => V::load(whole),
        None => V::load(&from_fn(|at| values.get(at).copied().unwrap_or(0.0))),
    };
    lanes
        .max(V::splat(-65504.0))
        .min(V::splat(65504.0))
        .to_f16()
}

/// Scaled dot-product attention. The first `width` columns of `x` are the queries; the rows of
/// `queries` follow one another.
pub fn attend(
    isa: Isa,
    x: &Matrix,
    Heads {
        width,
        count: heads,
    }: Heads,
    queries: &[AttentionQuery],
) -> Matrix {
    thread_local!(static SCORES: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
    assert!(
        queries
            .windows(2)
            .all(|pair| pair[0].rows.end <= pair[1].rows.start)
    );
    let out = Matrix::zeroed(x.rows(), width);
    pool::run(queries.len() * heads, |task| {
        let (query, head) = (
            &queries[task / heads],
            Head {
                index: task % heads,
                dim: width / heads,
            },
        );
        SCORES.with_borrow_mut(|scores| {
            let needed = 8 * query.cache.len.next_multiple_of(PAGE);
            scores.resize(scores.len().max(needed), 0.0);
            attend_head(
                isa,
                &Work {
                    x,
                    out: &out,
                    query,
                    head,
                },
                scores,
            );
        });
    });
    out
}

/// One head of one sequence. No two tasks have the same.
struct Work<'a> {
    x: &'a Matrix,
    out: &'a Matrix,
    query: &'a AttentionQuery<'a>,
    head: Head,
}

dispatch!(fn attend_head(work: &Work, scores: &mut [f32]) = attend_head_with);

#[inline(always)]
fn attend_head_with<V: Lanes>(work: &Work, scores: &mut [f32]) {
    match work.query.rows.len() {
        8.. if V::ROOMY => attend_blocks::<V, 8, 3>(work, scores),
        4.. if V::ROOMY => attend_blocks::<V, 4, 4>(work, scores),
        4.. => attend_blocks::<V, 4, 1>(work, scores),
        _ => attend_blocks::<V, 1, 4>(work, scores),
    }
}

/// The last block may overlap the one before: that is quicker than taking its rows one by one.
#[inline(always)]
fn attend_blocks<V: Lanes, const ROWS: usize, const WIDE: usize>(work: &Work, scores: &mut [f32]) {
    for row in work.query.rows.clone().step_by(ROWS) {
        attend_rows::<V, ROWS, WIDE>(work, row.min(work.query.rows.end - ROWS), scores);
    }
}

/// `ROWS` queries at once, with up to `WIDE` registers of results for each.
#[inline(always)]
fn attend_rows<V: Lanes, const ROWS: usize, const WIDE: usize>(
    work: &Work,
    first: usize,
    scores: &mut [f32],
) {
    let Work { x, query, head, .. } = *work;
    let hidden = |row: usize| {
        if query.causal {
            query.rows.end - 1 - (first + row)
        } else {
            0
        }
    };
    let len = query.cache.len - hidden(ROWS - 1);
    let stride = len.next_multiple_of(PAGE);

    let rows: [&[f32]; ROWS] =
        from_fn(|row| &x.row(first + row)[head.index * head.dim..][..head.dim]);
    for page in (0..stride / PAGE).step_by(WIDE) {
        match WIDE.min(stride / PAGE - page) {
            1 => score::<V, ROWS, 1>(work, rows, page, scores, stride),
            2 => score::<V, ROWS, 2>(work, rows, page, scores, stride),
            3 => score::<V, ROWS, 3>(work, rows, page, scores, stride),
            _ => score::<V, ROWS, 4>(work, rows, page, scores, stride),
        }
    }

    let mut totals = [0.0; ROWS];
    for (row, (total, scores)) in totals.iter_mut().zip(scores.chunks_mut(stride)).enumerate() {
        let seen = query.cache.len - hidden(row);
        for (page, scores) in groups_mut(scores).iter_mut().enumerate().skip(seen / PAGE) {
            let places = V::load(&from_fn(|lane| lane as f32)) + V::splat((page * PAGE + 1) as f32);
            *scores = (V::load(scores)
                + places.if_above(V::splat(seen as f32), V::splat(f32::NEG_INFINITY)))
            .to_array();
        }
        *total = exp_in_place_with::<V>(scores, (head.dim as f32).sqrt().recip());
    }

    let weights: [&[f32]; ROWS] = from_fn(|row| &scores[row * stride..][..len]);
    for group in (0..head.padded() / LANES).step_by(WIDE) {
        match WIDE.min(head.padded() / LANES - group) {
            1 => mix::<V, ROWS, 1>(work, weights, totals, first, group),
            2 => mix::<V, ROWS, 2>(work, weights, totals, first, group),
            3 => mix::<V, ROWS, 3>(work, weights, totals, first, group),
            _ => mix::<V, ROWS, 4>(work, weights, totals, first, group),
        }
    }
}

/// The queries' products with the keys of `WIDE` pages.
#[inline(always)]
fn score<V: Lanes, const ROWS: usize, const WIDE: usize>(
    work: &Work,
    rows: [&[f32]; ROWS],
    page: usize,
    scores: &mut [f32],
    stride: usize,
) {
    let keys = from_fn(|at| groups(&work.query.cache.pages[page + at][work.head.keys()..]));
    let mut sums = [[V::zero(); WIDE]; ROWS];
    accumulate(&mut sums, rows, keys, 1);
    for (row, sums) in sums.into_iter().enumerate() {
        for (to, sum) in groups_mut(&mut scores[row * stride + page * PAGE..])
            .iter_mut()
            .zip(sums)
        {
            *to = sum.to_array();
        }
    }
}

/// The weighted mean of `WIDE` groups of the values' dimensions.
#[inline(always)]
fn mix<V: Lanes, const ROWS: usize, const WIDE: usize>(
    work: &Work,
    weights: [&[f32]; ROWS],
    totals: [f32; ROWS],
    first: usize,
    group: usize,
) {
    let (head, len) = (work.head, weights[0].len());
    let mut sums = [[V::zero(); WIDE]; ROWS];
    for (start, page) in (0..len).step_by(PAGE).zip(&work.query.cache.pages) {
        let values = groups(&page[head.keys() + head.half()..]);
        let weights = from_fn(|row| &weights[row][start..len.min(start + PAGE)]);
        accumulate(
            &mut sums,
            weights,
            from_fn(|at| &values[group + at..]),
            head.padded() / LANES,
        );
    }
    for (row, (sums, total)) in sums.into_iter().zip(totals).enumerate() {
        for (at, sum) in sums.into_iter().enumerate() {
            let mean = (sum * V::splat(total.recip())).to_array();
            let column = (group + at) * LANES;
            let to = (first + row) * work.out.stride() + head.index * head.dim + column;
            // SAFETY: this task alone has these rows of this head.
            unsafe {
                match head.dim - column {
                    left @ ..LANES => work.out.values.write(to, &mean[..left]),
                    _ => work.out.values.write(to, &mean),
                }
            }
        }
    }
}

/// `sums[r][w] += Σ factors[r][i] * lines[w][i * step]`
#[inline(always)]
fn accumulate<V: Lanes, const ROWS: usize, const WIDE: usize>(
    sums: &mut [[V; WIDE]; ROWS],
    factors: [&[f32]; ROWS],
    lines: [&[[f16; LANES]]; WIDE],
    step: usize,
) {
    let count = factors[0].len();
    assert!(factors.iter().all(|factors| factors.len() == count));
    assert!(lines.iter().all(|lines| lines.len() + step > count * step));
    for i in 0..count {
        let mut loaded = [V::zero(); WIDE];
        for (loaded, lines) in loaded.iter_mut().zip(lines) {
            // SAFETY: in bounds by the assertion.
            *loaded = V::from_f16(unsafe { lines.get_unchecked(i * step) });
        }
        for (sums, factors) in sums.iter_mut().zip(factors) {
            // SAFETY: in bounds by the assertion.
            let factor = V::splat(unsafe { *factors.get_unchecked(i) });
            for (sum, line) in sums.iter_mut().zip(loaded) {
                *sum = line.mul_add(factor, *sum);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tch::Tensor;

    fn wave(rows: usize, columns: usize) -> Vec<f32> {
        (0..rows * columns)
            .map(|i| (i as f32 * i as f32 * 1e-3).sin() * 2.0)
            .collect()
    }

    fn attend_all(
        isa: Isa,
        values: &[f32],
        [width, count]: [usize; 2],
        cache: &mut KvCache,
        causal: bool,
    ) -> Matrix {
        let x = Matrix::from_rows(values, 3 * width);
        let shape = Heads { width, count };
        append_kv(isa, &x, shape, &mut [(cache, 0..x.rows())]);
        attend(
            isa,
            &x,
            shape,
            &[AttentionQuery {
                cache,
                rows: 0..x.rows(),
                causal,
            }],
        )
    }

    #[test]
    fn equals_libtorch_on_odd_shapes() {
        for (rows, heads, dim, causal) in [
            (1, 1, 5, true),
            (23, 3, 20, true),
            (83, 2, 48, false),
            (38, 2, 80, true),
        ] {
            let (width, values) = (heads * dim, wave(rows, 3 * heads * dim));
            let qkv = Tensor::from_slice(&values)
                .view([rows as i64, 3, heads as i64, -1])
                .permute([1, 2, 0, 3]);
            let (q, k, v) = (qkv.get(0), qkv.get(1), qkv.get(2));
            let expected = Tensor::scaled_dot_product_attention(
                &q,
                &k,
                &v,
                None::<Tensor>,
                0.0,
                causal,
                None,
                false,
            );
            let expected =
                Vec::<Vec<f32>>::try_from(expected.transpose(0, 1).flatten(1, 2)).unwrap();
            for isa in Isa::supported() {
                let out = attend_all(
                    isa,
                    &values,
                    [width, heads],
                    &mut KvCache::default(),
                    causal,
                );
                for (row, expected) in expected.iter().enumerate() {
                    assert!(
                        out.row(row)
                            .iter()
                            .zip(expected)
                            .all(|(a, b)| (a - b).abs() < 1e-2),
                        "{isa:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn stepping_rewinding_and_forking_change_no_bit() {
        let (shape, values) = ([96, 2], wave(40, 288));
        for isa in Isa::supported() {
            let whole = attend_all(isa, &values, shape, &mut KvCache::default(), true);
            let mut cache = KvCache::default();
            for (row, next) in values.chunks(288).enumerate() {
                attend_all(isa, &values[..3 * 288], shape, &mut cache, true);
                cache.truncate(row);
                let mut fork = cache.clone();
                assert_eq!(
                    attend_all(isa, next, shape, &mut cache, true).row(0),
                    whole.row(row)
                );
                attend_all(isa, &values[..288], shape, &mut fork, true);
            }
        }
    }
}
