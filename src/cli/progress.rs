//! A progress bar with the time left, on a terminal only, and only for work that takes a while.
//! A long job also says how long it will take, on a terminal or not.

use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::console;
use crate::experiment::Progress;
use crate::words::span;

const STEPS: f64 = 10_000.0;
const QUIET_FOR: Duration = Duration::from_millis(300);
/// The whole is estimated from this much of it.
const ESTIMATE_AFTER: Duration = Duration::from_secs(2);
const LONG_SECONDS: f64 = 30.0;

pub(super) struct Meter {
    started: Instant,
    bar: OnceLock<ProgressBar>,
    estimate: Once,
}

impl Meter {
    /// Shows the progress of `work`. A command is stopped by its signal, never by its meter.
    pub(super) fn during<T>(work: impl FnOnce(Progress<'_>) -> T) -> T {
        let meter = Meter { started: Instant::now(), bar: OnceLock::new(), estimate: Once::new() };
        let result = work(&|share| {
            meter.show(share);
            true
        });
        meter.bar.get().into_iter().for_each(ProgressBar::finish_and_clear);
        result
    }

    /// For work whose length is not known ahead, such as reading a stream.
    pub(super) fn spinning<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
        let spinner = ProgressBar::new_spinner().with_message(doing);
        spinner.enable_steady_tick(QUIET_FOR / 2);
        let result = work();
        spinner.finish_and_clear();
        result
    }

    fn show(&self, share: f64) {
        let (elapsed, position) = (self.started.elapsed(), (share * STEPS) as u64);
        if elapsed < QUIET_FOR {
            return;
        }
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {eta} left");
            ProgressBar::new(STEPS as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        bar.set_position(position);
        let whole = elapsed.as_secs_f64() / share;
        // The start of a search is no guide to its pace, so a moderate estimate waits for more of it.
        let is_long = whole >= if share >= 0.25 { LONG_SECONDS } else { 20.0 * LONG_SECONDS };
        if elapsed >= ESTIMATE_AFTER && whole.is_finite() && is_long {
            self.estimate.call_once(|| {
                bar.suspend(|| console::note(&format!("This will take roughly {}.\n", span(whole.round()))))
            });
        }
    }
}
