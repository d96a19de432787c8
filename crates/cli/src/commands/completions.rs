//! `growler completions`

use std::io::Write;

use clap::{Args, Command};
use clap_complete::Shell;
use growler::Result;

use crate::output::Stdout;

/// Print a script with which a shell completes commands and options
#[derive(Args)]
#[command(after_help = "Examples:
  source <(growler completions bash)
  growler completions fish > ~/.config/fish/completions/growler.fish")]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, mut definition: Command) -> Result<()> {
        // Generate the script in memory first. `generate` panics if a write fails, as a write to a
        // closed pipe would.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition, "growler", &mut script);
        Ok(Stdout.write_all(&script)?)
    }
}
