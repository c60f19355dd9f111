//! Which waiting jobs start next. No tensors.

use std::collections::VecDeque;

/// The most sequences in a step; a job with beams has one for each.
const MAX_SEQUENCES: usize = 128;
/// The prompt tokens read between two steps, which bounds how long running replies are held up.
const PROMPT_TOKENS: usize = 512;
/// Short prompts that overtake long ones may add this many tokens.
const OVERTAKING_TOKENS: usize = 128;

#[derive(Clone, Copy)]
pub struct Cost {
    pub sequences: usize,
    pub tokens: usize,
}

pub struct Scheduler<T>(VecDeque<(T, Cost)>);

impl<T> Default for Scheduler<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Scheduler<T> {
    pub fn push(&mut self, job: T, cost: Cost) {
        self.0.push_back((job, cost));
    }

    pub fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        self.0.retain(|(job, _)| wanted(job));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The jobs to start beside `running` sequences. The oldest goes first, whatever its length,
    /// and nothing overtakes it while it waits for room; so no job starves.
    pub fn admit(&mut self, mut running: usize) -> Vec<T> {
        let (mut admitted, mut budget, mut at) = (Vec::new(), PROMPT_TOKENS, 0);
        while let Some(&(_, cost)) = self.0.get(at) {
            if running > 0 && running + cost.sequences > MAX_SEQUENCES {
                break;
            }
            if admitted.is_empty() || cost.tokens <= budget {
                admitted.extend(self.0.remove(at).map(|(job, _)| job));
                (running, budget) = (running + cost.sequences, budget.saturating_sub(cost.tokens));
            } else {
                budget = if at == 0 { OVERTAKING_TOKENS } else { budget };
                at += 1;
            }
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(costs: &[(usize, usize)]) -> Scheduler<usize> {
        let mut scheduler = Scheduler::default();
        for (job, &(sequences, tokens)) in costs.iter().enumerate() {
            scheduler.push(job, Cost { sequences, tokens });
        }
        scheduler
    }

    #[test]
    fn a_short_prompt_overtakes_long_ones_which_still_start_in_order() {
        let mut scheduler = queue(&[(1, 900), (1, 500), (1, 500), (1, 40)]);
        assert_eq!(scheduler.admit(0), [0, 3]);
        assert_eq!(scheduler.admit(2), [1]);
        assert_eq!(scheduler.admit(3), [2]);
    }

    #[test]
    fn a_wide_job_is_not_starved_by_narrow_ones() {
        let mut scheduler = queue(&[(8, 10), (1, 10)]);
        assert!(scheduler.admit(MAX_SEQUENCES - 7).is_empty());
        assert_eq!(scheduler.admit(MAX_SEQUENCES - 8), [0]);
    }
}
