//! Progress bars, which show only when stderr is a terminal, and vanish when dropped.

use std::time::Duration;

use growler::{MaintenanceProgress, WriteOptions};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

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

pub(crate) struct WriteProgress(ProgressBar);

impl WriteProgress {
    /// Each row counts twice: when it is read and when it is written.
    pub(crate) fn start(rows: Option<u64>) -> Self {
        Self(match rows {
            Some(rows) => {
                bar(Some(rows.saturating_mul(2)), "{bar:30} {percent:>3}%  {msg}  {elapsed}")
            }
            None => bar(None, "{spinner} {msg}  {elapsed}"),
        })
    }

    pub(crate) fn watch(&self, options: WriteOptions) -> WriteOptions {
        let bar = self.0.clone();
        options.on_progress(move |progress| {
            if progress.is_committing {
                crate::interrupt::commit_begins();
            }
            let [read, written] = [progress.rows_received, progress.rows_written].map(HumanCount);
            bar.set_position(read.0 + written.0);
            bar.set_message(format!("{read} rows read, {written} written"));
        })
    }
}

impl Drop for WriteProgress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// The progress of a maintenance command.
pub(crate) struct StageProgress(ProgressBar);

impl StageProgress {
    pub(crate) fn start() -> Self {
        Self(bar(None, "{spinner} {msg}  {elapsed}"))
    }

    pub(crate) fn watcher(&self) -> impl Fn(MaintenanceProgress) + Send + Sync + use<> {
        let bar = self.0.clone();
        move |MaintenanceProgress { stage, done, total, is_committing, .. }| {
            if is_committing {
                crate::interrupt::commit_begins();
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

impl Drop for StageProgress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
