//! SQL `DELETE` on an Iceberg table. DataFusion finds the rows that match the condition, and
//! Growler commits their removal.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, WriteOp};

use super::sink::{Purpose, into_sink};
use crate::catalog::{IcebergTable, POSITION_COLUMNS};

/// Rewrites a `DELETE` or `TRUNCATE` of an Iceberg table as a query for the file and position of each
/// row to delete. Other plans are unchanged.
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
    into_sink(positions, table_name.clone(), table, Purpose::Delete).map(Transformed::yes)
}
