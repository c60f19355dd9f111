//! The int8 matrix product: a file for each instruction set.

#[cfg(target_arch = "x86_64")]
pub mod amx;
#[cfg(target_arch = "x86_64")]
pub mod avx2;
mod block;
pub mod short_sums;
#[cfg(target_arch = "x86_64")]
pub mod vnni;

pub use block::{Block, PANEL, Sums};
