//! The generators and the embedder, behind the [`Generator`] and [`Embedder`] traits.
//!
//! `backend` has the operations, `nets` the models that are written over them, and `files` the
//! places that models are loaded from.

pub mod backend;
mod decoding;
mod embedder;
pub mod files;
mod generator;
pub mod nets;
mod runtime;

pub use decoding::{Decoding, EarlyStopping, SpecialTokens};
pub use embedder::Embedder;
pub use files::{
    CorpusKind, EMBEDDER, Files, Manifest, ModelFolder, STARTER, Trained, load_embedder,
};
pub use generator::{Feed, Generator, State};
pub use runtime::{Precision, Runtime, parse_device};
