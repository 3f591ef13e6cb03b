//! The universal scalability law, fitted to throughput by least squares.

use crate::model::Curve;

/// More levels than this are merged with their neighbours.
const MAX_LEVELS: usize = 400;
/// Lets a search over logarithms reach zero.
const FLOOR: f64 = 1e-14;

pub(crate) struct Usl {
    /// Throughput with one request in flight.
    pub(crate) lambda: f64,
    pub(crate) sigma: f64,
    pub(crate) kappa: f64,
    /// Concurrency and mean throughput, and how many rows had it.
    pub(crate) levels: Vec<(f64, f64, f64)>,
    /// The root mean square of the misses, over the mean throughput.
    pub(crate) miss: f64,
}

fn slowdown(sigma: f64, kappa: f64, n: f64) -> f64 {
    Curve::Usl { sigma, kappa }.factor(n)
}

/// Where in [0, 1] `cost` is least: a scan over the decades, then a golden-section search.
fn least(cost: impl Fn(f64) -> f64) -> f64 {
    let value = |power: f64| (libm::pow(10.0, power) - FLOOR).max(0.0);
    let scanned = (0..=28).map(|step| -f64::from(step) / 2.0).map(|power| (power, cost(value(power))));
    let best = scanned.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0.0, |(power, _)| power);
    let (mut low, mut high) = (best - 0.5, (best + 0.5).min(0.0));
    for _ in 0..36 {
        let part = (high - low) * 0.618_033_988_75;
        if cost(value(high - part)) < cost(value(low + part)) { high = low + part } else { low = high - part }
    }
    Some(value((low + high) / 2.0)).filter(|&value| value > 1e-11).unwrap_or(0.0)
}

impl Usl {
    /// `points` are in order of concurrency.
    pub(super) fn fit(points: &[(f64, f64)]) -> Usl {
        let level = |same: &[(f64, f64)]| {
            let (count, (n, rate)) =
                (same.len() as f64, same.iter().fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1)));
            (n / count, rate / count, count)
        };
        let mut levels: Vec<_> = points.chunk_by(|a, b| a.0 == b.0).map(level).collect();
        if levels.len() > MAX_LEVELS {
            levels = points.chunks(points.len().div_ceil(MAX_LEVELS)).map(level).collect();
        }
        // Given sigma and kappa the law is linear in lambda, which then needs no search.
        let solve = |sigma, kappa| {
            let terms =
                || levels.iter().map(|&(n, rate, count)| (n / slowdown(sigma, kappa, n), rate, count));
            let (xy, xx) =
                terms().fold((0.0, 0.0), |(xy, xx), (x, y, count)| (xy + count * x * y, xx + count * x * x));
            (xy / xx, terms().map(|(x, y, count)| count * (y - x * xy / xx).powi(2)).sum::<f64>())
        };
        let kappa_for = |sigma| least(|kappa| solve(sigma, kappa).1);
        let sigma = least(|sigma| solve(sigma, kappa_for(sigma)).1);
        let kappa = kappa_for(sigma);
        let ((lambda, squares), count) = (solve(sigma, kappa), points.len() as f64);
        let miss = (squares / count).sqrt() * count / points.iter().map(|(_, rate)| rate).sum::<f64>();
        Usl { lambda, sigma, kappa, levels, miss }
    }

    pub(crate) fn factor(&self, n: f64) -> f64 {
        slowdown(self.sigma, self.kappa, n)
    }

    pub(crate) fn throughput(&self, n: f64) -> f64 {
        self.lambda * n / self.factor(n)
    }

    pub(crate) fn most_tested(&self) -> f64 {
        self.levels[self.levels.len() - 1].0
    }

    pub(crate) fn best_seen(&self) -> f64 {
        self.levels.iter().map(|level| level.1).fold(0.0, f64::max)
    }

    /// Concurrency and throughput. None if the data stop short of it: it would be a guess.
    pub(crate) fn peak(&self) -> Option<(f64, f64)> {
        let n = ((1.0 - self.sigma) / self.kappa).sqrt().max(1.0);
        let has_stopped_rising =
            self.levels[self.levels.len() - 1].1 <= self.levels[self.levels.len() - 2].1 * 1.02;
        (self.kappa > 0.0 && n <= self.most_tested() && has_stopped_rising).then(|| (n, self.throughput(n)))
    }
}
