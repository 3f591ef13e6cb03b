//! Finding the hardest setting that still passes, among settings in order of hardness, from noisy runs.

use crate::error::Result;

/// What some runs say of one setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Finding {
    SurelyFails,
    Fails,
    Passes,
    SurelyPasses,
}

impl Finding {
    pub(crate) fn new(passes: bool, is_sure: bool) -> Finding {
        match (passes, is_sure) {
            (true, true) => Finding::SurelyPasses,
            (true, false) => Finding::Passes,
            (false, false) => Finding::Fails,
            (false, true) => Finding::SurelyFails,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effort {
    /// A few runs, to narrow the range.
    Quick,
    Full,
}

pub(crate) type Probe<'a> = &'a mut dyn FnMut(f64, Effort) -> Result<Finding>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limit {
    /// None if not even the easiest setting passes.
    pub(crate) value: Option<f64>,
    /// The nearest settings that surely pass and surely fail.
    pub(crate) surely_passes: Option<f64>,
    pub(crate) surely_fails: Option<f64>,
    /// The hardest setting passes too, so the true limit lies beyond it.
    pub(crate) is_beyond_range: bool,
    /// Some setting fails although a harder one passes.
    pub(crate) is_uneven: bool,
}

/// From `easiest` to `hardest` in steps of the given share.
pub(crate) fn in_steps(easiest: f64, hardest: f64, step: f64) -> Vec<f64> {
    let span = libm::log(hardest / easiest);
    let steps = (span.abs() / step).ceil().max(1.0);
    (0..=steps as usize).map(|n| hardest * libm::exp(span * (n as f64 / steps - 1.0))).collect()
}

/// The last index before the first failure in `low..high`, where `low` passes and `high` does not.
fn bisect(mut low: usize, mut high: usize, passes: &mut dyn FnMut(usize) -> Result<bool>) -> Result<usize> {
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        *(if passes(middle)? { &mut low } else { &mut high }) = middle;
    }
    Ok(low)
}

/// Walks from `start` in doubling strides to the first index that is `wanted`, and gives the one before it too.
fn stride(
    start: usize,
    end: usize,
    wanted: &mut dyn FnMut(usize) -> Result<bool>,
) -> Result<Option<(usize, usize)>> {
    let (mut at, mut length) = (start, 1);
    while at != end {
        let next = if end > at { (at + length).min(end) } else { at.saturating_sub(length) };
        if wanted(next)? {
            return Ok(Some((next, at)));
        }
        (at, length) = (next, length * 2);
    }
    Ok(None)
}

/// A rough limit, from quick probes alone and on the assumption that harder is always worse.
pub(crate) fn rough(settings: &[f64], probe: Probe<'_>) -> Result<Option<f64>> {
    let mut passes = |index: usize| Ok(probe(settings[index - 1], Effort::Quick)? >= Finding::Passes);
    Ok(bisect(0, settings.len() + 1, &mut passes)?.checked_sub(1).map(|index| settings[index]))
}

/// Scans the whole range, narrows with quick probes, and settles with full ones.
pub(crate) fn careful(settings: &[f64], probe: Probe<'_>) -> Result<Limit> {
    let last = settings.len() - 1;
    let mut reaches = |index: usize, effort, least| Ok(probe(settings[index], effort)? >= least);
    // Denser towards the hard end, where limits usually lie.
    let mut stops: Vec<usize> =
        [0.0, 0.3, 0.5, 0.65, 0.77, 0.86, 0.93, 1.0].map(|share| (share * last as f64) as usize).into();
    stops.dedup();
    let mut scan = stops
        .iter()
        .map(|&stop| reaches(stop, Effort::Quick, Finding::Passes))
        .collect::<Result<Vec<bool>>>()?;
    if !scan.is_sorted_by(|a, b| a >= b) {
        // It may be chance, so look again properly.
        scan =
            stops.iter().map(|&stop| reaches(stop, Effort::Full, Finding::Passes)).collect::<Result<_>>()?;
    }
    let mut limit = Limit { is_uneven: !scan.is_sorted_by(|a, b| a >= b), ..Limit::default() };
    let first_pass = scan.iter().position(|&passes| passes).unwrap_or(0);
    let near = match (first_pass..scan.len()).find(|&stop| !scan[stop]) {
        Some(0) => 0,
        Some(stop) => {
            bisect(stops[stop - 1], stops[stop], &mut |index| reaches(index, Effort::Quick, Finding::Passes))?
        }
        None => last,
    };
    let mut passes = |index| reaches(index, Effort::Full, Finding::Passes);
    let found = if passes(near)? {
        let above = stride(near, last, &mut |index| Ok(!passes(index)?))?;
        above.map_or(Ok(last), |(high, low)| bisect(low, high, &mut passes))?
    } else if let Some((low, high)) = stride(near, 0, &mut passes)? {
        bisect(low, high, &mut passes)?
    } else {
        return Ok(limit);
    };
    let sure_pass = stride(found + 1, 0, &mut |index| reaches(index, Effort::Full, Finding::SurelyPasses))?;
    let sure_fail = stride(found, last, &mut |index| Ok(!reaches(index, Effort::Full, Finding::Fails)?))?;
    (limit.value, limit.is_beyond_range) = (Some(settings[found]), found == last);
    [limit.surely_passes, limit.surely_fails] =
        [sure_pass, sure_fail].map(|end| end.map(|(index, _)| settings[index]));
    Ok(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(passes: impl Fn(f64) -> bool) -> Limit {
        let settings: Vec<f64> = (1..=100).map(f64::from).collect();
        // Quick probes are too hopeful, and nothing is sure within 2 of the limit.
        let mut probe = |x: f64, effort| {
            Ok(Finding::new(
                passes(if effort == Effort::Quick { x - 3.0 } else { x }),
                passes(x - 2.0) == passes(x + 2.0),
            ))
        };
        careful(&settings, &mut probe).unwrap()
    }

    #[test]
    fn the_limit_is_exact_and_bracketed_by_sure_findings() {
        let limit = search(|x| x <= 41.0);
        assert_eq!(
            (limit.value, limit.surely_passes, limit.surely_fails),
            (Some(41.0), Some(39.0), Some(44.0))
        );
        assert!(!limit.is_uneven && !limit.is_beyond_range);
    }

    #[test]
    fn it_says_when_the_limit_is_out_of_range_or_the_answer_uneven() {
        assert_eq!(search(|_| false).value, None);
        assert!(search(|_| true).is_beyond_range);
        let uneven = search(|x| !(40.0..70.0).contains(&x));
        assert!(uneven.is_uneven && uneven.value == Some(39.0));
    }
}
