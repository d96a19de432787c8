//! Ctrl-C stops a command at once, unless that would leave open whether it committed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::signal::ctrl_c;
use tokio::sync::oneshot;

const INTERRUPTED: i32 = 130;

static COMMITTING: AtomicBool = AtomicBool::new(false);

/// From now on, the first Ctrl-C lets the command finish.
pub(crate) fn commit_begins() {
    COMMITTING.store(true, Ordering::SeqCst);
}

/// Runs `command`, or ends the process if it is interrupted.
pub(crate) async fn guard<T>(command: impl Future<Output = T>) -> T {
    let (interrupt, interrupted) = oneshot::channel();
    tokio::spawn(relay(interrupt));
    let mut command = Box::pin(command);
    tokio::select! {
        result = &mut command => return result,
        Ok(reply) = interrupted => reply.send(()).unwrap_or(()),
    }
    if COMMITTING.load(Ordering::SeqCst) {
        tokio::select! {
            result = command => return result,
            _ = ctrl_c() => eprintln!("error: interrupted while committing, \
                which may or may not have landed"),
        }
    } else {
        drop(command);
        wait_for_clean_up().await;
    }
    std::process::exit(INTERRUPTED)
}

/// A command that is too busy to answer is reading its input or printing, and has written nothing.
async fn relay(command: oneshot::Sender<oneshot::Sender<()>>) {
    if ctrl_c().await.is_ok() {
        let (reply, answered) = oneshot::channel();
        let _ = command.send(reply);
        if tokio::time::timeout(Duration::from_secs(1), answered).await.is_err()
            && !COMMITTING.load(Ordering::SeqCst)
        {
            std::process::exit(INTERRUPTED);
        }
    }
}

/// A write that is dropped removes its files in tasks of their own, and scans are reported in some.
pub(crate) async fn wait_for_clean_up() {
    let _ = tokio::time::timeout(Duration::from_secs(10), growler::finish_background_work()).await;
}
