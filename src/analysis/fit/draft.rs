//! The scenario that a fit suggests, with the grounds for each value.

use super::arrivals::{Arrivals, Pattern};
use super::service::{self, Shape, rounded};
use super::usl::Usl;
use super::{Fit, Source};
use crate::input::recording::Data;
use crate::input::requests::Ending;
use crate::settings::quoted;
use crate::words::{amount, percent, significant, span};

/// In one run, and in all runs of one policy: the scenario then takes seconds.
const MAX_REQUESTS: f64 = 500_000.0;
const MAX_TOTAL: f64 = 2_000_000.0;
const GUESSED_SERVICE: f64 = 0.1;

pub(crate) const CLIENTS: &str = "clients.users";
pub(crate) const SERVER: &str = "server.service";

pub(crate) struct Value {
    /// Empty at the top level.
    pub(crate) table: &'static str,
    pub(crate) key: &'static str,
    /// In TOML's spelling.
    pub(crate) text: String,
    pub(crate) is_measured: bool,
    pub(crate) basis: String,
}

#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) values: Vec<Value>,
    pub(crate) notes: Vec<String>,
}

fn time(seconds: f64) -> String {
    match rounded(seconds).seconds() {
        seconds @ ..1.0 => format!("\"{}ms\"", significant(seconds * 1e3, 3)),
        seconds => format!("\"{}s\"", significant(seconds, 3)),
    }
}

fn rate(per_second: f64) -> String {
    format!("\"{}/s\"", significant(per_second, 4))
}

fn shape_text(shape: &Shape) -> String {
    match shape {
        Shape::Constant(seconds) => time(*seconds),
        Shape::Exponential(mean) => format!("{{ kind = \"exponential\", mean = {} }}", time(*mean)),
        Shape::LogNormal(p50, p99) => {
            format!("{{ kind = \"lognormal\", p50 = {}, p99 = {} }}", time(*p50), time(*p99))
        }
        Shape::Quantiles(all) => {
            let times: Vec<String> = all.iter().map(|&seconds| time(seconds)).collect();
            format!("{{ kind = \"samples\", values = [{}] }}", times.join(", "))
        }
    }
}

fn points_text(points: impl Iterator<Item = (f64, f64)>) -> String {
    let mut points: Vec<(String, String)> =
        points.map(|(n, factor)| (significant(n, 4), significant(factor, 3))).collect();
    points.dedup_by(|a, b| a.0 == b.0);
    let pairs: Vec<String> = points.iter().map(|(n, factor)| format!("[{n}, {factor}]")).collect();
    format!("{{ points = [{}] }}", pairs.join(", "))
}

impl Draft {
    pub(crate) fn of(fit: &Fit<'_>) -> Draft {
        let mut draft = Draft::default();
        draft.load(fit);
        let shape = draft.server(fit.server());
        fit.failures().into_iter().for_each(|source| draft.failures(source));
        draft.policies(fit, &shape);
        draft
    }

    fn add(
        &mut self,
        is_measured: bool,
        table: &'static str,
        key: &'static str,
        text: impl ToString,
        basis: impl ToString,
    ) {
        self.values.push(Value { table, key, text: text.to_string(), is_measured, basis: basis.to_string() });
    }

    fn length(&mut self, seconds: f64, per_second: f64, is_measured: bool, basis: &str) {
        let text = if seconds < 1.0 { time(seconds) } else { format!("\"{}s\"", seconds.min(3e9).ceil()) };
        self.add(is_measured, "", "duration", text, basis);
        let runs = (MAX_TOTAL / (seconds * per_second)).clamp(4.0, 30.0).floor();
        self.add(false, "", "runs", runs, "few enough to end in seconds");
    }

    fn steady(&mut self, per_second: f64, is_measured: bool, basis: String) {
        let seconds = (1_000.0 / per_second).max(60.0).min(MAX_REQUESTS / per_second);
        self.length(seconds, per_second, false, "lengthen it if you add an incident");
        self.add(is_measured, CLIENTS, "rate", rate(per_second), basis);
    }

    fn load(&mut self, fit: &Fit<'_>) {
        let Some((source, arrivals)) =
            fit.load().and_then(|source| Some((source, source.finding.arrivals.as_ref()?)))
        else {
            let usl = fit.server().and_then(|source| source.finding.usl.as_ref());
            let (per_second, basis) = usl
                .map_or((1.0, "a placeholder"), |usl| (usl.best_seen() / 2.0, "half of the best throughput"));
            return self.steady(per_second, false, format!("{basis}, since no file shows the load"));
        };
        let (name, mean, is_test) =
            (source.name(), amount(arrivals.mean), source.recording.format.is_load_test());
        if source.recording.parts.len() > 1 && fit.choice.part.is_none() {
            self.notes.push(format!(
                "The load is from {name}; `--{}` picks another.",
                source.recording.format.part()
            ));
        }
        let users = if let Data::Rates(rates) = &source.part.data { rates.users } else { None };
        let closed_loop = source.finding.crowding.as_ref().and_then(|crowding| crowding.closed_loop);
        if let Some(users) = users.or(closed_loop.map(f64::from)).filter(|_| is_test) {
            self.notes.push(format!(
                "The test was a closed loop of {users} clients, which slow down when the server does. Real users \
                 do not, so the scenario has a `rate`; to repeat the test, give `count = {users}` and `think` instead."
            ));
        }
        if let Some((at, length)) =
            arrivals.silence.filter(|(_, length)| is_test && *length > 1.0 && length * arrivals.mean > 30.0)
        {
            self.notes.push(format!(
                "No request is recorded for {} from {} into the test. If the server stalled, add an `[incident]` \
                 with `speed = 0`.", span(length), span(at)));
        }
        let swing = format!(
            "{}, with a mean of {mean}/s and a peak of {}/s",
            arrivals.pattern,
            amount(arrivals.peak)
        );
        match replay(fit, source, arrivals).filter(|_| !is_test && arrivals.pattern != Pattern::Steady) {
            Some((trace, cut)) => {
                let basis = if cut.is_some() {
                    format!("the first part of {}", span(arrivals.span))
                } else {
                    "the whole recording".into()
                };
                // A second more takes in the last request.
                let seconds = cut.unwrap_or(arrivals.span + 1.0) + arrivals.lead;
                self.length(seconds, arrivals.mean, cut.is_none(), &basis);
                self.add(true, CLIENTS, "trace", trace, format!("{swing}, so it is replayed"));
            }
            None if arrivals.pattern == Pattern::Steady => {
                self.steady(arrivals.mean, true, format!("the mean in {name}"))
            }
            None => self.steady(arrivals.mean, true, format!("the mean in {name}, which is {swing}")),
        }
    }

    fn server(&mut self, source: Option<&Source<'_>>) -> Shape {
        if let Some((source, usl)) = source.and_then(|source| Some((source, source.finding.usl.as_ref()?))) {
            return self.curve(source, usl);
        }
        let service = source.and_then(|source| source.finding.service.as_ref());
        let (shape, basis) = match (source, service) {
            (Some(source), Some(service)) => {
                (service.shape.clone(), format!("{} ({})", service.basis, source.name()))
            }
            (Some(source), None) => from_percentiles(source),
            _ => (Shape::Exponential(GUESSED_SERVICE), "a placeholder, since no file has latencies".into()),
        };
        match service.and_then(|service| service.workers) {
            Some(workers) => {
                let capacity = amount(workers / shape.distribution().mean_seconds());
                self.add(
                    true,
                    SERVER,
                    "workers",
                    workers,
                    format!("throughput levels off near {capacity}/s"),
                );
            }
            None => self.add(
                false,
                SERVER,
                "workers",
                "\"unlimited\"",
                "the data do not show a capacity; put in your own",
            ),
        }
        self.add(
            service.is_some_and(|service| service.is_measured),
            SERVER,
            "service_time",
            shape_text(&shape),
            basis,
        );
        if let Some(service) = service.filter(|service| !service.slowdown.is_empty()) {
            let text = points_text(service.slowdown.iter().copied());
            self.add(
                true,
                SERVER,
                "slowdown",
                text,
                "mean latency by the number in flight; flat past the last point",
            );
        }
        shape
    }

    fn curve(&mut self, source: &Source<'_>, usl: &Usl) -> Shape {
        let (most, miss) = (usl.most_tested(), percent(usl.miss));
        let basis = format!("one over the fitted throughput at a concurrency of 1 ({})", source.name());
        if let Some((n, peak)) = usl.peak() {
            self.add(
                false,
                SERVER,
                "workers",
                most.ceil(),
                "the highest concurrency tested; put in your own limit",
            );
            self.add(true, SERVER, "service_time", time(1.0 / usl.lambda), basis);
            let text =
                format!("{{ sigma = {}, kappa = {} }}", significant(usl.sigma, 4), significant(usl.kappa, 4));
            let basis = format!(
                "throughput peaks at {}/s with {} in flight; the fit misses by {miss}",
                amount(peak),
                amount(n)
            );
            self.add(true, SERVER, "slowdown", text, basis);
        } else {
            self.add(
                false,
                SERVER,
                "workers",
                "\"unlimited\"",
                "the data do not reach a peak; put in your own limit",
            );
            self.add(true, SERVER, "service_time", time(1.0 / usl.lambda), basis);
            let points = (0..=8)
                .map(|step| libm::pow(most, f64::from(step) / 8.0))
                .map(|n| (n, usl.factor(n).min(1e9)));
            let basis =
                format!("the fit misses by {miss}; it is not carried past the {} tested", amount(most));
            self.add(true, SERVER, "slowdown", points_text(points), basis);
        }
        Shape::Constant(1.0 / usl.lambda)
    }

    fn failures(&mut self, source: &Source<'_>) {
        let (mut entries, mut unanswered) = (Vec::new(), 0.0);
        let is_per_request = matches!(source.part.data, Data::Requests(_));
        // Rounded down, so that the shares never add up to more than all.
        let entry =
            |status: u16, share: f64| format!("{status} = \"{}%\"", (share * 1e6 + 1e-6).floor() / 1e4);
        for &(ending, share) in
            source.finding.failures.iter().flatten().filter(|(_, share)| (1e-6..=1.0).contains(share))
        {
            match ending {
                Ending::Status(status) => entries.push(entry(status, share)),
                Ending::Failure if !is_per_request => {
                    let basis =
                        format!("the share is from {}, which does not say how they failed", source.name());
                    self.add(false, SERVER, "errors", format!("{{ {} }}", entry(500, share)), basis);
                }
                _ => unanswered += share,
            }
        }
        if !entries.is_empty() {
            let is_early =
                matches!(&source.part.data, Data::Requests(requests) if service::fails_at_the_door(requests));
            let (key, how) =
                if is_early { ("rejects", ", too fast to have been worked on") } else { ("errors", "") };
            self.add(
                true,
                SERVER,
                key,
                format!("{{ {} }}", entries.join(", ")),
                format!("answers in {}{how}", source.name()),
            );
        }
        if unanswered > 0.0 {
            self.notes.push(format!(
                "In {}, {} of requests timed out or failed with no error status. The scenario leaves them out: \
                 add `workers` or an `[incident]` that would cause them.",
                source.name(),
                percent(unanswered)
            ));
        }
    }

    fn policies(&mut self, fit: &Fit<'_>, shape: &Shape) {
        let seen = fit.sources.iter().filter(|source| source.is_allowed).find_map(|source| {
            match &source.part.data {
                Data::Requests(requests) => Some((service::timeout(requests)?, source.name())),
                _ => None,
            }
        });
        let usl = fit.server().and_then(|source| source.finding.usl.as_ref());
        let slowest = shape.distribution().quantile(0.99).seconds()
            * usl.map_or(1.0, |usl| usl.factor(usl.most_tested()));
        let is_measured = seen.is_some();
        let (timeout, basis) = seen.map_or_else(
            || ((3.0 * slowest).ceil(), "well above the service time".into()),
            |(seconds, name)| (seconds, format!("where requests in {name} gave up")),
        );
        self.add(false, "policy.once", "attempts", 1, "no retries, to compare with");
        self.add(is_measured, "policy.once", "timeout", time(timeout), &basis);
        for (key, text) in [
            ("extends", "\"once\""),
            ("attempts", "3"),
            ("backoff", "\"exponential\""),
            ("base", "\"100ms\""),
            ("jitter", "\"full\""),
            ("idempotency", "\"key\""),
        ] {
            self.add(
                false,
                "policy.retry",
                key,
                text,
                if key == "extends" { "an example; put in your own policy" } else { "" },
            );
        }
    }
}

/// A summary's percentiles mix work with waiting and with failures, so they can only suggest.
fn from_percentiles(source: &Source<'_>) -> (Shape, String) {
    let (name, [p50, p99]) = (source.name(), source.finding.percentiles);
    let p50 = p50.unwrap_or(GUESSED_SERVICE);
    match source.finding.error_share().filter(|&share| share > 0.1) {
        Some(share) => (
            Shape::Exponential(GUESSED_SERVICE),
            format!(
                "a placeholder: {} failed in {name}, so its percentiles largely time failures",
                percent(share)
            ),
        ),
        None => (
            p99.filter(|&p99| p99 >= p50).map_or(Shape::Constant(p50), |p99| Shape::LogNormal(p50, p99)),
            format!("an upper bound: the percentiles in {name} include any waiting"),
        ),
    }
}

/// The `trace` that replays a source, and where to cut it short. None if it cannot be read again, or
/// if so little of it would be simulated that its mean says more.
fn replay(fit: &Fit<'_>, source: &Source<'_>, arrivals: &Arrivals) -> Option<(String, Option<f64>)> {
    let cut = arrivals.time_for(MAX_REQUESTS);
    if cut.is_some_and(|cut| cut < arrivals.span / 20.0) {
        return None;
    }
    // The scenario may be saved anywhere, so the path is absolute.
    let path = source.recording.path.canonicalize().ok().filter(|path| path.is_file())?;
    let file = quoted(path.to_str()?);
    let options = [
        fit.choice.unit.map(|unit| format!(", unit = \"{unit}\"")),
        fit.choice.dates.map(|order| format!(", dates = \"{order}\"")),
        (source.recording.parts.len() > 1).then(|| format!(", series = {}", quoted(&source.part.name))),
    ];
    let options: String = options.into_iter().flatten().collect();
    Some((if options.is_empty() { file } else { format!("{{ file = {file}{options} }}") }, cut))
}
