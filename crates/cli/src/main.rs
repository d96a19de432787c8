//! The `growler` command.

mod args;
mod commands;
mod connection;
mod input;
mod interrupt;
mod output;
mod units;

use std::error::Error as _;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use growler::Error;

use args::Cli;
use output::Console;

/// A write allocates and frees large buffers on many threads, which this allocator does best.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console { json: cli.json };
    if cli.connection.is_missing_for(&cli.command) {
        let missing = clap::error::ErrorKind::MissingRequiredArgument;
        Cli::command().error(missing, "this command needs --catalog <NAME|URI>").exit();
    }
    output::start_log(cli.verbose);
    growler::silence_caught_panics();
    let result = interrupt::guard(commands::run(cli, console)).await;
    interrupt::wait_for_clean_up().await;
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            console.error(&error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whoever read the output, such as `head`, has seen enough.
fn is_closed_pipe(error: &Error) -> bool {
    let cause = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}
