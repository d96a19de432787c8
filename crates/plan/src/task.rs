//! File scan tasks, the units of work that planning produces.

use std::ops::Range;
use std::sync::Arc;

use growler_format::manifest::{DataFile, FileFormat};
use growler_format::{NameMapping, PartitionSpec, Schema};
use serde::{Deserialize, Serialize};

use crate::deletes::{DeleteFile, DeleteIndex};
use crate::predicate::Predicate;

/// A data file, or a part of one, with all that is needed to read it.
///
/// It is a plain value: an engine can plan in one process and send tasks to others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct FileTask {
    pub(crate) file: DataFile,
    pub(crate) range: Range<u64>,
    pub(crate) sequence_number: i64,
    pub(crate) residual: Predicate,
    pub(crate) deletes: Vec<Arc<DeleteFile>>,
    pub(crate) context: Arc<TaskContext>,
}

/// What the tasks from one manifest have in common.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TaskContext {
    pub(crate) schema: Arc<Schema>,
    pub(crate) spec: Arc<PartitionSpec>,
    pub(crate) name_mapping: Option<Arc<NameMapping>>,
}

impl FileTask {
    /// The data file. It has its columns' metrics only if the scan asked for them.
    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// The task's byte range in the file. The task reads each row group whose midpoint is in the
    /// range.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// The file's data sequence number.
    pub fn sequence_number(&self) -> i64 {
        self.sequence_number
    }

    /// The part of the filter that metadata could not decide, which must be applied to the rows.
    pub fn residual(&self) -> &Predicate {
        &self.residual
    }

    /// The deletes to apply to the rows.
    pub fn deletes(&self) -> &[Arc<DeleteFile>] {
        &self.deletes
    }

    /// The table's schema in the version that is scanned.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.context.schema
    }

    /// The partition spec that the file was written under.
    pub fn spec(&self) -> &Arc<PartitionSpec> {
        &self.context.spec
    }

    /// The table's name mapping, which supplies field ids if the file has none.
    pub fn name_mapping(&self) -> Option<&NameMapping> {
        self.context.name_mapping.as_deref()
    }

    /// Removes the residual filter, so that the task returns every live row of its range.
    #[must_use]
    pub fn unfiltered(self) -> Self {
        Self { residual: Predicate::True, ..self }
    }

    /// Adds a filter, which must be bound to [the task's schema](FileTask::schema).
    #[must_use]
    pub fn filtered(self, filter: &Predicate) -> Self {
        if self.residual == *filter {
            return self;
        }
        Self { residual: Predicate::all([self.residual, filter.clone()]), ..self }
    }

    /// Replaces the task's deletes with those in `index` that apply to its file. An equality delete
    /// can be ruled out by its keys' bounds only if the task has kept the metrics of those columns.
    #[must_use]
    pub fn with_deletes_in(self, index: &DeleteIndex) -> Self {
        let keys: Vec<_> = index.key_ids().iter().map(|id| self.file.metrics(*id)).collect();
        let deletes = index.find(&self.file, self.sequence_number, &keys);
        Self { deletes, ..self }
    }

    /// Drops the file's column metrics, which reading does not need.
    #[must_use]
    pub fn without_column_metrics(mut self) -> Self {
        self.file.columns = Vec::new();
        self
    }

    /// How many rows the task returns, if metadata proves it.
    pub fn proven_row_count(&self) -> Option<u64> {
        let deleted = match (&self.residual, self.deletes.as_slice()) {
            (Predicate::False, _) => return Some(0),
            _ if self.range != (0..self.file.content_bytes()) => return None,
            (Predicate::True, []) => 0,
            (Predicate::True, [vector]) if vector.file.is_deletion_vector() => {
                vector.file.record_count
            }
            _ => return None,
        };
        u64::try_from(self.file.record_count).ok()?.checked_sub(deleted.try_into().ok()?)
    }

    /// Splits the task into parts of about `target` bytes, and adds them to `tasks`. The cuts fall
    /// between row groups if the manifest has the file's split offsets. Otherwise the cuts are
    /// evenly spaced.
    #[inline]
    pub(crate) fn split_into(mut self, target: u64, tasks: &mut Vec<Self>) {
        const MAX_EVEN_CUTS: u64 = 4096;
        let size = self.range.end;
        // Never split an Avro file: a row's position is known only after reading all earlier rows.
        if size > target && self.file.format != FileFormat::Avro {
            let mut cuts: Vec<u64> =
                self.file.split_offsets.iter().map(|offset| *offset as u64).collect();
            if cuts.is_empty() || !cuts.is_sorted() || cuts.last() >= Some(&size) {
                cuts =
                    (0..size).step_by(target.max(size / MAX_EVEN_CUTS).max(1) as usize).collect();
            }
            cuts.dedup();
            let ends = cuts.iter().skip(2).chain([&size]);
            for (&start, &end) in cuts.iter().skip(1).zip(ends) {
                if end - self.range.start > target {
                    tasks.push(Self { range: self.range.start..start, ..self.clone() });
                    self.range.start = start;
                }
            }
        }
        tasks.push(self);
    }
}
