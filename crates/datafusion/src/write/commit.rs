//! The query plan node that commits a change to an Iceberg table. Even with a Ballista
//! cluster, this node runs on the client.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::cast::{as_int64_array, as_string_array};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream,
};
use futures::future::BoxFuture;
use futures::{TryStreamExt, stream};
use growler::{Filter, RowDelta, RowPositions, Scan, WrittenFiles};
use growler_format::properties::{MERGE_ISOLATION, MERGE_MODE, UPDATE_ISOLATION, UPDATE_MODE};

use super::report::{RowEffects, TaskReport};
use super::write_options;
use crate::error::External;
use crate::plan_node::{final_properties, node_without_expressions, only_child};

/// What a commit does. An append or overwrite takes lists of written files as its input.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Append,
    Overwrite,
    OverwritePartitions,
    OverwriteBy(String),
    /// Deletes the rows that match the filter, and takes no input.
    Delete(Filter),
    /// Deletes the rows whose files and positions are the input. All of those rows match the
    /// filter.
    DeletePositions(Filter),
    /// Adds the files that an `UPDATE` or `MERGE` wrote, and removes the rows that it replaced or
    /// deleted. The statement read only target rows that match the filter.
    Rows {
        filter: Filter,
        is_merge: bool,
    },
}

/// A callback that runs a SQL statement again. `CommitExec` takes the callback from the session
/// config, and calls it if the commit conflicts with a concurrent compaction.
pub(crate) struct Rerun {
    pub(crate) run: Box<dyn Fn() -> BoxFuture<'static, Result<Vec<RecordBatch>>> + Send + Sync>,
}

/// Reads all of its input, commits if there was no error, and returns the number of rows changed.
#[derive(Clone, Debug)]
pub(crate) struct CommitExec {
    base: Scan,
    change: Change,
    memory: Option<usize>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl CommitExec {
    pub(crate) fn new(
        base: Scan,
        change: Change,
        memory: Option<usize>,
        input: Arc<dyn ExecutionPlan>,
    ) -> Self {
        let schema = Schema::new(vec![Field::new("count", DataType::UInt64, false)]);
        Self { base, change, memory, input, properties: final_properties(Arc::new(schema), 1) }
    }

    async fn commit(&self, input: SendableRecordBatchStream) -> Result<u64> {
        let mut transaction =
            self.base.transaction().external()?.options(write_options(self.memory));
        let mut inserted = 0;
        match self.change.clone() {
            Change::Append => {
                let mut written = files(input).await?.into_iter().filter(|it| it.row_count() > 0);
                written.try_for_each(|files| transaction.append_files(files))
            }
            Change::Overwrite => transaction.overwrite_with_files(true, files(input).await?).await,
            Change::OverwritePartitions => {
                transaction.overwrite_partitions_with_files(files(input).await?).await
            }
            Change::OverwriteBy(grain) => {
                transaction.overwrite_by_with_files(grain, files(input).await?).await
            }
            Change::Delete(filter) => transaction.delete(filter).await,
            Change::DeletePositions(filter) => {
                transaction.delete_positions(filter, positions(input).await?).await
            }
            Change::Rows { filter, is_merge } => {
                let mut delta = self.row_delta(is_merge).external()?.conflict_filter(filter);
                let mut effects = RowEffects::default();
                for report in reports(input).await? {
                    effects.add(report.effects)?;
                    delta = delta.add_files(report.written);
                }
                inserted = effects.inserted;
                transaction.row_delta(delta.remove_rows(effects.removed)).await
            }
        }
        .external()?;
        let commit = transaction.commit().await.external()?;
        Ok(match self.change {
            Change::Delete(_) | Change::DeletePositions(_) => commit.deleted_rows(),
            Change::Rows { .. } => inserted + commit.deleted_rows(),
            _ => commit.added_rows(),
        })
    }

    fn row_delta(&self, is_merge: bool) -> growler::Result<RowDelta> {
        let table = self.base.table_metadata();
        let (mode, isolation) =
            if is_merge { (MERGE_MODE, MERGE_ISOLATION) } else { (UPDATE_MODE, UPDATE_ISOLATION) };
        Ok(RowDelta::new().mode(table.get(mode)?).isolation(table.get(isolation)?))
    }
}

fn lost_to_compaction(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::External(cause)
        if cause.downcast_ref().is_some_and(growler::lost_to_compaction))
}

async fn files(input: SendableRecordBatchStream) -> Result<Vec<WrittenFiles>> {
    Ok(reports(input).await?.into_iter().map(|report| report.written).collect())
}

async fn reports(mut input: SendableRecordBatchStream) -> Result<Vec<TaskReport>> {
    let mut written = Vec::new();
    while let Some(batch) = input.try_next().await? {
        for json in as_string_array(batch.column(0))?.iter().flatten() {
            written.push(serde_json::from_str(json).external()?);
        }
    }
    Ok(written)
}

async fn positions(mut input: SendableRecordBatchStream) -> Result<RowPositions> {
    let mut rows = RowPositions::new();
    while let Some(batch) = input.try_next().await? {
        let files = as_string_array(batch.column(0))?;
        let positions = as_int64_array(batch.column(1))?;
        for (row, position) in positions.values().iter().enumerate() {
            rows.insert(files.value(row), *position as u64);
        }
    }
    Ok(rows)
}

impl DisplayAs for CommitExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = match self.change {
            Change::Append => "append",
            Change::Overwrite => "overwrite",
            Change::OverwritePartitions | Change::OverwriteBy(_) => "overwrite partitions",
            Change::Delete(_) => "delete by filter",
            Change::DeletePositions(_) => "delete by position",
            Change::Rows { is_merge: true, .. } => "merge",
            Change::Rows { .. } => "update",
        };
        let table = self.base.table_metadata().location();
        write!(f, "{}: table={table}, change={change}", self.name())
    }
}

impl ExecutionPlan for CommitExec {
    node_without_expressions!("IcebergCommitExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: only_child(children)?, ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rerun = task.session_config().get_extension::<Rerun>();
        let this = self.clone();
        let input = execute_stream(self.input.clone(), task)?;
        let batches = async move {
            match (this.commit(input).await, rerun) {
                // A concurrent compaction rewrote the files, so the rows' positions are stale. Run
                // the whole statement again to find the new positions.
                (Err(error), Some(rerun)) if lost_to_compaction(&error) => (rerun.run)().await,
                (count, _) => {
                    let count = UInt64Array::from(vec![count?]);
                    Ok(vec![RecordBatch::try_new(this.schema(), vec![Arc::new(count)])?])
                }
            }
        };
        let count =
            stream::once(batches).map_ok(|all| stream::iter(all.into_iter().map(Ok))).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), count)))
    }
}
