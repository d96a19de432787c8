//! The query plan node that reads a table's changelog, as one task.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::cast::as_string_array;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{Stream, StreamExt, TryStreamExt};
use growler::{Changes, Scan, WriteOptions};
use serde::{Deserialize, Serialize};

use super::read::selectable;
use crate::error::External;
use crate::plan_node::{node_without_expressions, only_child, properties};
use crate::table_handle::TableHandle;

/// Which of a table's changes to read, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChangeRange {
    pub(crate) since: Option<i64>,
    pub(crate) until: Option<i64>,
    pub(crate) on: Vec<String>,
    pub(crate) is_net: bool,
    pub(crate) memory: Option<usize>,
}

impl ChangeRange {
    pub(crate) fn of(&self, scan: Scan) -> Changes {
        let options = self.memory.into_iter().fold(WriteOptions::new(), WriteOptions::memory);
        let changes = self.until.into_iter().fold(scan, Scan::snapshot).changes(self.since);
        let changes = changes.on(&self.on).options(options);
        if self.is_net { changes.net() } else { changes }
    }

    /// Returns a plan that yields one row, which holds this range as JSON. A cluster gives each row
    /// to only one task, so the changes are read only once.
    pub(crate) fn to_plan(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let json: ArrayRef =
            Arc::new(StringArray::from(vec![serde_json::to_string(self).external()?]));
        let row = RecordBatch::try_from_iter([("range", json)])?;
        let schema = row.schema();
        Ok(MemorySourceConfig::try_new_exec(&[vec![row]], schema, None)?)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ChangesExec {
    pub(crate) table: Arc<dyn TableHandle>,
    range: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl ChangesExec {
    /// `range` comes from [`ChangeRange::to_plan`], and `schema` has the columns to return.
    pub(crate) fn new(
        table: Arc<dyn TableHandle>,
        schema: SchemaRef,
        range: Arc<dyn ExecutionPlan>,
    ) -> Self {
        let partitions = range.output_partitioning().partition_count();
        Self {
            table,
            range,
            properties: properties(schema, partitions, EmissionType::Incremental).into(),
        }
    }

    async fn read(self, row: RecordBatch) -> Result<impl Stream<Item = Result<RecordBatch>>> {
        let range: ChangeRange =
            serde_json::from_str(as_string_array(row.column(0))?.value(0)).external()?;
        let schema = self.schema();
        let scan =
            self.table.scan().await?.select(schema.fields().iter().map(|it| selectable(it.name())));
        Ok(range.of(scan).read().map(move |batch| {
            let batch = batch.external()?;
            let column = |field: &FieldRef| {
                cast(batch.column(batch.schema_ref().index_of(field.name())?), field.data_type())
            };
            let columns = schema.fields().iter().map(column).collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        }))
    }
}

impl DisplayAs for ChangesExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ChangesExec {
    node_without_expressions!("IcebergChangesExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.range]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.table.clone(), self.schema(), only_child(children)?)))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        let rows = self.range.execute(partition, task)?.and_then(move |row| this.clone().read(row));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.try_flatten())))
    }
}
