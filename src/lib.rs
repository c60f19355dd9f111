//! malbeot answers a dialogue in the voice of a team's own Korean chat logs.
//!
//! ```text
//! history ─► normalise ─► embed each turn ─► HNSW search ─► reference or none
//!                                                                │
//! reply ◄─ decode ◄─ generator (continuous batching) ◄─ <user>…<agent>…<user>…<refer>…
//! ```
//!
//! Each module uses only those above it.

#![deny(unsafe_code)]

pub mod progress;
pub mod storage;

pub mod dialogue;

pub mod corpus;

#[allow(unsafe_code)]
pub mod kernels;

pub mod tokens;

pub mod model;

pub mod retrieval;

pub mod faq;

pub mod engine;

pub mod bot;

pub mod eval;

pub mod train;

pub mod server;

pub mod cli;
