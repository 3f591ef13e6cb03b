//! A policy's waits when every attempt fails, worked out with no server.

use crate::policy::backoff::Luck;
use crate::policy::deadline::DeadlineKind;
use crate::policy::outcome::Answer;
use crate::policy::{Policy, UNLIMITED};
use crate::random::{Key, Purpose};
use crate::units::Time;

/// A prime, so that every stride visits every stratum.
const STRATA: u64 = 20_011;
/// The highest draw. It stays short of 1, as real draws do, so that rounding down gives the true bound.
const HIGHEST: f64 = 1.0 - 1e-7;
/// A request is followed for no more attempts than this.
const MOST_ATTEMPTS: u64 = 100_000;

/// One way for a request's draws to fall.
#[derive(Clone, Copy)]
pub(crate) enum Draws {
    /// Each draw is lowest or highest, by a bit for odd and even waits and for odd and even draws in a wait.
    Extreme(u8),
    /// Over all strata, each draw takes every value once, which makes means all but exact.
    Stratum(u64),
}

impl Draws {
    pub(crate) const LONGEST: Draws = Draws::Extreme(0b1111);

    fn extremes() -> impl Iterator<Item = Draws> {
        (0..16).map(Draws::Extreme)
    }

    fn strata() -> impl Iterator<Item = Draws> {
        (0..STRATA).map(Draws::Stratum)
    }
}

impl Luck for Draws {
    fn draw(self, purpose: Purpose, k: u32, index: u32) -> f64 {
        match self {
            Draws::Extreme(bits) if bits >> (k % 2 * 2 + index % 2) & 1 == 1 => HIGHEST,
            Draws::Extreme(_) => f64::MIN_POSITIVE,
            Draws::Stratum(stratum) => {
                let key = Key(u64::from(k) << 32 | u64::from(index)).derive(purpose);
                let (stride, start) =
                    (1 + key.below(Purpose::Wait, STRATA - 1), key.below(Purpose::Offset, STRATA));
                (((stratum * stride + start) % STRATA) as f64 + 0.5) / STRATA as f64
            }
        }
    }
}

/// The waits of one request, ignoring limits on attempts and time. They end only if a hint ends them.
fn waits(policy: &Policy, answer: Answer, draws: Draws) -> impl Iterator<Item = Time> {
    let restarts = answer.hint().is_some() && policy.hint.as_ref().is_some_and(|hint| hint.restarts_backoff);
    let mut previous = f64::NAN;
    (1..).map_while(move |k| policy.wait(answer, if restarts { 1 } else { k }, draws, &mut previous))
}

/// How one request goes when nothing succeeds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ordeal {
    /// Those of the innermost layer; none if they never run out.
    pub(crate) attempts: Option<u64>,
    pub(crate) last_sent: Time,
    /// `NEVER` if it never ends.
    pub(crate) ends: Time,
}

impl Ordeal {
    const ENDLESS: Ordeal = Ordeal { attempts: None, last_sent: Time::NEVER, ends: Time::NEVER };

    /// Each attempt fails with `answer` after `takes`, or at its timeout if that is sooner.
    /// `layers` is a policy and those that it wraps.
    pub(crate) fn of(layers: &[&Policy], answer: Answer, takes: Time, draws: Draws) -> Ordeal {
        let Some((policy, inner)) = layers.split_first() else {
            return Ordeal { attempts: Some(1), last_sent: Time::ZERO, ends: takes };
        };
        let one = Ordeal::of(inner, answer, takes, draws).cut_at(policy.timeout);
        if policy.attempts == UNLIMITED && policy.deadline.is_none() {
            return Ordeal::ENDLESS;
        }
        let cutoff = policy.deadline.filter(|d| d.kind == DeadlineKind::Interrupt).map(|d| d.limit);
        let hedge = policy.hedge.map(|hedge| hedge.after).filter(|&after| after < one.ends);
        let (mut start, mut waited, mut sent) = (Time::ZERO, Time::ZERO, 1);
        for wait in waits(policy, answer, draws).take(policy.attempts as usize - 1) {
            let (failed_at, wait) =
                hedge.map_or((start + one.ends, wait), |after| (start + after, Time::ZERO));
            let allowed =
                policy.deadline.map_or(Some(wait), |deadline| deadline.allow(wait, failed_at, waited));
            let Some(wait) = allowed.filter(|_| failed_at < Time::NEVER) else { break };
            (start, waited, sent) = (failed_at + wait, waited + wait, sent + 1);
            if sent > MOST_ATTEMPTS {
                return Ordeal::ENDLESS.cut_at(policy.deadline.map(|deadline| deadline.limit));
            }
        }
        let attempts = one.attempts.map(|each| each.saturating_mul(sent));
        Ordeal { attempts, last_sent: start + one.last_sent, ends: start + one.ends }.cut_at(cutoff)
    }

    fn cut_at(self, limit: Option<Time>) -> Ordeal {
        let limit = limit.unwrap_or(Time::NEVER);
        Ordeal { last_sent: self.last_sent.min(limit), ends: self.ends.min(limit), ..self }
    }
}
