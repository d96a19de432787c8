//! The query plan node that sends a subplan to a Ballista cluster as a job, and returns the job's
//! rows. The node itself runs on the client.

use std::fmt;
use std::sync::Arc;

use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryFutureExt;

use super::codec::Codec;
use super::stages::prepare;
use crate::plan_node::{final_properties, node_without_expressions};

#[derive(Clone, Debug)]
pub(super) struct JobExec {
    url: String,
    job: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl JobExec {
    pub(super) fn new(url: String, job: Arc<dyn ExecutionPlan>) -> Self {
        // This node concatenates the job's partitions, so it can promise the job's sort order only
        // if the job has a single partition.
        let properties = match job.output_partitioning().partition_count() {
            1 => {
                let same = PlanProperties::clone(job.properties());
                Arc::new(same.with_partitioning(Partitioning::UnknownPartitioning(1)))
            }
            _ => final_properties(job.schema(), 1),
        };
        Self { url, job, properties }
    }

    async fn run(self, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (job, config) = prepare(self.job, task.session_config())?;
        let codec = Codec::default();
        let ballista = config.ballista_config();
        let session = task.session_id();
        let context = format!("the job failed on the cluster at {}", self.url);
        let rows = execute_physical_plan::<PhysicalPlanNode>(
            self.url, &ballista, job, &codec, session, config,
        );
        rows.await.map_err(|error| error.context(context))
    }
}

impl DisplayAs for JobExec {
    /// Prints the job's plan. Only planning metrics are shown, because the other metrics are
    /// recorded on the executors.
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let job = DisplayableExecutionPlan::with_metrics(&*self.job).indent(false).to_string();
        write!(f, "{}: scheduler={}", self.name(), self.url)?;
        job.lines()
            .try_for_each(|line| write!(f, "\n    {}", line.trim_end_matches(", metrics=[]")))
    }
}

impl ExecutionPlan for JobExec {
    node_without_expressions!("BallistaJobExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.clone().run(task).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
