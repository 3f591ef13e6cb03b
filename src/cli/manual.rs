//! `retrysim completions`, `retrysim man` and `retrysim schema`: files for shells, `man` and editors.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, console};
use crate::error::{Error, Result};

#[derive(Args)]
#[command(
    after_help = "Example:\n  retrysim completions bash > ~/.local/share/bash-completion/completions/retrysim"
)]
pub(super) struct Completions {
    /// The shell to complete in
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "retrysim", &mut script);
        console::print(script)
    }
}

/// One page, with a section for each command.
pub(super) fn man() -> Result<()> {
    let (mut command, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
    command.build();
    let mut render = || -> std::io::Result<()> {
        let whole = clap_mangen::Man::new(command.clone());
        whole.render_title(&mut page)?;
        whole.render_name_section(&mut page)?;
        whole.render_synopsis_section(&mut page)?;
        for inner in command.get_subcommands() {
            let (own, mut section) = (clap_mangen::Man::new(inner.clone()), Vec::new());
            own.render_description_section(&mut section)?;
            own.render_options_section(&mut section)?;
            if inner.get_after_help().is_some() {
                own.render_extra_section(&mut section)?;
            }
            let title = format!(".SH \"RETRYSIM {}\"", inner.get_name().to_uppercase());
            let section =
                String::from_utf8_lossy(&section).replace(".SH EXTRA", ".PP").replace(".SH OPTIONS", ".PP");
            page.extend(section.replace(".SH DESCRIPTION", &title).into_bytes());
        }
        whole.render_extra_section(&mut page)
    };
    render().map_err(|error| Error::Other(format!("cannot write the man page: {error}")))?;
    console::print(page)
}

pub(super) fn schema() -> Result<()> {
    console::print_json(&crate::scenario::json_schema())
}
