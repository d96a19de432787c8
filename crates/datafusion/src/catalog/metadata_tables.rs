//! Serving an Iceberg metadata table, such as `orders$snapshots`, as a DataFusion table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt};
use growler::{Inspect, MetadataTable};

use super::{OpenTable, Version};
use crate::error::External;
use crate::settings::Distributed;

#[derive(Debug)]
pub(super) struct MetadataTableProvider {
    opened: Arc<OpenTable>,
    version: Version,
    table: MetadataTable,
    schema: SchemaRef,
}

impl MetadataTableProvider {
    pub(super) fn new(
        opened: Arc<OpenTable>,
        version: Version,
        table: MetadataTable,
    ) -> Result<Self> {
        let schema = opened.table.inspect(table).arrow_schema().external()?;
        Ok(Self { opened, version, table, schema })
    }
}

#[async_trait]
impl TableProvider for MetadataTableProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _conditions: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = self.version.apply(self.opened.scan(state).await?);
        scan.scanned_snapshot().external()?;
        let inspect = self.opened.table.inspect(self.table).version_of(scan);
        if inspect.arrow_schema().external()? != self.schema {
            return plan_err!(
                "the table's columns or partitioning have changed; run the statement again"
            );
        }
        let names =
            |at: &Vec<usize>| Vec::from_iter(at.iter().map(|at| self.schema.field(*at).name()));
        let inspect = projection.map(names).into_iter().fold(inspect, Inspect::select);
        let schema = inspect.arrow_schema().external()?;
        // If the query runs on a Ballista cluster, read the rows now and embed them in the plan.
        // The plan is sent to the cluster, and Ballista cannot serialise a streaming source.
        if state.config().get_extension::<Distributed>().is_some() {
            let rows = inspect.read().try_collect().await.external()?;
            return Ok(MemorySourceConfig::try_new_exec(&[rows], schema, None)?);
        }
        let rows = Arc::new(Rows { inspect, schema: schema.clone() });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![rows], None, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Rows {
    inspect: Inspect,
    schema: SchemaRef,
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.inspect.read().map(External::external);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
