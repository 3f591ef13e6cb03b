//! Files of arrival times, of rates over time, and of sampled durations.

use std::path::Path;

use super::table::Table;
use super::text;
use crate::error::{Error, Result};
use crate::model::Trace;
use crate::units::Time;

/// Times and samples that are held in memory.
pub(crate) const MAX_ROWS: usize = 20_000_000;

const RATES: [&str; 3] = ["ratepers", "rate", "rps"];

/// Seconds per unit, from the end of a column's name: `latency_ms`, `Time (s)`.
pub(crate) fn unit_of(name: &str) -> Option<f64> {
    let mut words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    Time::parse(&format!("1{}", words.next_back()?)).ok().map(Time::seconds)
}

fn duration(table: &Table, column: usize, rows: usize) -> Result<Time> {
    if rows >= MAX_ROWS {
        return Err(table.error(format!("the file has more than {MAX_ROWS} rows"), "use a part of it"));
    }
    let cell = table.cell(column);
    match table.header().get(column).and_then(|name| unit_of(name)) {
        Some(unit) if !cell.ends_with(char::is_alphabetic) => {
            let seconds = table.number(column)? * unit;
            let in_range = (0.0..=Time::LONGEST.seconds()).contains(&seconds);
            let out_of_range =
                || table.error(format!("`{cell}` is out of range"), "times lie between 0 and 100 years");
            in_range.then(|| Time::from_seconds(seconds)).ok_or_else(out_of_range)
        }
        _ => Time::parse(cell).map_err(|cause| {
            table.error(
                cause,
                "end the column's name with its unit, as in `time_s` or `latency_ms`, or write `80ms`",
            )
        }),
    }
}

fn empty(path: &Path) -> Error {
    Error::in_file(path, None, "the file has no rows of data", "give it a header and at least one row")
}

pub(crate) fn read_trace(path: &Path) -> Result<Trace> {
    let mut table = Table::open(path, text::open(path)?, &|name| name.starts_with("time"))?;
    let (time, rate) = (table.column(&["times", "timems", "time"]).unwrap_or(0), table.column(&RATES));
    let (mut times, mut rates) = (Vec::new(), Vec::new());
    while table.advance()? {
        let at = duration(&table, time, times.len() + rates.len())?;
        match rate.map(|column| table.number(column)).transpose()? {
            None => times.push(at),
            Some(rate @ 0.0..=1e9) => rates.push((at, rate)),
            Some(rate) => {
                return Err(table.error(format!("{rate} is not a possible rate"), "use 0 to 1e9 a second"));
            }
        }
    }
    times.sort_unstable();
    rates.sort_by_key(|(at, _)| *at);
    match (times.is_empty(), rates.is_empty()) {
        (true, true) => Err(empty(path)),
        (true, false) => Ok(Trace::Rates(rates)),
        _ => Ok(Trace::Times(times)),
    }
}

/// The file's one column, or the one that holds durations.
pub(crate) fn read_samples(path: &Path) -> Result<Vec<Time>> {
    const WORDS: [&str; 5] = ["service", "latency", "duration", "elapsed", "response"];
    let is_duration = |name: &str| WORDS.iter().any(|word| name.contains(word));
    let mut table =
        Table::open(path, text::open(path)?, &|name| is_duration(name) || name.starts_with("time"))?;
    let named = table.header().iter().position(|name| is_duration(&name.to_lowercase()));
    let Some(column) = named.or((table.width() <= 1).then_some(0)) else {
        let fix = "keep one column, or name the right one `latency_ms` or `service_time_s`";
        return Err(Error::in_file(path, None, "it is not clear which column holds the samples", fix));
    };
    let mut samples = Vec::new();
    while table.advance()? {
        samples.push(duration(&table, column, samples.len())?);
    }
    if samples.is_empty() { Err(empty(path)) } else { Ok(samples) }
}
