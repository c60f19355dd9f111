//! Logistic regression over character n-grams. scripts/fit_classifiers.py fits the weights.

use std::collections::{HashMap, HashSet};

const LONGEST_NGRAM: usize = 4;

/// `N` yes-or-no questions about a text.
pub struct Classifier<const N: usize> {
    /// The empty n-gram holds the biases.
    weights: HashMap<&'static str, [f32; N]>,
}

/// A text's distinct n-grams. Words are lower case and set off by `_`, and every digit is 0.
pub fn ngrams(text: &str) -> HashSet<String> {
    let text = text
        .to_lowercase()
        .replace(|c: char| c.is_ascii_digit(), "0");
    let words: Vec<_> = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let letters: Vec<char> = format!("_{}_$", words.join("_")).chars().collect();
    (1..=LONGEST_NGRAM)
        .flat_map(|n| letters.windows(n))
        .map(String::from_iter)
        .collect()
}

impl<const N: usize> Classifier<N> {
    /// From lines of an n-gram and its `N` weights, set apart by tabs.
    pub fn parse(table: &'static str) -> Self {
        let row = |line: &'static str| {
            let mut cells = line.split('\t');
            let ngram = cells.next()?;
            let weights: Option<Vec<f32>> = cells.map(|cell| cell.parse().ok()).collect();
            Some((ngram, weights?.try_into().ok()?))
        };
        Self {
            weights: table
                .lines()
                .map(row)
                .collect::<Option<_>>()
                .expect("a compiled-in table is valid"),
        }
    }

    /// The log odds of each answer being yes.
    pub fn logits(&self, text: &str) -> [f32; N] {
        let mut ngrams = Vec::from_iter(ngrams(text));
        // In a fixed order, so that the sum is the same every time.
        ngrams.sort_unstable();
        let known = ngrams
            .iter()
            .filter_map(|ngram| self.weights.get(ngram.as_str()));
        known.fold(self.weights[""], |sums, weights| {
            std::array::from_fn(|at| sums[at] + weights[at])
        })
    }
}
