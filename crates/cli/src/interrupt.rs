//! Stopping a command on a signal such as Ctrl-C. The command removes its uncommitted files, and
//! finishes any commit in progress so that the outcome is known.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use growler_files::remove_temporary_files;
use growler_shell::signals::{self, Signal};
use tokio::sync::{oneshot, watch};

const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

/// How far a command has come, which decides how a signal stops it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// The command has written to no table, so the process can just end.
    Reading,
    /// The command is writing files. Stopping it means dropping its future, which removes the files
    /// that it has not committed.
    Writing,
    /// Like `Writing`, but some of the command's work is already saved. The text tells the user
    /// what state the table is left in.
    Continuing(&'static str),
    /// The command is committing. It must finish, or nobody would know whether the commit landed.
    Committing,
}

static STAGE: LazyLock<watch::Sender<Stage>> = LazyLock::new(|| watch::Sender::new(Stage::Reading));

pub(crate) fn enter(stage: Stage) {
    STAGE.send_replace(stage);
}

/// Whether the command has begun to change a table or a catalog, or to upload its output.
pub(crate) fn has_begun_change() -> bool {
    *STAGE.borrow() != Stage::Reading
}

/// Runs `command` and waits for its background work, or ends the process if a signal comes.
pub(crate) async fn guard<T>(command: impl Future<Output = T>) -> T {
    // Install the handlers before the command starts, or an early signal could leave files behind.
    let signals = signals::listen(&[Signal::Interrupt, Signal::Terminate, Signal::Hangup]);
    let (ask_to_stop, asked) = oneshot::channel();
    // Handle signals in a separate task, since the command may block this thread while it reads or
    // prints.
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
    // The borrow locks `STAGE`, so the command cannot start to write between this check and the
    // exit.
    match &*STAGE.borrow() {
        stage @ Stage::Reading => exit(stage, first),
        Stage::Committing => say("note: finishing a commit; Ctrl-C again stops at once"),
        Stage::Writing | Stage::Continuing(_) => {}
    }
    let _ = ask_to_stop.send(first);
    // After the first signal, only Ctrl-C exits without waiting for the clean-up. Other signals are
    // ignored, because the `timeout` command and a closing terminal each send two in a row.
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
