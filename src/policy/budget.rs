//! Retry budgets: limits on retries across requests. Each kind is a file with a rule and its state.

mod concurrent;
mod ratio;
mod throttle;
mod tokens;

pub(crate) use concurrent::Concurrent;
pub(crate) use ratio::Ratio;
pub(crate) use throttle::Throttle;
pub(crate) use tokens::Tokens;

use super::outcome::Outcome;
use crate::units::Time;

/// Absorbs rounding, so that ten refunds of 0.1 make a token.
const SLACK: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Budget {
    Tokens(Tokens),
    Throttle(Throttle),
    Ratio(Ratio),
    Concurrent(Concurrent),
}

/// A request's wish to retry or hedge.
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    pub(crate) now: Time,
    /// None for a hedge.
    pub(crate) after: Option<Outcome>,
    /// A token cost that the policy sets for this outcome.
    pub(crate) cost: Option<f64>,
}

/// What a request last took from its budget; none until it has been granted a retry.
pub(crate) type Taken = Option<f64>;

/// The state of one budget for all of a caller's clients. `account` picks the client's share of it.
pub(crate) trait Ledger {
    fn began(&mut self, _account: usize, _now: Time) {}
    /// An attempt ended with an outcome that the policy retries.
    fn failed(&mut self, _account: usize) {}
    /// Grants a retry, saying what it took, or refuses it.
    fn ask(&mut self, account: usize, ask: Ask, taken: Taken) -> Taken;
    fn ended(&mut self, _account: usize, _succeeded: bool, _taken: Taken) {}
}

impl Budget {
    pub(crate) fn open(&self, accounts: usize) -> Box<dyn Ledger> {
        match self {
            Budget::Tokens(rule) => Box::new(rule.open(accounts)),
            Budget::Throttle(rule) => Box::new(rule.open(accounts)),
            Budget::Ratio(rule) => Box::new(rule.open(accounts)),
            Budget::Concurrent(rule) => Box::new(rule.open(accounts)),
        }
    }

    /// Whether a request that fails over and over in one instant is refused in the end.
    pub(crate) fn runs_out(&self) -> bool {
        match self {
            Budget::Tokens(rule) => rule.cost > 0.0,
            Budget::Throttle(_) | Budget::Ratio(_) => true,
            Budget::Concurrent(_) => false,
        }
    }
}

/// How many retries in a row new requests are granted at `now`.
#[cfg(test)]
fn granted(ledger: &mut impl Ledger, now: Time) -> usize {
    (0..1000).take_while(|_| ledger.ask(0, Ask { now, after: None, cost: None }, None).is_some()).count()
}
