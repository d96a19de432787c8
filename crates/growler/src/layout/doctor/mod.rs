//! Finding faults in a table's layout, from its metadata alone.

mod charts;
mod files;
mod page;
mod partitions;
mod review;
mod strays;
mod survey;
mod thresholds;
mod upkeep;

use std::fmt;

use growler_format::Result;
use growler_format::words::{count, size};
use growler_plan::{Commands, Finding};
use serde::Serialize;

use super::median;
use crate::commit::TableOperations;
pub(crate) use review::review;
use survey::Survey;

pub(crate) async fn doctor(table: &TableOperations) -> Result<Checkup> {
    let (survey, commands) = (Survey::of(table).await?, table.commands());
    table.runtime().compute(move || Checkup::new(survey, &commands)).await
}

/// What [`Table::doctor`] found. It prints as a report.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Checkup {
    /// The data files in the current snapshot.
    pub data_files: u64,
    /// The partitions that they are in.
    pub partitions: u64,
    /// Their bytes.
    pub total_file_size_in_bytes: u64,
    /// The bytes of the middle one.
    pub median_file_size_in_bytes: u64,
    /// The faults, worst first.
    pub findings: Vec<Finding>,
    /// For each kind of finding, when it is reported.
    #[serde(serialize_with = "as_map")]
    pub thresholds: Vec<(&'static str, String)>,
    #[serde(skip)]
    survey: Survey,
}

fn as_map<S: serde::Serializer>(pairs: &[(&str, String)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

/// A finding, and how much harm it does on a scale to 1.
struct Fault(f64, Finding);

/// What each check works from.
struct Examination<'a> {
    survey: &'a Survey,
    commands: &'a Commands,
}

impl Checkup {
    fn new(survey: Survey, commands: &Commands) -> Result<Self> {
        let it = Examination { survey: &survey, commands };
        let faults = [
            it.over_partitioning(),
            it.small_files(),
            it.skew(),
            it.strays(),
            it.older_specs(),
            it.overlapping_files(),
            it.missing_statistics(),
            it.overlapping_manifests(),
            it.deletes(),
            it.snapshots()?,
            it.growing_metadata()?,
        ];
        let mut faults: Vec<Fault> = faults.into_iter().flatten().collect();
        faults.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(Self {
            data_files: survey.files.len() as u64,
            partitions: survey.partitions().count() as u64,
            total_file_size_in_bytes: survey.bytes(),
            median_file_size_in_bytes: median(survey.files.iter().map(|file| file.bytes)),
            findings: faults.into_iter().map(|Fault(_, finding)| finding).collect(),
            thresholds: thresholds::described(survey.small_bytes()),
            survey,
        })
    }

    /// One web page that needs nothing else: the findings, the sizes of partitions and files, and a
    /// map of the files' bounds in each column.
    pub fn to_html(&self) -> String {
        page::page(self)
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
        writeln!(f, "{}\n", self.summary())?;
        if self.findings.is_empty() {
            writeln!(f, "No findings.\n")?;
        }
        for (number, finding) in (1..).zip(&self.findings) {
            let text = finding.to_string().replace('\n', "\n   ");
            writeln!(f, "{number}. {}\n   {text}\n", finding.kind)?;
        }
        f.write_str("Thresholds")?;
        self.thresholds.iter().try_for_each(|(kind, rule)| write!(f, "\n  {kind:<23}{rule}"))
    }
}
