//! The query plan node that writes rows to new data files. A later node commits the files.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use futures::{TryStreamExt, stream};

use super::report::{RowEffects, TaskReport};
use super::write_options;
use crate::error::External;
use crate::plan_node::{final_properties, node_without_expressions, only_child};
use crate::table_handle::TableHandle;

/// Writes each of DataFusion's input partitions to data files. For each input partition it returns
/// one row, which holds a [`TaskReport`]. Every run uses new file names, so if a task runs twice,
/// the commit gets the files of only one run.
#[derive(Clone, Debug)]
pub(crate) struct WriteExec {
    pub(crate) table: Arc<dyn TableHandle>,
    pub(crate) memory: Option<usize>,
    /// Whether the rows come from an `UPDATE` or `MERGE`. Such rows have three extra columns at the
    /// end, which [`RowEffects`] describes.
    pub(crate) changes_rows: bool,
    distribution: Distribution,
    order: Option<LexOrdering>,
    rows: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl WriteExec {
    pub(crate) fn new(
        table: Arc<dyn TableHandle>,
        memory: Option<usize>,
        changes_rows: bool,
        distribution: Distribution,
        rows: Arc<dyn ExecutionPlan>,
    ) -> Self {
        let schema = Schema::new(vec![Field::new("written_files", DataType::Utf8, false)]);
        let properties =
            final_properties(Arc::new(schema), rows.output_partitioning().partition_count());
        let order = rows.output_ordering().cloned();
        Self { table, memory, changes_rows, distribution, order, rows, properties }
    }

    async fn write(&self, mut rows: SendableRecordBatchStream) -> Result<TaskReport> {
        let options = write_options(self.memory).keep_row_ids(self.changes_rows);
        let mut writer = self.table.open().await?.writer_with(options);
        let mut effects = RowEffects::default();
        let taking = async {
            while let Some(batch) = rows.try_next().await? {
                let batch = if self.changes_rows { effects.take(batch)? } else { batch };
                writer.write(batch).await.external()?;
            }
            Ok(())
        };
        if let Err(error) = taking.await {
            writer.abort().await;
            return Err(error);
        }
        let written = writer.finish().await.external()?;
        tracing::info!(files = written.files().len(), rows = written.row_count(), "wrote files");
        Ok(TaskReport { written, effects })
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WriteExec {
    node_without_expressions!("IcebergWriteExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.rows]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![self.distribution.clone()])
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![matches!(self.distribution, Distribution::KeyPartitioned(_))]
    }

    /// Requires the sort order that the input already has. Otherwise the optimiser would remove the
    /// `ORDER BY` of an insert.
    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.order.clone().map(Into::into)]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rows = only_child(children)?;
        let properties =
            final_properties(self.schema(), rows.output_partitioning().partition_count());
        Ok(Arc::new(Self { rows, properties, ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        let rows = self.rows.execute(partition, task)?;
        let report = stream::once(async move {
            let json = serde_json::to_string(&this.write(rows).await?).external()?;
            Ok(RecordBatch::try_new(this.schema(), vec![Arc::new(StringArray::from(vec![json]))])?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), report)))
    }
}
