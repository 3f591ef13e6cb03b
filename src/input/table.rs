//! Rows of a delimited file as a stream.

mod shape;

use std::path::{Path, PathBuf};

use csv::{ReaderBuilder, StringRecord, Trim};

use super::text::{self, Text};
use crate::error::{Error, Result};
use crate::units::DecimalMark;
use shape::Shape;

const MAX_COLUMNS: usize = 2_000;

pub(crate) struct Table {
    path: PathBuf,
    reader: csv::Reader<Text>,
    separator: u8,
    row: StringRecord,
    /// As written; empty if the file has none.
    header: Vec<String>,
    width: usize,
    /// For each column.
    marks: Vec<DecimalMark>,
    rows: usize,
    after_header: bool,
    /// The first rows, for readers that must look before they start.
    sample: Vec<StringRecord>,
}

/// A column's name without case, spaces or punctuation.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The words of a name, in lower case: `RequestCount` and `request_count` have the same two.
pub(crate) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((after_lower && c.is_uppercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
        after_lower = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// How exporters and spreadsheets write a value that is not there.
pub(crate) fn is_missing(cell: &str) -> bool {
    ["", "-", "null", "n/a", "#n/a", "na", "nan", "none", "undefined"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word))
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
    // `#DIV/0!` and `#N/A` are a spreadsheet's broken values, and `#1` may be a name.
    let is_comment = first.strip_prefix('#').is_some_and(|rest| {
        let is_broken = rest.starts_with(char::is_uppercase) && !rest.contains(' ');
        rest.starts_with([' ', '#']) || row.len() == 1 && !is_broken
    });
    !is_comment && !first.starts_with("sep=") && row.iter().any(|cell| !trimmed(cell).is_empty())
}

impl Table {
    /// `is_known` says whether a `plain` name is one that the caller looks for, which marks the header.
    pub(crate) fn open(path: &Path, text: Text, is_known: &dyn Fn(&str) -> bool) -> Result<Table> {
        let (start, text) = text::peek(text).map_err(|error| text::unreadable(path, &error))?;
        let Shape { separator, header, rows_above, sample, marks } = Shape::of(start, is_known);
        let width = marks.len();
        if width > MAX_COLUMNS {
            let cause = format!("the file has more than {MAX_COLUMNS} columns");
            return Err(Error::in_file(path, None, cause, "keep only the ones that matter"));
        }
        let mut table = Table {
            path: path.into(),
            reader: reader(separator, text),
            separator,
            row: StringRecord::new(),
            width,
            header,
            marks,
            rows: 0,
            after_header: false,
            sample,
        };
        for _ in 0..rows_above {
            table.next_content()?;
        }
        Ok(table)
    }

    pub(crate) fn header(&self) -> &[String] {
        &self.header
    }

    /// Names the columns of a file that has no header.
    pub(crate) fn assume_header(&mut self, names: &str) {
        self.header = names.split(',').take(self.width).map(String::from).collect();
    }

    /// A column's name; empty if it has none.
    pub(crate) fn name(&self, column: usize) -> &str {
        self.header.get(column).map_or("", String::as_str)
    }

    /// A column's first cells.
    pub(crate) fn sampled(&self, column: usize) -> impl Iterator<Item = &str> {
        self.sample.iter().map(move |row| trimmed(row.get(column).unwrap_or_default()))
    }

    /// How many rows of data have been read.
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// Whether the header was repeated just above this row.
    pub(crate) fn follows_header(&self) -> bool {
        self.after_header
    }

    /// Says that a column holds whole numbers, so that `1.234` and `1,234` there have grouped digits.
    pub(crate) fn expect_whole(&mut self, column: usize) {
        self.marks[column] = DecimalMark::of_whole(self.sampled(column).collect()).or(self.marks[column]);
    }

    pub(crate) fn mark(&self, column: usize) -> DecimalMark {
        self.marks.get(column).copied().unwrap_or_default()
    }

    pub(crate) fn is_comma_separated(&self) -> bool {
        self.separator == b','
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
        self.after_header = false;
        while self.next_content()? {
            if self.row.iter().skip(self.width).any(|cell| !trimmed(cell).is_empty()) {
                let cause =
                    format!("this row has {} cells where the table has {}", self.row.len(), self.width);
                return Err(self.error(cause, "put quotes round any cell that holds the separator"));
            }
            // An appended file brings its byte-order mark with it.
            if !self.row.iter().map(|cell| trimmed(cell.trim_start_matches('\u{feff}'))).eq(&self.header) {
                self.rows += 1;
                return Ok(true);
            }
            self.after_header = true;
        }
        Ok(false)
    }

    pub(crate) fn cell(&self, column: usize) -> &str {
        trimmed(self.row.get(column).unwrap_or_default())
    }

    pub(crate) fn number(&self, column: usize) -> Result<f64> {
        self.mark(column)
            .parse(self.cell(column))
            .map_err(|cause| self.error_in(column, cause, "write a plain number, such as 1234.5"))
    }

    /// A mistake in one cell of the current row.
    pub(crate) fn error_in(&self, column: usize, cause: String, fix: &str) -> Error {
        let name = match self.name(column) {
            "" => format!("column {}", column + 1),
            name => format!("column `{name}`"),
        };
        match self.cell(column) {
            "" => self.error(format!("this row has nothing in {name}"), "complete the row, or remove it"),
            _ => self.error(format!("in {name}, {cause}"), fix),
        }
    }

    /// A mistake in the table as a whole.
    pub(crate) fn file_error(&self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        Error::in_file(&self.path, None, cause, fix)
    }

    /// A mistake in the current row.
    pub(crate) fn error(&self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        // The reader's position is past the row, whereas the row's own would be before any blank lines.
        let line = self.row.position().map(|start| (self.reader.position().line() - 1).max(start.line()));
        Error::in_file(&self.path, line, cause, fix)
    }
}
