//! Rewriting the expressions of a logical plan.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Applies `rewrite` to every subexpression in `node`, innermost first. `rewrite` also receives the
/// schema of the node's inputs. The node's output columns keep their names.
pub(crate) fn rewrite_expressions(
    node: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&node.inputs());
    let names = NamePreserver::new(&node);
    let keeping_name = |column: Expr| {
        let name = names.save(&column);
        let column = column.transform_up(|part| rewrite(part, &schema))?;
        Ok(column.update_data(|it| name.restore(it)))
    };
    node.map_expressions(|expression| match expression {
        // Each member of a grouping set is an output column, so keep the name of each member and
        // not that of the whole set.
        Expr::GroupingSet(_) => expression.map_children(keeping_name),
        _ => keeping_name(expression),
    })
}
