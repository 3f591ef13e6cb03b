//! Which policy did best at one point, from paired runs.

use std::cmp::Reverse;

use crate::experiment::statistics::Moments;
use crate::experiment::{Cell, Estimate};
use crate::metrics::columns::{Column, Figures};
use crate::model::Model;

/// What decides, in order. Success comes before every cost, so giving up cannot win.
const DECIDING: [Column; 6] = [
    Column::Stuck,
    Column::SuccessRate,
    Column::Duplicates,
    Column::RecoveryTime,
    Column::Served99At,
    Column::PeakRetryRate,
];

/// What a winner may also be worse at.
const OTHER: [Column; 3] = [Column::Amplification, Column::LatencyP99, Column::Cost];

/// Standard errors that a true difference needs in order to show in four experiments of five.
const POWER: f64 = 2.8;

/// One figure of two policies.
#[derive(Clone, Copy)]
pub(crate) struct Contrast {
    pub(crate) column: Column,
    pub(crate) own: f64,
    pub(crate) other: f64,
    /// Own less other, paired by run.
    pub(crate) difference: Estimate,
    sd: Option<f64>,
    /// The least difference that matters.
    threshold: f64,
}

/// A run that is still draining ranks by its estimate, and one that never served 99% as if at its very end.
fn ranked_value(run: &Figures, column: Column, model: &Model) -> Option<f64> {
    match column {
        Column::RecoveryTime => run.recovery_or_estimate(),
        Column::Served99At if model.judges_recovery() => None,
        Column::Served99At => run.get(column).or(Some(model.horizon().seconds())),
        _ => run.get(column),
    }
}

impl Contrast {
    pub(crate) fn of(own: &Cell, other: &Cell, column: Column, model: &Model) -> Option<Contrast> {
        let value = |run: &Figures| ranked_value(run, column, model);
        let differences = own.minus(other, value);
        let paired = own.runs.iter().zip(&other.runs).filter_map(|(own, other)| value(other).and(value(own)));
        let (difference, own_mean) = (differences.signed()?, paired.collect::<Moments>().mean());
        let other_mean = (own_mean - difference.mean).max(0.0);
        let tenth = own_mean.max(other_mean) / 10.0;
        let threshold = match column {
            Column::Stuck => 0.1,
            Column::SuccessRate => ((1.0 - own_mean.min(other_mean)) / 20.0).clamp(0.0001, 0.005),
            Column::Duplicates => tenth.max(1.0),
            Column::RecoveryTime | Column::Served99At => tenth.max(model.bucket.seconds()),
            Column::PeakRetryRate => {
                tenth.max(own.mean(Column::PeakAttemptRate).max(other.mean(Column::PeakAttemptRate)) / 100.0)
            }
            _ => tenth,
        };
        Some(Contrast {
            column,
            own: own_mean,
            other: other_mean,
            difference,
            sd: differences.sd(),
            threshold,
        })
    }

    pub(crate) fn is_better(&self) -> bool {
        (self.difference.mean > 0.0) == (self.column == Column::SuccessRate)
    }

    fn is_large(&self) -> bool {
        self.difference.mean.abs() >= self.threshold * (1.0 - 1e-9)
    }

    fn decides(&self) -> bool {
        self.is_large() && self.difference.interval.is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }

    /// Runs that would settle it, if it might still turn out to matter.
    fn runs_to_tell(&self) -> Option<usize> {
        let (low, high) = self.difference.interval?;
        let size = self.difference.mean.abs().max(self.threshold);
        let runs = (POWER * self.sd? / size).powi(2).ceil() as usize;
        let open = low <= 0.0 && high >= 0.0 && high.max(-low) >= self.threshold;
        open.then(|| runs.max(2 * self.difference.runs).next_multiple_of(10))
    }
}

/// The contrast that decides between two policies, if one does.
pub(crate) fn duel(own: &Cell, other: &Cell, model: &Model) -> Option<Contrast> {
    let contrast = |column| Contrast::of(own, other, column, model);
    let deciding = DECIDING.into_iter().filter_map(contrast).find(Contrast::decides)?;
    // While the winner may be losing many more requests, a saving on something else proves nothing.
    let doubts = |success: Contrast| success.is_large() && success.is_better() != deciding.is_better();
    (deciding.column == Column::Stuck || !contrast(Column::SuccessRate).is_some_and(doubts))
        .then_some(deciding)
}

pub(crate) struct Ranking<'a> {
    /// The best policy, and any that it does not clearly beat.
    pub(crate) leaders: Vec<&'a Cell>,
    /// The best of the rest, and what puts the first leader ahead of it.
    pub(crate) beaten: Option<(&'a Cell, Contrast)>,
}

impl<'a> Ranking<'a> {
    pub(crate) fn of(cells: &'a [Cell], model: &Model) -> Ranking<'a> {
        let score = |own: &Cell| -> i64 {
            let duels = cells.iter().filter_map(|other| duel(own, other, model));
            duels.map(|contrast| if contrast.is_better() { 1 } else { -1 }).sum()
        };
        let mut order: Vec<&Cell> = cells.iter().collect();
        order.sort_by_cached_key(|cell| Reverse(score(cell)));
        let mut ranking = Ranking { leaders: Vec::new(), beaten: None };
        for &cell in &order {
            match duel(order[0], cell, model).filter(Contrast::is_better) {
                Some(contrast) => ranking.beaten = ranking.beaten.or(Some((cell, contrast))),
                None => ranking.leaders.push(cell),
            }
        }
        ranking
    }

    /// How many runs would tell the first leader from the others, and on what.
    pub(crate) fn runs_to_tell(&self, model: &Model) -> Option<(usize, Column)> {
        let first_open = |other: &&Cell| {
            let mut contrasts =
                DECIDING.into_iter().filter_map(|c| Contrast::of(self.leaders[0], other, c, model));
            contrasts.find_map(|contrast| Some((contrast.runs_to_tell()?, contrast.column)))
        };
        self.leaders[1..].iter().filter_map(first_open).max_by_key(|(runs, _)| *runs)
    }

    /// Each figure on which the winner is clearly behind, with the policy that is furthest ahead of it.
    pub(crate) fn weaknesses(&self, cells: &'a [Cell], model: &Model) -> Vec<(&'a Cell, Contrast)> {
        let behind_on = |column| {
            let contrasts =
                cells.iter().filter_map(|c| Some((c, Contrast::of(self.leaders[0], c, column, model)?)));
            // Latency is of successes only, so a policy that loses its slow requests is not faster.
            let success = |cell: &Cell| cell.mean(Column::SuccessRate);
            let is_fair =
                |other| column != Column::LatencyP99 || success(other) > success(self.leaders[0]) - 0.01;
            let behind = contrasts
                .filter(|(other, contrast)| contrast.decides() && !contrast.is_better() && is_fair(other));
            behind.min_by(|(_, a), (_, b)| b.difference.mean.abs().total_cmp(&a.difference.mean.abs()))
        };
        DECIDING.into_iter().chain(OTHER).filter_map(behind_on).collect()
    }
}
