//! Tests of cleaning, on text in memory. Those of files and layouts are in `tests/corpus.rs`.

mod errors;
mod fuzz;
mod kakao;
mod privacy;
mod screening;

use super::{ReadOptions, Summary, read_bytes};
use crate::dialogue::{Dialogue, MASK};
use anyhow::Result;

fn preview() -> ReadOptions {
    ReadOptions {
        preview: true,
        public: true,
        ..ReadOptions::default()
    }
}

fn read(text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<(Vec<Dialogue>, Summary)> {
    let mut dialogues = Vec::new();
    let summary = read_bytes("log", text.as_ref(), options, &mut |dialogue| {
        dialogues.push(dialogue);
        Ok(())
    })?;
    Ok((dialogues, summary))
}

/// Each dialogue as its turns between bars, with `_` for a mask.
fn shown(text: &str) -> Vec<String> {
    let show = |dialogue: &Dialogue| {
        let turns: Vec<_> = dialogue.turns.iter().map(|turn| &*turn.text).collect();
        turns.join(" | ").replace(&format!("[{MASK}]"), "_")
    };
    read(text, &preview()).unwrap().0.iter().map(show).collect()
}

/// As `malbeot convert` prints them.
fn converted(dialogues: &[Dialogue]) -> String {
    dialogues
        .iter()
        .map(|dialogue| serde_json::to_string(dialogue).unwrap() + "\n")
        .collect()
}
