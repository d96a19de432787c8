//! The DataFusion plan node that reads an Iceberg table.

mod changes;
mod deferred;
mod ends;
mod join_keys;
mod metrics;
mod order;
mod plan;
mod read;
mod statistics;

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    DynamicFilterTracking, EquivalenceProperties, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SortOrderPushdownResult,
    StatisticsArgs, apply_expression_roots,
};
use growler::{FileTask, Filter, Limits, Predicate, Scan, Table};
use tokio::sync::OnceCell;

pub(crate) use changes::{ChangeRange, ChangesExec};
pub(crate) use deferred::DeferBuildSides;
pub(crate) use ends::{End, near_ends};
use order::SortedFiles;
pub(crate) use read::ScanOutput;

use crate::error::External;
use crate::pushdown::{keeps_most_values, push_down_dynamic};
use crate::settings::Settings;

type TasksByPartition = Arc<Vec<Vec<FileTask>>>;

/// Reads the file tasks of a planned scan.
#[derive(Clone, Debug)]
pub(crate) struct ScanExec {
    #[cfg_attr(not(feature = "ballista"), expect(dead_code, reason = "only executors open it"))]
    pub(crate) table: Table,
    /// The table scan, with `filter` not applied. Reading does not need `filter`, because each file
    /// task carries its own residual filter.
    scan: Scan,
    pub(crate) filter: Filter,
    pub(crate) output: ScanOutput,
    pub(crate) partitions: TasksByPartition,
    pub(crate) statistics: Arc<Statistics>,
    /// The same tasks as in `partitions`, if all their files are sorted.
    sorted: Option<Arc<SortedFiles>>,
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    /// The tasks that remain after pruning with the dynamic filters. This pruning happens once, the
    /// first time that any partition is asked for rows.
    narrowed: Arc<OnceCell<TasksByPartition>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    /// Plans the scan again with the dynamic filters, which DataFusion builds while the query runs.
    /// They can then prune manifests, files and pages too.
    async fn narrow(&self) -> Result<TasksByPartition> {
        let schema = self.scan.table_schema().external()?;
        let joined = |conditions: &[&Arc<dyn PhysicalExpr>]| {
            let each = conditions.iter().map(|it| push_down_dynamic(it, schema));
            each.fold(Filter::default(), Filter::and)
        };
        let plan_with = async |dynamic: Filter| -> Result<Option<Vec<FileTask>>> {
            if dynamic.bind(schema, &Limits::default()).external()? == Predicate::True {
                return Ok(None);
            }
            let narrowed = self.scan.clone().filter(self.filter.clone()).filter(dynamic);
            Ok(Some(narrowed.plan().await.external()?.tasks().to_vec()))
        };
        let mut conditions = Vec::from_iter(&self.dynamic_filters);
        let Some(tasks) = plan_with(joined(&conditions)).await? else {
            return Ok(self.partitions.clone());
        };
        let is_first = |task: &&FileTask| task.range().start == 0;
        let files = self.partitions.iter().flatten().filter(is_first).count();
        let skipped = files.saturating_sub(tasks.iter().filter(is_first).count());
        MetricBuilder::new(&self.metrics)
            .global_counter("skipped_data_files_by_dynamic_filter")
            .add(skipped);

        // If no file was skipped, leave out the conditions that keep most rows. Removing a few rows
        // from a batch means copying all the others.
        conditions.retain(|it| skipped > 0 || !keeps_most_values(it, &self.statistics));
        let tasks = match conditions.len() == self.dynamic_filters.len() {
            true => Some(tasks),
            false => plan_with(joined(&conditions)).await?,
        };
        Ok(match tasks {
            Some(tasks) => plan::assign_tasks(tasks, self.partitions.len()),
            None => self.partitions.clone(),
        })
    }

    fn with_dynamic_filters(&self, dynamic_filters: Vec<Arc<dyn PhysicalExpr>>) -> Arc<Self> {
        let statistics = Arc::new(Statistics::clone(&self.statistics).to_inexact());
        Arc::new(Self { dynamic_filters, statistics, narrowed: Arc::default(), ..self.clone() })
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filter =
            self.scan.table_schema().and_then(|it| self.filter.bind(it, &Limits::default()));
        let snapshot = self.scan.scanned_snapshot().ok().flatten();
        let mut parts = vec![format!("table={}", self.scan.table_metadata().location())];
        parts.extend(snapshot.map(|it| format!("snapshot={}", it.snapshot_id)));
        parts.push(self.output.to_string());
        let filter = filter.ok().filter(|it| *it != Predicate::True);
        parts.extend(filter.map(|it| format!("filter={it}")));
        parts.push(format!("tasks={}", self.partitions.iter().map(Vec::len).sum::<usize>()));
        parts.extend(self.dynamic_filters.iter().map(|it| format!("dynamic_filter={it}")));
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", parts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), parts.join(", ")),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "IcebergScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.dynamic_filters, visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        _children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Drops the dynamic filters. A recursive query runs this node again in each round, and the
    /// filters of one round would prune rows that the next round needs.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.with_dynamic_filters(Vec::new()))
    }

    /// Accepts dynamic filters, but only as a way to skip rows early. The node that made a filter
    /// still tests every row that the scan returns.
    fn handle_child_pushdown_result(
        &self,
        _phase: FilterPushdownPhase,
        offered: ChildPushdownResult,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = offered.parent_filters.iter().map(|it| it.filter.clone());
        let is_dynamic = |it: &_| DynamicFilterTracking::classify(it).contains_dynamic_filter();
        let mut dynamic: Vec<_> = filters.filter(is_dynamic).collect();
        let unchanged = FilterPushdownPropagation::all_unsupported(offered);
        // A scan with a limit accepts no dynamic filter. The query applies the limit first and the
        // filter second, so filtering inside the scan would change the result. A scan outside
        // Growler's own session accepts none either, since nothing there guards against a filter
        // that was meant for another column of the same name. Nor does a scan that has promised an
        // order, which planning again would lose.
        let is_fixed = self.output.limit.is_some() || self.properties.output_ordering().is_some();
        let is_guarded = config.extensions.get::<Settings>().is_some();
        if dynamic.is_empty() || is_fixed || !is_guarded {
            return Ok(unchanged);
        }
        dynamic.extend(self.dynamic_filters.iter().cloned());
        Ok(unchanged.with_updated_node(self.with_dynamic_filters(dynamic) as _))
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Arc<dyn ExecutionPlan>>> {
        let sorted = self.sorted.as_ref().filter(|_| self.dynamic_filters.is_empty());
        let Some(partitions) = sorted.and_then(|it| it.chains(order, self.partitions.len())) else {
            return Ok(SortOrderPushdownResult::Unsupported);
        };
        let ordered = EquivalenceProperties::new_with_orderings(self.schema(), [order.to_vec()]);
        let properties = PlanProperties::clone(&self.properties).with_eq_properties(ordered).into();
        let narrowed = Arc::default();
        let scan = Self { partitions, properties, narrowed, sorted: None, ..self.clone() };
        Ok(SortOrderPushdownResult::Exact { inner: Arc::new(scan) })
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        let tasks = async move {
            let partitions = this.narrowed.get_or_try_init(|| this.narrow()).await?;
            let tasks = partitions.get(partition).cloned();
            let scan = this.scan.concurrent_reads(partitions.len());
            Ok((scan, tasks.ok_or_else(|| internal_datafusion_err!("no such partition"))?))
        };
        Ok(self.output.start(tasks, self.dynamic_filters.clone(), &self.metrics, partition))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _inputs: &[Arc<Statistics>],
        wanted: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(match wanted.partition() {
            Some(_) if self.partitions.len() > 1 => {
                Arc::new(Statistics::new_unknown(&self.schema()))
            }
            _ => self.statistics.clone(),
        })
    }
}
