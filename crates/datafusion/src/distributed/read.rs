//! The query plan node that scans an Iceberg table on a Ballista executor.
//!
//! Ballista gives each of its tasks some of a plan's partitions. It does so by rewriting the plan's
//! leaves, but it can rewrite only the kinds of leaf that it knows. If this node were a leaf, a
//! task would read all the partitions, or the wrong ones. So the node has a child that Ballista can
//! rewrite: an in-memory table with one row per partition, which lists the files to read.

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
use crate::plan_node::{node_without_expressions, only_child};
use crate::scan::{ScanExec, ScanOutput};
use crate::table_handle::TableHandle;

#[derive(Clone, Debug)]
pub(super) struct ReadExec {
    pub(super) table: Arc<dyn TableHandle>,
    pub(super) output: ScanOutput,
    /// Size estimates, which Ballista uses to decide whether a join should broadcast these rows.
    pub(super) statistics: Arc<Statistics>,
    tasks: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ReadExec {
    pub(super) fn of(scan: &ScanExec) -> Result<Self> {
        let row = |tasks: &Vec<FileTask>| -> Result<Vec<RecordBatch>> {
            // Compress the file tasks, since each one repeats the schema and the whole plan must
            // fit in one gRPC message.
            let mut compressor = zstd::Encoder::new(Vec::new(), 1)?;
            serde_json::to_writer(std::io::BufWriter::new(&mut compressor), tasks).external()?;
            let compressed: ArrayRef =
                Arc::new(BinaryArray::from_iter_values([compressor.finish()?]));
            Ok(vec![RecordBatch::try_from_iter([("tasks", compressed)])?])
        };
        let partitions = scan.partitions.iter().map(row).collect::<Result<Vec<_>>>()?;
        let tasks = MemorySourceConfig::try_new_exec(&partitions, partitions[0][0].schema(), None)?;
        let statistics = Statistics::clone(&scan.statistics);
        Ok(Self::new(Arc::new(scan.table.clone()), scan.output.clone(), statistics, tasks))
    }

    pub(super) fn new(
        table: Arc<dyn TableHandle>,
        output: ScanOutput,
        statistics: Statistics,
        tasks: Arc<dyn ExecutionPlan>,
    ) -> Self {
        let properties = output.properties(tasks.output_partitioning().partition_count());
        let statistics = Arc::new(statistics.to_inexact());
        let metrics = Default::default();
        Self { table, output, statistics, tasks, properties, metrics }
    }
}

async fn decode_tasks(mut rows: SendableRecordBatchStream) -> Result<Vec<FileTask>> {
    let mut tasks = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        for compressed in as_binary_array(batch.column(0))?.iter().flatten() {
            let json = zstd::decode_all(compressed)?;
            tasks.extend(serde_json::from_slice::<Vec<FileTask>>(&json).external()?);
        }
    }
    tracing::info!(tasks = tasks.len(), "reading files");
    Ok(tasks)
}

impl DisplayAs for ReadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.output)
    }
}

impl ExecutionPlan for ReadExec {
    node_without_expressions!("IcebergReadExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.tasks]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Self { table, output, statistics, .. } = Arc::unwrap_or_clone(self);
        let statistics = Arc::unwrap_or_clone(statistics);
        Ok(Arc::new(Self::new(table, output, statistics, only_child(children)?)))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let table = self.table.clone();
        let rows = self.tasks.execute(partition, task)?;
        let tasks = async move { Ok((table.open().await?.scan(), decode_tasks(rows).await?)) };
        Ok(self.output.start(tasks, Vec::new(), &self.metrics, partition))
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
