//! Running SQL queries on a cluster with Ballista, DataFusion's distributed engine.
//!
//! The client plans each query and commits each write. The scheduler gets a finished plan, and so
//! needs no access to the catalog or to storage. Executors read and write files with their own
//! credentials.
//!
//! Executors poll the scheduler for tasks. If the scheduler pushed tasks instead, each executor
//! would open a second port, on which Ballista cannot check the cluster's shared secret.

mod codec;
mod executor;
mod job;
mod read;
mod scheduler;
mod secret;
mod stages;

use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::optimizer::ballista_default_optimizer_rules;
use datafusion::common::config_datafusion_err;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

pub use executor::Executor;
use job::JobExec;
pub use scheduler::Scheduler;
pub use secret::ClusterSecret;

use crate::catalog::IcebergCatalog;
use crate::scan::ScanExec;
use crate::session::Session;
use crate::settings::Distributed;
use crate::write::{CommitExec, WriteExec};

impl Session {
    /// A session that reads and writes on the cluster of the [`Scheduler`] at `HOST:PORT`.
    pub fn on_cluster(catalog: IcebergCatalog, scheduler: &str) -> Self {
        Self::for_scheduler(catalog, scheduler, None)
    }

    /// Like [`Session::on_cluster`], for a cluster that has a secret.
    pub fn on_cluster_with_secret(
        catalog: IcebergCatalog,
        scheduler: &str,
        secret: &ClusterSecret,
    ) -> Self {
        Self::for_scheduler(catalog, scheduler, Some(secret))
    }

    fn for_scheduler(
        catalog: IcebergCatalog,
        scheduler: &str,
        secret: Option<&ClusterSecret>,
    ) -> Self {
        // The scheduler counts each task as one core, however many partitions it has. Allow one
        // partition per task, or a single executor could get all the work.
        let config =
            secret::session_config(secret).set_str(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, "1");
        let url = format!("http://{}", scheduler.trim_start_matches("http://"));
        let state = SessionStateBuilder::new_with_default_features()
            .with_config(config.with_extension(Arc::new(Distributed)))
            .with_optimizer_rules(ballista_default_optimizer_rules())
            .with_physical_optimizer_rule(Arc::new(SendToCluster { url }));
        Self::with_state(catalog, state)
    }
}

/// Returns the host name that other nodes use to connect to a server listening at `address`.
fn advertised_host(host: Option<String>, address: SocketAddr) -> Result<String> {
    let own = Some(address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    host.or(own).ok_or_else(|| {
        config_datafusion_err!("listening at {address}, it needs a host by which others reach it")
    })
}

/// The last optimiser rule. It wraps the part of a plan that reads or writes data files in a
/// `JobExec`, the node that sends a subplan to the cluster.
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
