//! BART, SBERT and the recurrent generators, written once over a few operations that libtorch or the
//! int8 kernels supply, and the folders, hub repositories and TorchScript files that they come from.

pub mod backend;
pub mod bart;
mod config;
mod decoding;
mod dropout;
pub mod export;
mod files;
mod folder;
mod generator;
mod hub;
pub mod int8;
mod layers;
pub mod lexicon;
mod morphemes;
mod padding;
mod recurrent;
pub mod rnn;
mod runtime;
pub mod sbert;
mod subwords;
pub mod tokenizer;
pub mod torch;
mod torchscript;
mod unigram;
pub mod vocabulary;
mod weights;

pub use config::Config;
pub use decoding::{Decoding, EarlyStopping, SpecialTokens};
pub use dropout::Dropout;
pub use files::{Files, STARTER};
pub use folder::{CorpusKind, Manifest, ModelFolder, Trained};
pub use generator::{Feed, Generator, State};
pub use morphemes::Morphemes;
pub use runtime::{Precision, Runtime, parse_device};
pub use sbert::{Embedder, load_embedder};
pub use weights::{SAFETENSORS, Weights};
