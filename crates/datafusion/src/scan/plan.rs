//! Planning an Iceberg scan, and dividing its file tasks among DataFusion's execution partitions.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::execution_plan::{EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use growler::{FileTask, Filter, Scan, Table};

use super::order::SortedFiles;
use super::statistics::Totals;
use super::{ScanExec, ScanOutput, TasksByPartition, metrics};
use crate::error::External;
use crate::plan_node::properties;
use crate::settings::Distributed;

impl ScanExec {
    pub(crate) async fn plan(
        table: Table,
        scan: Scan,
        filter: Filter,
        output: ScanOutput,
        config: &SessionConfig,
    ) -> Result<Self> {
        let filtered = scan.clone().filter(filter.clone());
        let schema = scan.table_schema().external()?;
        let mut totals = Totals::new(schema, &output.schema);
        // A cluster's executors are not told of any order, and a limit leaves out some of the tasks.
        let may_keep_order =
            config.get_extension::<Distributed>().is_none() && output.limit.is_none();
        let mut sorted =
            SortedFiles::new(scan.table_metadata().sort_order(), schema, &output.schema)
                .filter(|_| may_keep_order);
        let mut stream = match output.schema.fields().is_empty() {
            // A query without columns only counts rows. Metadata has row counts only for whole
            // files, so do not split the files.
            true => filtered.split_size(u64::MAX).tasks(),
            false => filtered.with_metrics_of(totals.field_ids()).tasks(),
        };
        let mut tasks = Vec::new();
        let mut proven_rows = 0;
        while output.limit.is_none_or(|limit| proven_rows < limit as u64)
            && let Some(task) = stream.try_next().await.external()?
        {
            totals.add(&task);
            sorted = sorted.and_then(|files| files.with(&task));
            proven_rows += task.proven_row_count().unwrap_or(0);
            tasks.push(task.without_column_metrics());
        }

        let metrics = ExecutionPlanMetricsSet::new();
        metrics::record_planning(&metrics, stream.metrics());
        let partitions = tasks.len().min(config.target_partitions()).max(1);
        Ok(Self {
            table,
            scan,
            filter,
            partitions: assign_tasks(tasks, partitions),
            statistics: Arc::new(totals.into_statistics(output.limit)),
            sorted: sorted.map(Arc::new),
            dynamic_filters: Vec::new(),
            narrowed: Arc::default(),
            properties: output.properties(partitions),
            output,
            metrics,
        })
    }
}

impl ScanOutput {
    pub(crate) fn properties(&self, partitions: usize) -> Arc<PlanProperties> {
        let properties = properties(self.schema.clone(), partitions, EmissionType::Incremental);
        Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative))
    }
}

/// Gives each task in turn to the partition with the fewest bytes so far.
pub(super) fn assign_tasks(tasks: Vec<FileTask>, partitions: usize) -> TasksByPartition {
    let mut assigned = vec![(0_u64, Vec::new()); partitions];
    for task in tasks {
        if let Some((bytes, own_tasks)) = assigned.iter_mut().min_by_key(|(bytes, _)| *bytes) {
            *bytes = bytes.saturating_add(task.range().end - task.range().start);
            own_tasks.push(task);
        }
    }
    Arc::new(assigned.into_iter().map(|(_, own_tasks)| own_tasks).collect())
}
