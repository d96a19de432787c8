//! Passing the library's events to Python's `logging`.
//!
//! Events wait in a queue until the calling thread logs them. If one of Growler's own threads took
//! the GIL to log, it could deadlock with a library that holds the GIL while it waits for rows.

use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, Once};

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::process::locked;

const MOST_QUEUED: usize = 10_000;
const WARNING: u8 = 30;

static LOWEST_LEVEL: AtomicU8 = AtomicU8::new(WARNING);
static QUEUE: Mutex<Vec<(u8, String)>> = Mutex::new(Vec::new());

/// Starts queueing events, at the current level of the Python logger `growler`.
pub(crate) fn start(hooks: &Bound<'_, PyModule>) -> PyResult<()> {
    static SUBSCRIBING: Once = Once::new();
    SUBSCRIBING.call_once(|| {
        // Pass on only Growler's own events, since those of HTTP and database clients may hold
        // secrets.
        let wanted = dynamic_filter_fn(|event, _| {
            event.is_event()
                && event.target().starts_with("growler")
                && level_of(*event.level()) >= LOWEST_LEVEL.load(Ordering::Relaxed)
        });
        let _ = tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(Queue.with_filter(wanted)),
        );
        growler::silence_caught_panics();
    });
    let level = hooks.call_method0(pyo3::intern!(hooks.py(), "log_level"))?;
    LOWEST_LEVEL.store(level.extract().unwrap_or(u8::MAX), Ordering::Relaxed);
    Ok(())
}

pub(crate) fn flush(hooks: &Bound<'_, PyModule>) -> PyResult<()> {
    let events = std::mem::take(&mut *locked(&QUEUE));
    events.into_iter().try_for_each(|event| hooks.call_method1("log", event).map(drop))
}

/// Logs, as a warning, a note that the `growler` command would print.
pub(crate) fn note(text: &str) {
    push(WARNING, text.to_owned());
}

fn push(level: u8, text: String) {
    let mut queue = locked(&QUEUE);
    if queue.len() < MOST_QUEUED {
        queue.push((level, text));
    }
}

fn level_of(level: Level) -> u8 {
    match level {
        Level::ERROR => 40,
        Level::WARN => WARNING,
        Level::INFO => 20,
        Level::DEBUG => 10,
        _ => 5,
    }
}

struct Queue;

impl<S: Subscriber> Layer<S> for Queue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        push(level_of(*event.metadata().level()), text);
    }
}
