//! The library's events, on stderr.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Logs to stderr, but never the HTTP and database clients' events, which may hold secrets.
pub(crate) fn start_log(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::INFO,
        2 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let targets =
        Targets::new().with_target("growler", level).with_target("object_store", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // The logger would panic while reporting that stderr is closed.
    let lines = lines.log_internal_errors(false);
    tracing_subscriber::registry().with(targets).with(lines).init();
}
