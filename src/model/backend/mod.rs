//! The operations that the models are written over, in libtorch and in the int8 kernels.

mod dropout;
mod int8;
mod ops;
pub mod padding;
mod recurrent;
pub mod tensors;
mod torch;
mod weights;

pub use dropout::Dropout;
pub use int8::Int8;
pub use ops::{Activation, Backend, Heads, Span, row_ranges};
pub use recurrent::Recurrent;
pub use torch::{Network, Torch};
pub use weights::{Bytes, Parameter, Weights};
