//! Work that outlives the call that started it.

use std::sync::LazyLock;

use tokio::sync::watch;

/// Tracks background tasks. Each task holds a receiver, so the channel closes when all have ended.
static UNDER_WAY: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Runs `work` on the caller's async runtime, if there still is one.
pub(crate) fn spawn(work: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        let token = UNDER_WAY.subscribe();
        runtime.spawn(async move {
            work.await;
            drop(token);
        });
    }
}

/// Waits for what Growler does in the background: removing the files of a write that was dropped,
/// aborting its uploads, and sending scan reports to a REST catalog.
///
/// Call it before a program exits. Skipping it loses no rows, but can leave orphan files behind.
pub async fn finish_background_work() {
    UNDER_WAY.closed().await;
}
