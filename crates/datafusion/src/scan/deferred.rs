//! Making a scan wait for the join keys that can narrow it.
//!
//! A join reads its build side first, and then hands that side's keys to the scans on its probe
//! side. One of those scans may be within the build side of a second, lower join. If that build
//! side has several partitions, DataFusion starts it as soon as the query starts, before the upper
//! join has any keys to give.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
use futures::{TryStreamExt, stream};

use super::ScanExec;
use crate::plan_node::{node_without_expressions, only_child};

/// The optimiser rule that puts a [`DeferredExec`] above each build side that gains by waiting.
#[derive(Debug)]
pub(crate) struct DeferBuildSides;

impl PhysicalOptimizerRule for DeferBuildSides {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let takes_keys = |node: &Arc<dyn ExecutionPlan>| {
            Ok(node.downcast_ref::<ScanExec>().is_some_and(|it| !it.dynamic_filters.is_empty()))
        };
        let deferred = plan.transform_up(|node| match node.downcast_ref::<HashJoinExec>() {
            Some(join)
                if join.left().is::<CoalescePartitionsExec>()
                    && join.left().exists(takes_keys)? =>
            {
                let sides = vec![DeferredExec::above(join.left().clone()), join.right().clone()];
                replace_children_if_necessary(node, sides).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        });
        deferred.data()
    }

    fn name(&self) -> &str {
        "DeferBuildSides"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Starts its input only when its first row is asked for.
#[derive(Debug)]
struct DeferredExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl DeferredExec {
    fn above(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { properties: input.properties().clone(), input })
    }
}

impl DisplayAs for DeferredExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for DeferredExec {
    node_without_expressions!("DeferredExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        only_child(children).map(Self::above)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.clone();
        let batches = stream::once(async move { input.execute(partition, context) }).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
