//! Decodes one job's reply: greedy (with drafts), sampled, or by beams.

use super::{Job, beam::Beams, constraints::Constraints, draft, sampling, step::StepOutcome};
use crate::{
    kernels,
    model::{Decoding, SpecialTokens},
};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

enum Strategy {
    Greedy,
    Sample(Xoshiro256PlusPlus),
    Beams(Beams),
}

pub struct Search {
    decoding: Decoding,
    reference: Vec<u32>,
    strategy: Strategy,
    /// Each begins with the opening tokens. All have one length.
    sequences: Vec<Vec<u32>>,
    opening: usize,
    /// How many tokens of each sequence the generator has read.
    read: usize,
    /// How many tokens at the end of the sequence are a draft, yet to be checked.
    drafted: usize,
}

impl Search {
    pub fn new(job: Job, special: &SpecialTokens) -> Self {
        let mut opening = special.opening.clone();
        opening[0] = job.start.unwrap_or(opening[0]);
        let strategy = match job.decoding {
            Decoding { beams: 2.., .. } => Strategy::Beams(Beams::new()),
            Decoding { temperature, .. } if temperature > 0.0 => {
                Strategy::Sample(Xoshiro256PlusPlus::seed_from_u64(job.seed))
            }
            _ => Strategy::Greedy,
        };
        Self {
            reference: job.prompt.ids[job.prompt.reference].to_vec(),
            decoding: job.decoding,
            strategy,
            sequences: vec![opening],
            opening: special.opening.len(),
            read: 0,
            drafted: 0,
        }
    }

    /// The most sequences it will have.
    pub fn width(&self) -> usize {
        self.decoding.beams.max(1)
    }

    /// The reply so far. Beams have none until they end.
    pub fn settled(&self) -> &[u32] {
        match self.strategy {
            Strategy::Beams(_) => &[],
            _ => &self.sequences[0][self.opening..],
        }
    }

    /// Adds up to `spare` guessed tokens to a greedy reply, and says how many.
    pub fn draft(&mut self, spare: usize) -> usize {
        if let (Strategy::Greedy, [tokens]) = (&self.strategy, &mut self.sequences[..]) {
            let room = self.decoding.max_tokens.saturating_sub(tokens.len());
            let guess = draft::guess(&self.reference, &tokens[self.opening..], spare.min(room));
            tokens.extend(guess);
            self.drafted = guess.len();
        }
        self.drafted
    }

    /// For each sequence, the tokens to feed and the position of the first.
    pub fn unread(&self) -> impl Iterator<Item = (usize, &[u32])> {
        self.sequences
            .iter()
            .map(|tokens| (self.read, &tokens[self.read..]))
    }

    /// Takes the logits of the tokens that [`Search::unread`] gave.
    pub fn advance(&mut self, logits: &mut [&mut [f32]], special: &SpecialTokens) -> StepOutcome {
        let rules = Constraints {
            decoding: &self.decoding,
            special,
            reference: &self.reference,
        };
        let settled = self.sequences[0].len() - std::mem::take(&mut self.drafted);
        // Of the opening tokens, only the last has a say in what comes next.
        let logits = &mut logits[settled - self.read - 1..];
        self.read = settled;
        if let Strategy::Beams(beams) = &mut self.strategy {
            return beams.advance(&mut self.sequences, logits, &rules);
        }
        let tokens = &mut self.sequences[0];
        let mut draft = tokens.split_off(settled).into_iter();
        for logits in logits {
            rules.apply(tokens, logits);
            let next = match &mut self.strategy {
                Strategy::Sample(rng) => sampling::sample(logits, &self.decoding, rng),
                _ => kernels::top_k(logits, 1).first().map(|&(token, _)| token),
            };
            let Some(next) = next else {
                return StepOutcome::Stuck;
            };
            if let Some((reply, finish)) = rules.ending(tokens, next) {
                return StepOutcome::Done(reply, finish);
            }
            self.read = tokens.len();
            tokens.push(next);
            if draft.next() != Some(next) {
                break;
            }
        }
        StepOutcome::Going
    }
}
