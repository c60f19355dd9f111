//! The seeded split of a corpus into dialogues to learn from and dialogues held out.

use crate::dialogue::Dialogue;
use std::collections::HashSet;

/// With fewer dialogues, a held-out tenth says too little to be worth losing.
const FEWEST: usize = 50;
const MOST_HELD_OUT: usize = 2000;

#[derive(Clone, Copy, Debug, clap::Args, serde::Serialize)]
pub struct SplitOptions {
    /// Share of dialogues held out [default: 0.1, at most 2,000 dialogues, and none of fewer than 50]
    #[arg(long, value_parser = share)]
    pub holdout: Option<f64>,
    /// Seeds the split and every other random choice
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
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
    /// Copies of a dialogue stay on one side, and the order of the corpus does not matter.
    pub fn split<'a>(&self, dialogues: &'a [Dialogue]) -> Split<'a> {
        let lot = |dialogue: &Dialogue| {
            xxhash_rust::xxh3::xxh3_64_with_seed(&dialogue.fingerprint().to_le_bytes(), self.seed)
        };
        let mut lots: Vec<u64> = dialogues.iter().map(lot).collect();
        lots.sort_unstable();
        lots.dedup();
        let count = match self.holdout {
            Some(share) => {
                ((lots.len() as f64 * share).ceil() as usize).min(lots.len().saturating_sub(1))
            }
            None if lots.len() < FEWEST => 0,
            None => (lots.len() / 10).min(MOST_HELD_OUT),
        };
        let held: HashSet<_> = lots[..count].iter().collect();
        let (held_out, training) = dialogues
            .iter()
            .partition(|dialogue| held.contains(&lot(dialogue)));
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
            id: None,
            style: None,
            turns: turns([(Role::User, (n % 100).to_string())]),
        };
        let corpus: Vec<_> = (0..200).map(dialogue).collect();
        let split = |seed| {
            SplitOptions {
                holdout: None,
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
}
