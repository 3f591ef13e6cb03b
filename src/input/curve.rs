//! A table of concurrency against throughput.

use std::path::Path;

use super::recording::{Choice, Data, Format, Part, Recording};
use super::series::Unit;
use super::table::{Table, plain, words};
use crate::error::Result;

const MAX_POINTS: usize = 2_000_000;
const CONCURRENCY: [&str; 10] = [
    "concurrency",
    "concurrent",
    "users",
    "vus",
    "threads",
    "clients",
    "connections",
    "workers",
    "n",
    "load",
];

/// The columns of concurrency and of throughput. With no header they are the only two, in that order.
pub(super) fn columns(table: &Table, has_time: bool) -> Option<[usize; 2]> {
    if table.header().is_empty() {
        return (table.width() == 2 && !has_time).then_some([0, 1]);
    }
    let find = |test: &dyn Fn(&str) -> bool| table.header().iter().position(|name| test(name));
    let is_rate = |name: &str| matches!(Unit::in_name(name), Some(Unit::Rate | Unit::PerMinute));
    let throughput = find(&|name| {
        is_rate(name) || plain(name).contains("throughput") || ["x", "tput"].contains(&&*plain(name))
    })?;
    let named =
        |word: &&str| find(&|name| words(name).iter().any(|own| own == word)).filter(|&at| at != throughput);
    let concurrency = CONCURRENCY.iter().find_map(named)?;
    // Users and a rate over time are a series, unless the names leave no doubt.
    (!has_time || plain(table.name(concurrency)) == "concurrency").then_some([concurrency, throughput])
}

pub(super) fn read(path: &Path, mut table: Table, columns: [usize; 2], choice: &Choice) -> Result<Recording> {
    let mut recording = Recording::new(path, Format::Curve);
    let unit = Unit::in_name(table.name(columns[1])).or(choice.unit);
    if unit.is_none() {
        recording.notes.push(
            "Throughput has no unit, and is taken as requests a second; see `--unit per-minute`.".into(),
        );
    }
    let seconds = if unit == Some(Unit::PerMinute) { 60.0 } else { 1.0 };
    let mut points = Vec::new();
    while table.advance()? {
        let (n, throughput) = (table.number(columns[0])?, table.number(columns[1])? / seconds);
        if (n, throughput) == (0.0, 0.0) {
            continue;
        } else if !(1.0..=1e6).contains(&n) || !(1e-6..=1e9).contains(&throughput) {
            return Err(table.error(
                "concurrency must be from 1 to a million, and throughput above 0 and at most 1e9 a second",
                "correct the row; for rates over time, add the header `time_s,rate`",
            ));
        } else if points.len() == MAX_POINTS {
            return Err(table.error(format!("the table has more than {MAX_POINTS} rows"), "use a part of it"));
        }
        points.push((n, throughput));
    }
    points.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    if points.chunk_by(|a, b| a.0 == b.0).count() < 3 {
        return Err(table.file_error(
            "a curve needs throughput at three or more levels of concurrency",
            "measure more levels",
        ));
    }
    recording.rows = table.rows();
    recording.parts.push(Part { name: "curve".into(), rows: table.rows(), data: Data::Curve(points) });
    Ok(recording)
}
