//! Ballista's scheduler and executor, able to read Growler's plans.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion::common::config_datafusion_err;
use datafusion::error::Result;
use growler::Options;

use super::codec::Codec;
use crate::error::External;
use crate::write::transform_function;

const HEARTBEAT_SECONDS: u64 = 2;
const CONNECT_SECONDS: u16 = 60;

/// A cluster's scheduler. It takes plans from anyone who can reach it.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Scheduler {
    address: SocketAddr,
    host: Option<String>,
    executor_timeout: Duration,
}

impl Scheduler {
    /// One that listens at `address`.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, host: None, executor_timeout: Duration::from_secs(60) }
    }

    /// The name or address by which executors reach it, in place of the one that it listens at.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// How long an executor may be silent before its tasks go to others, in place of a minute.
    pub fn executor_timeout(self, executor_timeout: Duration) -> Self {
        Self { executor_timeout, ..self }
    }

    /// Serves until it fails.
    pub async fn run(self) -> Result<()> {
        let config = SchedulerConfig {
            external_host: reachable(self.host, self.address)?,
            bind_host: self.address.ip().to_string(),
            bind_port: self.address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: self.executor_timeout.as_secs().max(2 * HEARTBEAT_SECONDS),
            expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.external()?;
        start_server(cluster, self.address, Arc::new(config)).await.external()
    }
}

/// One of a cluster's executors. It runs, with its own credentials, the tasks of anyone who can
/// reach it or its scheduler.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Executor {
    address: SocketAddr,
    scheduler: String,
    host: Option<String>,
    cores: Option<usize>,
    work_folder: Option<PathBuf>,
    options: Options,
}

impl Executor {
    /// One that listens at `address` and on the port after it, and works for the scheduler at
    /// `HOST:PORT`.
    pub fn new(address: SocketAddr, scheduler: impl Into<String>) -> Self {
        let (scheduler, options) = (scheduler.into(), Options::new());
        Self { address, scheduler, host: None, cores: None, work_folder: None, options }
    }

    /// The name or address by which others reach it, in place of the one that it listens at.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// How many partitions it works on at once, in place of one for each core.
    pub fn cores(self, cores: usize) -> Self {
        Self { cores: Some(cores), ..self }
    }

    /// Where shuffled rows wait, in place of the system's temporary folder.
    pub fn work_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { work_folder: Some(folder.into()), ..self }
    }

    /// Says how it reaches tables' files. With [a catalog's](growler::Catalog::options), it uses
    /// the credentials that the catalog gives out.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Serves until it fails, or the process is told to stop.
    pub async fn run(self) -> Result<()> {
        let scheduler = self.scheduler.trim_start_matches("http://").rsplit_once(':');
        let (scheduler_host, scheduler_port) = scheduler
            .and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)))
            .ok_or_else(|| config_datafusion_err!("`{}` is not HOST:PORT", self.scheduler))?;
        // Ballista decodes a shuffle's keys without our codec.
        let (mut functions, transform) =
            (BallistaFunctionRegistry::default(), transform_function());
        functions.scalar_functions.insert(transform.name().to_owned(), transform);
        let config = ExecutorProcessConfig {
            bind_host: self.address.ip().to_string(),
            external_host: Some(reachable(self.host, self.address)?),
            port: self.address.port(),
            grpc_port: self.address.port().saturating_add(1),
            scheduler_host,
            scheduler_port,
            scheduler_connect_timeout_seconds: CONNECT_SECONDS,
            // Ballista takes 0 for all cores.
            vcores: self.cores.unwrap_or(0),
            work_dir: self.work_folder.map(|folder| folder.display().to_string()),
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            override_physical_codec: Some(Arc::new(Codec::new(self.options))),
            override_function_registry: Some(Arc::new(functions)),
            ..ExecutorProcessConfig::default()
        };
        start_executor_process(Arc::new(config)).await.external()
    }
}

fn reachable(host: Option<String>, address: SocketAddr) -> Result<String> {
    let own = Some(address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    host.or(own).ok_or_else(|| {
        config_datafusion_err!("listening at {address}, it needs a host by which others reach it")
    })
}
