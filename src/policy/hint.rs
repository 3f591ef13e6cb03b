//! What a caller makes of Retry-After.

use super::backoff::{Backoff, Jitter, Luck, Step};
use super::formula::{Formula, Inputs};
use crate::random::Purpose;
use crate::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HintRule {
    pub(crate) blend: Blend,
    pub(crate) ceiling: Option<(Time, AboveCeiling)>,
    pub(crate) jitter: Jitter,
    /// The backoff starts again from its first wait.
    pub(crate) restarts_backoff: bool,
}

/// How the hint and the policy's own wait make one wait.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Blend {
    Obey,
    Floor,
    Add,
    Formula(Formula),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AboveCeiling {
    Clamp,
    Ignore,
    GiveUp,
}

impl HintRule {
    /// The wait, or `None` to give up.
    pub(crate) fn apply(
        &self,
        hint: Time,
        wait: Time,
        backoff: &Backoff,
        step: Step<impl Luck>,
    ) -> Option<Time> {
        let hint = match self.ceiling.filter(|(ceiling, _)| hint > *ceiling) {
            None => hint,
            Some((ceiling, AboveCeiling::Clamp)) => ceiling,
            Some((_, AboveCeiling::Ignore)) => return Some(wait),
            Some((_, AboveCeiling::GiveUp)) => return None,
        };
        let hint = Time::from_nanos(backoff.jittered(&self.jitter, hint.nanos(), step, Purpose::Hint));
        Some(match &self.blend {
            Blend::Obey => hint,
            Blend::Floor => hint.max(wait),
            Blend::Add => hint + wait,
            Blend::Formula(formula) => {
                let inputs = backoff.inputs(backoff.unjittered(step.k), step, Purpose::Wait);
                let inputs = Inputs { hint: hint.seconds(), wait: wait.seconds(), ..inputs };
                Time::from_nanos(
                    formula.nanos(&inputs, &|index| step.luck.draw(Purpose::Hint, step.k, index)),
                )
            }
        })
    }
}
