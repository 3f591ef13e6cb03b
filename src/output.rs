//! Results as bytes and text. Nothing here simulates.

mod capacity;
pub(crate) mod csv;
pub(crate) mod fit;
pub(crate) mod folder;
pub(crate) mod json;
pub(crate) mod plot;
pub(crate) mod policies;
pub(crate) mod report;
pub(crate) mod schedule;
pub(crate) mod shard;
pub(crate) mod stories;
pub(crate) mod tables;
pub(crate) mod terminal;
mod tune;

use std::path::Path;

use crate::error::{Error, Result};
use crate::experiment::Results;
use crate::scenario::Scenario;
use folder::Bundle;
use report::Report;

impl Results {
    /// Writes the CSV files, the report, the resolved scenario and, if wanted, the plots to a folder.
    /// They replace the folder's earlier results whole, or not at all.
    pub fn save(&self, folder: impl AsRef<Path>, with_plots: bool) -> Result<(), Error> {
        self.bundle(with_plots)?.save(folder.as_ref())
    }

    pub(crate) fn bundle(&self, with_plots: bool) -> Result<Bundle> {
        let mut bundle = Bundle::of(&self.scenario);
        for (name, table) in tables::of(self) {
            bundle.add(name, table);
        }
        bundle.add("verdict.txt", terminal::report(self, usize::MAX));
        if self.cells.iter().any(|cell| !cell.stories.is_empty()) {
            bundle.add("stories.csv", stories::events(self));
            bundle.add("stories.txt", stories::paragraphs(self).collect::<String>().trim_start());
        }
        let answer =
            self.unmet_expectations().into_iter().chain(self.verdict()).chain(self.note.clone()).collect();
        let (mut report, grid) = (
            Report::new("Retry simulation", &self.scenario, "run scenario.toml", answer),
            terminal::grid(self),
        );
        report.add_table("Figures", &terminal::caption(self, &grid), grid);
        report.add_to(&mut bundle, &if with_plots { plot::of_results(self) } else { Vec::new() })?;
        Ok(bundle)
    }
}

impl Bundle {
    /// Starts with the scenario that repeats a result, and the files that it names.
    pub(crate) fn of(scenario: &Scenario) -> Bundle {
        let (text, copies) = scenario.saved();
        let mut bundle = Bundle::default();
        bundle.add("scenario.toml", text);
        copies.into_iter().for_each(|(name, path)| bundle.add_copy(name, path));
        bundle
    }

    pub(crate) fn add_plots(&mut self, plots: Vec<plot::Rendered>) {
        for plot in plots {
            self.add(format!("{}.svg", plot.name), plot.svg);
            self.add(format!("{}.png", plot.name), plot.png);
        }
    }
}
