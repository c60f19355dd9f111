//! The binary as its users run it. These need the starter's embedder, which is fetched once.

mod common;
mod index;
mod operation;
mod privacy;
mod protocols;
mod serve;
mod train;
