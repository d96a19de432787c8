//! A signal stops a command as soon as that leaves no file behind, and no doubt whether it committed.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use growler_shell::signals::{self, Signal};
use tokio::sync::{oneshot, watch};

use crate::local::remove_temporary_files;

const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

/// What a command is doing, as far as stopping it goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// It has written to no table, and the process can just end.
    Reading,
    /// It has to be dropped, which removes the files that it has not committed.
    Writing,
    /// The same, after a commit. The text says what that leaves.
    Continuing(&'static str),
    /// It has to go on, or nobody would know the outcome.
    Committing,
}

static STAGE: LazyLock<watch::Sender<Stage>> = LazyLock::new(|| watch::Sender::new(Stage::Reading));

pub(crate) fn enter(stage: Stage) {
    STAGE.send_replace(stage);
}

/// Whether the command is one that changes something, and has got as far as that.
pub(crate) fn has_begun_change() -> bool {
    *STAGE.borrow() != Stage::Reading
}

/// Runs `command` and what it leaves to the background, or ends the process if it is interrupted.
pub(crate) async fn guard<T>(command: impl Future<Output = T>) -> T {
    // The handlers must be there before the command makes a file.
    let signals = signals::listen(&[Signal::Interrupt, Signal::Terminate, Signal::Hangup]);
    let (ask_to_stop, asked) = oneshot::channel();
    // A task of its own, since a command may block its thread while it reads or prints.
    tokio::spawn(on_signals(signals, ask_to_stop));
    let may_stop = async {
        let signal = asked.await.ok()?;
        STAGE.subscribe().wait_for(|stage| *stage != Stage::Committing).await.ok()?;
        Some(signal)
    };
    let result = tokio::select! {
        biased;
        Some(signal) = may_stop => Err(signal),
        result = command => Ok(result),
    };
    let _ = tokio::time::timeout(CLEAN_UP_TIME, growler::finish_background_work()).await;
    result.unwrap_or_else(|signal| exit(&STAGE.borrow(), signal))
}

async fn on_signals(mut signals: BoxStream<'static, Signal>, ask_to_stop: oneshot::Sender<Signal>) {
    let Some(first) = signals.next().await else { return };
    // While the stage is borrowed, the command cannot enter another.
    match &*STAGE.borrow() {
        stage @ Stage::Reading => exit(stage, first),
        Stage::Committing => say("note: finishing a commit; Ctrl-C again stops at once"),
        Stage::Writing | Stage::Continuing(_) => {}
    }
    let _ = ask_to_stop.send(first);
    // Only Ctrl-C insists, since `timeout` and a closing terminal send their signal twice.
    while let Some(signal) = signals.next().await {
        if signal == Signal::Interrupt {
            exit(&STAGE.borrow(), signal);
        }
    }
}

fn exit(stage: &Stage, signal: Signal) -> ! {
    remove_temporary_files();
    let outcome = match stage {
        Stage::Reading | Stage::Writing => "no table was changed",
        Stage::Continuing(outcome) => outcome,
        Stage::Committing => "the commit may or may not have landed",
    };
    say(&format!("interrupted; {outcome}"));
    std::process::exit(signal.exit_status())
}

fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
