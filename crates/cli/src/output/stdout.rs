//! Writing to stdout, whose reader may close the pipe early.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use growler::Result;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

pub(crate) struct Stdout;

impl Stdout {
    /// Whether the reader of stdout, such as `head`, has closed the pipe.
    pub(crate) fn is_closed() -> bool {
        IS_CLOSED.load(Ordering::Relaxed)
    }

    /// Whether a write to stdout has failed, as it does on a full disk.
    pub(crate) fn has_failed() -> bool {
        HAS_FAILED.load(Ordering::Relaxed)
    }

    /// Combines the `outcome` of a command's work with that of printing its report. If the work has
    /// failed, a closed or full stdout no longer counts as the reason, so it cannot excuse the error.
    pub(crate) fn after_report(printed: Result<()>, outcome: Result<()>) -> Result<()> {
        if outcome.is_err() {
            IS_CLOSED.store(false, Ordering::Relaxed);
            HAS_FAILED.store(false, Ordering::Relaxed);
        }
        outcome.and(printed)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).inspect_err(record_failure)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().inspect_err(record_failure)
    }
}

fn record_failure(error: &io::Error) {
    HAS_FAILED.fetch_or(error.kind() != io::ErrorKind::Interrupted, Ordering::Relaxed);
    IS_CLOSED.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
}
