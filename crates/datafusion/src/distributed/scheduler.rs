//! Ballista's scheduler, with the codec that decodes Growler's plan nodes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::{GrpcServerConfig, create_grpc_server_incoming};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::error::Result;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tonic::service::InterceptorLayer;
use tonic::transport::Server;

use super::advertised_host;
use super::codec::Codec;
use super::secret::{ClusterSecret, SecretCheck};
use crate::error::External;

/// The lowest executor timeout allowed. A busy executor reports only every five seconds, so a
/// shorter timeout could mistake it for a dead one.
const SHORTEST_TIMEOUT_SECONDS: u64 = 10;
const EXPIRY_CHECK_SECONDS: u64 = 2;

/// The server that assigns the tasks of a Ballista cluster's queries to its executors.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Scheduler {
    address: SocketAddr,
    host: Option<String>,
    executor_timeout: Duration,
    secret: Option<ClusterSecret>,
}

impl Scheduler {
    /// Creates a scheduler that will listen at `address`.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, host: None, executor_timeout: Duration::from_secs(60), secret: None }
    }

    /// Sets the host name or IP that executors connect to. The default is the listening address.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Sets how long an executor may go without reporting before its tasks are reassigned. The
    /// default is 60 seconds, and a value below 10 seconds is raised to 10.
    pub fn executor_timeout(self, executor_timeout: Duration) -> Self {
        Self { executor_timeout, ..self }
    }

    /// Requires `secret` in every request. A scheduler without a secret can listen only on a
    /// loopback address.
    pub fn secret(self, secret: ClusterSecret) -> Self {
        Self { secret: Some(secret), ..self }
    }

    /// Runs the scheduler until an error occurs.
    pub async fn run(self) -> Result<()> {
        let secret_check = SecretCheck::new(self.address, self.secret)?;
        let config = SchedulerConfig {
            external_host: advertised_host(self.host, self.address)?,
            bind_host: self.address.ip().to_string(),
            bind_port: self.address.port(),
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: self.executor_timeout.as_secs().max(SHORTEST_TIMEOUT_SECONDS),
            expire_dead_executor_interval_seconds: EXPIRY_CHECK_SECONDS,
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.external()?;
        let largest_request = config.grpc_server_max_decoding_message_size as usize;
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config.into());
        let service = SchedulerGrpcServer::new(scheduler.await.external()?)
            .max_decoding_message_size(largest_request);
        let incoming =
            create_grpc_server_incoming(self.address, &GrpcServerConfig::default()).external()?;
        tracing::info!(address = %self.address, "listening");
        let mut server = Server::builder().layer(InterceptorLayer::new(secret_check));
        server.add_service(service).serve_with_incoming(incoming).await.external()
    }
}
