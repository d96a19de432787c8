//! Keeping DataFusion's filter pushdown away from the wrong column.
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

/// No filter passes a limit, and this one stops no row.
const BARRIER: usize = usize::MAX;

/// Makes each of `rules` that pushes filters down stop wherever a name could mean another column.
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

/// Whether `node` has two columns of one name, or one whose name means something else in its input.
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
