//! Reads chat logs and question sheets into cleaned dialogues. No tensors.

use crate::dialogue::{self, Dialogue, Role, Turn};
use anyhow::{Context, Result, ensure};
use std::{fmt, path::PathBuf};

/// A corpus layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Chat JSON Lines
    Chat,
    /// A table of questions and answers
    Pairs,
}

/// How to read a corpus.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ReadOptions {
    /// The layout of the files, if it is not recognised
    #[arg(long, value_name = "F")]
    pub format: Option<Format>,
    /// In logs without roles, a speaker whom the bot learns from (repeatable)
    #[arg(long, value_name = "NAME")]
    pub agent: Vec<String>,
    /// In logs without roles, learn from every speaker
    #[arg(long, conflicts_with = "agent")]
    pub all_speakers: bool,
    /// Published wording, which is not masked.
    #[arg(skip)]
    pub published: bool,
    /// Without roles or flags, take the first speaker as the user.
    #[arg(skip)]
    pub preview: bool,
}

/// What was kept.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Summary {
    pub files: u64,
    pub dialogues: u64,
    pub replies: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (files, dialogues, replies) = (self.files, self.dialogues, self.replies);
        write!(
            f,
            "Kept {dialogues} dialogues with {replies} replies from {files} files."
        )
    }
}

/// Streams the dialogues of files and folders into `sink`.
pub fn read(
    paths: &[PathBuf],
    options: &ReadOptions,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
) -> Result<Summary> {
    let mut summary = Summary::default();
    for entry in paths
        .iter()
        .flat_map(|path| walkdir::WalkDir::new(path).sort_by_file_name())
    {
        let entry = entry?;
        let name = entry.path().display().to_string();
        if name.ends_with(".csv") || name.ends_with(".jsonl") {
            let file = read_bytes(&name, &std::fs::read(entry.path())?, options, sink)?;
            summary.files += 1;
            summary.dialogues += file.dialogues;
            summary.replies += file.replies;
        }
    }
    ensure!(summary.dialogues > 0, "the corpus holds no dialogue");
    Ok(summary)
}

/// Like [`read`], for a file in memory.
pub fn read_bytes(
    name: &str,
    bytes: &[u8],
    _options: &ReadOptions,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
) -> Result<Summary> {
    #[derive(serde::Deserialize)]
    struct Line {
        id: Option<String>,
        style: Option<String>,
        messages: Vec<Turn>,
    }
    let mut summary = Summary {
        files: 1,
        ..Summary::default()
    };
    let mut keep = |id, style, turns| {
        let dialogue = Dialogue { id, style, turns };
        let replies = dialogue.pairs(1).count() as u64;
        summary.replies += replies;
        summary.dialogues += u64::from(replies > 0);
        if replies > 0 { sink(dialogue) } else { Ok(()) }
    };
    if name.ends_with(".csv") {
        for row in csv::Reader::from_reader(bytes).records() {
            let row = row.with_context(|| name.to_owned())?;
            keep(
                None,
                None,
                dialogue::turns([Role::User, Role::Agent].into_iter().zip(&row)),
            )?;
        }
    } else {
        for line in serde_json::Deserializer::from_slice(bytes).into_iter::<Line>() {
            let line = line.with_context(|| name.to_owned())?;
            let messages = line.messages.into_iter().map(|turn| (turn.role, turn.text));
            keep(line.id, line.style, dialogue::turns(messages))?;
        }
    }
    Ok(summary)
}
