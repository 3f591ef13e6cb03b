//! Wait schedules side by side: each retry's wait, and the chance of outlasting an outage.

use super::MAX_POLICIES;
use super::figure::*;
use crate::analysis::timetable::{Timetable, Wait};
use crate::metrics::columns::Unit;

/// An axis for these times, and where a time stands on it. It is logarithmic if they differ widely.
fn time_axis(label: &str, typical: Vec<f64>, most: f64) -> (Axis, impl Fn(f64) -> f64 + use<>) {
    let least = typical.into_iter().filter(|&time| time > 0.0).fold(most, f64::min);
    let is_log = most > 100.0 * least;
    let axis = if is_log {
        Axis::log_time(&format!("{label} (log scale)"), least / 2.0, most)
    } else {
        Axis::time(label, if most > 0.0 { most * 1.06 } else { 1.0 })
    };
    let (from, to) = (axis.from, axis.to);
    (axis, move |time: f64| if is_log { log_position(time) } else { time }.max(from).min(to))
}

fn waits(tables: &[Timetable]) -> Panel {
    let all = || tables.iter().flat_map(|table| &table.waits);
    let most = all().map(|wait| wait.greatest).fold(0.0, f64::max);
    let (y, place) = time_axis("wait", all().map(|wait| wait.mean).collect(), most);
    let (mut bands, mut marks) = (Vec::new(), Vec::new());
    for (index, table) in tables.iter().enumerate() {
        let pen = Pen::nth(index);
        let line = |part: fn(&Wait) -> f64| -> Vec<Point> {
            table.waits.iter().zip(0..).map(|(wait, x)| (f64::from(x), place(part(wait)))).collect()
        };
        let (low, mean, high) = (line(|wait| wait.least), line(|wait| wait.mean), line(|wait| wait.greatest));
        match (&low[..], &high[..]) {
            ([], _) => continue,
            ([low], [high]) => bands.push(Mark::Whisker(*low, *high)),
            _ => bands.push(Mark::Area(
                low.into_iter().chain(high.into_iter().rev()).collect(),
                pen.colour,
                0.15,
            )),
        }
        marks.extend(mean.iter().filter(|_| mean.len() <= 40).map(|point| Mark::Dot(*point, pen.colour)));
        marks.push(Mark::Line(mean, pen));
    }
    bands.append(&mut marks);
    let retries = tables.iter().map(|table| table.waits.len()).fold(1, usize::max);
    let title = "Wait before each retry: the mean, and the least to the greatest".into();
    Panel { title, x: Axis::names("retry", 1..=retries), y, marks: bands }
}

fn outages(tables: &[Timetable]) -> Panel {
    let finite =
        |percent| tables.iter().map(move |table| table.outlasts(percent)).filter(|time| time.is_finite());
    let waited = |table: &Timetable| table.waits.iter().map(|wait| wait.mean).sum();
    let most = finite(0).reduce(f64::max).unwrap_or_else(|| tables.iter().map(waited).fold(0.0, f64::max));
    let (x, place) = time_axis("length of the outage", finite(99).chain(finite(50)).collect(), most);
    let line = |(index, table): (usize, &Timetable)| {
        let falling =
            (0..=100).rev().filter(|&percent| table.outlasts(percent).is_finite() || percent == 100);
        let points = falling.map(|percent| (place(table.outlasts(percent)), percent as f64 / 100.0));
        Mark::Line([(x.from, 1.0)].into_iter().chain(points).collect(), Pen::nth(index))
    };
    let marks = tables.iter().enumerate().map(line).collect();
    Panel { title: "Chance of outlasting an outage".into(), x, y: Axis::of_unit("", Unit::Share, 1.0), marks }
}

pub(crate) fn figure(tables: &[Timetable]) -> Figure {
    let mut subtitle = String::from("One request whose every attempt fails");
    if tables.len() > MAX_POLICIES {
        subtitle += &format!(" · first {MAX_POLICIES} policies");
    }
    let tables = &tables[..tables.len().min(MAX_POLICIES)];
    let mut figure = Figure::new("schedule", "Retry schedule", subtitle);
    for (index, table) in tables.iter().enumerate() {
        figure.explain(&table.name, Swatch::Line(Pen::nth(index)));
    }
    Figure { panels: vec![waits(tables), outages(tables)], panel_height: 230.0, ..figure }
}
