//! `Table::doctor`: finding problems such as small files or skewed partitions, from a table's
//! metadata alone.
//!
//! To add a check, write a method on `Inventory` that returns a `Problem`. Call the method in
//! `Checkup::new`, and describe the check's threshold in `thresholds.rs`.

mod charts;
mod files;
mod inventory;
mod page;
mod partitions;
mod review;
mod strays;
mod thresholds;
mod upkeep;

use std::fmt;

use growler_format::Result;
use growler_format::words::{count, size};
use growler_plan::{Action, Finding};
use serde::Serialize;

use super::median;
use crate::commit::TableOperations;
use inventory::Inventory;
pub(crate) use review::review;

pub(crate) async fn doctor(table: &TableOperations) -> Result<Checkup> {
    let inventory = Inventory::of(table).await?;
    table.runtime().compute(move || Checkup::new(inventory)).await
}

/// What [`Table::doctor`](crate::Table::doctor) found. It prints as a report.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Checkup {
    /// The number of data files in the current snapshot.
    pub data_files: u64,
    /// The number of partitions that have a data file.
    pub partitions: u64,
    /// The total size of the data files.
    pub total_file_size_in_bytes: u64,
    /// The median size of a data file.
    pub median_file_size_in_bytes: u64,
    /// The problems that were found, worst first.
    pub findings: Vec<Finding>,
    /// Each kind of finding, with a description of the threshold at which it is reported.
    #[serde(serialize_with = "as_map")]
    pub thresholds: Vec<(&'static str, String)>,
    #[serde(skip)]
    inventory: Inventory,
}

fn as_map<S: serde::Serializer>(pairs: &[(&str, String)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

/// The result of a check that has found something.
struct Problem {
    /// How bad the problem is, from 0 to about 1. It is used only to sort the findings.
    severity: f64,
    finding: Finding,
}

impl Checkup {
    fn new(inventory: Inventory) -> Result<Self> {
        let problems = [
            inventory.over_partitioning(),
            inventory.small_files(),
            inventory.skew(),
            inventory.strays(),
            inventory.older_specs(),
            inventory.overlapping_files(),
            inventory.missing_statistics(),
            inventory.overlapping_manifests(),
            inventory.missing_index(),
            inventory.deletes(),
            inventory.snapshots()?,
            inventory.growing_metadata()?,
        ];
        let mut problems: Vec<Problem> = problems.into_iter().flatten().collect();
        problems.sort_by(|a, b| b.severity.total_cmp(&a.severity));
        Ok(Self {
            data_files: inventory.files.len() as u64,
            partitions: inventory.partitions().count() as u64,
            total_file_size_in_bytes: inventory::bytes(&inventory.files),
            median_file_size_in_bytes: median(inventory.files.iter().map(|file| file.bytes)),
            findings: problems.into_iter().map(|problem| problem.finding).collect(),
            thresholds: thresholds::described(inventory.small_bytes()),
            inventory,
        })
    }

    /// Makes a self-contained web page with the findings, and with charts of partition sizes, file
    /// sizes and column bounds. `word_action` gives the text of each suggested action; pass
    /// `Action::to_string` for the default wording.
    pub fn to_html(&self, word_action: impl Fn(&Action) -> String) -> String {
        fmt::from_fn(|f| page::write_page(f, self, &word_action)).to_string()
    }

    /// Returns the same report as `Display`, but `word_action` gives the text of each action.
    pub fn to_string_with(&self, word_action: impl Fn(&Action) -> String) -> String {
        let mut paragraphs = vec![self.summary()];
        if self.findings.is_empty() {
            paragraphs.push("No findings.".to_owned());
        }
        for (number, finding) in (1..).zip(&self.findings) {
            let text = finding.to_string_with(&word_action).replace('\n', "\n   ");
            paragraphs.push(format!("{number}. {}\n   {text}", finding.kind));
        }
        let rules = self.thresholds.iter().map(|(kind, rule)| format!("\n  {kind:<23}{rule}"));
        paragraphs.push(format!("Thresholds{}", rules.collect::<String>()));
        paragraphs.join("\n\n")
    }

    fn summary(&self) -> String {
        format!(
            "{} in {}, {} in all, with a median file of {}",
            count(self.data_files, "file"),
            count(self.partitions, "partition"),
            size(self.total_file_size_in_bytes),
            size(self.median_file_size_in_bytes)
        )
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_string_with(Action::to_string))
    }
}
