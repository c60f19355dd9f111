//! Continuous batching: requests join and leave between the steps of one generator.

mod beam;
mod constraints;
mod draft;
mod sampling;
mod scheduler;
mod search;
mod step;

use crate::{
    kernels,
    model::{Decoding, Feed, Generator, SpecialTokens, State},
    tokens::EncodedPrompt,
};
use anyhow::{Result, anyhow};
use scheduler::{Cost, Scheduler};
use search::Search;
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};
use step::StepOutcome;

/// A step of up to this many rows is bound by memory and costs no more than one row, so drafted
/// tokens may fill the spare rows.
const FREE_ROWS: usize = 6;

/// One reply to generate.
#[derive(Clone, Debug)]
pub struct Job {
    pub prompt: EncodedPrompt,
    /// In the place of the decoder's usual start token.
    pub start: Option<u32>,
    pub decoding: Decoding,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Finish {
    Stop,
    Length,
}

#[derive(Clone, Debug)]
pub struct Completion {
    /// Without the opening and end tokens.
    pub tokens: Vec<u32>,
    pub finish: Finish,
    /// When the job left the queue.
    pub started: Instant,
}

struct Running<T> {
    ticket: T,
    search: Search,
    /// One for each of the search's sequences.
    states: Vec<Box<dyn State>>,
    started: Instant,
}

/// Each job comes with a ticket `T` of the caller's, which comes back with its outcome.
pub struct Engine<T> {
    generator: Box<dyn Generator>,
    special: SpecialTokens,
    drafting: bool,
    waiting: Scheduler<(Job, T)>,
    running: Vec<Running<T>>,
}

/// Makes an error of a panic, which is how tch reports a failure such as a full GPU.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("the model failed")))
}

impl<T> Engine<T> {
    pub fn new(generator: Box<dyn Generator>, special: SpecialTokens, drafting: bool) -> Self {
        Self {
            drafting: drafting && generator.can_forget(),
            generator,
            special,
            waiting: Scheduler::default(),
            running: Vec::new(),
        }
    }

    pub fn add(&mut self, job: Job, ticket: T) {
        let cost = Cost {
            sequences: job.decoding.beams.max(1),
            tokens: job.prompt.ids.len(),
        };
        self.waiting.push((job, ticket), cost);
    }

    /// Drops the jobs, waiting or running, that nobody wants any more.
    pub fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        self.waiting.retain(|(_, ticket)| wanted(ticket));
        self.running.retain(|running| wanted(&running.ticket));
    }

    /// Each running job's ticket, and the tokens that its reply is sure to open with.
    pub fn progress(&mut self) -> impl Iterator<Item = (&mut T, &[u32])> {
        self.running
            .iter_mut()
            .map(|running| (&mut running.ticket, running.search.settled()))
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn is_idle(&self) -> bool {
        self.waiting() + self.running() == 0
    }

    /// Starts the jobs that fit, advances all by a token or more, and gives those that ended.
    pub fn step(&mut self) -> Vec<(T, Result<Completion>)> {
        let mut ended = self.admit();
        if self.running.is_empty() {
            return ended;
        }
        metrics::histogram!("malbeot_batch_size").record(self.running.len() as f64);
        let progress = match guarded(|| self.advance()) {
            Ok(progress) => progress,
            Err(error) => {
                ended.extend(
                    self.running
                        .drain(..)
                        .map(|running| (running.ticket, Err(anyhow!("{error:#}")))),
                );
                return ended;
            }
        };
        for (mut running, progress) in std::mem::take(&mut self.running).into_iter().zip(progress) {
            match progress {
                StepOutcome::Going => self.running.push(running),
                StepOutcome::Branched(parents) => {
                    running.states = branch(running.states, &parents);
                    self.running.push(running);
                }
                StepOutcome::Done(tokens, finish) => {
                    ended.push((
                        running.ticket,
                        Ok(Completion {
                            tokens,
                            finish,
                            started: running.started,
                        }),
                    ));
                }
                StepOutcome::Stuck => ended.push((
                    running.ticket,
                    Err(anyhow!("the model gave no token a chance")),
                )),
            }
        }
        ended
    }

    /// Gives the jobs that could not be started.
    fn admit(&mut self) -> Vec<(T, Result<Completion>)> {
        let busy = self
            .running
            .iter()
            .map(|running| running.search.width())
            .sum();
        let (jobs, started) = (self.waiting.admit(busy), Instant::now());
        if jobs.is_empty() {
            return Vec::new();
        }
        let prompts: Vec<_> = jobs.iter().map(|(job, _)| &job.prompt.ids[..]).collect();
        match guarded(|| self.generator.start(&prompts)) {
            Ok(states) => {
                self.running
                    .extend(
                        jobs.into_iter()
                            .zip(states)
                            .map(|((job, ticket), state)| Running {
                                ticket,
                                search: Search::new(job, &self.special),
                                states: vec![state],
                                started,
                            }),
                    );
                Vec::new()
            }
            Err(error) => jobs
                .into_iter()
                .map(|(_, ticket)| (ticket, Err(anyhow!("{error:#}"))))
                .collect(),
        }
    }

    fn advance(&mut self) -> Result<Vec<StepOutcome>> {
        let sequences = self
            .running
            .iter()
            .map(|running| running.states.len())
            .sum();
        let mut spare = if self.drafting {
            FREE_ROWS.saturating_sub(sequences)
        } else {
            0
        };
        let (mut feeds, mut counts) = (Vec::new(), Vec::new());
        for Running { search, states, .. } in &mut self.running {
            spare -= search.draft(spare);
            counts.push(search.unread().map(|(_, tokens)| tokens.len()).sum());
            let unread = states.iter_mut().zip(search.unread());
            feeds.extend(unread.map(|(state, (position, tokens))| Feed {
                state: &mut **state,
                position,
                tokens,
            }));
        }
        let mut logits = self.generator.step(&mut feeds)?;
        let mut rows = logits.rows_mut();
        let searches = self.running.iter_mut().zip(counts);
        let mut work: Vec<(_, Vec<_>, _)> = searches
            .map(|(running, count)| {
                (
                    &mut running.search,
                    rows.by_ref().take(count).collect(),
                    StepOutcome::Stuck,
                )
            })
            .collect();
        let special = &self.special;
        kernels::for_each_mut(&mut work, |_, (search, rows, progress)| {
            *progress = search.advance(rows, special)
        });
        Ok(work.into_iter().map(|(.., progress)| progress).collect())
    }
}

/// The state of each new beam: its parent's own for the last child, and a fork for the others.
fn branch(states: Vec<Box<dyn State>>, parents: &[usize]) -> Vec<Box<dyn State>> {
    let mut states: Vec<_> = states.into_iter().map(Some).collect();
    let inherit = |(at, parent): (usize, &usize)| match parents[at + 1..].contains(parent) {
        true => states[*parent].as_deref().map(State::fork),
        false => states[*parent].take(),
    };
    parents.iter().enumerate().filter_map(inherit).collect()
}
