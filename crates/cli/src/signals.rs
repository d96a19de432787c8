//! The signals that ask a program to stop.

use futures::StreamExt;
use futures::stream::{self, BoxStream};

/// Each has the number that POSIX gives it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Signal {
    #[cfg(unix)]
    Hangup = 1,
    Interrupt = 2,
    #[cfg(unix)]
    Terminate = 15,
}

impl Signal {
    /// What a shell expects of a program that this signal has stopped.
    pub(crate) fn exit_status(self) -> i32 {
        128 + self as i32
    }
}

/// Installs the handlers at once, and returns the signals as they come.
#[cfg(unix)]
pub(crate) fn listen() -> BoxStream<'static, Signal> {
    use tokio::signal::unix::{SignalKind, signal};

    let hangup = is_hangup_fatal().then_some(Signal::Hangup);
    let each =
        [Signal::Interrupt, Signal::Terminate].into_iter().chain(hangup).filter_map(|kind| {
            let mut handler = signal(SignalKind::from_raw(kind as i32)).ok()?;
            Some(stream::poll_fn(move |context| handler.poll_recv(context)).map(move |()| kind))
        });
    stream::select_all(each).boxed()
}

/// Installs the handler at once, and returns the signals as they come.
#[cfg(windows)]
pub(crate) fn listen() -> BoxStream<'static, Signal> {
    let Ok(mut handler) = tokio::signal::windows::ctrl_c() else { return stream::empty().boxed() };
    stream::poll_fn(move |context| handler.poll_recv(context)).map(|()| Signal::Interrupt).boxed()
}

/// `nohup` starts a program with SIGHUP ignored, which a handler would undo. Only Linux tells
/// without unsafe code whether that is so, and elsewhere the signal is left alone.
#[cfg(unix)]
fn is_hangup_fatal() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|ignored| ignored & 1 == 0)
}
