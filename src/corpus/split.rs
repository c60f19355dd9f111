//! The seeded split of a corpus into dialogues to learn from and dialogues held out.

use crate::dialogue::Dialogue;
use std::collections::HashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// With fewer dialogues, a held-out tenth says too little to be worth losing.
const FEWEST: usize = 50;
const MOST_HELD_OUT: usize = 2000;

#[derive(Clone, Copy, Debug, clap::Args, serde::Serialize)]
pub struct SplitOptions {
    /// Share of dialogues held out [default: 0.1, at most 2,000 dialogues, and none of fewer than 50]
    #[arg(long, value_parser = share)]
    pub holdout: Option<f64>,
    /// What is kept whole on one side
    #[arg(long, value_enum, default_value_t)]
    pub split: SplitUnit,
    /// Seeds the split and every other random choice
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SplitUnit {
    /// A dialogue; and all the pairs that have one input
    #[default]
    Input,
    /// A dialogue or a pair, 80 to 20 as in the second paper, so an input may be on both sides
    Pair,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("use a number from 0 up to, but not, 1")
}

pub struct Split<'a> {
    pub training: Vec<&'a Dialogue>,
    pub held_out: Vec<&'a Dialogue>,
}

impl SplitOptions {
    pub fn by_pair(&self) -> bool {
        self.split == SplitUnit::Pair
    }

    /// How many of `total` items are held out.
    pub fn held_out_count(&self, total: usize) -> usize {
        match self.holdout.or(self.by_pair().then_some(0.2)) {
            Some(share) => ((total as f64 * share).ceil() as usize).min(total.saturating_sub(1)),
            None if total < FEWEST => 0,
            None => (total / 10).min(MOST_HELD_OUT),
        }
    }

    /// Copies of a dialogue stay on one side, and the order of the corpus does not matter.
    pub fn split<'a>(&self, dialogues: &'a [Dialogue]) -> Split<'a> {
        let hash = |dialogue: &Dialogue| match &dialogue.turns[..] {
            [input, _] if !self.by_pair() => xxh3_64_with_seed(input.text.as_bytes(), self.seed),
            _ => xxh3_64_with_seed(&dialogue.fingerprint().to_le_bytes(), self.seed),
        };
        let mut hashes: Vec<u64> = dialogues.iter().map(hash).collect();
        hashes.sort_unstable();
        hashes.dedup();
        let count = self.held_out_count(hashes.len());
        let held: HashSet<_> = hashes[..count].iter().collect();
        let (held_out, training) = dialogues
            .iter()
            .partition(|dialogue| held.contains(&hash(dialogue)));
        Split { training, held_out }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialogue::{Role, turns};

    #[test]
    fn a_tenth_is_held_out_with_all_its_copies_and_the_seed_picks_it() {
        let dialogue = |n: usize| Dialogue {
            turns: turns([(Role::User, (n % 100).to_string())]),
            ..Dialogue::default()
        };
        let corpus: Vec<_> = (0..200).map(dialogue).collect();
        let split = |seed| {
            SplitOptions {
                holdout: None,
                split: SplitUnit::Input,
                seed,
            }
            .split(&corpus)
        };
        assert_eq!(split(1).held_out.len(), 20);
        assert!(
            split(1)
                .held_out
                .iter()
                .all(|dialogue| !split(1).training.contains(dialogue))
        );
        assert_ne!(split(1).held_out, split(2).held_out);
    }

    #[test]
    fn an_input_stays_on_one_side_unless_the_split_is_by_pair() {
        let pair = |n: usize| Dialogue {
            turns: turns([
                (Role::User, (n % 60).to_string()),
                (Role::Agent, n.to_string()),
            ]),
            ..Dialogue::default()
        };
        let corpus: Vec<_> = (0..300).map(pair).collect();
        for (split, held_out, shared) in
            [(SplitUnit::Input, 30, false), (SplitUnit::Pair, 60, true)]
        {
            let sides = SplitOptions {
                holdout: None,
                split,
                seed: 0,
            }
            .split(&corpus);
            let on_both = sides
                .held_out
                .iter()
                .any(|a| sides.training.iter().any(|b| a.turns[0] == b.turns[0]));
            assert_eq!((sides.held_out.len(), on_both), (held_out, shared));
        }
    }
}
