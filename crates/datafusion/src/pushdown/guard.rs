//! Stopping DataFusion's filter pushdown from applying a filter to the wrong column.
//!
//! DataFusion 55 moves a filter down a physical plan by its columns' names. Above a join, two columns can
//! both be called `id`. A filter on the second then reaches the table of the first, and rows are lost.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::union::UnionExec;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The row count of a temporary limit node that acts as a barrier. DataFusion never pushes a filter
/// past a limit, and a limit this large drops no rows.
const BARRIER: usize = usize::MAX;

/// Wraps the filter pushdown rules in `rules`, so that they push no filter past a node where a
/// column name is ambiguous.
pub(crate) fn guard_filter_pushdown(rules: &mut [Rule]) {
    for rule in rules.iter_mut().filter(|rule| rule.name().starts_with("FilterPushdown")) {
        *rule = Arc::new(Guarded(rule.clone()));
    }
}

#[derive(Debug)]
struct Guarded(Rule);

impl PhysicalOptimizerRule for Guarded {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let barred = plan.transform_up(|node| {
            Ok(match has_misleading_names(&*node) {
                true => Transformed::yes(Arc::new(LocalLimitExec::new(node, BARRIER)) as _),
                false => Transformed::no(node),
            })
        });
        let unbarred = self.0.optimize(barred.data()?, config)?.transform_up(|node| {
            Ok(match node.downcast_ref::<LocalLimitExec>() {
                Some(limit) if limit.fetch() == BARRIER => Transformed::yes(limit.input().clone()),
                _ => Transformed::no(node),
            })
        });
        unbarred.data()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

/// Whether `node` outputs two columns with the same name, or a column whose name refers to a
/// different column in the node's input.
fn has_misleading_names(node: &dyn ExecutionPlan) -> bool {
    let own = names(node);
    if HashSet::<&String>::from_iter(&own).len() < own.len() {
        return true;
    }
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let input = names(&**aggregate.input());
        return aggregate.group_expr().expr().iter().any(|(key, name)| {
            input.contains(name) && key.downcast_ref::<Column>().is_none_or(|it| it.name() != name)
        });
    }
    node.is::<UnionExec>() && node.children().into_iter().any(|child| names(&**child) != own)
}

fn names(node: &dyn ExecutionPlan) -> Vec<String> {
    node.schema().fields().iter().map(|field| field.name().clone()).collect()
}
