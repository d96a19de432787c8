//! Warning about layout problems in the files that one append has just written. There are two
//! checks: for many tiny files, and for stray partitions, whose times lie far from the table's
//! other rows.

use futures::TryStreamExt;
use growler_format::manifest::{Content, Status};
use growler_format::words::{count, size};
use growler_format::{Result, Value};
use growler_plan::{Action, Finding};

use super::inventory::Inventory;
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
    let id = snapshot.snapshot_id;
    let mut inventory = Inventory::empty(table)?;
    (inventory.manifests, _) = table.context().manifest_list(&metadata, snapshot).await?;
    let written = inventory.manifests.iter().filter(|it| it.added_snapshot_id == id);
    let mut entries = table.context().manifest_entries(&metadata, written.cloned().collect());
    while let Some(entries) = entries.try_next().await? {
        for entry in entries {
            if entry.status == Status::Added && entry.file.content == Content::Data {
                inventory.add(&entry.file, false, false);
            }
        }
    }
    // The new files are now in the inventory. Drop the manifests that list only those files, or
    // `new_strays` would count their rows twice.
    inventory.manifests.retain(|it| it.added_snapshot_id != id || it.files.existing != Some(0));
    let findings = [inventory.new_strays(), inventory.new_tiny_files()].into_iter().flatten();
    let with_remedy = |found: Finding| found.with_remedy("Examine the table", [Action::RunDoctor]);
    Ok(findings.map(with_remedy).collect())
}

impl Inventory {
    /// Finds stray partitions among the new files. To avoid reading the older manifests, this uses
    /// only their partition ranges from the manifest list. It assumes that half of a manifest's
    /// rows lie at each end of its range.
    fn new_strays(&self) -> Option<Finding> {
        // A manifest of another spec has no partition ranges for the current spec's time fields.
        // The times of its rows are then unknown, so skip the check.
        if self.manifests.iter().any(|it| it.spec_id != self.spec().spec_id) {
            return None;
        }
        let strays = self.time_fields().find_map(|time_field| {
            let new = time_field.rows_by_value(&self.files);
            let mut all = new.clone();
            for (manifest, ends) in self.manifest_ranges(time_field.position, &time_field.ty) {
                let rows = manifest.rows.live().unwrap_or(0).clamp(0, 1 << 40) as u64;
                for end in ends {
                    if let Value::Integer(value) = end {
                        *all.entry(value).or_default() += rows / 2;
                    }
                }
            }
            time_field.strays(&all, self.now_ms)?.among(&new)
        })?;
        let column = self.column_name(strays.source_id())?;
        Some(Finding::new("stray-partitions", strays.evidence(&column)))
    }

    fn new_tiny_files(&self) -> Option<Finding> {
        let files = &self.files;
        let typical = median(files.iter().map(|file| file.bytes));
        let number = count(files.len() as u64, "file");
        let evidence = format!("{number} with a median of only {}", size(typical));
        (files.len() >= MANY_NEW_FILES && typical < TINY_BYTES.min(self.small_bytes()))
            .then(|| Finding::new("small-files", evidence))
    }
}
