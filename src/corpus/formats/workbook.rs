//! Streams the sheets of an Excel workbook as rows.

use super::{Format, columns::ADVICE, table::TableReader};
use crate::corpus::{Skip, conversation::Collector, sources::Seekable};
use anyhow::{Context, Result, anyhow, ensure};
use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use std::panic::{AssertUnwindSafe, catch_unwind};

const MAX_COLUMNS: usize = 16_384;

pub fn read(
    file: u64,
    bytes: &mut dyn Seekable,
    format: Option<Format>,
    out: &mut dyn Collector,
) -> Result<()> {
    let mut workbook = guarded(|| Xlsx::new(bytes))?;
    let mut found = false;
    for (number, sheet) in (0..).zip(workbook.sheets_metadata().to_vec()) {
        let mut table = TableReader::new([file, number], format, out);
        if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
            read_sheet(&mut workbook, &sheet.name, &mut table)
                .with_context(|| format!("sheet {:?}", sheet.name))?;
        }
        if table.has_header() {
            found = true;
            table.finish()?;
        } else {
            out.skip(Skip::OtherSheet);
        }
    }
    ensure!(found, "no sheet has a known header. {ADVICE}");
    Ok(())
}

fn read_sheet(
    workbook: &mut Xlsx<&mut dyn Seekable>,
    name: &str,
    table: &mut TableReader,
) -> Result<()> {
    let mut cells = guarded(|| workbook.worksheet_cells_reader(name))?;
    let (mut row, mut number) = (Vec::new(), 0);
    loop {
        let cell = guarded(|| cells.next_cell())?;
        if cell
            .as_ref()
            .is_none_or(|cell| cell.get_position().0 != number)
        {
            table
                .push(&row)
                .with_context(|| format!("row {}", u64::from(number) + 1))?;
            row.clear();
        }
        let Some(cell) = cell else {
            return Ok(());
        };
        let column;
        (number, column) = cell.get_position();
        let (column, text) = (column as usize, shown(cell.get_value().clone().into()));
        ensure!(
            column < MAX_COLUMNS,
            "a cell lies beyond Excel's last column"
        );
        if !text.is_empty() {
            row.resize(row.len().max(column + 1), String::new());
            row[column] = text;
        }
    }
}

/// A cell's text, with dates and times spelt out and not as Excel's day count.
fn shown(value: Data) -> String {
    match value {
        Data::Error(_) => String::new(),
        // Excel's last day is 9999-12-31.
        Data::DateTime(time) if (0.0..2_958_466.0).contains(&time.as_f64()) => {
            let (year, month, day, hour, minute, ..) = time.to_ymd_hms_milli();
            let (date, clock) = (
                format!("{year}-{month:02}-{day:02}"),
                format!("{hour:02}:{minute:02}"),
            );
            match time.as_f64() {
                days if days < 1.0 => clock,
                days if days.fract() == 0.0 => date,
                _ => format!("{date} {clock}"),
            }
        }
        other => other.to_string(),
    }
}

/// calamine panics on some damaged files, such as one whose cell names a string that is not there.
fn guarded<T>(step: impl FnOnce() -> Result<T, XlsxError>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(step)).map_err(|_| anyhow!("invalid content"));
    result
        .and_then(|result| Ok(result?))
        .context("the workbook is damaged; save it again from Excel")
}
