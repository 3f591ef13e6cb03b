//! Reading `[sweep]`, and the grid of points that it spans.

use super::overrides::KeyPath;
use crate::error::Result;
use crate::machine::{self, Gauge};
use crate::metrics::timeline::MAX_TIMELINE_ROWS;
use crate::model::Model;
use crate::settings::{Node, Value};
use crate::words::amount;

const MAX_POINTS: usize = 10_000;
/// Rows of `runs.csv`.
pub(crate) const MAX_JOBS: u64 = 1_000_000;

const POINTS_BETWEEN_LOOKS: u64 = 16;
/// Less growth than this, in bytes, may be another thread's doing.
const NOISE: u64 = 64 << 20;

/// One swept key.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// The path, as written.
    pub(crate) name: String,
    pub(super) path: KeyPath,
    pub(super) values: Vec<Node>,
}

impl Axis {
    pub(crate) fn labels(&self) -> Vec<String> {
        self.values.iter().map(Node::label).collect()
    }
}

/// A path without quotes is a nest of tables to TOML. This makes it one key again.
pub(super) fn flatten(sweep: &mut Node) {
    let Value::Table(entries) = &mut sweep.value else { return };
    for mut entry in std::mem::take(entries) {
        flatten(&mut entry);
        let joined = |inner: &Node| Node { key: format!("{}.{}", entry.key, inner.key), ..inner.clone() };
        if entry.is_table() {
            entries.extend(entry.entries().iter().map(joined))
        } else {
            entries.push(entry)
        }
    }
}

pub(super) fn read(document: &Node) -> Result<Vec<Axis>> {
    let Some(mut sweep) = document.get("sweep").filter(|sweep| !sweep.is_off()).cloned() else {
        return Ok(Vec::new());
    };
    let example = "write \"clients.web.rate\" = [\"100/s\", \"200/s\"] under [sweep]";
    if !sweep.is_table() {
        return Err(sweep.error("a table is needed here", example));
    }
    flatten(&mut sweep);
    let (mut axes, mut points) = (Vec::<Axis>::new(), 1usize);
    for entry in sweep.entries() {
        let path = KeyPath::parse(&entry.key, &entry.key_at)?;
        if matches!(path.keys[0].as_str(), "sweep" | "files" | "format" | "expect") {
            return Err(entry
                .key_at
                .error(format!("`{}` cannot be swept", path.keys[0]), "remove this line"));
        }
        if axes.iter().any(|earlier| earlier.path.keys.starts_with(&path.keys)) {
            return Err(entry
                .key_at
                .error("this would overwrite an earlier line of the sweep", "put it first, or remove it"));
        }
        if !matches!(entry.value, Value::List(_)) {
            return Err(entry.error("a list of values is needed", example));
        }
        let values = entry.some_items()?;
        points = points.saturating_mul(values.len());
        if points > MAX_POINTS {
            return Err(entry.error(
                format!("the sweep has more than {} points", amount(MAX_POINTS as f64)),
                "list fewer values",
            ));
        }
        if let Some(again) = (1..values.len()).find(|&later| values[..later].contains(&values[later])) {
            return Err(values[again].error("this value is listed twice", "keep one"));
        }
        axes.push(Axis { name: entry.key.clone(), path, values: values.to_vec() });
    }
    Ok(axes)
}

/// Every combination, with the last axis changing fastest.
pub(super) fn grid(axes: &[Axis]) -> Vec<Vec<&Node>> {
    axes.iter().fold(vec![Vec::new()], |grid, axis| {
        grid.iter()
            .flat_map(|choice| axis.values.iter().map(|value| [&choice[..], &[value]].concat()))
            .collect()
    })
}

/// What the points that have been read add up to, so that a sweep that is too large is refused early.
pub(super) struct Size {
    points: u64,
    read: u64,
    runs: u64,
    rows: u64,
    gauge: Option<Gauge>,
}

impl Size {
    pub(super) fn new(points: usize) -> Size {
        Size { points: points as u64, read: 0, runs: 0, rows: 0, gauge: None }
    }

    /// A refusal takes the points still to come to be like those so far.
    pub(super) fn add(&mut self, model: &Model, written: &Node) -> Result<()> {
        let policies = model.compared.len() as u64;
        self.read += 1;
        self.runs += policies * u64::from(model.runs);
        self.rows += policies * (model.buckets() * model.servers.len()) as u64;
        let (read, points) = (self.read, self.points);
        let refuse = |key: &str, cause: String, fix: &str| {
            Err(written
                .deepest(&[if written.get(key).is_some() { key } else { "sweep" }])
                .key_at
                .error(cause, fix))
        };
        for (key, count, what, limit, fix) in [
            ("runs", self.runs, "runs in all", MAX_JOBS, "lower `runs`, or sweep fewer values"),
            (
                "bucket",
                self.rows,
                "timeline rows",
                MAX_TIMELINE_ROWS,
                "widen `bucket`, or sweep fewer values",
            ),
        ] {
            if count > limit {
                let (about, count) =
                    (if read < points { "about " } else { "" }, amount((count * points / read) as f64));
                return refuse(
                    key,
                    format!("this makes {about}{count} {what}, past the limit of {}", amount(limit as f64)),
                    fix,
                );
            }
        }
        if read.is_multiple_of(POINTS_BETWEEN_LOOKS) {
            let grown = self.gauge.get_or_insert_with(Gauge::start).grown();
            if let Some(shortage) =
                (grown > NOISE).then(|| machine::shortage(grown * (points - read) / read)).flatten()
            {
                return refuse(
                    "sweep",
                    format!("the sweep would need {shortage}"),
                    "list fewer values, or keep long lists in a `samples` file",
                );
            }
        }
        Ok(())
    }
}
