//! The last step in the plan of a `DELETE`, `UPDATE` or `MERGE`. Each of these statements is given
//! to DataFusion as an insert into a stand-in table, which exists only to commit the change.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{TableReference, internal_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use growler::Filter;

use crate::catalog::{IcebergTable, POSITION_COLUMNS};
use crate::scan::ScanExec;
use crate::settings::Settings;
use crate::write::{Change, CommitExec, write_and_commit};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    /// Each row is the file and position of a row to delete.
    Delete,
    /// Each row holds the new values, the target row's file and position, and an `Effect`.
    Update,
    Merge,
}

/// Returns the plan that commits `rows` as a change to `table`.
pub(super) fn into_sink(
    rows: LogicalPlan,
    name: TableReference,
    table: &IcebergTable,
    purpose: Purpose,
) -> Result<LogicalPlan> {
    let sink = Sink { table: table.clone(), schema: rows.schema().inner().clone(), purpose };
    LogicalPlanBuilder::insert_into(
        rows,
        name,
        provider_as_source(Arc::new(sink)),
        InsertOp::Append,
    )?
    .build()
}

#[derive(Debug)]
struct Sink {
    table: IcebergTable,
    schema: SchemaRef,
    purpose: Purpose,
}

#[async_trait]
impl TableProvider for Sink {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _state: &dyn Session,
        _projection: Option<&Vec<usize>>,
        _conditions: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a change cannot be read")
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        rows: Arc<dyn ExecutionPlan>,
        _operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let base = self.table.target(state).await?;
        if self.purpose != Purpose::Delete {
            let change = Change::Rows {
                filter: pushed_filter(&rows)?,
                is_merge: self.purpose == Purpose::Merge,
            };
            return write_and_commit(state, self.table.table(), base, rows, change);
        }
        let (change, input) = match whole_scan(&rows) {
            // The scan's filter selects exactly the rows to delete. Delete by that filter and not
            // by position, so that Growler can drop whole files without reading them.
            Some(scan) => {
                (Change::Delete(scan.filter.clone()), Arc::new(EmptyExec::new(self.schema())) as _)
            }
            None => (Change::DeletePositions(pushed_filter(&rows)?), rows),
        };
        let memory = Settings::of(state).write_memory;
        Ok(Arc::new(CommitExec::new(base, change, memory, input)))
    }
}

/// Returns the plan's scan, if the plan outputs exactly the rows that match the scan's filter.
fn whole_scan(plan: &Arc<dyn ExecutionPlan>) -> Option<&ScanExec> {
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => whole_scan(projection.input()),
        None => plan.downcast_ref::<ScanExec>().filter(|scan| scan.output.limit.is_none()),
    }
}

/// Returns a filter that every row to be changed matches. It finds the scans in `plan` that return
/// row positions, and combines their filters with `OR`.
fn pushed_filter(plan: &Arc<dyn ExecutionPlan>) -> Result<Filter> {
    let mut any = Filter::from(false);
    plan.apply(|node| {
        if let Some(scan) = node.downcast_ref::<ScanExec>()
            && scan.schema().index_of(POSITION_COLUMNS[0]).is_ok()
        {
            any = any.clone().or(scan.filter.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(any)
}
