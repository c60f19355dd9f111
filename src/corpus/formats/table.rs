//! Turns the rows of a pair or turn table, from CSV or a workbook, into conversations.

use super::{
    Format,
    columns::{self, Columns, Layout},
    room::{self, Room},
};
use crate::{
    corpus::{
        Skip,
        conversation::{Collector, Conversation, Labels},
        sentences::SentenceRow,
        text::clean,
    },
    dialogue::normalise,
};
use anyhow::{Context, Result, bail, ensure};
use std::hash::Hash;

/// The header is among this many rows at the top, not counting empty ones.
pub const HEADER_ROWS: usize = 30;

pub struct TableReader<'a> {
    /// The file and the sheet, within which a dialogue id means one dialogue.
    place: [u64; 2],
    format: Option<Format>,
    columns: Option<Columns>,
    rows_above: usize,
    /// In cells, of the header or else of the first row.
    width: Option<usize>,
    current: Conversation,
    room: Room,
    out: &'a mut dyn Collector,
}

impl<'a> TableReader<'a> {
    pub fn new(place: [u64; 2], format: Option<Format>, out: &'a mut dyn Collector) -> Self {
        let (current, room) = (Conversation::new(Labels::Names), Room::new());
        Self {
            place,
            format,
            columns: None,
            rows_above: 0,
            width: None,
            current,
            room,
            out,
        }
    }

    pub fn headless(file: u64, format: Option<Format>, out: &'a mut dyn Collector) -> Self {
        Self {
            columns: Some(Columns::positional(format)),
            ..Self::new([file, 0], format, out)
        }
    }

    pub fn has_header(&self) -> bool {
        self.columns.is_some()
    }

    /// Refuses a row of CSV that an unquoted separator has cut into too many cells.
    pub fn check_width(&self, row: &[String]) -> Result<()> {
        let used = row
            .iter()
            .rposition(|cell| !cell.trim().is_empty())
            .map_or(0, |at| at + 1);
        match self.width {
            Some(width) if used > width => bail!(
                "the row has {used} cells and the table has {width} columns; put quotes around \
                 text that holds the separator"
            ),
            _ => Ok(()),
        }
    }

    pub fn push(&mut self, row: &[String]) -> Result<()> {
        if row.iter().all(|cell| cell.trim().is_empty()) {
            return Ok(());
        }
        let Some(columns) = &self.columns else {
            return self.find_header(row);
        };
        self.width.get_or_insert(row.len());
        // Files that were joined repeat their header.
        if columns.header == row {
            return Ok(());
        }
        let cell = |at: usize| row.get(at).map_or("", |cell| cell.trim());
        let optional = |column: Option<usize>| {
            column
                .map(|at| cell(at).to_owned())
                .filter(|text| !text.is_empty())
        };
        let style = optional(columns.style);
        let customer = optional(columns.customer);
        match columns.layout {
            Layout::Pairs { question, .. } if cell(question).is_empty() => {
                self.out.skip(Skip::IncompleteRow)
            }
            Layout::Pairs { question, answer } if cell(answer).is_empty() => {
                self.out.keep_unanswered(cell(question))?
            }
            Layout::Pairs { question, answer } => {
                let mut exchange = Conversation::exchange(cell(question), cell(answer));
                exchange.style = style;
                exchange.customer = customer;
                self.out.keep(exchange)?;
            }
            Layout::Sentences => {
                let named = |name: &str| {
                    columns::position(&columns.header, name).map(|at| cell(at).to_owned())
                };
                self.out.keep_sentences(SentenceRow::parse(named)?)?;
            }
            Layout::Timed { text, .. } if cell(text).is_empty() => {
                self.out.skip(Skip::BlankMessage);
            }
            Layout::Turns {
                thread,
                speaker,
                text,
            } => {
                self.turn(thread.map_or("", cell), cell(speaker), cell(text), style)?;
                self.current.customer = self.current.customer.take().or(customer);
            }
            Layout::Timed {
                time,
                speaker,
                text,
            } => {
                let (time, speaker) = (cell(time), cell(speaker));
                let text = clean(cell(text), || self.out.skip(Skip::DamagedCharacter));
                if speaker.is_empty() || room::is_notice(&text) {
                    self.room.notice(&text, self.out);
                } else {
                    let minute = room::minute(time).with_context(|| {
                        format!("the time {time:?} is not like 2024-03-01 13:01; write it so, or add a dialogue_id column")
                    })?;
                    self.room.say(minute, speaker, &text, self.out)?;
                    self.room.set_style(style);
                }
            }
        }
        Ok(())
    }

    fn find_header(&mut self, row: &[String]) -> Result<()> {
        self.rows_above += 1;
        if self.rows_above <= HEADER_ROWS
            && let Some(columns) = Columns::recognise(row, self.format)
        {
            if let Some(name) = columns.repeated() {
                bail!("two columns are named {name:?}; rename the one that should not be read");
            }
            self.width = Some(row.len());
            self.columns = Some(columns);
        }
        Ok(())
    }

    /// An empty `id` is that of the row above, as in merged cells.
    fn turn(&mut self, id: &str, speaker: &str, text: &str, style: Option<String>) -> Result<()> {
        let mut thread = self.current.thread;
        if !id.is_empty() {
            let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
            (self.place, normalise(id)).hash(&mut hasher);
            thread = Some(hasher.digest128());
        }
        if thread != self.current.thread || self.current.is_full() {
            self.current.finish(self.out)?;
            self.current.thread = thread;
        }
        self.current.style = self.current.style.take().or(style);
        if text.is_empty() {
            self.out.skip(Skip::BlankMessage);
        } else {
            ensure!(!speaker.is_empty(), "the message has no speaker");
            self.current.push(speaker, text);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        ensure!(
            self.has_header(),
            "line 1: a quote above the header is not closed"
        );
        self.current.finish(self.out)?;
        self.room.finish(self.out)
    }
}
