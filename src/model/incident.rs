//! Something that goes wrong for a while, or that an operator does about it.

use crate::distribution::Distribution;
use crate::policy::Scoped;
use crate::policy::limiter::Limit;
use crate::policy::outcome::OutcomeMap;
use crate::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Incident {
    pub(crate) name: String,
    /// An operator's doing, which does not move the recovery clock.
    pub(crate) is_action: bool,
    pub(crate) at: Time,
    /// `NEVER` if it does not end.
    pub(crate) lasts: Time,
    pub(crate) every: Option<Time>,
    /// It stops recurring here, or at the duration if that is sooner.
    pub(crate) recurs_until: Time,
    pub(crate) ramp: Time,
    /// None if it affects only clients.
    pub(crate) server: Option<usize>,
    pub(crate) changes: Changes,
    pub(crate) load: Option<f64>,
    /// The share of connected devices that it drops.
    pub(crate) drop: Option<f64>,
    pub(crate) groups: Vec<usize>,
}

/// What an incident does to its server.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub(crate) speed: Option<f64>,
    pub(crate) crash: bool,
    pub(crate) workers: Option<u32>,
    pub(crate) service_time: Option<Distribution>,
    pub(crate) rejects: Option<OutcomeMap>,
    pub(crate) errors: Option<OutcomeMap>,
    pub(crate) late_errors: Option<OutcomeMap>,
    pub(crate) reply_delay: Option<Distribution>,
    pub(crate) retry_after: Option<Time>,
    pub(crate) block: Option<f64>,
    pub(crate) queue: Option<u32>,
    pub(crate) max_wait: Option<Time>,
    pub(crate) rate_limit: Option<Scoped<Limit>>,
    pub(crate) replicas: Option<u16>,
    pub(crate) drop_queue: bool,
}

impl Incident {
    pub(crate) fn occurrences(&self, duration: Time) -> u64 {
        self.every.map_or(1, |every| (duration.min(self.recurs_until) - self.at).0.div_ceil(every.0))
    }

    /// The start of occurrence `n`, from 0.
    pub(crate) fn start(&self, n: u64) -> Time {
        self.at + self.every.unwrap_or_default().times(n)
    }

    pub(crate) fn starts(&self, duration: Time) -> impl Iterator<Item = Time> {
        (0..self.occurrences(duration)).map(|n| self.start(n))
    }

    pub(crate) fn last_end(&self, duration: Time) -> Time {
        self.start(self.occurrences(duration).saturating_sub(1)) + self.lasts
    }
}
