//! Progress bars, which show only when stderr is a terminal, and vanish when dropped.
//!
//! Their callbacks also record the command's [`Stage`], which decides how a signal stops it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use growler::{MaintenanceProgress, WriteOptions};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::interrupt::{self, Stage};

fn bar(length: Option<u64>, template: &str) -> ProgressBar {
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    if let (false, Ok(style)) = (bar.is_hidden(), ProgressStyle::with_template(template)) {
        bar.set_style(style);
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

pub(crate) fn read_progress() -> ProgressBar {
    bar(None, "{spinner} {human_pos} rows  {elapsed}")
}

/// The progress of a command that changes a table.
pub(crate) struct Progress {
    bar: ProgressBar,
}

impl Progress {
    /// Starts the progress bar for a write. `rows` is the number of input rows, if known. Each row
    /// advances the bar twice: once when the row is read, and once when it is written.
    pub(crate) fn of_write(rows: Option<u64>) -> Self {
        interrupt::enter(Stage::Writing);
        let template = match rows {
            Some(_) => "{bar:30} {percent:>3}%  {msg}  {elapsed}",
            None => "{spinner} {msg}  {elapsed}",
        };
        Self { bar: bar(rows.map(|rows| rows.saturating_mul(2)), template) }
    }

    /// Adds a callback to `options` that shows the write's progress on this bar.
    pub(crate) fn watch(&self, options: WriteOptions) -> WriteOptions {
        let bar = self.bar.clone();
        options.on_progress(move |progress| {
            if progress.is_committing {
                interrupt::enter(Stage::Committing);
            }
            let [read, written] = [progress.rows_received, progress.rows_written].map(HumanCount);
            bar.set_position(progress.rows_received + progress.rows_written);
            bar.set_message(format!("{read} rows read, {written} written"));
        })
    }

    pub(crate) fn of_maintenance() -> Self {
        Self::of_write(None)
    }

    /// Returns a progress callback for a maintenance command. `outcome` is printed if a signal
    /// stops the command after a commit.
    pub(crate) fn watcher(
        &self,
        outcome: &'static str,
    ) -> impl Fn(MaintenanceProgress) + Send + Sync + use<> {
        let bar = self.bar.clone();
        let was_committing = AtomicBool::new(false);
        move |MaintenanceProgress { stage, done, total, is_committing, .. }| {
            match (was_committing.swap(is_committing, Ordering::SeqCst), is_committing) {
                (_, true) => interrupt::enter(Stage::Committing),
                (true, false) => interrupt::enter(Stage::Continuing(outcome)),
                (false, false) => {}
            }
            if !bar.is_hidden() {
                bar.set_message(match (HumanCount(done), total.map(HumanCount)) {
                    (done, Some(total)) => format!("{stage}: {done} of {total}"),
                    (HumanCount(0), None) => stage.to_owned(),
                    (done, None) => format!("{stage}: {done}"),
                });
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
