//! Planning a scan, and sharing its tasks among DataFusion's partitions.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{Partitioning, PlanProperties};
use futures::TryStreamExt;
use growler::{FileTask, Filter, Scan, Table};

use super::statistics::Totals;
use super::{Reading, ScanExec, Shares, metrics};
use crate::error::External;

impl ScanExec {
    pub(crate) async fn plan(
        table: Table,
        scan: Scan,
        filter: Filter,
        reading: Reading,
        most_partitions: usize,
    ) -> Result<Self> {
        let filtered = scan.clone().filter(filter.clone());
        let mut stream = match reading.schema.fields().is_empty() {
            // Metadata counts only whole files.
            true => filtered.split_size(u64::MAX).tasks(),
            false => filtered.with_column_metrics().tasks(),
        };
        let mut totals = Totals::new(scan.table_schema().external()?, &reading.schema);
        let (mut tasks, mut proven_rows) = (Vec::new(), 0);
        while reading.limit.is_none_or(|limit| proven_rows < limit as u64)
            && let Some(task) = stream.try_next().await.external()?
        {
            totals.add(&task);
            proven_rows += task.proven_row_count().unwrap_or(0);
            tasks.push(task.without_column_metrics());
        }

        let metrics = ExecutionPlanMetricsSet::new();
        metrics::record_planning(&metrics, stream.metrics());
        let partitions = tasks.len().min(most_partitions).max(1);
        Ok(Self {
            table,
            scan,
            filter,
            shares: share(tasks, partitions),
            statistics: Arc::new(totals.into_statistics(reading.limit)),
            dynamic_filters: Vec::new(),
            narrowed: Arc::default(),
            properties: reading.properties(partitions),
            reading,
            metrics,
        })
    }
}

impl Reading {
    pub(crate) fn properties(&self, partitions: usize) -> Arc<PlanProperties> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(self.schema.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative))
    }
}

/// Gives each task in turn to the partition with the fewest bytes so far.
pub(super) fn share(tasks: Vec<FileTask>, partitions: usize) -> Shares {
    let mut shares = vec![(0_u64, Vec::new()); partitions];
    for task in tasks {
        if let Some((bytes, share)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
            *bytes = bytes.saturating_add(task.range().end - task.range().start);
            share.push(task);
        }
    }
    Arc::new(shares.into_iter().map(|(_, share)| share).collect())
}
