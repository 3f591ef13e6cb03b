//! What a server is like just now, and what happens inside it when an incident changes that.

use crate::distribution::Distribution;
use crate::engine::Engine;
use crate::engine::records::AttemptId;
use crate::model::Server;
use crate::policy::UNLIMITED;
use crate::policy::outcome::{Outcome, OutcomeMap};
use crate::units::Time;

#[derive(Clone, Copy)]
pub(crate) struct Conditions<'m> {
    pub(crate) speed: f64,
    pub(crate) crashed: bool,
    pub(crate) workers: u32,
    pub(crate) service_time: &'m Distribution,
    pub(crate) rejects: &'m OutcomeMap,
    pub(crate) errors: &'m OutcomeMap,
    pub(crate) late_errors: &'m OutcomeMap,
    pub(crate) reply_delay: &'m Distribution,
    pub(crate) retry_after: Option<Time>,
}

impl<'m> Conditions<'m> {
    pub(crate) fn normal(spec: &'m Server) -> Conditions<'m> {
        Conditions {
            speed: 1.0,
            crashed: false,
            workers: spec.workers,
            service_time: &spec.service_time,
            rejects: &spec.rejects,
            errors: &spec.errors,
            late_errors: &spec.late_errors,
            reply_delay: &spec.reply_delay,
            retry_after: spec.retry_after,
        }
    }

    /// Attempts a second; zero stands for no figure.
    fn capacity(&self) -> f64 {
        let mean = self.service_time.mean_seconds();
        let has_one = !self.crashed && self.workers != UNLIMITED && mean > 0.0;
        if has_one { f64::from(self.workers) * self.speed / mean } else { 0.0 }
    }
}

/// Averages capacity over a bucket, so that a short incident still shows.
pub(super) struct CapacityMeter {
    per_second: f64,
    since: Time,
    area: f64,
}

impl CapacityMeter {
    pub(super) fn new(conditions: &Conditions<'_>) -> CapacityMeter {
        CapacityMeter { per_second: conditions.capacity(), since: Time::ZERO, area: 0.0 }
    }

    fn set(&mut self, per_second: f64, now: Time) {
        self.area += self.per_second * (now - self.since).nanos();
        (self.per_second, self.since) = (per_second, now);
    }

    pub(super) fn mean_until(&mut self, end: Time, bucket: Time) -> f64 {
        self.set(self.per_second, end);
        std::mem::take(&mut self.area) / bucket.nanos()
    }
}

impl<'m> Engine<'m> {
    pub(in crate::engine) fn set_conditions(&mut self, index: u16, conditions: Conditions<'m>) {
        let station = &mut self.stations[usize::from(index)];
        let crashes = conditions.crashed && !station.now.crashed;
        station.now = conditions;
        station.capacity.set(conditions.capacity(), self.now);
        for pool in station.pools.clone() {
            if crashes {
                self.reset_all_inside(pool);
            }
            self.fill_workers(pool);
        }
    }

    fn reset_all_inside(&mut self, pool: u16) {
        let inside = self.attempts.iter().filter(|(_, attempt)| attempt.is_inside() && attempt.pool == pool);
        let mut inside: Vec<AttemptId> = inside.map(|(id, _)| id).collect();
        inside.sort_by_key(|&attempt| self.attempts[attempt].since);
        for attempt in inside {
            self.evict(attempt, Outcome::RESET);
        }
    }
}
