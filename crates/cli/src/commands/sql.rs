//! `growler sql`, which passes its arguments to the separate program `growler-sql`.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::io;
use std::process::Command;

use clap::Args;
use growler::{Error, ErrorKind, Result};

const PROGRAM: &str = "growler-sql";

/// Run SQL with the separate program growler-sql; see `growler sql --help`
#[derive(Args)]
pub(crate) struct Sql {
    /// Passed on as they are
    arguments: Vec<OsString>,
}

impl Sql {
    /// Runs `growler-sql`, and returns only if that program cannot be started.
    pub(crate) fn run(self) -> Result<()> {
        let name = format!("{PROGRAM}{EXE_SUFFIX}");
        let beside = std::env::current_exe().ok().map(|own| own.with_file_name(&name));
        let program = beside.filter(|path| path.is_file()).unwrap_or(name.into());
        let error = hand_over(Command::new(&program).args(self.arguments));
        Err(match error.kind() {
            io::ErrorKind::NotFound => Error::new(
                ErrorKind::NotFound,
                format!(
                    "SQL needs the program {PROGRAM}, which is neither beside this one nor on PATH; \
                     install it from a clone of Growler with `cargo install --path crates/datafusion`"
                ),
            ),
            _ => Error::from(error).in_file(program.display()),
        })
    }
}

/// Replaces this process with `command`, so that the new program receives signals and sets the exit
/// status directly. Returns only if the program cannot be started.
#[cfg(unix)]
fn hand_over(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

#[cfg(not(unix))]
fn hand_over(command: &mut Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
