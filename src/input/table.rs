//! Rows of a delimited file as a stream. The separator, the header and any title are found by looking.

use std::path::{Path, PathBuf};

use csv::{ReaderBuilder, StringRecord, Trim};

use super::number::DecimalMark;
use super::text::{self, Text};
use crate::error::{Error, Result};

/// The comma comes last: the others are chosen because cells hold commas.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];
/// Stands for no separator at all.
const ONE_COLUMN: u8 = 0x1f;
const SNIFFED_ROWS: usize = 2_000;
const MAX_TITLE_ROWS: usize = 20;

pub(crate) struct Table {
    path: PathBuf,
    reader: csv::Reader<Text>,
    row: StringRecord,
    /// As written; empty if the file has none.
    header: Vec<String>,
    width: usize,
    mark: DecimalMark,
    /// The first rows, for readers that must look before they start.
    pub(crate) sample: Vec<StringRecord>,
}

/// A column's name without case, spaces or punctuation.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn reader<R: std::io::Read>(separator: u8, text: R) -> csv::Reader<R> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::None)
        .from_reader(text)
}

/// A cell without padding, or the quotes that padding has hidden from the CSV reader.
fn trimmed(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).map_or(cell, str::trim)
}

fn is_content(row: &StringRecord) -> bool {
    let first = row.get(0).unwrap_or_default().trim_start();
    !first.starts_with('#') && !first.starts_with("sep=") && row.iter().any(|cell| !trimmed(cell).is_empty())
}

fn starts_like_a_number(cell: &str) -> bool {
    trimmed(cell).trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit())
}

/// The commonest number of cells, and the share of rows that have it.
fn usual_width(rows: &[StringRecord]) -> (usize, f64) {
    let mut widths: Vec<usize> = rows.iter().map(StringRecord::len).collect();
    widths.sort_unstable();
    let commonest = widths.chunk_by(usize::eq).max_by_key(|same| same.len());
    commonest.map_or((0, 0.0), |same| (same[0], same.len() as f64 / rows.len() as f64))
}

impl Table {
    /// `is_known` says whether a `plain` name is one that the caller looks for, which marks the header.
    pub(crate) fn open(path: &Path, text: Text, is_known: &dyn Fn(&str) -> bool) -> Result<Table> {
        let (start, text) = text::peek(text).map_err(|error| text::unreadable(path, &error))?;
        let rows_by = |separator| -> Vec<StringRecord> {
            reader(separator, &start[..])
                .into_records()
                .flatten()
                .filter(is_content)
                .take(SNIFFED_ROWS)
                .collect()
        };
        let header_of = |rows: &[StringRecord], width: usize| {
            let is_header = |row: &StringRecord| {
                let filled = row.iter().filter(|cell| !trimmed(cell).is_empty()).count();
                (filled > 1 || row.len() >= width) && row.iter().any(|cell| is_known(&plain(cell)))
            };
            rows.iter().take(MAX_TITLE_ROWS).position(is_header)
        };
        // Under a header of one name, a comma is a decimal mark.
        let lone = rows_by(ONE_COLUMN);
        let is_lone_name = |at: usize| !lone[at][0].contains(SEPARATORS.map(char::from));
        let has_lone_name = header_of(&lone, 1).is_some_and(is_lone_name);
        let fits = |&separator: &u8| {
            let rows = rows_by(separator);
            let (width, share) = usual_width(&rows);
            width > 1 && share >= 0.5 && (!has_lone_name || header_of(&rows, width).is_some())
        };
        let separator = SEPARATORS.into_iter().find(fits).unwrap_or(ONE_COLUMN);
        let mut sample = rows_by(separator);
        let width = usual_width(&sample).0;
        let is_data = |row: &StringRecord| row.len() >= width && row.iter().any(starts_like_a_number);
        let first_data = sample.iter().take(MAX_TITLE_ROWS).position(is_data).unwrap_or(1);
        let header_at =
            header_of(&sample, width).or(first_data.checked_sub(1)).filter(|_| !sample.is_empty());
        let above: Vec<StringRecord> = sample.drain(..header_at.map_or(0, |at| at + 1)).collect();
        // A single cell above several columns is a title.
        let header = above.last().filter(|row| row.len() > 1 || width <= 1);
        let header: Vec<String> = header.into_iter().flatten().map(|name| trimmed(name).into()).collect();
        let mut table = Table {
            path: path.into(),
            reader: reader(separator, text),
            row: StringRecord::new(),
            width: if header.is_empty() { width } else { header.len() },
            header: Vec::new(),
            mark: DecimalMark::of(sample.iter().flatten().map(trimmed)),
            sample,
        };
        for _ in &above {
            table.next_content()?;
        }
        table.header = header;
        Ok(table)
    }

    pub(crate) fn header(&self) -> &[String] {
        &self.header
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// The column with the first of these `plain` names that is present.
    pub(crate) fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|wanted| self.header.iter().position(|name| plain(name) == *wanted))
    }

    fn next_content(&mut self) -> Result<bool> {
        while self.reader.read_record(&mut self.row).map_err(|error| text::unreadable(&self.path, &error))? {
            if is_content(&self.row) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the next row of data. A repeated header, as when one file is appended to another, is passed over.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        while self.next_content()? {
            if self.row.iter().skip(self.width).any(|cell| !trimmed(cell).is_empty()) {
                let cause =
                    format!("this row has {} cells where the table has {}", self.row.len(), self.width);
                return Err(self.error(cause, "put quotes round any cell that holds the separator"));
            }
            if !self.row.iter().map(trimmed).eq(&self.header) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn cell(&self, column: usize) -> &str {
        trimmed(self.row.get(column).unwrap_or_default())
    }

    pub(crate) fn number(&self, column: usize) -> Result<f64> {
        self.mark
            .parse(self.cell(column))
            .map_err(|cause| self.error(cause, "write a plain number, such as 1234.5"))
    }

    /// A mistake in the current row.
    pub(crate) fn error(&self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        // The reader's position is past the row, whereas the row's own would be before any blank lines.
        let line = self.row.position().map(|start| (self.reader.position().line() - 1).max(start.line()));
        Error::in_file(&self.path, line, cause, fix)
    }
}
