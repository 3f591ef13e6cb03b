//! `retrysim serve`.

use std::path::PathBuf;

use clap::Args;

use super::console;
use crate::error::Result;
use crate::serve::Server;

#[derive(Args)]
#[command(after_help = "Examples:
  retrysim serve                          the page and the lesson, on this machine only
  retrysim serve storm.toml --port 0      open with a scenario, on any free port
  retrysim serve --host 0.0.0.0           let a class join from their phones")]
pub(super) struct Serve {
    /// The scenario to open with [default: the retry-storm example]
    file: Option<PathBuf>,
    /// The address or name to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8429)]
    port: u16,
}

impl Serve {
    pub(super) fn execute(self) -> Result<()> {
        let server = Server::bind(&self.host, self.port, self.file.as_deref())?;
        if !server.is_private() {
            console::warn("anyone who can reach this machine can read the scenario and run simulations");
        }
        console::print(format!("{}\n", server.url()))?;
        console::note("Open that address in a browser. Ctrl-C stops the server.\n");
        server.run();
        Ok(())
    }
}
