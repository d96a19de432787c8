//! A scan as executors run it.
//!
//! Ballista cuts a plan down to one task's partitions, but only at the kinds of leaf that it knows.
//! A leaf of another kind would be read whole, or at the wrong place, by every task. So the scan is
//! no leaf: its input is a table in memory, whose rows hold the file tasks.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use datafusion::common::Statistics;
use datafusion::common::cast::as_binary_array;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    StatisticsArgs,
};
use futures::TryStreamExt;
use growler::FileTask;

use crate::error::External;
use crate::scan::{Reading, ScanExec};
use crate::write::{Destination, only_child};

#[derive(Clone, Debug)]
pub(super) struct ReadExec {
    pub(super) table: Arc<dyn Destination>,
    pub(super) reading: Reading,
    /// What Ballista chooses to broadcast by.
    pub(super) statistics: Arc<Statistics>,
    tasks: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ReadExec {
    pub(super) fn of(scan: &ScanExec) -> Result<Self> {
        let row = |tasks: &Vec<FileTask>| -> Result<Vec<RecordBatch>> {
            // Each task repeats the schema, and a plan must fit in one message.
            let mut packer = zstd::Encoder::new(Vec::new(), 1)?;
            serde_json::to_writer(std::io::BufWriter::new(&mut packer), tasks).external()?;
            let packed: ArrayRef = Arc::new(BinaryArray::from_iter_values([packer.finish()?]));
            Ok(vec![RecordBatch::try_from_iter([("tasks", packed)])?])
        };
        let partitions = scan.shares.iter().map(row).collect::<Result<Vec<_>>>()?;
        let tasks = MemorySourceConfig::try_new_exec(&partitions, partitions[0][0].schema(), None)?;
        let statistics = Statistics::clone(&scan.statistics);
        Ok(Self::new(Arc::new(scan.table.clone()), scan.reading.clone(), statistics, tasks))
    }

    pub(super) fn new(
        table: Arc<dyn Destination>,
        reading: Reading,
        statistics: Statistics,
        tasks: Arc<dyn ExecutionPlan>,
    ) -> Self {
        let properties = reading.properties(tasks.output_partitioning().partition_count());
        let (statistics, metrics) = (Arc::new(statistics.to_inexact()), Default::default());
        Self { table, reading, statistics, tasks, properties, metrics }
    }
}

async fn unpack(mut rows: SendableRecordBatchStream) -> Result<Vec<FileTask>> {
    let mut tasks = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        for packed in as_binary_array(batch.column(0))?.iter().flatten() {
            let json = zstd::decode_all(packed)?;
            tasks.extend(serde_json::from_slice::<Vec<FileTask>>(&json).external()?);
        }
    }
    tracing::info!(tasks = tasks.len(), "reading a share");
    Ok(tasks)
}

impl DisplayAs for ReadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.reading)
    }
}

impl ExecutionPlan for ReadExec {
    fn name(&self) -> &str {
        "IcebergReadExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.tasks]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Self { table, reading, statistics, .. } = Arc::unwrap_or_clone(self);
        let statistics = Arc::unwrap_or_clone(statistics);
        Ok(Arc::new(Self::new(table, reading, statistics, only_child(children)?)))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (table, rows) = (self.table.clone(), self.tasks.execute(partition, task)?);
        let tasks = async move { Ok((table.open().await?.scan(), unpack(rows).await?)) };
        Ok(self.reading.start(tasks, &self.metrics, partition))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _inputs: &[Arc<Statistics>],
        _wanted: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(self.statistics.clone())
    }
}
