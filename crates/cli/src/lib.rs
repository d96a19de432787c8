//! The `growler` command as a function, which the binary and the Python package both call. Other
//! programs should depend on `growler`.

mod allocator;
mod args;
mod cli;
mod commands;
mod input;
mod interrupt;
mod output;
mod units;

use std::ffi::OsString;

use cli::Cli;
use output::{Console, Stdout};

/// Runs the command line `words`, which starts with the program's name, and returns the exit
/// status.
///
/// This function takes over the process's signals, logging and allocator settings, and may end the
/// process.
pub fn run(words: Vec<OsString>) -> u8 {
    let cli = Cli::from_arguments(words);
    if let Some(budget) = cli.memory {
        allocator::fit_to(budget);
    }
    run_parsed(cli)
}

#[tokio::main(worker_threads = 1)]
async fn run_parsed(cli: Cli) -> u8 {
    let console = Console { json: cli.json };
    let is_dry_run = cli.is_dry_run;
    growler_shell::start_log(cli.verbose);
    growler::silence_caught_panics();
    match interrupt::guard(cli.run(console)).await {
        Ok(()) => 0,
        Err(_) if Stdout::is_closed() => 0,
        // The change was committed, and only printing the result failed. Report success, since a
        // script that saw a failure might repeat the change.
        Err(error) if Stdout::has_failed() && interrupt::has_begun_change() && !is_dry_run => {
            console.warn(&format!("the command succeeded, but {error}"));
            0
        }
        Err(error) => {
            console.error(&error);
            1
        }
    }
}
