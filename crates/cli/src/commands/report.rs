//! Printing what a command that changes rows has done.

use std::time::Instant;

use growler::{Commit, Result};
use growler_files::Loaded;
use serde_json::{Value as Json, json};

use crate::output::Console;
use crate::units::{count, size};

pub(super) struct Report {
    started: Instant,
    console: Console,
}

impl Report {
    pub(super) fn start(console: Console) -> Self {
        Self { started: Instant::now(), console }
    }

    /// Prints `deed`, a summary such as `deleted 3 rows`, and then what the commit did to the
    /// table's files.
    pub(super) fn commit(&self, commit: &Commit, deed: &str) -> Result<()> {
        self.console.result(&json!(commit), || self.describe(commit, deed))
    }

    /// Like [`Report::commit`], but also reports the loaded and skipped files and the rejected
    /// rows.
    pub(super) fn load(&self, loaded: &Loaded, deed: &str, is_new_only: bool) -> Result<()> {
        let Loaded { commit, loaded_files, skipped_files, rejected_rows, rejects_file, .. } =
            loaded;
        let mut report = json!(commit);
        add_counts(&mut report, [*loaded_files, *skipped_files, *rejected_rows]);
        report["rejects-file"] = json!(rejects_file);
        self.console.result(&report, || {
            let from = if is_new_only {
                format!(" from {}", count(*loaded_files, "new file"))
            } else {
                String::new()
            };
            let mut text = self.describe(commit, &format!("{deed}{from}"));
            if *skipped_files > 0 {
                text += &format!(
                    "\npassed over {} that the table has loaded",
                    count(*skipped_files, "file")
                );
            }
            if *rejected_rows > 0 {
                let place =
                    rejects_file.as_ref().map_or(String::new(), |file| format!("; see {file}"));
                text += &format!("\nrejected {}{place}", count(*rejected_rows, "bad row"));
            }
            text
        })
    }

    pub(super) fn nothing_to_load(&self) -> Result<()> {
        let mut report = json!({"snapshot-id": null, "added-records": 0});
        add_counts(&mut report, [0; 3]);
        self.console.result(&report, || "there are no files yet, so no table was made".to_owned())
    }

    fn describe(&self, commit: &Commit, deed: &str) -> String {
        let files = [
            (commit.added_files(), "file", "written"),
            (commit.added_delete_files(), "delete file", "written"),
            (commit.deleted_files(), "file", "removed"),
        ];
        let files = files.iter().filter(|(number, ..)| *number > 0);
        let files = files.map(|(number, thing, verb)| format!("{} {verb}", count(*number, thing)));
        let bytes = commit.added_bytes();
        let added = (bytes > 0).then(|| format!("{} added", size(bytes)));
        let details: Vec<String> = files.chain(added).collect();
        let details =
            if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
        let seconds = self.started.elapsed().as_secs_f64();
        match commit.snapshot().map(|snapshot| snapshot.snapshot_id) {
            Some(id) => format!("{deed}{details} as snapshot {id}, in {seconds:.2} s"),
            None if commit.attempts() == 0 => format!("dry run: would have {deed}{details}"),
            None => format!("{deed}, so no snapshot was made"),
        }
    }
}

fn add_counts(report: &mut Json, counts: [u64; 3]) {
    for (key, number) in ["loaded-files", "skipped-files", "rejected-rows"].into_iter().zip(counts)
    {
        report[key] = number.into();
    }
}
