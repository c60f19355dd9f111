//! All that the engine needs of a model.

use crate::kernels::Matrix;
use anyhow::Result;
use std::any::Any;

/// What a generator keeps of one sequence between steps.
pub trait State: Any {
    /// An independent copy, for a new beam.
    fn fork(&self) -> Box<dyn State>;
}

impl<T: Any + Clone> State for T {
    fn fork(&self) -> Box<dyn State> {
        Box::new(self.clone())
    }
}

/// Tokens for one sequence to read. Whatever it has read from `position` on is forgotten first,
/// which is how a draft that missed is taken back.
pub struct Feed<'a> {
    pub state: &'a mut dyn State,
    pub position: usize,
    pub tokens: &'a [u32],
}

impl Feed<'_> {
    /// The state, as the type that the generator made it.
    pub fn state<T: Any>(&mut self) -> &mut T {
        let state: &mut dyn Any = self.state;
        state
            .downcast_mut()
            .expect("a state goes back to the generator that made it")
    }
}

pub trait Generator {
    /// Reads prompts, and gives a state for each.
    fn start(&self, prompts: &[&[u32]]) -> Result<Vec<Box<dyn State>>>;

    /// Whether a feed may go back to an earlier position.
    fn can_forget(&self) -> bool {
        true
    }

    /// A row of logits for each token fed, in order.
    fn step(&self, feeds: &mut [Feed]) -> Result<Matrix>;
}
