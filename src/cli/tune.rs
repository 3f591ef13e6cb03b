//! `retrysim tune`.

use clap::Args;

use super::console;
use super::options::{Input, Work};
use super::progress::Meter;
use super::saving::deliver;
use crate::analysis::tune::Tuning;
use crate::error::Result;

#[derive(Args)]
#[command(after_help = "The scenario's [expect] lines are the limits that a policy must keep.

Examples:
  retrysim tune storm.toml
  retrysim tune storm.toml --policy naive --set 'expect.latency_p99_s=<= 2s'")]
pub(super) struct Tune {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    work: Work,
    /// Today's policy, which is to be bettered [default: the first one compared]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
}

impl Tune {
    pub(super) fn execute(self) -> Result<()> {
        let Tune { input, work, policy } = self;
        let (scenario, folder) = (input.load()?, work.folder(&input.file, "-tune")?);
        console::warn_about(&scenario);
        let found =
            Meter::during(|report| Tuning::find(&scenario, policy.as_deref(), work.threads(), report))?;
        let report = found.report();
        let answer = if work.json { console::json(&found.json()) } else { report.text() };
        deliver(&found.bundle(report, !work.no_plots)?, &folder, answer)
    }
}
