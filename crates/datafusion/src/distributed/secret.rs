//! The shared secret that authenticates a Ballista cluster's scheduler, executors and clients.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::extension::{EndpointOverrideFn, SessionConfigExt};
use datafusion::common::config_err;
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;
use subtle::ConstantTimeEq;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const MIN_LENGTH: usize = 16;
/// The secret follows this prefix in the `user-agent` header, which is the only header that
/// Ballista lets a program set on all of its connections.
const PREFIX: &str = "growler-secret/";

/// A secret that a cluster's scheduler, executors and clients share, and send with each request.
///
/// The secret keeps out anyone who can reach the cluster's ports but does not know it. Requests are
/// not encrypted, so someone who can read the cluster's traffic can learn the secret.
#[derive(Clone)]
pub struct ClusterSecret {
    text: Arc<str>,
}

impl ClusterSecret {
    /// Creates a secret from 16 or more ASCII characters with no spaces. The command
    /// `openssl rand -hex 32` prints a suitable text.
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.len() < MIN_LENGTH || !text.chars().all(|c| c.is_ascii_graphic()) {
            return config_err!(
                "a cluster's secret must be {MIN_LENGTH} or more ASCII characters, with no spaces"
            );
        }
        Ok(Self { text: text.into() })
    }

    /// Returns a hook that makes a connection send the secret with each request.
    pub(super) fn sender(&self) -> EndpointOverrideFn {
        let agent = format!("{PREFIX}{}", self.text);
        Arc::new(move |endpoint| Ok(endpoint.user_agent(agent.as_str())?))
    }

    fn is_in(&self, request: &Request<()>) -> bool {
        let agent = request.metadata().get("user-agent").and_then(|it| it.to_str().ok());
        let sent = agent.and_then(|it| it.split(' ').find_map(|word| word.strip_prefix(PREFIX)));
        sent.is_some_and(|sent| sent.as_bytes().ct_eq(self.text.as_bytes()).into())
    }
}

impl fmt::Debug for ClusterSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterSecret").finish_non_exhaustive()
    }
}

/// Returns Ballista's settings for a client or a task. If there is a secret, connections made with
/// these settings send it.
pub(super) fn session_config(secret: Option<&ClusterSecret>) -> SessionConfig {
    let config = SessionConfig::new_with_ballista();
    match secret {
        Some(secret) => config.with_ballista_override_create_grpc_client_endpoint(secret.sender()),
        None => config,
    }
}

/// Refuses each request that lacks the secret, if the cluster has one.
#[derive(Clone)]
pub(super) struct SecretCheck {
    secret: Option<ClusterSecret>,
}

impl SecretCheck {
    /// Creates the check for a server that listens at `address`. Fails if there is no secret and
    /// `address` is not a loopback address.
    pub(super) fn new(address: SocketAddr, secret: Option<ClusterSecret>) -> Result<Self> {
        if secret.is_none() && !address.ip().to_canonical().is_loopback() {
            return config_err!(
                "whoever reaches {address} could use the executors' credentials, so listening \
                 there needs a secret; set GROWLER_CLUSTER_SECRET to the same text for the \
                 scheduler, the executors and the clients, or from Rust give a ClusterSecret"
            );
        }
        Ok(Self { secret })
    }
}

impl Interceptor for SecretCheck {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        match &self.secret {
            Some(secret) if !secret.is_in(&request) => Err(Status::unauthenticated(
                "the cluster's secret is missing or wrong; set GROWLER_CLUSTER_SECRET",
            )),
            _ => Ok(request),
        }
    }
}
