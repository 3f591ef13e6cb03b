//! A progress bar with the time left, on a terminal only, and only for work that takes a while.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const STEPS: f64 = 10_000.0;
const QUIET_FOR: Duration = Duration::from_millis(300);

pub(super) struct Meter {
    started: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Meter {
    pub(super) fn start() -> Meter {
        Meter { started: Instant::now(), bar: OnceLock::new() }
    }

    /// Always true: a command is stopped by its signal, not by its meter.
    pub(super) fn report(&self, share: f64) -> bool {
        let elapsed = self.started.elapsed();
        if elapsed >= QUIET_FOR {
            let bar = self.bar.get_or_init(|| {
                let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {eta} left");
                let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
                ProgressBar::new(STEPS as u64).with_style(style).with_position((share * STEPS) as u64)
            });
            bar.set_position((share * STEPS) as u64);
        }
        true
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.get().into_iter().for_each(ProgressBar::finish_and_clear);
    }
}
