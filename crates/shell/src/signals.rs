//! The signals that ask a program to stop.

use futures::StreamExt;
use futures::stream::{self, BoxStream};

/// A signal, with the number that POSIX gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    /// SIGHUP, which a closing terminal sends.
    Hangup = 1,
    /// SIGINT, or Ctrl-C.
    Interrupt = 2,
    /// SIGTERM.
    Terminate = 15,
}

impl Signal {
    /// The exit status that a shell expects of a program that this signal has stopped.
    pub fn exit_status(self) -> i32 {
        128 + self as i32
    }
}

/// Installs handlers for the `wanted` signals before it returns. The stream yields each signal as
/// it arrives.
#[cfg(unix)]
pub fn listen(wanted: &[Signal]) -> BoxStream<'static, Signal> {
    use tokio::signal::unix::{SignalKind, signal};

    let handled = wanted.iter().filter(|kind| **kind != Signal::Hangup || is_hangup_fatal());
    let each = handled.filter_map(|&kind| {
        let mut handler = signal(SignalKind::from_raw(kind as i32)).ok()?;
        Some(stream::poll_fn(move |context| handler.poll_recv(context)).map(move |()| kind))
    });
    stream::select_all(each).boxed()
}

/// Installs a handler for Ctrl-C before it returns, if `wanted` includes `Signal::Interrupt`. The
/// stream yields each Ctrl-C as it arrives.
#[cfg(windows)]
pub fn listen(wanted: &[Signal]) -> BoxStream<'static, Signal> {
    let handler = wanted.contains(&Signal::Interrupt).then(tokio::signal::windows::ctrl_c);
    let Some(Ok(mut handler)) = handler else { return stream::empty().boxed() };
    stream::poll_fn(move |context| handler.poll_recv(context)).map(|()| Signal::Interrupt).boxed()
}

/// Returns true if SIGHUP would end this process, and false if the signal is ignored, as under
/// `nohup`. An ignored SIGHUP must get no handler, because that would defeat `nohup`. Only Linux
/// shows the ignored signals without unsafe code, so on other systems this always returns false.
#[cfg(unix)]
fn is_hangup_fatal() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|ignored| ignored & 1 == 0)
}
