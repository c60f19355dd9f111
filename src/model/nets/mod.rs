//! BART, SBERT and the recurrent generators. Each is written once, for training and serving.

pub mod bart;
mod config;
mod layers;
pub mod rnn;
pub mod sbert;

pub use config::GeneratorConfig;
