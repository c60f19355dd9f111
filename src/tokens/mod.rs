//! The tokenizers: text to token ids and back. No tensors.

pub mod lexicon;
mod morphemes;
mod subwords;
mod tokenizer;
mod unigram;
mod vocabulary;

pub use morphemes::Morphemes;
pub use subwords::Subwords;
pub use tokenizer::{EncodedPrompt, Tokenizer};
pub use vocabulary::TokenizerJson;
