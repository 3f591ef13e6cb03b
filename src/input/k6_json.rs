//! What `k6 run --out json` writes: one measurement on each line.

use std::path::Path;

use serde::Deserialize;

use super::recording::{Format, Recording};
use super::request_table::{K6_DROPPED, K6_LATENCY, note_dropped};
use super::requests::{Ending, Request, Requests};
use super::stamp::Clock;
use super::text::{self, Text};
use crate::error::Result;
use crate::units::Time;

const FIX: &str = "use the file as `k6 run --out json` wrote it, or remove the line";

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    metric: String,
    data: Point,
}

#[derive(Deserialize)]
struct Point {
    time: Option<String>,
    value: Option<f64>,
    tags: Option<Tags>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tags {
    status: String,
    expected_response: String,
    error: String,
}

pub(super) fn is_one(start: &str) -> bool {
    serde_json::from_str::<Line>(start.lines().next().unwrap_or_default()).is_ok()
}

pub(super) fn read(path: &Path, text: Text) -> Result<Recording> {
    let (mut recording, mut clock, mut dropped) = (Recording::new(path, Format::K6), Clock::default(), 0.0);
    let mut requests = Requests { stamped_at_end: true, has_endings: true, ..Requests::default() };
    text::each_line(path, text, |line| {
        let Line { kind, metric, data } =
            serde_json::from_str(line).map_err(|_| ("this line is not a k6 measurement".into(), FIX))?;
        recording.rows += 1;
        match (kind.as_str(), metric.as_str()) {
            ("Point", K6_DROPPED) => dropped += data.value.unwrap_or(0.0),
            ("Point", K6_LATENCY) => {
                let seconds =
                    data.value.map(|ms| ms / 1e3).filter(|s| (0.0..Time::LONGEST.seconds()).contains(s));
                let (time, seconds) =
                    data.time.zip(seconds).ok_or(("this request lacks a time or a latency".into(), FIX))?;
                let tags = data.tags.unwrap_or_default();
                let ending =
                    Ending::of(tags.status.parse().ok(), tags.expected_response.parse().ok(), &tags.error);
                requests.push(Request::new(clock.read(&time)?, Some(seconds), ending))?;
            }
            _ => {}
        }
        Ok(())
    })?;
    note_dropped(&mut recording, dropped);
    Ok(requests.finish(recording))
}
