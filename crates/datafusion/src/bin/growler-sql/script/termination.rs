//! Ending `growler-sql` on SIGTERM or SIGHUP. The running statement is stopped first, and gets time
//! to remove the files that it has not committed.

use std::sync::LazyLock;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use growler_shell::signals::{self, Signal};
use tokio::sync::watch;

use super::interruption;
use crate::output;

const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

/// Whether SIGTERM or SIGHUP has arrived. `guard` holds a receiver of this channel until its
/// statement is dropped, so a closed channel means that no statement is running.
static IS_ENDING: LazyLock<watch::Sender<bool>> = LazyLock::new(|| {
    // A signal handler cannot be uninstalled, so this task must handle signals for the rest of the
    // program's life. That includes signals that arrive while the prompt waits for input.
    tokio::spawn(end_at_first(signals::listen(&[Signal::Terminate, Signal::Hangup])));
    watch::Sender::new(false)
});

/// Runs `statement`. On SIGTERM or SIGHUP, drops the statement and never returns, because
/// `end_at_first` then exits the process.
pub(super) async fn guard<T>(statement: impl Future<Output = T>) -> T {
    let mut is_ending = IS_ENDING.subscribe();
    tokio::select! {
        biased;
        _ = is_ending.wait_for(|is_ending| *is_ending) => {}
        result = statement => return result,
    }
    drop(is_ending);
    std::future::pending().await
}

async fn end_at_first(mut signals: BoxStream<'static, Signal>) {
    let Some(signal) = signals.next().await else { return };
    IS_ENDING.send_replace(true);
    let clean_up = async {
        IS_ENDING.closed().await;
        growler::finish_background_work().await;
    };
    let _ = tokio::time::timeout(CLEAN_UP_TIME, clean_up).await;
    output::report(&interruption());
    std::process::exit(signal.exit_status())
}
