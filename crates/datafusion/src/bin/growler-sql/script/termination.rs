//! SIGTERM and SIGHUP end the program, once the running statement has removed its files.

use std::sync::LazyLock;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::watch;

use super::interruption;
use crate::output;

const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

/// Whether a signal has come. A running statement holds a receiver.
static IS_ENDING: LazyLock<watch::Sender<bool>> = LazyLock::new(|| {
    // A handler cannot be removed again, so the task also serves a prompt that waits for input.
    tokio::spawn(end_at_first(signals()));
    watch::Sender::new(false)
});

/// Runs `statement`, or drops it and never returns if the program is told to end.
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

async fn end_at_first(mut signals: BoxStream<'static, i32>) {
    let Some(number) = signals.next().await else { return };
    IS_ENDING.send_replace(true);
    let clean_up = async {
        IS_ENDING.closed().await;
        growler::finish_background_work().await;
    };
    let _ = tokio::time::timeout(CLEAN_UP_TIME, clean_up).await;
    output::report(&interruption());
    std::process::exit(128 + number)
}

/// Installs the handlers at once, and returns the number of each signal that comes.
#[cfg(unix)]
fn signals() -> BoxStream<'static, i32> {
    use tokio::signal::unix::{SignalKind, signal};

    let hangup = is_hangup_fatal().unwrap_or(false).then_some(SignalKind::hangup());
    let each = hangup.into_iter().chain([SignalKind::terminate()]).filter_map(|kind| {
        let mut handler = signal(kind).ok()?;
        let heard = stream::poll_fn(move |context| handler.poll_recv(context));
        Some(heard.map(move |()| kind.as_raw_value()))
    });
    stream::select_all(each).boxed()
}

#[cfg(not(unix))]
fn signals() -> BoxStream<'static, i32> {
    stream::empty().boxed()
}

/// `nohup` starts a program with SIGHUP ignored, which a handler would undo. Only Linux tells.
#[cfg(unix)]
fn is_hangup_fatal() -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u128::from_str_radix(mask.trim(), 16).ok()? & 1 == 0)
}
