//! The starter's corpus, which is compiled in.

use crate::{
    corpus::{self, ReadOptions},
    dialogue::Dialogue,
};
use anyhow::Result;

macro_rules! corpus_files {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../index/starter/", $name)))),*]
    };
}
pub static CORPUS: &[(&str, &[u8])] = corpus_files!(
    "casual.jsonl",
    "polite.jsonl",
    "context.jsonl",
    "openers.csv"
);

/// These are only indexed.
pub static TOPICS: &[(&str, &[u8])] = corpus_files!(
    "topics/people.csv",
    "topics/daily.csv",
    "topics/leisure.csv",
    "topics/crisis.csv"
);

/// The dialogues that are the background of every tuned index.
pub fn dialogues() -> Result<Vec<Dialogue>> {
    read(CORPUS)
}

pub fn read(files: &[(&str, &[u8])]) -> Result<Vec<Dialogue>> {
    let (mut dialogues, options) = (
        Vec::new(),
        ReadOptions {
            published: true,
            ..Default::default()
        },
    );
    for (name, bytes) in files {
        corpus::read_bytes(name, bytes, &options, &mut |dialogue| {
            dialogues.push(dialogue);
            Ok(())
        })?;
    }
    Ok(dialogues)
}
