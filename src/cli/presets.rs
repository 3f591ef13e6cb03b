//! `retrysim presets`.

use clap::Args;
use serde_json::json;

use super::console;
use crate::error::Result;
use crate::output::policies::{preset_json, preset_list, preset_text};
use crate::scenario::presets::Preset;

#[derive(Args)]
#[command(after_help = "Examples:
  retrysim presets
  retrysim presets aws-standard
  retrysim presets envoy >> storm.toml")]
pub(super) struct Presets {
    /// Print this one in full, as a [policy] table
    name: Option<String>,
    /// Print JSON instead
    #[arg(long)]
    json: bool,
}

impl Presets {
    pub(super) fn execute(self) -> Result<()> {
        match (self.name.as_deref().map(Preset::named).transpose()?, self.json) {
            (Some(preset), true) => console::print_json(&preset_json(preset)),
            (Some(preset), false) => console::print(preset_text(preset)),
            (None, true) => {
                let presets: Vec<_> = Preset::all().iter().map(preset_json).collect();
                console::print_json(&json!({ "presets": presets }))
            }
            (None, false) => {
                console::print(preset_list(Preset::all()))?;
                console::note(
                    "\n`retrysim presets NAME` prints one in full. A policy uses one with preset = \"NAME\".\n",
                );
                Ok(())
            }
        }
    }
}
