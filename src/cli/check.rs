//! `retrysim check`.

use clap::Args;

use super::console;
use super::options::Input;
use crate::error::Result;
use crate::output::terminal::paragraph;
use crate::words::counted;

#[derive(Args)]
#[command(after_help = "Example:\n  retrysim check storm.toml")]
pub(super) struct Check {
    #[command(flatten)]
    input: Input,
}

impl Check {
    pub(super) fn execute(self) -> Result<()> {
        let scenario = self.input.load()?;
        let warnings = console::warn_about(&scenario);
        let model = scenario.model();
        console::print(paragraph(&format!(
            "{} is valid{}: {} × {} × {}.",
            self.input.file.display(),
            if warnings > 0 { format!(", with {}", counted(warnings, "warning")) } else { String::new() },
            counted(scenario.points.len(), "point"),
            counted(model.compared.len(), "policy"),
            counted(model.runs as usize, "run")
        )))
    }
}
