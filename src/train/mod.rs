//! Fine-tunes a generator or an embedder. Both use the loop in `trainer`, and its checkpoints.

mod checkpoint;
pub mod embedder;
pub mod generator;
mod optimiser;
mod references;
mod run;
mod settings;
mod tensors;
mod trainer;

pub use optimiser::Optimiser;
pub use run::{Run, RunOptions};
pub use settings::{Arch, ExampleSettings, TrainSettings, fraction};
pub use trainer::on_interrupt;
