//! The sliders and switches: where each stands for a scenario, and what moving it writes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::edit::Text;
use super::setup::Setup;
use crate::error::{Error, Result};
use crate::model::{Arrivals, Group, Incident, Model, Server};
use crate::policy::jitter::Jitter;
use crate::policy::{Idempotency, Policy};
use crate::settings::quoted;
use crate::units::{Time, UNLIMITED};
use crate::words::{amount, percent, span};

const BUDGET: &str = r#"{ kind = "tokens", size = 100, refund = 0.1, scope = "group" }"#;
const BREAKER: &str = r#"{ rate = "50%", window = 100, open_for = "5s", probes = 5, scope = "group" }"#;
/// Round values in each power of ten, in hundredths.
const STOPS: [u32; 18] =
    [100, 120, 140, 160, 180, 200, 220, 250, 280, 300, 350, 400, 450, 500, 600, 700, 800, 900];

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Control {
    Load,
    Workers,
    Incident,
    Speed,
    Timeout,
    Attempts,
    Backoff,
    Jitter,
    Budget,
    Breaker,
    Shedding,
    Keys,
}

/// A number, in seconds if it is a time. A switch is 0 or 1, and None is no limit.
pub(super) type Position = Option<f64>;

/// The parts of a scenario that the controls act on.
struct Targets<'a> {
    model: &'a Model,
    group: &'a Group,
    server: &'a Server,
    policy: &'a Policy,
    incident: Option<&'a Incident>,
    resolved: Text,
}

fn time(seconds: f64) -> String {
    quoted(&Time::from_seconds(seconds).to_string())
}

/// Round values from `least` to `most`.
fn ladder(least: f64, most: f64) -> Vec<f64> {
    let all = (0..17).flat_map(|power| STOPS.map(|stop| (u64::from(stop) * 10u64.pow(power)) as f64 / 1e8));
    all.filter(|stop| (least..=most).contains(stop)).collect()
}

fn whole_ladder(around: f64) -> Vec<f64> {
    ladder(around / 10.0, (around * 4.0).max(10.0)).into_iter().filter(|stop| stop.fract() == 0.0).collect()
}

fn slider(
    id: Control,
    label: &str,
    value: Position,
    mut stops: Vec<f64>,
    beyond: Option<&str>,
    show: impl Fn(f64) -> String,
) -> Value {
    stops.extend(value);
    stops.sort_by(f64::total_cmp);
    stops.dedup();
    let stops = stops.into_iter().map(|stop| json!({ "value": stop, "label": show(stop) }));
    let stops: Vec<Value> =
        stops.chain(beyond.map(|label| json!({ "value": null, "label": label }))).collect();
    json!({ "id": id, "label": label, "value": value, "stops": stops })
}

impl<'a> Targets<'a> {
    fn of(setup: &'a Setup) -> Result<Targets<'a>> {
        let model = setup.model();
        let steady = model.groups.iter().find(|group| matches!(group.arrivals, Arrivals::Poisson { .. }));
        Ok(Targets {
            model,
            group: steady.unwrap_or(&model.groups[0]),
            server: &model.servers[setup.server()],
            policy: setup
                .tested()
                .map_or(model.links(None).first().map(|link| link.policy), |tested| {
                    model.policies.get(tested)
                })
                .unwrap_or(&model.policies[0]),
            incident: model.incidents.iter().find(|incident| !incident.is_action),
            resolved: Text::parse(&setup.scenario.saved().0)?,
        })
    }

    fn resolved(&self, key: &str) -> Option<&str> {
        self.resolved.get(&["policy", &self.policy.name, key])?.as_str()
    }

    fn seconds(&self, key: &str) -> Option<f64> {
        Time::parse(self.resolved(key)?).ok().map(Time::seconds)
    }

    fn has_backoff(&self) -> bool {
        self.resolved("backoff").is_some_and(|growth| growth != "none")
    }

    fn first_wait(&self) -> f64 {
        let listed =
            self.resolved.get(&["policy", &self.policy.name, "waits"]).and_then(|waits| waits.get(0));
        let listed = listed.and_then(|wait| Time::parse(wait.as_str()?).ok()).map(Time::seconds);
        listed.or(self.seconds("base").filter(|_| self.has_backoff())).unwrap_or(0.0)
    }

    fn sliders(&self) -> Vec<Value> {
        let Targets { model, group, server, policy, incident, .. } = self;
        let limit = |count: u32| (count != UNLIMITED).then_some(f64::from(count));
        let or_none = |seconds: f64| if seconds == 0.0 { "none".into() } else { span(seconds) };
        let load = match group.arrivals {
            Arrivals::Poisson { per_second: rate } => {
                let around = if rate > 0.0 { rate } else { 10.0 };
                let stops = ladder(around / 10.0, around * 4.0);
                slider(Control::Load, "Load", Some(rate), stops, None, |rate| format!("{}/s", amount(rate)))
            }
            _ => {
                let count = f64::from(group.count);
                let show = |count| format!("{} clients", amount(count));
                slider(Control::Load, "Load", Some(count), whole_ladder(count), None, show)
            }
        };
        let workers = limit(server.workers);
        let stops = whole_ladder(workers.unwrap_or(100.0));
        let workers = slider(Control::Workers, "Workers", workers, stops, Some("unlimited"), amount);

        let duration = model.duration.seconds();
        let lasts = incident.map_or(Some(0.0), |i| (i.lasts != Time::NEVER).then(|| i.lasts.seconds()));
        let every = incident.and_then(|incident| incident.every);
        let stops =
            [vec![0.0], ladder(duration / 100.0, every.map_or(duration * 0.7, Time::seconds))].concat();
        let endless =
            incident.is_none_or(|i| i.every.is_none() && i.ramp == Time::ZERO).then_some("for ever");
        let mut sliders =
            vec![load, workers, slider(Control::Incident, "Incident", lasts, stops, endless, or_none)];
        let shares = |steps: u32| (0..=steps).map(|step| f64::from(step) / f64::from(steps)).collect();
        sliders.extend(
            incident
                .and_then(|incident| incident.changes.speed)
                .map(|speed| slider(Control::Speed, "Slowed to", Some(speed), shares(20), None, percent)),
        );

        let timeout = policy.timeout.map(Time::seconds);
        let around = timeout.unwrap_or(1.0);
        let wait = self.first_wait();
        let waits = [vec![0.0], ladder(wait.max(around) / 30.0, wait.max(around) * 30.0)].concat();
        let (jitter, other) = match policy.backoff.jitter {
            Jitter::None => (Some(0.0), None),
            Jitter::Scaled { low, high: 1.0 } => (Some(((1.0 - low) * 1e6).round() / 1e6), None),
            _ => (None, Some("as written")),
        };
        let tries = (1..=10).chain([15, 20, 50]).map(f64::from).collect();
        sliders.extend([
            slider(
                Control::Timeout,
                "Timeout",
                timeout,
                ladder(around / 10.0, around * 30.0),
                Some("none"),
                span,
            ),
            slider(Control::Attempts, "Attempts", limit(policy.attempts), tries, Some("unlimited"), amount),
            slider(Control::Backoff, "Backoff", Some(wait), waits, None, or_none),
            slider(Control::Jitter, "Jitter", jitter, shares(10), other, |share| match share {
                0.0 => "none".into(),
                1.0 => "full".into(),
                _ => percent(share),
            }),
        ]);
        sliders
    }

    fn switches(&self) -> [Value; 4] {
        let Targets { server, policy, .. } = self;
        [
            (Control::Budget, "Retry budget", policy.budget.is_some()),
            (Control::Breaker, "Circuit breaker", policy.breaker.is_some()),
            (Control::Shedding, "Load shedding", server.max_wait.is_some() || server.codel.is_some()),
            (Control::Keys, "Idempotency keys", policy.idempotency == Idempotency::Key),
        ]
        .map(|(id, label, is_on)| json!({ "id": id, "label": label, "value": u8::from(is_on) }))
    }

    fn write_incident(&self, text: &mut Text, lasts: Position) -> Result<()> {
        let table = ["incident", self.incident.map_or("stall", |incident| &incident.name)];
        if self.incident.is_none() {
            text.set(&table, "at", &time(self.model.duration.seconds() / 10.0))?;
            text.set(&table, "server", &quoted(&self.server.name))?;
            text.set(&table, "speed", "0")?;
        }
        match lasts {
            Some(seconds) => text.set(&table, "for", &time(seconds)),
            None => text.remove(&table, "for"),
        }
    }

    fn write_backoff(&self, text: &mut Text, base: f64) -> Result<()> {
        let policy = ["policy", &self.policy.name];
        text.remove(&policy, "waits")?;
        if base == 0.0 {
            return text.set(&policy, "backoff", "\"none\"");
        }
        if !self.has_backoff() {
            text.set(&policy, "backoff", "\"exponential\"")?;
        }
        // Under a lower cap the slider would do nothing.
        if self.seconds("cap").is_some_and(|cap| cap < base) {
            text.set(&policy, "cap", &time(base))?;
        }
        text.set(&policy, "base", &time(base))
    }

    fn write(&self, text: &mut Text, control: Control, position: Position) -> Result<()> {
        let (policy, server) = (["policy", &self.policy.name], ["server", &self.server.name]);
        let count = position.map_or(quoted("unlimited"), |count| count.to_string());
        let inherits =
            ["preset", "extends"].iter().any(|key| text.get(&[policy[0], policy[1], key]).is_some());
        // Leaving a key out would bring back the inherited one.
        let turn_off = |text: &mut Text, key, off| match inherits {
            true => text.set(&policy, key, off),
            false => text.remove(&policy, key),
        };
        match (control, position) {
            (Control::Load, Some(load)) => match (self.group.arrivals.clone(), ["clients", &self.group.name])
            {
                (Arrivals::Poisson { .. }, group) => text.set(&group, "rate", &quoted(&format!("{load}/s"))),
                (_, group) => text.set(&group, "count", &count),
            },
            (Control::Workers, _) => text.set(&server, "workers", &count),
            (Control::Incident, lasts) => self.write_incident(text, lasts),
            (Control::Speed, Some(_)) => self
                .incident
                .map_or(Ok(()), |incident| text.set(&["incident", &incident.name], "speed", &count)),
            (Control::Timeout, Some(seconds)) => text.set(&policy, "timeout", &time(seconds)),
            (Control::Timeout, None) => turn_off(text, "timeout", "false"),
            (Control::Attempts, _) => {
                text.remove(&policy, "retries").and_then(|()| text.set(&policy, "attempts", &count))
            }
            (Control::Backoff, Some(base)) => self.write_backoff(text, base),
            (Control::Jitter, Some(share)) => {
                let jitter = match share {
                    0.0 => quoted("none"),
                    0.5 => quoted("equal"),
                    1.0 => quoted("full"),
                    _ => format!("{{ low = {}, high = 1 }}", ((1.0 - share) * 1e6).round() / 1e6),
                };
                text.set(&policy, "jitter", &jitter)
            }
            (Control::Jitter, None) => Ok(()),
            (Control::Budget, Some(0.0)) => turn_off(text, "budget", "false"),
            (Control::Budget, Some(_)) => text.set(&policy, "budget", BUDGET),
            (Control::Breaker, Some(0.0)) => turn_off(text, "breaker", "false"),
            (Control::Breaker, Some(_)) => text.set(&policy, "breaker", BREAKER),
            (Control::Keys, Some(0.0)) => turn_off(text, "idempotency", "\"none\""),
            (Control::Keys, Some(_)) => text.set(&policy, "idempotency", "\"key\""),
            (Control::Shedding, Some(0.0)) => {
                ["max_wait", "codel"].iter().try_for_each(|key| text.remove(&server, key))
            }
            // Half the timeout leaves the other half for the work.
            (Control::Shedding, Some(_)) => {
                text.set(&server, "max_wait", &time(self.policy.timeout.map_or(1.0, Time::seconds) / 2.0))
            }
            (_, None) => Err(Error::usage("this control needs a number", "give it one")),
        }
    }
}

pub(super) fn describe(setup: &Setup) -> Result<Vec<Value>> {
    let targets = Targets::of(setup)?;
    Ok(targets.sliders().into_iter().chain(targets.switches()).collect())
}

/// The setup's text with these controls moved.
pub(super) fn moved(setup: &Setup, moves: impl IntoIterator<Item = (Control, Position)>) -> Result<String> {
    let (targets, mut text) = (Targets::of(setup)?, Text::parse(&setup.text)?);
    moves.into_iter().try_for_each(|(control, position)| targets.write(&mut text, control, position))?;
    Ok(text.finish())
}

/// The setup's text with a policy that is this preset, under test or else given to the first group.
pub(super) fn with_preset(setup: &Setup, preset: &str) -> Result<String> {
    let (model, mut text) = (setup.model(), Text::parse(&setup.text)?);
    text.set(&["policy", preset], "preset", &quoted(preset))?;
    text.remove(&["policy", preset], "extends")?;
    let compared = text.get(&["compare"]).and_then(|names| names.as_array().cloned());
    match (setup.tested(), compared) {
        (None, _) => text.set(&["clients", &model.groups[0].name], "policy", &quoted(preset))?,
        (_, Some(mut names)) if !names.iter().any(|name| name.as_str() == Some(preset)) => {
            names.push(preset);
            text.set(&[], "compare", names.to_string().trim())?;
        }
        _ => {}
    }
    Ok(text.finish())
}
