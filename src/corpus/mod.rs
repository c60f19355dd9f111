//! Reads chat logs and question sheets into cleaned, masked dialogues. No tensors.
//!
//! `sources` finds the files, `formats` reads each into conversations, `speakers` gives those their
//! roles and `privacy` masks them. `pipeline` runs these steps in order.

mod conversation;
mod formats;
mod pipeline;
mod privacy;
mod sentences;
mod sources;
mod speakers;
pub mod split;
mod summary;
#[cfg(test)]
mod tests;
mod text;

pub use formats::Format;
pub use sentences::{Relation, SentenceRow};
pub use summary::{Detail, Skip, Summary};

use crate::dialogue::Dialogue;
use anyhow::Result;
use sources::Input;
use std::path::PathBuf;

/// How to read a corpus. By default it is private chat, and is masked.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ReadOptions {
    /// The layout of the files [default: recognised from their content]
    #[arg(long, value_name = "F")]
    pub format: Option<Format>,
    /// In logs without roles, a speaker whom the bot learns from (repeatable)
    #[arg(long, value_name = "NAME")]
    pub agent: Vec<String>,
    /// In logs without roles, learn from every speaker
    #[arg(long, conflicts_with = "agent")]
    pub all_speakers: bool,
    /// The text is published wording: it is not masked, and the agent's is kept word for word.
    #[arg(skip)]
    pub published: bool,
    /// In logs without roles and with neither flag, whoever opens a dialogue is the user.
    #[arg(skip)]
    pub preview: bool,
}

/// Streams the dialogues of files, folders and zips into `sink`, always in the same order.
///
/// An error can come after some dialogues have: the caller must then discard them.
pub fn read(
    paths: &[PathBuf],
    options: &ReadOptions,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
) -> Result<Summary> {
    pipeline::run(&open(paths)?, options, sink, None)
}

/// Like [`read`], and also gives the rows for an embedder, in a list for each file that has any.
pub fn read_with_sentences(
    paths: &[PathBuf],
    options: &ReadOptions,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
) -> Result<(Summary, Vec<Vec<SentenceRow>>)> {
    let mut files = Vec::new();
    let summary = pipeline::run(&open(paths)?, options, sink, Some(&mut files))?;
    files.retain(|rows| !rows.is_empty());
    Ok((summary, files))
}

fn open(paths: &[PathBuf]) -> Result<Vec<Input<'_>>> {
    paths.iter().map(|path| Input::open(path)).collect()
}

/// Like [`read`], for a file in memory.
pub fn read_bytes(
    name: &str,
    bytes: &[u8],
    options: &ReadOptions,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
) -> Result<Summary> {
    pipeline::run(&[Input::Bytes(name, bytes)], options, sink, None)
}

/// A regular expression that is compiled once. Its arguments are those of `format!`.
macro_rules! pattern {
    ($($source:tt)+) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&format!($($source)+)).expect("a constant pattern is valid")
        });
        &*PATTERN
    }};
}
use pattern;

/// Whether `word` is in `list`, whose words are set apart by white space.
fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}
