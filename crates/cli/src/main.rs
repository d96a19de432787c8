//! The `growler` command.

mod args;
mod cli;
mod commands;
mod connection;
mod input;
mod interrupt;
mod local;
mod output;
mod units;

use std::process::ExitCode;

use cli::Cli;
use output::{Console, Stdout};

/// A write allocates and frees large buffers on many threads, which this allocator does best.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let cli = Cli::from_arguments();
    let console = Console { json: cli.json };
    output::start_log(cli.verbose);
    growler::silence_caught_panics();
    match interrupt::guard(cli.run(console)).await {
        Err(error) if !Stdout::is_closed() => {
            console.error(&error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
