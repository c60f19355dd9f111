//! The binary as its users run it. The test of released folders fetches the MiniLM, which they name.

mod common;
mod embedder;
mod faq;
mod index;
mod operation;
mod privacy;
mod protocols;
mod serve;
mod train;
