//! What one decoding step does to a job.

use super::Finish;

pub enum StepOutcome {
    Going,
    /// The sequences are new; each continues the old one with this index.
    Branched(Vec<usize>),
    Done(Vec<u32>, Finish),
    /// Every token is banned, or the logits are not numbers.
    Stuck,
}
