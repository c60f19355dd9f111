//! Writes the paper's U-R and UR*-R examples, and counts them as its Table 3 does.

use super::examples::{self, Example};
use crate::{
    dialogue::{Dialogue, prompt::Prompt},
    model::Embedder,
    retrieval::Mining,
    storage,
    train::settings::ExampleSettings,
};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::{fmt, path::Path};

const STATISTICS: &str = "statistics.json";
pub const FILES: &[&str] = &[STATISTICS, "train.jsonl", "test.jsonl"];

/// The examples of one side of the split.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    dialogues: usize,
    without_reference: usize,
    with_reference: usize,
    /// Why those without a reference have none.
    not_similar: usize,
    other_length: usize,
    other_type: usize,
}

#[derive(Serialize)]
pub struct Statistics {
    format_version: u32,
    train: Counts,
    test: Counts,
}

pub fn prepare(
    dialogues: &[Dialogue],
    settings: &ExampleSettings,
    embedder: &dyn Embedder,
    folder: &Path,
) -> Result<Statistics> {
    let split = settings.split.split(dialogues);
    let history_turns = settings
        .history_turns
        .map_or(crate::dialogue::HISTORY_TURNS, usize::from);
    let [mut train, mut test] =
        [&split.training, &split.held_out].map(|side| examples::collect(side, history_turns));
    examples::mine(&mut train, &mut test, settings.mining_threshold, embedder)?;
    let statistics = Statistics {
        format_version: 1,
        train: write(&train, split.training.len(), &folder.join("train.jsonl"))?,
        test: write(&test, split.held_out.len(), &folder.join("test.jsonl"))?,
    };
    storage::write_json(&folder.join(STATISTICS), &statistics)?;
    Ok(statistics)
}

fn write(examples: &[Example], dialogues: usize, path: &Path) -> Result<Counts> {
    storage::write_with(path, |file| {
        examples.iter().try_for_each(|&Example { pair, mined, .. }| {
            let reference = mined.kept();
            let input = Prompt { style: pair.style, history: pair.history, reference }.render("");
            let kind = if reference.is_some() { "UR*-R" } else { "U-R" };
            Ok(writeln!(file, "{}", json!({"type": kind, "input": input, "reference": reference, "output": pair.reply}))?)
        })
    })?;
    let count = |outcome| {
        examples
            .iter()
            .filter(|example| example.mined == outcome)
            .count()
    };
    let [not_similar, other_length, other_type] =
        [Mining::NotSimilar, Mining::OtherLength, Mining::OtherType].map(count);
    let without_reference = not_similar + other_length + other_type;
    Ok(Counts {
        dialogues,
        without_reference,
        with_reference: examples.len() - without_reference,
        not_similar,
        other_length,
        other_type,
    })
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{:<6}{:>10}{:>10}{:>10}{:>8}",
            "", "U-R", "UR*-R", "all", "mined"
        )?;
        let [train, test] =
            [self.train, self.test].map(|side| [side.without_reference, side.with_reference]);
        for (name, [plain, mined]) in [
            ("train", train),
            ("test", test),
            ("all", [train[0] + test[0], train[1] + test[1]]),
        ] {
            let share = 100.0 * mined as f64 / (plain + mined).max(1) as f64;
            writeln!(
                f,
                "{name:<6}{plain:>10}{mined:>10}{:>10}{share:>7.1}%",
                plain + mined
            )?;
        }
        let Counts {
            not_similar,
            other_length,
            other_type,
            ..
        } = self.train;
        write!(
            f,
            "Training replies left without a reference: {not_similar} by similarity, {other_length} by length, {other_type} by sentence type."
        )
    }
}
