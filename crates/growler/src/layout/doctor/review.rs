//! A quick look at what one append has written.

use futures::TryStreamExt;
use growler_format::manifest::{Content, Status};
use growler_format::words::{count, size};
use growler_format::{Result, Value};
use growler_plan::Finding;

use super::Examination;
use super::survey::Survey;
use super::thresholds::{MANY_NEW_FILES, TINY_BYTES};
use crate::commit::{Commit, TableOperations};
use crate::layout::median;

pub(crate) async fn review(table: &TableOperations, append: &Commit) -> Result<Vec<Finding>> {
    let metadata = table.metadata();
    let is_partitioned = !metadata.spec().is_unpartitioned();
    let is_worth_a_look = is_partitioned || append.added_files() >= MANY_NEW_FILES as u64;
    let Some(snapshot) = append.snapshot().filter(|_| is_worth_a_look) else {
        return Ok(Vec::new());
    };
    let (mut survey, id) = (Survey::empty(table)?, snapshot.snapshot_id);
    survey.manifests = table.context().manifest_list(&metadata, snapshot).await?.0;
    let written = survey.manifests.iter().filter(|it| it.added_snapshot_id == id);
    let mut entries = table.context().manifest_entries(&metadata, written.cloned().collect());
    while let Some(entries) = entries.try_next().await? {
        let added = entries
            .iter()
            .filter(|it| it.status == Status::Added && it.file.content == Content::Data);
        added.for_each(|entry| survey.add(&entry.file, false, false));
    }
    survey.manifests.retain(|it| it.added_snapshot_id != id || it.files.existing != Some(0));
    let examination = Examination { survey: &survey, commands: &table.commands() };
    let findings = [examination.new_strays(), examination.new_tiny_files()].into_iter().flatten();
    let doctor = examination.commands.run("doctor", &[]);
    Ok(findings.map(|it| it.remedy("Examine the table", [doctor.clone()])).collect())
}

impl Examination<'_> {
    /// The rows that the table had before count at the two ends of their manifests' ranges.
    fn new_strays(&self) -> Option<Finding> {
        // Manifests of other specs do not say which times they hold.
        if self.survey.manifests.iter().any(|it| it.spec_id != self.survey.spec().spec_id) {
            return None;
        }
        let strays = self.timelines().find_map(|timeline| {
            let new = timeline.rows_by_value(&self.survey.files);
            let mut all = new.clone();
            for (manifest, ends) in self.manifest_ranges(timeline.position, &timeline.ty) {
                let rows = manifest.rows.live().unwrap_or(0).clamp(0, 1 << 40) as u64;
                for end in ends {
                    if let Value::Integer(value) = end {
                        *all.entry(value).or_default() += rows / 2;
                    }
                }
            }
            timeline.strays(&all, self.survey.now_ms)?.retain(|value| new.contains_key(&value))
        })?;
        let column = self.survey.column_name(strays.source_id())?;
        Some(Finding::new("stray-partitions", strays.evidence(&column)))
    }

    fn new_tiny_files(&self) -> Option<Finding> {
        let files = &self.survey.files;
        let typical = median(files.iter().map(|file| file.bytes));
        let evidence = format!(
            "{} with a median of only {}",
            count(files.len() as u64, "file"),
            size(typical)
        );
        (files.len() >= MANY_NEW_FILES && typical < TINY_BYTES.min(self.survey.small_bytes()))
            .then(|| Finding::new("small-files", evidence))
    }
}
