//! When each client group begins its requests.

use super::Engine;
use super::caller::{ClientSlots, DeadLetters};
use super::event::Event;
use super::queue::Lane;
use crate::metrics::tally::Tally;
use crate::model::{Arrivals, Group, Model, Trace};
use crate::random::{Key, Purpose, Stream};
use crate::units::Time;

/// A client group during a run.
pub(super) struct Fleet<'m> {
    pub(super) group: &'m Group,
    pub(super) tally: Tally,
    pub(super) slots: Vec<ClientSlots>,
    pub(super) dead_letters: DeadLetters,
    stream: Stream,
    lane: Lane,
    /// The stated rate a second, and what incidents multiply it by.
    rate: f64,
    load: f64,
    mean_gap_nanos: f64,
    timer: u32,
    /// How much of the trace has been used.
    cursor: usize,
    /// Each thinking client's next key. The order in which they send depends on the policy, so the
    /// stream cannot give these.
    next_keys: Vec<Key>,
}

impl<'m> Fleet<'m> {
    pub(super) fn new(model: &Model, group: &'m Group, run: u32, lane: Lane) -> Fleet<'m> {
        let slots = if group.concurrency.is_some() { group.count as usize } else { 0 };
        Fleet {
            group,
            tally: Tally::default(),
            slots: vec![ClientSlots::default(); slots],
            dead_letters: DeadLetters::default(),
            stream: Stream::new(model.seed, run, &group.name),
            lane,
            rate: 0.0,
            load: 1.0,
            mean_gap_nanos: f64::INFINITY,
            timer: 0,
            cursor: 0,
            next_keys: Vec::new(),
        }
    }
}

impl Engine<'_> {
    pub(super) fn schedule_load(&mut self) {
        let model = self.model;
        for (spec, group) in model.groups.iter().zip(0..) {
            match &spec.arrivals {
                Arrivals::Poisson { per_second } => self.set_rate(group, *per_second, 1.0),
                Arrivals::Periodic { spread, .. } => self.schedule_clients(group, Time::ZERO, *spread),
                Arrivals::Burst { at, spread } => self.schedule_clients(group, *at, *spread),
                Arrivals::Thinking(_) => {
                    let fleet = &mut self.fleets[usize::from(group)];
                    fleet.next_keys = (0..spec.count).map(|_| fleet.stream.key()).collect();
                    (0..spec.count).for_each(|client| self.think(group, client));
                }
                Arrivals::Replay(trace) => match &**trace {
                    Trace::Times(_) => self.schedule_arrival(group),
                    Trace::Rates(steps) => self.schedule(steps[0].0, Event::RateStep { group }),
                },
            }
        }
    }

    /// New requests begin only before `duration`.
    #[inline]
    fn schedule_beginning(&mut self, group: u16, at: Time, event: Event) {
        if at < self.model.duration {
            self.schedule_in(self.fleets[usize::from(group)].lane, at, event);
        }
    }

    fn schedule_clients(&mut self, group: u16, at: Time, spread: Time) {
        for client in 0..self.fleets[usize::from(group)].group.count {
            let offset = self.fleets[usize::from(group)].stream.key().below(Purpose::Offset, spread.0);
            self.schedule_beginning(group, at + Time(offset), Event::ClientDue { group, client });
        }
    }

    pub(super) fn client_due(&mut self, group: u16, client: u32) {
        let fleet = &mut self.fleets[usize::from(group)];
        let key = match fleet.next_keys.get_mut(client as usize) {
            Some(next) => std::mem::replace(next, next.derive(Purpose::Call)),
            None => fleet.stream.key(),
        };
        if let Arrivals::Periodic { every, .. } = fleet.group.arrivals {
            self.schedule_beginning(group, self.now + every, Event::ClientDue { group, client });
        }
        self.begin(group, client, key);
    }

    /// Sets a client thinking, if it is of that kind.
    #[inline]
    pub(super) fn think(&mut self, group: u16, client: u32) {
        let fleet = &self.fleets[usize::from(group)];
        if let Arrivals::Thinking(think) = &fleet.group.arrivals {
            let pause = think.draw(fleet.next_keys[client as usize], Purpose::Think);
            self.schedule_beginning(group, self.now + pause, Event::ClientDue { group, client });
        }
    }

    pub(super) fn next_arrival(&mut self, group: u16, timer: u32) {
        let fleet = &mut self.fleets[usize::from(group)];
        if timer == fleet.timer {
            let key = fleet.stream.key();
            let client = key.below(Purpose::Client, fleet.group.count.into()) as u32;
            self.schedule_arrival(group);
            self.begin(group, client, key);
        }
    }

    #[inline]
    fn schedule_arrival(&mut self, group: u16) {
        let fleet = &mut self.fleets[usize::from(group)];
        let at = if let Arrivals::Replay(trace) = &fleet.group.arrivals
            && let Trace::Times(times) = &**trace
        {
            fleet.cursor += 1;
            times.get(fleet.cursor - 1).copied().unwrap_or(Time::NEVER)
        } else {
            self.now + Time::from_nanos(fleet.stream.exponential() * fleet.mean_gap_nanos)
        };
        let timer = fleet.timer;
        self.schedule_beginning(group, at, Event::NextArrival { group, timer });
    }

    /// A Poisson process has no memory, so the next arrival is simply drawn again.
    fn set_rate(&mut self, group: u16, rate: f64, load: f64) {
        let fleet = &mut self.fleets[usize::from(group)];
        if (rate, load) != (fleet.rate, fleet.load) {
            (fleet.rate, fleet.load, fleet.mean_gap_nanos) = (rate, load, 1e9 / (rate * load));
            fleet.timer += 1;
            self.schedule_arrival(group);
        }
    }

    pub(super) fn set_load(&mut self, group: u16, load: f64) {
        self.set_rate(group, self.fleets[usize::from(group)].rate, load);
    }

    pub(super) fn step_rate(&mut self, group: u16) {
        let fleet = &mut self.fleets[usize::from(group)];
        let Arrivals::Replay(trace) = &fleet.group.arrivals else { return };
        let Trace::Rates(steps) = &**trace else { return };
        fleet.cursor += 1;
        let (cursor, load) = (fleet.cursor, fleet.load);
        self.set_rate(group, steps[cursor - 1].1, load);
        if let Some(&(at, _)) = steps.get(cursor).filter(|(at, _)| *at < self.model.duration) {
            self.schedule(at, Event::RateStep { group });
        }
    }
}
