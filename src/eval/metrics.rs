//! ROUGE as the rouge-score package computes it, BLEU as sacrebleu does, and distinct-n.

use std::collections::{HashMap, HashSet};

pub type Tokens = Vec<String>;

fn counts(tokens: &[String], n: usize) -> HashMap<&[String], usize> {
    let mut counts = HashMap::new();
    tokens
        .windows(n)
        .for_each(|ngram| *counts.entry(ngram).or_default() += 1);
    counts
}

/// How many of the reply's n-grams are matched, each at most as often as any one truth has it.
fn matches(reply: &[String], truths: &[&[String]], n: usize) -> usize {
    let truths: Vec<_> = truths.iter().map(|truth| counts(truth, n)).collect();
    let most = |ngram| {
        truths
            .iter()
            .filter_map(|truth| truth.get(ngram).copied())
            .max()
            .unwrap_or(0)
    };
    counts(reply, n)
        .into_iter()
        .map(|(ngram, count)| count.min(most(ngram)))
        .sum()
}

fn longest_common_subsequence(a: &[String], b: &[String]) -> usize {
    let mut row = vec![0; b.len() + 1];
    for x in a {
        let mut diagonal = 0;
        for (at, y) in b.iter().enumerate() {
            let best = if x == y {
                diagonal + 1
            } else {
                row[at].max(row[at + 1])
            };
            diagonal = std::mem::replace(&mut row[at + 1], best);
        }
    }
    row[b.len()]
}

/// The F1 of ROUGE-1, ROUGE-2 and ROUGE-L, from 0 to 100.
pub fn rouge(reply: &[String], truth: &[String]) -> [f64; 3] {
    let f1 = |shared: usize, n| {
        200.0 * shared as f64 / (reply.windows(n).len() + truth.windows(n).len()).max(1) as f64
    };
    [
        f1(matches(reply, &[truth], 1), 1),
        f1(matches(reply, &[truth], 2), 2),
        f1(longest_common_subsequence(reply, truth), 1),
    ]
}

/// What corpus BLEU sums over the replies.
#[derive(Clone, Copy, Debug, Default)]
pub struct BleuCounts {
    matched: [usize; 4],
    total: [usize; 4],
    /// The length of the truth that is nearest in length.
    truth_length: usize,
}

impl BleuCounts {
    pub fn new(reply: &[String], truths: &[&[String]]) -> Self {
        let lengths = truths.iter().map(|truth| truth.len());
        Self {
            matched: [1, 2, 3, 4].map(|n| matches(reply, truths, n)),
            total: [1, 2, 3, 4].map(|n| reply.windows(n).len()),
            truth_length: lengths
                .min_by_key(|&length| (length.abs_diff(reply.len()), length))
                .unwrap_or(0),
        }
    }

    pub fn add(&mut self, other: &Self) {
        for n in 0..4 {
            self.matched[n] += other.matched[n];
            self.total[n] += other.total[n];
        }
        self.truth_length += other.truth_length;
    }

    /// BLEU-1 to BLEU-4, from 0 to 100, with sacrebleu's default smoothing (`exp`).
    pub fn scores(&self) -> [f64; 4] {
        let brevity = (1.0 - self.truth_length as f64 / self.total[0] as f64)
            .min(0.0)
            .exp();
        let (mut log_sum, mut smoothed) = (0.0, 1.0);
        std::array::from_fn(|n| {
            if self.matched[0] == 0 || self.total[n] == 0 {
                return 0.0;
            }
            smoothed /= if self.matched[n] == 0 { 2.0 } else { 1.0 };
            log_sum += ((self.matched[n] as f64).max(smoothed) / self.total[n] as f64).ln();
            100.0 * brevity * (log_sum / (n + 1) as f64).exp()
        })
    }
}

/// The share of the replies' n-grams that are different, from 0 to 100.
pub fn distinct(replies: &[Tokens], n: usize) -> f64 {
    let all = || replies.iter().flat_map(|reply| reply.windows(n));
    100.0 * all().collect::<HashSet<_>>().len() as f64 / all().count().max(1) as f64
}
