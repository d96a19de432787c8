//! Ctrl-C stops a command as soon as that leaves no file behind, and no doubt whether it committed.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use futures::FutureExt;
use tokio::signal::ctrl_c;
use tokio::sync::{oneshot, watch};

use crate::local::remove_temporary_files;

const INTERRUPTED: i32 = 130;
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

/// Runs `command` and what it leaves to the background, or ends the process if it is interrupted.
pub(crate) async fn guard<T>(command: impl Future<Output = T>) -> T {
    // The first poll sets the handler, which must be there before the command makes a file.
    let mut first = Box::pin(ctrl_c());
    let early = first.as_mut().now_or_never();
    let (ask_to_stop, asked) = oneshot::channel();
    // A task of its own, since a command may block its thread while it reads or prints.
    tokio::spawn(async move {
        let heard = match early {
            Some(heard) => heard,
            None => first.await,
        };
        if heard.is_ok() {
            on_ctrl_c(ask_to_stop).await;
        }
    });
    let may_stop = async {
        asked.await.ok()?;
        STAGE.subscribe().wait_for(|stage| *stage != Stage::Committing).await.ok().map(drop)
    };
    let result = tokio::select! {
        biased;
        Some(()) = may_stop => None,
        result = command => Some(result),
    };
    let _ = tokio::time::timeout(CLEAN_UP_TIME, growler::finish_background_work()).await;
    result.unwrap_or_else(|| exit(&STAGE.borrow()))
}

async fn on_ctrl_c(ask_to_stop: oneshot::Sender<()>) {
    // While the stage is borrowed, the command cannot enter another.
    match &*STAGE.borrow() {
        stage @ Stage::Reading => exit(stage),
        Stage::Committing => say("note: finishing a commit; Ctrl-C again stops at once"),
        Stage::Writing | Stage::Continuing(_) => {}
    }
    let _ = ask_to_stop.send(());
    if ctrl_c().await.is_ok() {
        exit(&STAGE.borrow());
    }
}

fn exit(stage: &Stage) -> ! {
    remove_temporary_files();
    let outcome = match stage {
        Stage::Reading | Stage::Writing => "no table was changed",
        Stage::Continuing(outcome) => outcome,
        Stage::Committing => "the commit may or may not have landed",
    };
    say(&format!("interrupted; {outcome}"));
    std::process::exit(INTERRUPTED)
}

fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
