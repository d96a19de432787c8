//! Ballista's executor, with the codec that decodes Growler's plan nodes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::error::BallistaError;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::GetJobStatusParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::{create_grpc_server, create_grpc_server_incoming};
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::flight_service::BallistaFlightService;
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::{DataFusionError, Result};
use growler::Options;
use tonic::Code;
use tonic::service::InterceptorLayer;
use tonic::transport::Endpoint;

use super::advertised_host;
use super::codec::{Codec, own_functions};
use super::secret::{ClusterSecret, SecretCheck, session_config};
use crate::error::External;

const CONNECT_SECONDS: u16 = 60;
const RETRY_WAIT: Duration = Duration::from_millis(200);

/// One of a cluster's executors. It runs its scheduler's tasks with its own credentials.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Executor {
    address: SocketAddr,
    scheduler: String,
    host: Option<String>,
    cores: Option<usize>,
    work_folder: Option<PathBuf>,
    options: Options,
    secret: Option<ClusterSecret>,
}

impl Executor {
    /// Creates an executor that listens at `address`, and works for the scheduler at `HOST:PORT`.
    pub fn new(address: SocketAddr, scheduler: impl Into<String>) -> Self {
        Self {
            address,
            scheduler: scheduler.into(),
            host: None,
            cores: None,
            work_folder: None,
            options: Options::new(),
            secret: None,
        }
    }

    /// Sets the host name or IP that other nodes connect to. The default is the listening address.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Sets how many partitions the executor works on at once. The default is one for each core.
    pub fn cores(self, cores: usize) -> Self {
        Self { cores: Some(cores), ..self }
    }

    /// Sets the folder for shuffle files. The default is the system's temporary folder.
    pub fn work_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { work_folder: Some(folder.into()), ..self }
    }

    /// Sets the options with which the executor accesses tables' files. If you pass [a catalog's
    /// options](growler::Catalog::options), the executor uses the credentials that the catalog
    /// vends.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Requires `secret` in every incoming request, and sends it in every outgoing one. An executor
    /// without a secret can listen only on a loopback address.
    pub fn secret(self, secret: ClusterSecret) -> Self {
        Self { secret: Some(secret), ..self }
    }

    /// Runs the executor until an error occurs or a signal stops the process.
    pub async fn run(self) -> Result<()> {
        let secret_check = SecretCheck::new(self.address, self.secret.clone())?;
        self.options.check().external()?;
        let scheduler = self.scheduler.trim_start_matches("http://").rsplit_once(':');
        let (scheduler_host, scheduler_port) = scheduler
            .and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)))
            .ok_or_else(|| config_datafusion_err!("`{}` is not HOST:PORT", self.scheduler))?;
        let url = format!("http://{scheduler_host}:{scheduler_port}");
        let admitted = check_admitted(url, self.secret.clone());
        let host = advertised_host(self.host, self.address)?;
        // If the port is in use, Ballista stops but reports success, so check the port first.
        std::net::TcpListener::bind(self.address).map_err(|error| {
            config_datafusion_err!("it cannot listen at {}: {error}", self.address)
        })?;
        // Ballista decodes a shuffle's key expressions without our codec, so Growler's functions
        // must be in its registry too.
        let mut functions = BallistaFunctionRegistry::default();
        functions.scalar_functions.extend(own_functions().map(|it| (it.name().to_owned(), it)));
        let config = ExecutorProcessConfig {
            bind_host: self.address.ip().to_string(),
            external_host: Some(host),
            port: self.address.port(),
            // This executor polls for tasks, so Ballista opens no separate gRPC port. The scheduler
            // still needs a port to send cancellations to, so give it the main one.
            grpc_port: self.address.port(),
            scheduler_host,
            scheduler_port,
            scheduler_connect_timeout_seconds: CONNECT_SECONDS,
            // Ballista reads 0 as "use all cores".
            vcores: self.cores.unwrap_or(0),
            work_dir: self.work_folder.map(|folder| folder.display().to_string()),
            task_scheduling_policy: TaskSchedulingPolicy::PullStaged,
            // One reply from the scheduler holds a plan for each free core, and so can exceed the
            // default size limit.
            grpc_max_decoding_message_size: u32::MAX,
            override_arrow_flight_service: Some(flight_server(secret_check)),
            override_create_grpc_client_endpoint: self.secret.as_ref().map(ClusterSecret::sender),
            override_config_producer: Some(Arc::new(move || session_config(self.secret.as_ref()))),
            override_physical_codec: Some(Arc::new(Codec::new(self.options))),
            override_function_registry: Some(Arc::new(functions)),
            ..ExecutorProcessConfig::default()
        };
        tokio::select! {
            stopped = start_executor_process(Arc::new(config)) => stopped.external(),
            Err(refusal) = admitted => Err(refusal),
        }
    }
}

/// Waits until the scheduler answers, and fails if the scheduler refuses `secret`. Without this
/// check, Ballista would retry a wrong secret for ever.
async fn check_admitted(url: String, secret: Option<ClusterSecret>) -> Result<()> {
    let mut endpoint = Endpoint::from_shared(url.clone()).external()?;
    if let Some(secret) = secret {
        endpoint = secret.sender()(endpoint).map_err(DataFusionError::External)?;
    }
    let mut scheduler = SchedulerGrpcClient::new(endpoint.connect_lazy());
    loop {
        match scheduler.get_job_status(GetJobStatusParams::default()).await {
            Err(status) if status.code() == Code::Unavailable => {
                tokio::time::sleep(RETRY_WAIT).await
            }
            Err(status) if status.code() == Code::Unauthenticated => {
                return config_err!("the scheduler at {url} refuses: {}", status.message());
            }
            _ => break,
        }
    }
    tracing::info!(scheduler = url, "admitted to the cluster");
    Ok(())
}

/// Returns a function that starts the Arrow Flight server from which the tasks' results are
/// fetched. The server refuses requests that fail `secret_check`.
fn flight_server(secret_check: SecretCheck) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |work_folder, address, mut shutdown, config| {
        let layer = InterceptorLayer::new(secret_check.clone());
        tokio::spawn(async move {
            let incoming = create_grpc_server_incoming(address, &config)?;
            let service = FlightServiceServer::new(BallistaFlightService::new(work_folder));
            let router = create_grpc_server(&config).layer(layer).add_service(service);
            let served = router.serve_with_incoming_shutdown(incoming, shutdown.recv()).await;
            served.map_err(BallistaError::TonicError)
        })
    })
}
