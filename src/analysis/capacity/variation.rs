//! A model with one thing changed: its load, its workers, its incident or a guessed input.

use crate::distribution::Distribution;
use crate::model::{Arrivals, Group, Model, Tested, Trace};
use crate::units::{Time, UNLIMITED};

const MAX_CLIENTS: f64 = 2_000_000.0;

fn rate_of(group: &Group, model: &Model) -> f64 {
    group.steady_rate(model.duration).unwrap_or_else(|| {
        let round_trip: f64 =
            model.chain(group.calls).map(|s| model.servers[s].round_trip(Distribution::mean_seconds)).sum();
        let period = match &group.arrivals {
            Arrivals::Thinking(think) => think.mean_seconds() + round_trip,
            _ => model.duration.seconds(),
        };
        f64::from(group.count) / period
    })
}

/// Requests a second, of all groups. A burst counts as its size over the duration.
pub(super) fn rate_today(model: &Model) -> f64 {
    model.groups.iter().map(|group| rate_of(group, model)).sum()
}

pub(super) fn rate_at(model: &Model, server: usize) -> f64 {
    let reaching =
        model.groups.iter().filter(|group| model.chain(group.calls).any(|reached| reached == server));
    reaching.map(|group| rate_of(group, model) * (1.0 - group.invalid)).sum()
}

/// The whole load at which the first server runs flat out.
pub(super) fn raw_rate(model: &Model) -> Option<f64> {
    let factors = (0..model.servers.len())
        .filter_map(|server| Some(model.best_capacity(server)? / rate_at(model, server)));
    factors.filter(|factor| factor.is_finite()).reduce(f64::min).map(|factor| factor * rate_today(model))
}

fn scales_by_count(group: &Group) -> bool {
    !matches!(group.arrivals, Arrivals::Poisson { .. } | Arrivals::Replay(_))
}

/// The factor at which the clients would no longer fit in memory.
pub(super) fn most_scaling(model: &Model) -> f64 {
    let clients: f64 =
        model.groups.iter().filter(|group| scales_by_count(group)).map(|group| f64::from(group.count)).sum();
    (MAX_CLIENTS / clients.max(1.0)).clamp(1.0, 1_000.0)
}

pub(super) fn with_load(model: &Model, factor: f64) -> Model {
    let mut model = model.clone();
    for group in &mut model.groups {
        match &mut group.arrivals {
            Arrivals::Poisson { per_second } => *per_second *= factor,
            Arrivals::Replay(trace) => *trace = denser(trace, factor).into(),
            _ => group.count = ((f64::from(group.count) * factor).round() as u32).max(1),
        }
    }
    model
}

/// Arrivals are added between the recorded ones, or left out evenly, so bursts stay where they were.
fn denser(trace: &Trace, factor: f64) -> Trace {
    match trace {
        Trace::Rates(steps) => Trace::Rates(steps.iter().map(|&(at, rate)| (at, rate * factor)).collect()),
        Trace::Times(times) => {
            let time_at = |n: usize| {
                let place = n as f64 / factor;
                let [from, to] = [0, 1].map(|step| times[(place as usize + step).min(times.len() - 1)]);
                from + Time::from_nanos((to - from).nanos() * place.fract())
            };
            Trace::Times((0..(times.len() as f64 * factor).round().max(1.0) as usize).map(time_at).collect())
        }
    }
}

/// An incident that loses some of the workers loses the same share of the new number.
pub(super) fn with_workers(model: &Model, server: usize, workers: u32) -> Model {
    let mut model = model.clone();
    let factor =
        f64::from(workers) / f64::from(std::mem::replace(&mut model.servers[server].workers, workers));
    let affected = model.incidents.iter_mut().filter(|incident| incident.server == Some(server));
    for left in
        affected.filter_map(|incident| incident.changes.workers.as_mut()).filter(|left| **left != UNLIMITED)
    {
        *left = (f64::from(*left) * factor).round() as u32;
    }
    model
}

pub(super) fn on_a_calm_day(model: &Model) -> Model {
    Model { incidents: Vec::new(), ..model.clone() }
}

/// The longest incident's length in seconds, if all of them end and requests go on coming after them.
pub(super) fn incident_length(model: &Model) -> Option<f64> {
    let longest = model.real_incidents().map(|incident| incident.lasts).max()?;
    (longest < Time::NEVER && longest > Time::ZERO && model.has_steady_load()).then(|| longest.seconds())
}

pub(super) fn with_incident_length(model: &Model, factor: f64) -> Model {
    let mut model = model.clone();
    for incident in model.incidents.iter_mut().filter(|incident| !incident.is_action) {
        incident.lasts =
            Time::from_nanos(incident.lasts.nanos() * factor).min(incident.every.unwrap_or(Time::LONGEST));
    }
    model
}

/// Just long enough that a recovery at the limit is not in the last tenth. Recurring incidents keep
/// their number, and a trace of arrivals starts again.
pub(super) fn long_enough(model: &Model, recover_within: Time) -> Model {
    let mut long = model.clone();
    long.incidents
        .iter_mut()
        .for_each(|incident| incident.recurs_until = incident.recurs_until.min(model.duration));
    let end =
        long.real_incidents().map(|incident| incident.last_end(model.duration)).max().unwrap_or_default();
    long.bucket = Time(model.bucket.0.min(recover_within.0 / 10).max((end + recover_within).0 / 20_000 + 1));
    long.duration = end + recover_within + Time(recover_within.0 / 8) + long.bucket.times(2);
    long.drain = model.drain.min(Time(recover_within.0 / 30).max(Time::SECOND.times(5)));
    for group in &mut long.groups {
        if let Arrivals::Replay(trace) = &mut group.arrivals
            && let Trace::Times(times) = &**trace
        {
            let once = &times[..times.partition_point(|&time| time < model.duration)];
            let rounds =
                (0..long.duration.0.div_ceil(model.duration.0)).map(|round| model.duration.times(round));
            *trace =
                Trace::Times(rounds.flat_map(|start| once.iter().map(move |&time| start + time)).collect())
                    .into();
        }
    }
    long
}

type Vary = Box<dyn Fn(&Model, f64) -> Model>;

fn varying(name: String, change: impl Fn(&mut Model, f64) + 'static) -> (String, Vary) {
    let vary = move |model: &Model, factor| {
        let mut model = model.clone();
        change(&mut model, factor);
        model
    };
    (name, Box::new(vary))
}

/// The numbers that a scenario's author has most likely estimated, each with a way to scale it.
pub(super) fn guessed_inputs(model: &Model, tested: Tested) -> Vec<(String, Vary)> {
    let mut inputs = Vec::new();
    for (index, server) in
        model.servers.iter().enumerate().filter(|(_, server)| !server.service_time.is_zero())
    {
        inputs.push(varying(format!("service time of {}", server.name), move |model, factor| {
            model.servers[index].service_time.stretch(factor);
        }));
        // A network that is a small part of the round trip cannot move the answer.
        if server.network.mean_seconds() > server.service_time.mean_seconds() / 20.0 {
            inputs.push(varying(format!("network to {}", server.name), move |model, factor| {
                model.servers[index].network.stretch(factor)
            }));
        }
    }
    if incident_length(model).is_some() {
        inputs.push(("incident length".into(), Box::new(with_incident_length)));
        if model
            .real_incidents()
            .any(|incident| incident.load.is_some() || incident.changes.speed > Some(0.0))
        {
            inputs.push(varying("incident severity".into(), |model, factor| {
                for incident in model.incidents.iter_mut().filter(|incident| !incident.is_action) {
                    incident.load = incident.load.map(|load| load * factor);
                    incident.changes.speed = incident.changes.speed.map(|speed| speed / factor);
                }
            }));
        }
    }
    if model.links(tested).iter().any(|link| link.policy.timeout.is_some()) {
        inputs.push(varying("timeout".into(), |model, factor| {
            let timeouts = model.policies.iter_mut().filter_map(|policy| policy.timeout.as_mut());
            timeouts.for_each(|timeout| *timeout = Time::from_nanos(timeout.nanos() * factor).max(Time(1)));
        }));
    }
    inputs
}
