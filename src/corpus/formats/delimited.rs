//! Splits CSV and TSV into rows.
//!
//! A lenient CSV parser lets one stray quote swallow the rows after it. Here that is an error.

use super::{
    Format,
    columns::Columns,
    table::{HEADER_ROWS, TableReader},
};
use crate::corpus::text::{Lines, check_size};
use anyhow::{Context, Result, bail};

const SEPARATORS: [char; 4] = [',', '\t', ';', '|'];

fn first_lines(head: &str) -> impl Iterator<Item = &str> {
    head.split(['\n', '\r'])
        .filter(|line| !line.trim().is_empty())
        .take(HEADER_ROWS)
}

/// The separator that makes one of the first lines a header.
pub fn separator(head: &str, format: Option<Format>) -> Option<char> {
    first_lines(head).find_map(|line| {
        SEPARATORS.into_iter().find(|&separator| {
            let row = split(line.to_owned(), separator, &mut || Ok(None));
            row.is_ok_and(|row| Columns::recognise(&row, format).is_some())
        })
    })
}

/// The separator that most of the first lines have. A tab wins a tie, as prose has none.
pub fn commonest_separator(head: &str) -> char {
    let score = |&c: &char| {
        (
            first_lines(head).filter(|line| line.contains(c)).count(),
            c == '\t',
        )
    };
    SEPARATORS.into_iter().max_by_key(score).unwrap_or(',')
}

pub fn read(lines: &mut Lines, separator: char, mut table: TableReader) -> Result<()> {
    while let Some(line) = lines.read()? {
        let number = lines.number;
        split(line, separator, &mut || lines.read())
            .and_then(|row| table.check_width(&row).and_then(|()| table.push(&row)))
            .with_context(|| format!("line {number}"))?;
    }
    table.finish()
}

/// The cells of the row that starts with `line`. A quoted cell may go on in the `next` lines.
fn split(
    mut line: String,
    separator: char,
    next: &mut dyn FnMut() -> Result<Option<String>>,
) -> Result<Vec<String>> {
    let mut cells = Vec::new();
    let mut at = 0;
    loop {
        let rest = line[at..].trim_start_matches(' ');
        at = line.len() - rest.len();
        let cell = if rest.starts_with('"') {
            quoted(&mut line, &mut at, separator, next)?
        } else {
            None
        };
        let end = line[at..]
            .find(separator)
            .map_or(line.len(), |length| at + length);
        cells.push(cell.unwrap_or_else(|| line[at..end].to_owned()));
        check_size(cells.len() * size_of::<String>())?;
        if end == line.len() {
            return Ok(cells);
        }
        at = end + 1;
    }
}

/// Reads the cell whose opening quote is at `at`, and moves past its closing one. `None` if the
/// quotes are only part of the cell's text, as in `"네" 라고 했어요`.
fn quoted(
    line: &mut String,
    at: &mut usize,
    separator: char,
    next: &mut dyn FnMut() -> Result<Option<String>>,
) -> Result<Option<String>> {
    const UNCLOSED: &str =
        "a quote opens a cell and is not closed; close it, or write it as \"\" in a quoted cell";
    let (mut cell, mut from, mut one_line) = (String::new(), *at + 1, true);
    loop {
        let Some((text, rest)) = line[from..].split_once('"') else {
            cell.push_str(&line[from..]);
            cell.push('\n');
            check_size(cell.len()).context(UNCLOSED)?;
            *line = next()?.context(UNCLOSED)?;
            (from, one_line) = (0, false);
            continue;
        };
        cell.push_str(text);
        from = line.len() - rest.len();
        if rest.starts_with('"') {
            cell.push('"');
            from += 1;
        } else if rest
            .trim_start_matches(' ')
            .chars()
            .next()
            .is_none_or(|c| c == separator)
        {
            *at = from;
            return Ok(Some(cell));
        } else if one_line && !cell.contains(separator) {
            return Ok(None);
        } else {
            bail!(UNCLOSED);
        }
    }
}
