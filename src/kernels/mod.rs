//! Packed int8 products and the other hot loops, behind safe functions. All the unsafe is here.
//!
//! Every kernel computes a row from that row's inputs alone, in a fixed order. So a request's
//! numbers do not depend on what shares its batch, nor on the number of threads.

#[macro_use]
mod isa;
mod adamw;
mod attention;
mod cells;
mod lanes;
mod linear;
mod matrix;
mod memory;
mod pool;
mod products;
mod rows;
mod scan;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use adamw::{AdamState, AdamStep, adamw, sum_of_squares};
pub use attention::{AttentionQuery, Heads, KvCache, append_kv, attend};
pub use cells::{Cell, Hidden, Inputs, TokenProducts};
pub use isa::Isa;
pub use linear::{Activation, PackedLinear};
pub use matrix::Matrix;
pub use memory::{exit_now, map_file, prefetch};
pub use pool::{for_each_mut, map, set_threads, threads};
pub use rows::{EmbeddingTable, LayerNorm};
pub use scan::{dot_i8, exp_in_place, log_sum_exp, mass_above, mix_rows, to_unit_length, top_k};
