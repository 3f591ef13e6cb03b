//! The answer to a Prometheus range query. The series of one metric are added up.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::recording::{Choice, Data, Format, Part, Recording};
use super::requests::Ending;
use super::series::{Point, Rates, Series, Unit};
use super::text::{Text, unreadable};
use crate::error::{Error, Result};

const FIX: &str = "save the answer of /api/v1/query_range, or what `k6 run --out json` writes";
const STATUS_LABELS: [&str; 5] =
    ["code", "status", "status_code", "response_code", "http_response_status_code"];

#[derive(Deserialize)]
struct Answer {
    error: Option<String>,
    data: Option<Matrix>,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    values: Vec<Sample>,
}

#[derive(Deserialize)]
#[serde(try_from = "(f64, serde_json::Value)")]
struct Sample(Point);

impl TryFrom<(f64, serde_json::Value)> for Sample {
    type Error = String;

    fn try_from((at, value): (f64, serde_json::Value)) -> Result<Sample, String> {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        match number.filter(|number| number.is_nan() || number.abs() <= 1e18) {
            Some(number) if (0.0..7e9).contains(&at) => {
                Ok(Sample(((at * 1e3).round() as i64 * 1_000_000, number)))
            }
            _ => Err(format!("[{at}, {value}] is not a time in seconds and a finite number")),
        }
    }
}

/// One series of a metric.
struct Member {
    rates: Rates,
    rows: usize,
    ending: Option<Ending>,
    /// The upper edge, for a histogram's bucket.
    edge: Option<f64>,
}

pub(super) fn read(path: &Path, text: Text, is_bare_list: bool, choice: &Choice) -> Result<Recording> {
    let malformed = |error: serde_json::Error| {
        if error.is_io() {
            return unreadable(path, &error);
        }
        Error::in_file(
            path,
            Some(error.line().max(1) as u64),
            format!("this is not a range query's answer: {error}"),
            FIX,
        )
    };
    let entries: Vec<Entry> = if is_bare_list {
        serde_json::from_reader(text).map_err(malformed)?
    } else {
        let Answer { error, data } = serde_json::from_reader(text).map_err(malformed)?;
        let cause = error
            .map_or("this JSON has no `data.result`".into(), |error| format!("the query failed: {error}"));
        data.ok_or_else(|| Error::in_file(path, None, cause, FIX))?.result
    };
    let (mut recording, mut metrics) =
        (Recording::new(path, Format::Prometheus), BTreeMap::<String, Vec<Member>>::new());
    for Entry { mut metric, values } in entries {
        let name = metric.remove("__name__").unwrap_or("the query".into());
        let labels: Vec<String> = metric.iter().map(|(label, value)| format!("{label}={value}")).collect();
        let rows = values.len();
        recording.rows += rows;
        let points: Vec<Point> =
            values.into_iter().map(|sample| sample.0).filter(|(_, value)| !value.is_nan()).collect();
        let full_name =
            if labels.is_empty() { name.clone() } else { format!("{name}{{{}}}", labels.join(",")) };
        if points.len() < 2 || name.ends_with("_sum") || metric.contains_key("quantile") {
            recording.notes.push(format!("Left out: `{full_name}`, which gives no rate of requests."));
            continue;
        }
        let is_counter = ["_total", "_count", "_bucket"].iter().any(|suffix| name.ends_with(suffix));
        let unit =
            if is_counter { Some(Unit::Counter) } else { Unit::in_name(&name.replace(":rate", ":rate ")) };
        let series = Series { name: full_name, missing: rows - points.len(), points, unit };
        let status = STATUS_LABELS
            .iter()
            .find_map(|label| metric.get(*label)?.to_lowercase().replace('x', "0").parse().ok());
        let member = Member {
            rates: series.rates(path, choice.unit, &mut recording.notes)?,
            rows,
            ending: status.filter(|&status| status >= 100).map(|status| Ending::of(Some(status), None, "")),
            edge: metric.get("le").and_then(|edge| edge.parse().ok()).filter(|edge| *edge >= 0.0),
        };
        metrics.entry(name).or_default().push(member);
    }
    for (name, members) in metrics {
        let Some(mut rates) = sum(&members) else {
            return Err(Error::in_file(
                path,
                None,
                format!("`{name}` lacks its `+Inf` bucket"),
                "query every bucket",
            ));
        };
        if name.ends_with("_seconds_bucket") {
            rates.percentiles = [0.5, 0.99].map(|share| quantile(&members, share));
        }
        let rows = members.iter().map(|member| member.rows).sum();
        recording.parts.push(Part { name, rows, data: Data::Rates(rates) });
    }
    Ok(recording)
}

/// What a series adds to the total. One that covers a part of the time adds only for that part.
fn weight(member: &Member) -> f64 {
    member.rates.mean * member.rates.span()
}

fn sum(members: &[Member]) -> Option<Rates> {
    // A histogram's last bucket holds all the others.
    let members: Vec<&Member> =
        members.iter().filter(|member| member.edge.is_none_or(f64::is_infinite)).collect();
    let end = members.iter().map(|member| member.rates.end).max()?;
    let mut changes: BTreeMap<i64, f64> = BTreeMap::new();
    let mut by_ending: BTreeMap<Ending, f64> = BTreeMap::new();
    for member in &members {
        let (rates, mut last) = (&member.rates, 0.0);
        for &(at, rate) in &rates.steps {
            *changes.entry(at).or_default() += rate - std::mem::replace(&mut last, rate);
        }
        if rates.end < end {
            let step = (rates.end - rates.steps[0].0) / rates.steps.len() as i64;
            let stop = if rates.steps[rates.steps.len() - 1].0 < rates.end {
                rates.end
            } else {
                rates.end.saturating_add(step)
            };
            *changes.entry(stop.min(end)).or_default() -= last;
        }
        member.ending.into_iter().for_each(|ending| *by_ending.entry(ending).or_default() += weight(member));
    }
    let running = changes.into_iter().scan(0.0, |rate: &mut f64, (at, change)| {
        *rate += change;
        Some((at, if rate.abs() < 1e-9 { 0.0 } else { *rate }))
    });
    let total: f64 = members.iter().map(|member| weight(member)).sum();
    let has_endings = !by_ending.is_empty() && total > 0.0;
    let failures = by_ending.into_iter().filter(|(ending, _)| *ending != Ending::Success);
    let rates = Rates {
        steps: running.collect(),
        end,
        requests: members.iter().map(|member| member.rates.requests).sum(),
        failures: has_endings.then(|| failures.map(|(ending, weight)| (ending, weight / total)).collect()),
        ..Rates::default()
    };
    Some(Rates { mean: total / rates.span(), ..rates })
}

/// Linear within its bucket, as `histogram_quantile` has it. None if it lies past the last edge.
fn quantile(members: &[Member], share: f64) -> Option<f64> {
    let mut buckets: Vec<(f64, f64)> =
        members.iter().filter_map(|member| Some((member.edge?, weight(member)))).collect();
    buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
    let merged =
        buckets.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|bucket| bucket.1).sum()));
    let buckets: Vec<(f64, f64)> = [(0.0, 0.0)].into_iter().chain(merged).collect();
    let rank = buckets.last()?.1 * share;
    let pair = buckets.windows(2).find(|pair| pair[1].1 >= rank)?;
    let seconds = pair[0].0 + (pair[1].0 - pair[0].0) * (rank - pair[0].1) / (pair[1].1 - pair[0].1);
    (0.0..1e9).contains(&seconds).then_some(seconds)
}
