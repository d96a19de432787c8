//! SQL `DELETE` on an Iceberg table. DataFusion finds the rows that match the condition, and
//! Growler commits their removal.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, internal_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, TableType, WriteOp,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use growler::Filter;

use crate::catalog::{IcebergTable, POSITION_COLUMNS};
use crate::scan::ScanExec;
use crate::settings::Settings;
use crate::write::{Change, CommitExec};

/// Rewrites a `DELETE` or `TRUNCATE` of an Iceberg table as an insert into a [`Deletion`]. The
/// inserted values are the file and position of each row to delete. Other plans are unchanged.
pub(super) fn plan_delete(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Dml(DmlStatement { table_name, target, op, input, .. }) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let target = source_as_provider(target)?;
    let (WriteOp::Delete | WriteOp::Truncate, Some(table)) =
        (op, target.downcast_ref::<IcebergTable>())
    else {
        return Ok(Transformed::no(plan));
    };
    let source = provider_as_source(Arc::new(table.with_positions()?));
    let every_row = LogicalPlanBuilder::scan(table_name.clone(), source, None)?.build()?;
    // The input is a scan of the table, perhaps below an alias, a filter and a limit. Replace that
    // scan with one that also returns positions. `transform_up` does not enter subqueries, so their
    // scans stay as they are.
    let deleted_rows = LogicalPlan::clone(input).transform_up(|node| match node {
        LogicalPlan::TableScan(_) => Ok(Transformed::yes(every_row.clone())),
        _ if *op == WriteOp::Truncate => Ok(Transformed::yes(every_row.clone())),
        LogicalPlan::Projection(all) => Ok(Transformed::yes(Arc::unwrap_or_clone(all.input))),
        node => node.recompute_schema().map(Transformed::yes),
    })?;
    let positions = POSITION_COLUMNS.map(|name| Expr::from(Column::new_unqualified(name)));
    let positions = LogicalPlanBuilder::from(deleted_rows.data).project(positions)?.build()?;
    let schema = positions.schema().inner().clone();
    let sink = provider_as_source(Arc::new(Deletion { table: table.clone(), schema }));
    let plan =
        LogicalPlanBuilder::insert_into(positions, table_name.clone(), sink, InsertOp::Append);
    Ok(Transformed::yes(plan?.build()?))
}

/// A write-only table that carries out a delete. Inserting a row's file and position into the
/// `Deletion` removes that row from `table`.
#[derive(Debug)]
struct Deletion {
    table: IcebergTable,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for Deletion {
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
        internal_err!("a deletion cannot be read")
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        positions: Arc<dyn ExecutionPlan>,
        _operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (change, input) = match whole_scan(&positions) {
            // The scan's filter selects exactly the rows to delete. Delete by that filter and not
            // by position, so that Growler can drop whole files without reading them.
            Some(scan) => {
                (Change::Delete(scan.filter.clone()), Arc::new(EmptyExec::new(self.schema())) as _)
            }
            None => (Change::DeletePositions(pushed_filter(&positions)?), positions),
        };
        let base = self.table.target(state).await?;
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

/// Returns a filter that every row to be deleted matches. It finds the scans in `plan` that return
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
