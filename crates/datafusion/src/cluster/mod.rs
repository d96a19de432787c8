//! Running plans on Ballista.
//!
//! The client plans and commits. The scheduler gets a finished plan, and so needs neither the
//! catalog nor the store. Executors reach files with credentials of their own.

mod codec;
mod job;
mod read;
mod servers;
mod stages;

use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::ballista_default_optimizer_rules;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;

use job::JobExec;
pub use servers::{Executor, Scheduler};

use crate::scan::ScanExec;
use crate::settings::OnCluster;
use crate::write::{CommitExec, WriteExec};
use crate::{IcebergCatalog, Session};

impl Session {
    /// A session that reads and writes on the cluster of the [`Scheduler`] at `HOST:PORT`.
    pub fn on_cluster(catalog: IcebergCatalog, scheduler: &str) -> Self {
        let url = format!("http://{}", scheduler.trim_start_matches("http://"));
        let state = SessionStateBuilder::new_with_default_features()
            .with_config(SessionConfig::new_with_ballista().with_extension(Arc::new(OnCluster)))
            .with_optimizer_rules(ballista_default_optimizer_rules())
            .with_physical_optimizer_rule(Arc::new(SendToCluster { url }));
        Self::with_state(catalog, state)
    }
}

/// The last of the optimiser's rules: makes a job of all that touches a table's files.
#[derive(Debug)]
struct SendToCluster {
    url: String,
}

impl SendToCluster {
    fn send(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        if plan.is::<CommitExec>() || plan.is::<AnalyzeExec>() || plan.is::<DataSinkExec>() {
            let children = plan.children().into_iter().map(|it| self.send(it.clone()));
            let children = children.collect::<Result<_>>()?;
            return replace_children_if_necessary(plan, children);
        }
        match plan.exists(|node| Ok(node.is::<ScanExec>() || node.is::<WriteExec>()))? {
            true => Ok(Arc::new(JobExec::new(self.url.clone(), plan))),
            false => Ok(plan),
        }
    }
}

impl PhysicalOptimizerRule for SendToCluster {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.send(plan)
    }

    fn name(&self) -> &str {
        "SendToCluster"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
