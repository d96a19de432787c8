//! Work that outlives the call that started it.

use std::sync::LazyLock;

use futures::FutureExt;
use growler_format::{Error, ErrorKind, Result};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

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

/// Starts `work` at once in a task of its own, so that it advances even while nobody polls the
/// returned future. Dropping that future stops the work. If there is no async runtime, `work` runs
/// only when the future is polled.
pub(crate) fn start<T, F>(work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return work.right_future() };
    let mut task = JoinSet::new();
    task.spawn_on(work.in_current_span(), &runtime);
    let joining = async move {
        let joined = task.join_next().await.and_then(std::result::Result::ok);
        joined.unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Internal, "a task panicked or was stopped"))
        })
    };
    joining.left_future()
}

/// Waits for Growler's background work to end. That work is cleaning up the files and uploads of a
/// dropped write, finishing a long update of the plan index, and sending scan reports to a REST
/// catalog.
///
/// Call it before a program exits. Skipping it loses no rows, but can leave orphan files behind.
pub async fn finish_background_work() {
    UNDER_WAY.closed().await;
}
