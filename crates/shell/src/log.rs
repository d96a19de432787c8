//! Logging the `tracing` events of Growler, Ballista and `object_store` to stderr.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Starts logging to stderr. A `verbosity` of 0 logs nothing, and higher values log more detail.
///
/// The HTTP and database clients' events are never shown, since they may hold secrets.
pub fn start_log(verbosity: u8) {
    let (own, ballista) = match verbosity {
        0 => return,
        1 => (Level::INFO, Level::WARN),
        2 => (Level::DEBUG, Level::INFO),
        _ => (Level::TRACE, Level::DEBUG),
    };
    let targets = [("growler", own), ("ballista", ballista), ("object_store", Level::INFO)];
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // Turn off the logger's reports of its own errors. If stderr is closed, it would write such a
    // report to stderr too, and panic.
    let lines = lines.log_internal_errors(false);
    tracing_subscriber::registry().with(Targets::from_iter(targets)).with(lines).init();
}
