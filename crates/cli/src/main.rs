//! The `growler` command.

mod args;
mod cli;
mod commands;
mod input;
mod interrupt;
mod output;
mod units;

use std::process::ExitCode;

use clap::CommandFactory;
use cli::Cli;
use output::{Console, Stdout};

/// Writing to a table allocates and frees large buffers on many threads, which mimalloc does well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let cli = Cli::from_arguments();
    let console = Console { json: cli.json };
    growler_shell::start_log(cli.verbose);
    growler::silence_caught_panics();
    match interrupt::guard(cli.run(console)).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if Stdout::is_closed() => ExitCode::SUCCESS,
        // The change was committed, and only printing the result failed. Report success, since a
        // script that saw a failure might repeat the change.
        Err(error) if Stdout::has_failed() && interrupt::has_begun_change() && !is_dry_run() => {
            console.warn(&format!("the command succeeded, but {error}"));
            ExitCode::SUCCESS
        }
        Err(error) => {
            console.error(&error);
            ExitCode::FAILURE
        }
    }
}

fn is_dry_run() -> bool {
    let matches = Cli::command().try_get_matches().unwrap_or_default();
    let flag = matches.subcommand().and_then(|(_, it)| it.try_get_one("dry_run").ok().flatten());
    flag == Some(&true)
}
