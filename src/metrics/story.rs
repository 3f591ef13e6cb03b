//! Everything that happened to one request.

use crate::policy::GaveUp;
use crate::policy::outcome::Outcome;
use crate::units::Time;

const MAX_MOMENTS: usize = 100_000;
/// A picture of a story has a row for each of this many attempts.
pub(crate) const ATTEMPTS_DRAWN: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum What {
    Began,
    Sent,
    Arrived,
    Queued,
    Started,
    Executed,
    /// The server has done with it, and answers so.
    Left(Outcome),
    Answered(Outcome),
    TimedOut,
    /// The caller stopped waiting for another reason than a timeout.
    Abandoned,
    Waits(Time),
    Checked {
        done: bool,
    },
    Parked,
    Succeeded,
    GaveUp(GaveUp),
    DeadLettered,
    Redriven,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moment {
    pub(crate) at: Time,
    pub(crate) what: What,
    /// Attempts are numbered from 1 across all layers, in the order of sending.
    pub(crate) attempt: Option<u32>,
    /// The server that is being called.
    pub(crate) server: usize,
    /// 0 for the client's own request, and one more for each request below it.
    pub(crate) depth: u32,
}

/// What choosing among requests needs to know.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Outline {
    /// Requests are numbered from 1, in the order in which they began.
    pub(crate) request: u64,
    pub(crate) group: usize,
    pub(crate) attempts: u32,
    pub(crate) executions: u32,
    pub(crate) succeeded: bool,
    pub(crate) began: Time,
    pub(crate) ended: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Story {
    pub(crate) outline: Outline,
    pub(crate) is_typical: bool,
    pub(crate) moments: Vec<Moment>,
}

/// Hears of each request's moments as a run goes, and of its outline once nothing more can happen to it.
pub(crate) trait Listener {
    fn moment(&mut self, _request: u64, _moment: Moment) {}
    fn settled(&mut self, _outline: Outline) {}
}

impl Story {
    pub(crate) fn drawn(&self) -> impl Iterator<Item = &Moment> {
        self.moments.iter().filter(|moment| moment.attempt.is_some_and(|number| number <= ATTEMPTS_DRAWN))
    }
}

/// Each story follows the request whose number it has.
impl Listener for Vec<Story> {
    fn moment(&mut self, request: u64, moment: Moment) {
        if let Some(story) = self.iter_mut().find(|story| story.outline.request == request)
            && story.moments.len() < MAX_MOMENTS
        {
            story.moments.push(moment);
        }
    }

    fn settled(&mut self, outline: Outline) {
        if let Some(story) = self.iter_mut().find(|story| story.outline.request == outline.request) {
            story.outline = outline;
        }
    }
}
