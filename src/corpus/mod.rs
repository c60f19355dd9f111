//! Reads chat logs and question sheets into cleaned, masked dialogues. No tensors.
//!
//! `sources` finds the files, `formats` reads each into conversations, `speakers` gives those their
//! roles, `privacy` masks them and `screening` keeps what may be repeated. `pipeline` runs these steps in order.

mod conversation;
mod formats;
mod pipeline;
mod privacy;
pub mod screening;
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
pub use summary::{Detail, Skip, Summary, Withheld};

use crate::dialogue::{Dialogue, listed, pattern};
use anyhow::Result;
use sources::Input;
use std::path::PathBuf;

/// How to read a corpus. By default it is private chat, and is masked and screened.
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
    /// Anyone who talks to the bot may hear any reply: published data, scripts, or your own chats for your own bot
    #[arg(long)]
    pub public: bool,
    /// Customers' chat, whatever its format: keep only what was told to three or more of them
    #[arg(long, conflicts_with = "public")]
    pub private: bool,
    /// The text is published wording: it is not masked, and the agent's is kept word for word.
    #[arg(skip)]
    pub published: bool,
    /// Stands for an empty answer in a table of pairs. Without it the row is skipped.
    #[arg(skip)]
    pub blank_answer: Option<&'static str>,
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
    read_with(paths, options, Extras::default(), sink)
}

#[derive(Default)]
pub struct Extras<'a> {
    /// Lets screening see that questions in different words are alike.
    pub embed: Option<screening::Embed<'a>>,
    /// Gets the rows for an embedder, in a list for each file. Without it such rows are an error.
    pub sentences: Option<&'a mut Vec<Vec<SentenceRow>>>,
}

pub fn read_with(
    paths: &[PathBuf],
    options: &ReadOptions,
    extras: Extras,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
) -> Result<Summary> {
    let inputs = paths.iter().map(|path| Input::open(path));
    pipeline::run(&inputs.collect::<Result<Vec<_>>>()?, options, extras, sink)
}

/// Like [`read`], for a file in memory.
pub fn read_bytes(
    name: &str,
    bytes: &[u8],
    options: &ReadOptions,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
) -> Result<Summary> {
    pipeline::run(
        &[Input::Bytes(name, bytes)],
        options,
        Extras::default(),
        sink,
    )
}
