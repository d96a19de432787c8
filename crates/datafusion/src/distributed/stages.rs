//! Preparing a query plan for a Ballista cluster. Ballista splits a plan into stages at its
//! shuffles, and runs each stage as parallel tasks. Some nodes must be rewritten first, or they
//! would hang or return wrong rows.

use std::sync::Arc;

use ballista_core::JobId;
use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};
use datafusion::prelude::SessionConfig;

use super::read::ReadExec;
use crate::error::External;
use crate::scan::ScanExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Returns the plan and the settings to send to the scheduler. Fails if a trial split into stages
/// shows that the plan would return wrong rows.
pub(super) fn prepare(plan: Plan, config: &SessionConfig) -> Result<(Plan, SessionConfig)> {
    let plan = plan.transform_up(for_executors).data()?;
    // The scheduler optimises each stage again, and may add a shuffle inside the stage. Every task
    // of the stage would then repeat the whole shuffle. Setting the target partitions to 1 prevents
    // that.
    let config = config.clone().with_target_partitions(1).with_repartition_file_scans(false);
    let stages = DefaultDistributedPlanner::new()
        .plan_query_stages(&JobId::new("trial".to_owned()), plan.clone(), config.options())
        .external()?;
    for stage in stages {
        let is_unsound = |node: &Plan| Ok(node.is::<RepartitionExec>() || needs_one_task(node));
        if (stage as Plan).exists(is_unsound)? {
            return not_impl_err!(
                "this plan would give wrong rows on a cluster; run it without one"
            );
        }
    }
    Ok((plan, config))
}

fn for_executors(node: Plan) -> Result<Transformed<Plan>> {
    let partitions = node.output_partitioning().partition_count();
    Ok(Transformed::yes(match node.children()[..] {
        _ if let Some(scan) = node.downcast_ref::<ScanExec>() => Arc::new(ReadExec::of(scan)?),
        [left, right] if needs_one_task(&node) => {
            // Merge the right side into one partition, so that the join runs as one task. The
            // scheduler removes a merge unless the node above it requires a single partition. A
            // limit does require that, so add a limit that lets every row through.
            let merged = Arc::new(CoalescePartitionsExec::new(right.clone()));
            let sides = vec![left.clone(), Arc::new(GlobalLimitExec::new(merged, 0, None))];
            replace_children_if_necessary(node.clone(), sides)?
        }
        // Ballista replaces an empty or placeholder node with an in-memory table, but only in some
        // of a union's tasks. The tasks' metrics then differ, and the query hangs. Replacing these
        // nodes here gives every task the same plan.
        _ if node.is::<EmptyExec>() => {
            MemorySourceConfig::try_new_exec(&vec![Vec::new(); partitions], node.schema(), None)?
        }
        _ if node.is::<PlaceholderRowExec>() => {
            let one = RecordBatchOptions::new().with_row_count(Some(1));
            let row = RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &one)?;
            let schema = row.schema();
            MemorySourceConfig::try_new_exec(&vec![vec![row]; partitions], schema, None)?
        }
        _ => return Ok(Transformed::no(node)),
    }))
}

/// Returns whether the node is a join that would be wrong if it ran as several tasks. Each task
/// sees only part of the right side, so no task could tell which left rows have a match.
fn needs_one_task(node: &Plan) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let hashed = node.downcast_ref::<HashJoinExec>();
    let hashed = hashed.filter(|join| *join.partition_mode() == PartitionMode::CollectLeft);
    let looped = node.downcast_ref::<NestedLoopJoinExec>();
    let kind = hashed.map(HashJoinExec::join_type).or(looped.map(NestedLoopJoinExec::join_type));
    kind.is_some_and(|kind| !matches!(kind, Inner | Right | RightAnti | RightMark | RightSemi))
        && node.output_partitioning().partition_count() > 1
}
