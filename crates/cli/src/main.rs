//! The `growler` command.

mod args;
mod commands;
mod input;
mod output;
mod units;

use std::error::Error as _;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use growler::Error;
use tokio::sync::oneshot;

use args::Cli;
use output::Console;

/// A write allocates and frees large buffers on many threads, which this allocator does best.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INTERRUPTED: u8 = 130;

#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console { json: cli.json };
    let (interrupt, interrupted) = oneshot::channel();
    tokio::spawn(relay_interrupt(interrupt));
    let result = tokio::select! {
           result = commands::run(cli, console) => result,
           Ok(reply) = interrupted => {
    let _ = reply.send(());
               wait_for_clean_up().await;
               return ExitCode::from(INTERRUPTED);
           }
       };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            console.error(&error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Passes Ctrl-C on to the command. One that is too busy to answer is reading its input or printing,
/// and has written nothing to a table.
async fn relay_interrupt(command: oneshot::Sender<oneshot::Sender<()>>) {
    if tokio::signal::ctrl_c().await.is_ok() {
        let (reply, answered) = oneshot::channel();
        let _ = command.send(reply);
        if tokio::time::timeout(Duration::from_secs(1), answered).await.is_err() {
            std::process::exit(INTERRUPTED.into());
        }
    }
}

/// A write that is dropped removes its files in tasks of their own.
async fn wait_for_clean_up() {
    let metrics = tokio::runtime::Handle::current().metrics();
    for _ in 0..100 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if metrics.num_alive_tasks() == 0 {
            break;
        }
    }
}

/// Whoever read the output, such as `head`, has seen enough.
fn is_closed_pipe(error: &Error) -> bool {
    let cause = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}
