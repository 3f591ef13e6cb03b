//! Client groups, and the ways in which they begin requests.

use std::sync::Arc;

use crate::distribution::Distribution;
use crate::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) count: u32,
    pub(crate) arrivals: Arrivals,
    pub(crate) concurrency: Option<u32>,
    pub(crate) poison: f64,
    pub(crate) invalid: f64,
    /// A share of requests, and the work that each of their attempts takes at the leaf.
    pub(crate) slow: Option<(f64, Distribution)>,
    pub(crate) side_effect: bool,
    pub(crate) calls: usize,
    pub(crate) policy: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Arrivals {
    Poisson { per_second: f64 },
    Periodic(Period),
    Thinking(Distribution),
    Burst { at: Time, spread: Time },
    Replay(Arc<Trace>),
    Connected(Connection),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Period {
    pub(crate) every: Time,
    pub(crate) spread: Time,
    /// Each period is longer or shorter by up to this share.
    pub(crate) jitter: f64,
    pub(crate) from_success: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Connection {
    /// How long a device takes to notice that it has been dropped.
    pub(crate) notice: Distribution,
    /// Backoff starts again only after a connection this long.
    pub(crate) stable_after: Time,
    pub(crate) wait_first: bool,
    pub(crate) lasts: Option<Distribution>,
}

/// Sorted by time.
#[derive(Debug, PartialEq)]
pub(crate) enum Trace {
    Times(Vec<Time>),
    /// Each rate a second holds until the next.
    Rates(Vec<(Time, f64)>),
}

impl Group {
    /// The mean rate of new requests, for a load that goes on whatever the server does.
    pub(crate) fn steady_rate(&self, duration: Time) -> Option<f64> {
        match &self.arrivals {
            Arrivals::Poisson { per_second } => Some(*per_second),
            Arrivals::Periodic(Period { every, .. }) => Some(f64::from(self.count) / every.seconds()),
            Arrivals::Replay(trace) => Some(trace.requests_before(duration) / duration.seconds()),
            Arrivals::Thinking(_) | Arrivals::Burst { .. } | Arrivals::Connected(_) => None,
        }
    }

    /// Whether an incident's `load` has anything to multiply.
    pub(crate) fn has_rate(&self) -> bool {
        match &self.arrivals {
            Arrivals::Replay(trace) => matches!(**trace, Trace::Rates(_)),
            other => matches!(other, Arrivals::Poisson { .. }),
        }
    }
}

impl Trace {
    fn requests_before(&self, end: Time) -> f64 {
        match self {
            Trace::Times(times) => times.partition_point(|&time| time < end) as f64,
            Trace::Rates(steps) => {
                let ends = steps.iter().skip(1).map(|(time, _)| end.min(*time)).chain([end]);
                steps.iter().zip(ends).map(|((from, rate), to)| rate * (to - *from).seconds()).sum()
            }
        }
    }
}
