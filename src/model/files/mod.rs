//! Where models come from and go to: folders, the hub, this binary and TorchScript files.

mod archive;
mod embedder;
pub mod export;
mod folder;
mod hub;
mod source;
mod torchscript;
mod weights;

pub use embedder::{EmbedderFolder, load_embedder};
pub use folder::{CorpusKind, Manifest, ModelFolder, Trained};
pub use source::{EMBEDDER, Files, STARTER};
pub use weights::SAFETENSORS;
