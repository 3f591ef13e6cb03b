//! The serving side. A station is a server during a run; its workers and their queue form a pool.

mod cancel;
mod chain;
mod clock;
mod conditions;
mod crowding;
mod door;
mod keys;
mod limiter;
mod line;
mod work;

pub(super) use conditions::Conditions;

use std::ops::Range;

use super::caller::Caller;
use super::event::Event;
use super::queue::{Lane, Queue};
use crate::distribution::Distribution;
use crate::metrics::timeline::{CAPACITY_SCALE, Row, Series};
use crate::model::{Model, Server};
use crate::units::Time;
use clock::WorkClock;
use conditions::CapacityMeter;
use crowding::Crowding;
use limiter::Limiter;
use line::Line;

pub(super) struct Station<'m> {
    pub(super) spec: &'m Server,
    now: Conditions<'m>,
    /// The bucket that is open.
    pub(super) row: Row,
    pub(super) crowding: Crowding,
    capacity: CapacityMeter,
    pools: Range<u16>,
    /// 1 for a leaf, and one more for each server below it.
    height: u8,
    /// The caller that it is, if it calls on.
    caller: Option<u16>,
    limiter: Option<Limiter>,
    commits: u32,
    pub(super) outbound: Lane,
    inbound: Lane,
    completions: Lane,
}

pub(super) struct Pool {
    station: u16,
    pub(super) busy: u32,
    pub(super) line: Line,
    /// Work that refusals have added to the next attempt.
    debt: Time,
    /// Only where work can change speed while under way.
    clock: Option<Box<WorkClock>>,
}

impl<'m> Station<'m> {
    pub(super) fn all(
        model: &'m Model,
        callers: &[Caller<'_>],
        queue: &mut Queue<Event>,
    ) -> (Vec<Self>, Vec<Pool>) {
        let clients = callers.iter().map(|caller| caller.first_client + caller.clients).max().unwrap_or(0);
        let mut server_callers = model.groups.len() as u16..;
        let (mut stations, mut pools) = (Vec::new(), Vec::new());
        for (index, spec) in model.servers.iter().enumerate() {
            let varies =
                spec.slowdown.is_some() || model.changes_to(index).any(|changes| changes.speed.is_some());
            let first_pool = pools.len() as u16;
            let clock = varies.then(Box::default);
            pools.push(Pool {
                station: index as u16,
                busy: 0,
                line: Line::default(),
                debt: Time::ZERO,
                clock,
            });
            let in_order =
                varies || spec.workers == 1 || matches!(spec.service_time, Distribution::Constant(_));
            let fixed_delay = matches!(spec.network, Distribution::Constant(delay) if delay > Time::ZERO);
            let now = Conditions::normal(spec);
            stations.push(Station {
                spec,
                capacity: CapacityMeter::new(&now),
                now,
                row: Row::default(),
                crowding: Crowding::default(),
                pools: first_pool..pools.len() as u16,
                height: model.chain(index).count() as u8,
                caller: spec.calls.and_then(|_| server_callers.next()),
                limiter: spec.rate_limit.as_ref().map(|limit| Limiter::new(limit, clients)),
                commits: 0,
                completions: queue.lane_if(in_order),
                outbound: queue.lane_if(fixed_delay),
                inbound: queue.lane_if(fixed_delay),
            });
        }
        (stations, pools)
    }

    /// Fills in the open row's levels as its bucket ends.
    pub(super) fn read_levels(&mut self, pools: &[Pool], end: Time, bucket: Time) {
        let pools = &pools[usize::from(self.pools.start)..usize::from(self.pools.end)];
        self.row[Series::BusyWorkers] = pools.iter().map(|pool| u64::from(pool.busy)).sum();
        self.row[Series::Queue] = pools.iter().map(|pool| u64::from(pool.line.len())).sum();
        // Capacity is what it could do flat out, so the slowdown is at least that of all workers busy.
        let crowd = pools.iter().map(|pool| pool.crowd(self.spec)).max().unwrap_or(0).max(self.now.workers);
        let capacity = self.capacity.mean_until(end, bucket) / self.spec.slowdown_at(crowd);
        self.row[Series::Capacity] = (capacity * CAPACITY_SCALE).round() as u64;
    }
}

impl Pool {
    /// The `n` of the server's latency curve.
    #[inline]
    fn crowd(&self, spec: &Server) -> u32 {
        let counts_queue = spec.slowdown.as_ref().is_some_and(|slowdown| slowdown.counts_queue);
        self.busy + if counts_queue { self.line.len() } else { 0 }
    }
}
