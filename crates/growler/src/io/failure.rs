//! Turning other libraries' errors into Growler's.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::task::Poll;

use growler_format::{Error, ErrorKind, Result};

/// Converts another library's error to a Growler error of a given kind, with the original as its
/// source.
pub(crate) trait WithKind<T>: Sized {
    fn or_kind(self, kind: ErrorKind) -> Result<T>;

    /// Marks the error as the fault of the caller's input.
    fn or_invalid(self) -> Result<T> {
        self.or_kind(ErrorKind::InvalidInput)
    }

    /// Marks the error as damage in one of the table's files.
    fn or_corrupt(self) -> Result<T> {
        self.or_kind(ErrorKind::Corrupt)
    }
}

impl<T, E: std::error::Error + Send + Sync + 'static> WithKind<T> for Result<T, E> {
    fn or_kind(self, kind: ErrorKind) -> Result<T> {
        self.map_err(|error| Error::new(kind, &error).with_source(error))
    }
}

/// Returns the message of the innermost error in the chain of sources.
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub(crate) fn commit_unknown(cause: &dyn std::fmt::Display) -> Error {
    let advice = "the commit may or may not have landed; look at the table before repeating it";
    Error::new(ErrorKind::CommitUnknown, format!("{advice} ({cause})"))
}

/// The error for a catalog change other than a commit, such as a rename, whose reply was lost.
pub(crate) fn change_unknown(cause: &Error) -> Error {
    let message = format!("the catalog may or may not have made the change ({cause})");
    Error::new(ErrorKind::CommitUnknown, message)
}

/// The error for something that needs a cargo feature which this build lacks.
pub(crate) fn missing_feature(what: &str, feature: &str) -> Error {
    Error::unsupported(format!("{what} needs Growler's cargo feature `{feature}`"))
}

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and turns a panic into an error of kind [`ErrorKind::Internal`].
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Error::new(ErrorKind::Internal, format!("a bug made the work panic: {text}"))
    })
}

/// Runs a future, and turns a panic while it is polled into an error.
pub(crate) async fn catch_panics<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    std::future::poll_fn(|context| {
        catch_panic(|| work.as_mut().poll(context)).unwrap_or_else(|error| Poll::Ready(Err(error)))
    })
    .await
}

/// Logs each panic that Growler catches, instead of letting it print to stderr.
///
/// Growler returns such a panic as an error of kind [`ErrorKind::Internal`], but by default the
/// process's panic hook prints it first. This function wraps the current hook. Call it once, after
/// setting any panic hook of your own.
pub fn silence_caught_panics() {
    let others = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match IS_CATCHING.get() {
        true => tracing::debug!(%panic, "caught a panic"),
        false => others(panic),
    }));
}
