//! Closing the timeline's buckets, watching for recovery, and gathering the run's result.

use super::Engine;
use super::event::Event;
use super::records::{Place, State};
use crate::metrics::latency::Histogram;
use crate::metrics::recovery::Watch;
use crate::metrics::tally::Tally;
use crate::metrics::timeline::{MAX_BUCKETS, Series, Timeline};
use crate::metrics::{Layer, Peaks, Run, Work};
use crate::model::Model;
use crate::units::Time;

pub(super) struct Meters {
    pub(super) bucket_end: Time,
    pub(super) watch: Option<Watch>,
    pub(super) breaker_openings: u64,
    peaks: Peaks,
    timeline: Timeline,
    /// Each group's requests and successes when the last bucket closed.
    counted: Vec<(u64, u64)>,
}

impl Meters {
    pub(super) fn new(model: &Model) -> Meters {
        Meters {
            bucket_end: model.bucket,
            watch: model
                .trouble()
                .map(|span| Watch::new(span, model.duration, model.bucket, model.slow_after)),
            breaker_openings: 0,
            peaks: Peaks::default(),
            timeline: vec![Vec::new(); model.servers.len()],
            counted: vec![(0, 0); model.groups.len()],
        }
    }
}

impl Engine<'_> {
    pub(super) fn schedule_readings(&mut self) {
        if let Some((start, _)) = self.model.trouble() {
            self.schedule(start, Event::Calibrate);
            self.schedule_backlog_reading();
        }
    }

    fn schedule_backlog_reading(&mut self) {
        if let Some(at) = self.meters.watch.as_ref().and_then(Watch::next_reading_at) {
            self.schedule(at, Event::ReadBacklog);
        }
    }

    pub(super) fn calibrate(&mut self) {
        let mut calm = Histogram::default();
        self.fleets.iter().for_each(|fleet| calm.merge(&fleet.tally.latency));
        self.meters.watch.iter_mut().for_each(|watch| watch.calibrate(&calm));
    }

    pub(super) fn read_backlog(&mut self) {
        let open: u64 = self.fleets.iter().map(|fleet| fleet.tally.open()).sum();
        let abandoned =
            self.attempts.iter().filter(|(_, attempt)| attempt.is_inside() && !attempt.awaited).count();
        self.meters.watch.iter_mut().for_each(|watch| watch.read_backlog(open + abandoned as u64));
        self.schedule_backlog_reading();
    }

    #[inline(never)]
    pub(super) fn close_buckets_until(&mut self, time: Time) {
        let bucket = self.model.bucket;
        while self.meters.bucket_end <= time {
            self.close_bucket();
            let keeping_rows = self.meters.timeline[0].len() < MAX_BUCKETS;
            let next = if keeping_rows { self.meters.bucket_end } else { bucket.times(time.0 / bucket.0) };
            self.meters.bucket_end = next + bucket;
        }
    }

    fn close_bucket(&mut self) {
        let end = self.meters.bucket_end;
        let mut this = Peaks::default();
        for (fleet, (requests, succeeded)) in self.fleets.iter_mut().zip(&mut self.meters.counted) {
            let tally = &mut fleet.tally;
            this.requests += tally.requests - *requests;
            if tally.succeeded > *succeeded {
                tally.served.push((end, tally.succeeded - *succeeded));
            }
            (*requests, *succeeded) = (tally.requests, tally.succeeded);
        }
        let quota_left = self.quota.as_mut().map_or(0, |quota| quota.left(end - Time(1)));
        for (station, rows) in self.stations.iter_mut().zip(&mut self.meters.timeline) {
            station.read_levels(&self.pools, end, self.model.bucket);
            station.row[Series::QuotaLeft] = quota_left;
            if station.spec.calls.is_none() {
                this.attempts += station.row[Series::FirstAttempts] + station.row[Series::Retries];
                this.retries += station.row[Series::Retries];
            }
            if rows.len() < MAX_BUCKETS {
                rows.push(station.row);
            }
            station.row.clear_counts();
        }
        let peaks = &mut self.meters.peaks;
        peaks.requests = peaks.requests.max(this.requests);
        peaks.attempts = peaks.attempts.max(this.attempts);
        peaks.retries = peaks.retries.max(this.retries);
    }

    pub(super) fn into_run(mut self) -> Run {
        let model = self.model;
        self.close_buckets_until(self.meters.bucket_end.max(model.duration + model.bucket - Time(1)));
        for (id, request) in self.requests.iter().filter(|(_, request)| request.above.is_none()) {
            let fleet = &mut self.fleets[usize::from(request.caller)];
            self.narrator.iter_mut().for_each(|narrator| narrator.settle(id));
            let executed = request.executions > 0 && fleet.group.side_effect;
            fleet.tally.false_failures += u64::from(executed && request.state == State::Failed);
        }
        #[cfg(debug_assertions)]
        self.audit();
        let layers: Vec<Layer> =
            self.callers.iter().filter(|c| c.outer.is_none()).map(|c| self.layer(c)).collect();
        let (work, work_cost) = (self.work_of_leaves(), self.work_cost());
        let clients = self.callers.iter().filter(|caller| caller.group.is_some());
        let timeout = clients.filter_map(|caller| caller.policy.timeout).min();
        let groups: Vec<Tally> = self
            .fleets
            .into_iter()
            .zip(&layers)
            .map(|(f, layer)| Tally { attempts: layer.attempts, ..f.tally })
            .collect();
        let has_breaker = self.callers.iter().any(|caller| caller.policy.breaker.is_some());
        Run {
            total: Tally::total(&groups),
            groups,
            layers,
            peaks: self.meters.peaks,
            bucket: model.bucket,
            work,
            work_cost,
            recovery: self.meters.watch.map(|watch| watch.judge(timeout)),
            quota: self.quota.map(|quota| quota.usage),
            breaker_openings: has_breaker.then_some(self.meters.breaker_openings),
            timeline: self.meters.timeline,
        }
    }

    fn work_of_leaves(&self) -> Work {
        let leaves = || {
            self.stations.iter().filter(|station| station.spec.calls.is_none()).map(|station| station.work)
        };
        Work {
            useful: leaves().map(|work| work.useful).sum(),
            wasted: leaves().map(|work| work.wasted).sum(),
        }
    }

    /// Work that is still running at the end is paid for too.
    fn work_cost(&self) -> Option<f64> {
        let mut running = vec![0; self.stations.len()];
        for (_, attempt) in
            self.attempts.iter().filter(|(_, a)| matches!(a.place, Place::Working | Place::Calling))
        {
            running[usize::from(attempt.station)] += u128::from((self.model.horizon() - attempt.since).0);
        }
        self.stations
            .iter()
            .zip(running)
            .filter_map(|(station, running)| station.cost_of(running))
            .reduce(|a, b| a + b)
    }

    fn layer(&self, outermost: &super::Caller<'_>) -> Layer {
        let layers = std::iter::successors(Some(outermost), |c| {
            c.inner.map(|inner| &self.callers[usize::from(inner)])
        });
        let station = &self.stations[usize::from(outermost.station)];
        Layer {
            requests: outermost.requests,
            attempts: layers.last().map_or(0, |innermost| innermost.attempts),
            peak_queue: station.crowding.peak_queue,
            full: station.crowding.longest_spell(self.model.horizon()),
        }
    }

    /// Checks that no record, worker or place in a queue has leaked. Every test run passes through it.
    #[cfg(debug_assertions)]
    fn audit(&self) {
        let open_roots =
            self.requests.iter().filter(|(_, r)| r.above.is_none() && r.state == State::Open).count();
        assert_eq!(open_roots as u64, self.fleets.iter().map(|fleet| fleet.tally.open()).sum::<u64>());
        let held: usize = self.requests.iter().map(|(_, request)| request.references as usize).sum();
        let owed = self
            .requests
            .iter()
            .map(|(_, r)| usize::from(r.state == State::Open) + usize::from(r.above.is_some()));
        let letters: usize = self.fleets.iter().map(|fleet| fleet.dead_letters.len()).sum();
        assert_eq!(held, owed.sum::<usize>() + self.attempts.len() + letters, "references leaked");
        let mut counts = vec![(0, 0); self.pools.len()];
        for (_, attempt) in self.attempts.iter() {
            assert!(
                attempt.awaited || attempt.is_inside() || attempt.place == Place::Outbound,
                "an attempt leaked"
            );
            if attempt.is_inside() {
                let (busy, waiting) = &mut counts[usize::from(attempt.pool)];
                *(if attempt.place == Place::Queued { waiting } else { busy }) += 1;
            }
        }
        assert_eq!(counts, self.pools.iter().map(|pool| (pool.busy, pool.line.len())).collect::<Vec<_>>());
    }
}
