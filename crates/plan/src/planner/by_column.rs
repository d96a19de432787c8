//! Planning a scan without reading manifests, for a caller that already has the files' statistics
//! and stores them by column.

use growler_format::manifest::{DataFile, MetricsView};
use growler_format::{Result, Value};

use super::{Planner, count, count_skipped};
use crate::by_column::StatisticsByColumn;
use crate::deletes::DeleteIndex;
use crate::evaluate::Verdict;
use crate::metrics::ScanMetrics;
use crate::predicate::Predicate;
use crate::statistics::{FileMetrics, FileShape, PartitionValues};
use crate::task::FileTask;

impl Planner {
    /// The scan's filter, projected onto the partition fields of one spec. It passes each partition
    /// that may hold a matching row.
    pub fn partition_filter(&self, spec_id: i32) -> Result<&Predicate> {
        Ok(self.projections[&self.metadata.spec_by_id(spec_id)?.spec_id].inclusive())
    }

    /// Prunes the live data files of one spec, by their partition values in `partitions` and their
    /// column statistics in `columns`. The pruned files are counted in `metrics`. Returns the
    /// positions of the files that remain. Pass those files to [`Planner::tasks_for_files`].
    pub fn prune_files(
        &self,
        spec_id: i32,
        partitions: &impl StatisticsByColumn,
        columns: &impl StatisticsByColumn,
        metrics: &mut ScanMetrics,
    ) -> Result<Vec<usize>> {
        let by_partition = self.partition_filter(spec_id)?.evaluate_each(partitions);
        let in_partition: Vec<bool> = by_partition.iter().map(|it| *it != Verdict::None).collect();
        let by_bounds = self.filter.evaluate_where(columns, &in_partition);
        let survives = |file: &usize| in_partition[*file] && by_bounds[*file] != Verdict::None;
        let survivors: Vec<usize> = (0..in_partition.len()).filter(survives).collect();
        let passed = in_partition.iter().filter(|is_in| **is_in).count();
        metrics.skip_data_files(in_partition.len() - passed, passed - survivors.len());
        Ok(survivors)
    }

    /// The ids of the columns whose metrics [`Planner::tasks_for_files`] needs, in ascending order.
    /// Returns `None` if the metrics of every column are needed.
    pub fn needed_metrics(&self, deletes: &DeleteIndex) -> Option<Vec<i32>> {
        let mut ids = [self.kept_metrics.as_ref()?, &self.field_ids, deletes.key_ids()].concat();
        ids.sort_unstable();
        ids.dedup();
        Some(ids)
    }

    /// Does what [`Planner::tasks`] does, for live data files of one spec that are already decoded.
    /// Each item of `files` is a data file and its data sequence number. The file must have [the
    /// metrics](Planner::needed_metrics) that planning needs.
    pub fn tasks_for_files(
        &self,
        spec_id: i32,
        files: impl IntoIterator<Item = Result<(DataFile, i64)>>,
        deletes: &DeleteIndex,
        metrics: &mut ScanMetrics,
        tasks: &mut Vec<FileTask>,
    ) -> Result<()> {
        let spec = self.metadata.spec_by_id(spec_id)?;
        let projection = &self.projections[&spec_id];
        let context = self.task_context(spec);
        for file in files {
            let (mut file, sequence_number) = file?;
            let of_fields = |ids: &[i32]| -> Vec<MetricsView<'_>> {
                ids.iter().map(|id| file.metrics(*id)).collect()
            };
            let values: Vec<_> =
                file.partition.iter().map(|value| value.as_ref().map(Value::as_ref)).collect();
            let partition = PartitionValues { spec, values: &values };
            let columns = FileMetrics {
                field_ids: &self.field_ids,
                metrics: &of_fields(&self.field_ids),
                shape: FileShape::of(&file),
            };
            let is_in_partition = projection.inclusive().evaluate(&partition) != Verdict::None;
            if !is_in_partition || self.is_ruled_out(&columns) {
                count_skipped(is_in_partition, metrics);
                continue;
            }
            let residual = projection.residual(&partition, &columns);
            let deletes = deletes.find(&file, sequence_number, &of_fields(deletes.key_ids()));
            self.drop_unwanted_metrics(&mut file);
            let range = 0..file.content_bytes();
            let context = context.clone();
            let task = FileTask { file, range, sequence_number, residual, deletes, context };
            count(&task, metrics);
            task.split_into(self.split_bytes, tasks);
        }
        Ok(())
    }
}
