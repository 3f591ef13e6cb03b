//! `retrysim run`.

use std::process::ExitCode;

use clap::Args;

use super::console;
use super::options::{Input, Work, share};
use super::progress::Meter;
use crate::error::Result;
use crate::experiment::Experiment;
use crate::output::{stories, terminal};

/// Longer tables are cut on the terminal.
const ROWS_SHOWN: usize = 72;
const STORIES_SHOWN: usize = 12;

#[derive(Args)]
#[command(after_help = "Examples:
  retrysim run storm.toml
  retrysim run storm.toml --set clients.web.rate=200/s --runs 100
  retrysim run storm.toml --precision 2%")]
pub(super) struct Run {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    work: Work,
    /// Add runs until each headline figure's 95% interval is within this share of it
    #[arg(long, value_name = "SHARE", value_parser = share)]
    precision: Option<f64>,
    /// The ceiling on runs under --precision
    #[arg(long, value_name = "N", default_value_t = 2_000, requires = "precision")]
    max_runs: u32,
    /// Write every event of N requests per policy: the unluckiest, and typical ones
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(0..=100))]
    stories: Option<u16>,
}

impl Run {
    pub(super) fn execute(self) -> Result<ExitCode> {
        let scenario = self.input.load()?;
        let folder = self.work.folder(&self.input.file, "")?;
        console::warn_about(&scenario);
        let results = {
            let meter = Meter::start();
            let report = |share| meter.report(share);
            let experiment = Experiment::new(&scenario)
                .threads(self.work.threads())
                .stories(self.stories.map_or(0, usize::from))
                .progress(&report);
            self.precision.map_or(experiment, |share| experiment.precision(share, self.max_runs)).run()?
        };
        results.save(&folder, !self.work.no_plots)?;
        console::print(terminal::report(&results, ROWS_SHOWN))?;
        console::print(stories::paragraphs(&results).take(STORIES_SHOWN).collect::<String>())?;
        console::saved_in(&folder);
        Ok(ExitCode::SUCCESS)
    }
}
