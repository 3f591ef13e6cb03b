//! What callers do about failure, and what servers do about load. Each rule is a file that holds its keys,
//! reads them, and says what follows from them. They are plain values and state machines: the clock is passed in.

pub(crate) mod adaptive;
pub(crate) mod backoff;
pub(crate) mod breaker;
pub(crate) mod bucket;
pub(crate) mod budget;
pub(crate) mod deadline;
pub(crate) mod formula;
pub(crate) mod growth;
pub(crate) mod hint;
pub(crate) mod jitter;
pub(crate) mod limiter;
pub(crate) mod outcome;
pub(crate) mod queueing;
mod scope;

pub(crate) use scope::Scoped;

use strum::{VariantArray, VariantNames};

use crate::units::Time;
use adaptive::Adaptive;
use backoff::{Backoff, Luck, Step};
use breaker::Breaker;
use bucket::Bucket;
use budget::Budget;
use deadline::Deadline;
use hint::HintRule;
use outcome::{Answer, OutcomeSet};

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub(crate) name: String,
    pub(crate) attempts: u32,
    pub(crate) timeout: Option<Time>,
    pub(crate) deadline: Option<Deadline>,
    pub(crate) backoff: Backoff,
    /// The first that matches an outcome applies to it.
    pub(crate) exceptions: Vec<Exception>,
    pub(crate) retry_on: OutcomeSet,
    pub(crate) hint: Option<HintRule>,
    pub(crate) hedge: Option<Hedge>,
    pub(crate) idempotency: Idempotency,
    pub(crate) dead_letter: Option<DeadLetter>,
    pub(crate) budget: Option<Scoped<Budget>>,
    pub(crate) breaker: Option<Scoped<Breaker>>,
    pub(crate) adaptive: Option<Scoped<Adaptive>>,
    /// Postpones retries, where a budget would refuse them.
    pub(crate) retry_rate: Option<Scoped<Bucket>>,
    pub(crate) shared_seed: bool,
    /// Each attempt is a whole request under this other policy.
    pub(crate) wraps: Option<usize>,
}

/// Waits and a token cost for some outcomes only.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Exception {
    pub(crate) outcomes: OutcomeSet,
    pub(crate) backoff: Backoff,
    pub(crate) cost: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hedge {
    pub(crate) after: Time,
    pub(crate) on_failure: HedgeFailure,
}

/// What a failure does while other attempts are in flight.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum HedgeFailure {
    Wait,
    /// It is judged at once: retried beside the others, or the end of the request.
    Act,
}

#[derive(Clone, Copy, Debug, PartialEq, VariantArray, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Idempotency {
    None,
    Key,
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DeadLetter {
    Keep,
    Redrive { at: Time, gap: Time },
}

/// Why a request ended without success.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GaveUp {
    Attempts,
    Deadline,
    Permanent,
    Budget,
    Breaker,
    Quota,
}

impl Policy {
    /// Whether it needs no memory of a request beyond its attempts and last wait.
    pub(crate) fn is_plain(&self) -> bool {
        let per_request = self.deadline.is_some()
            || self.hedge.is_some()
            || self.idempotency != Idempotency::None
            || self.dead_letter.is_some()
            || self.wraps.is_some()
            || self.hint.as_ref().is_some_and(|hint| hint.restarts_backoff);
        !(per_request || self.shares_state())
    }

    /// Whether one request's fate can change another's.
    pub(crate) fn shares_state(&self) -> bool {
        self.budget.is_some()
            || self.breaker.is_some()
            || self.adaptive.is_some()
            || self.retry_rate.is_some()
    }

    pub(crate) fn exception(&self, answer: Answer) -> Option<&Exception> {
        self.exceptions.iter().find(|exception| exception.outcomes.contains(answer))
    }

    /// The wait after `answer`, Retry-After included, or `None` if the hint ends the request.
    /// `previous` carries the backoff's state from one wait to the next.
    #[inline(always)]
    pub(crate) fn wait(&self, answer: Answer, k: u32, luck: impl Luck, previous: &mut f64) -> Option<Time> {
        let backoff = self.exception(answer).map_or(&self.backoff, |exception| &exception.backoff);
        let step = Step { k, previous: *previous, luck };
        let wait = backoff.wait(step, previous);
        match (&self.hint, answer.hint()) {
            (Some(rule), Some(hint)) => rule.apply(hint, wait, backoff, step),
            _ => Some(wait),
        }
    }
}
