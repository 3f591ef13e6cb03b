//! What one run measures, and the figures that follow from it.

pub(crate) mod columns;
pub(crate) mod latency;
pub(crate) mod recovery;
pub(crate) mod story;
pub(crate) mod tally;
pub(crate) mod timeline;

use crate::units::Time;
use recovery::Recovery;
use tally::Tally;
use timeline::Timeline;

/// Everything that is left of a simulation when it ends.
pub(crate) struct Run {
    pub(crate) total: Tally,
    pub(crate) groups: Vec<Tally>,
    /// One for each of the model's links.
    pub(crate) layers: Vec<Layer>,
    pub(crate) peaks: Peaks,
    pub(crate) bucket: Time,
    /// Of the leaves.
    pub(crate) work: Work,
    /// None if no server has a price.
    pub(crate) work_cost: Option<f64>,
    pub(crate) recovery: Option<Recovery>,
    pub(crate) quota: Option<QuotaUse>,
    pub(crate) breaker_openings: Option<u64>,
    pub(crate) timeline: Timeline,
}

/// One caller and the server that it calls.
#[derive(Clone, Copy)]
pub(crate) struct Layer {
    pub(crate) requests: u64,
    pub(crate) attempts: u64,
    pub(crate) peak_queue: u32,
    /// The start and length of the longest time for which the server had no worker free.
    pub(crate) full: Option<(Time, Time)>,
}

/// The most that any one bucket held.
#[derive(Clone, Copy, Default)]
pub(crate) struct Peaks {
    pub(crate) requests: u64,
    pub(crate) attempts: u64,
    pub(crate) retries: u64,
}

/// Worker time, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    pub(crate) useful: u128,
    pub(crate) wasted: u128,
}

#[derive(Clone, Copy)]
pub(crate) struct QuotaUse {
    pub(crate) used: u64,
    pub(crate) exhausted_at: Option<Time>,
    pub(crate) price: Option<f64>,
}
