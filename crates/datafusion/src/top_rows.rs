//! Telling a table's scan that a query wants only a column's highest or lowest values, as
//! `ORDER BY ts DESC LIMIT 10` and `max(ts)` do.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::catalog::IcebergTable;
use crate::scan::End;

#[derive(Debug)]
pub(crate) struct TopRows;

impl OptimizerRule for TopRows {
    fn name(&self) -> &str {
        "iceberg_top_rows"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let Some(ends) = wanted_ends(&node) else { return Ok(Transformed::no(node)) };
        // `wanted_ends` succeeds only if `node` leads straight to one scan, so no other scan is
        // changed.
        node.transform_down(|below| {
            let LogicalPlan::TableScan(mut scan) = below else { return Ok(Transformed::no(below)) };
            let provider = source_as_provider(&scan.source).ok();
            let table = provider.as_ref().and_then(|it| it.downcast_ref::<IcebergTable>());
            let Some(mut table) = table.filter(|table| table.ends != ends).cloned() else {
                return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
            };
            table.ends.clone_from(&ends);
            scan.source = provider_as_source(Arc::new(table));
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        })
    }
}

/// Returns the highest or lowest rows that `node` needs, or `None` if it may need any row.
fn wanted_ends(node: &LogicalPlan) -> Option<Vec<End>> {
    match node {
        LogicalPlan::Sort(sort) => {
            let key = sort.expr.first()?;
            Some(vec![End {
                column: scanned_column(&key.expr, &sort.input)?,
                is_highest: !key.asc,
                nulls_first: key.nulls_first,
                rows: sort.fetch?,
            }])
        }
        LogicalPlan::Aggregate(all) if all.group_expr.is_empty() && !all.aggr_expr.is_empty() => {
            all.aggr_expr.iter().map(|call| extreme(call, &all.input)).collect()
        }
        _ => None,
    }
}

fn extreme(call: &Expr, input: &LogicalPlan) -> Option<End> {
    let Expr::AggregateFunction(call) = call.clone().unalias() else { return None };
    let function = call.func.inner();
    let is_highest = function.downcast_ref::<Max>().is_some();
    let is_extreme = is_highest || function.downcast_ref::<Min>().is_some();
    let argument =
        call.params.args.first().filter(|_| is_extreme && call.params.filter.is_none())?;
    Some(End { column: scanned_column(argument, input)?, is_highest, nulls_first: false, rows: 1 })
}

/// Returns the name of the table column that `value` refers to. Returns `None` unless `value` is a
/// plain column and `input` passes on all the rows of one scan.
fn scanned_column(value: &Expr, input: &LogicalPlan) -> Option<String> {
    match value {
        Expr::Alias(alias) => scanned_column(&alias.expr, input),
        Expr::Column(column) => column_at(input.schema().maybe_index_of_column(column)?, input),
        _ => None,
    }
}

fn column_at(position: usize, node: &LogicalPlan) -> Option<String> {
    match node {
        LogicalPlan::TableScan(scan) => Some(scan.projected_schema.field(position).name().clone()),
        LogicalPlan::SubqueryAlias(alias) => column_at(position, &alias.input),
        LogicalPlan::Projection(projection) => {
            scanned_column(projection.expr.get(position)?, &projection.input)
        }
        _ => None,
    }
}
