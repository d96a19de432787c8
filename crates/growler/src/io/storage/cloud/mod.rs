//! Clients for S3, Google Cloud Storage and Azure, each built when a file in its bucket is first
//! used.
//!
//! A client may take its credentials from a *lease*: temporary credentials that a REST catalog has
//! vended for locations with a given prefix, and that are renewed before they expire.

#[cfg(feature = "s3")]
pub(crate) mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(any(feature = "s3", feature = "gcs"))]
mod empty_levels;
#[cfg(feature = "gcs")]
mod gcs;
mod http;
mod native;
#[cfg(feature = "s3")]
mod s3;
mod transport;
#[cfg_attr(not(feature = "rest"), expect(dead_code, reason = "only a REST catalog vends"))]
mod vended;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use growler_format::{Error, Result};
use object_store::client::HttpRequest;
use object_store::path::Path;
use object_store::{CredentialProvider, ObjectStore};

pub(crate) use vended::Lease;
#[cfg(feature = "rest")]
pub(crate) use vended::{Grant, Vendor};

use self::native::NativeOptions;
use self::vended::{Renewing, covers};
use super::errors::{feature_for, no_store};
use super::{ClientKey, SharedClients};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::WithKind;

/// The key of a cached client: a bucket's URL, and the index of the lease that it uses, if any.
type Scope = (String, Option<usize>);

/// A catalog that signs a table's requests to S3, so that the client needs no credentials.
#[async_trait]
pub(crate) trait RemoteSigner: Send + Sync {
    #[cfg_attr(not(feature = "s3"), expect(dead_code, reason = "only S3 is signed remotely"))]
    async fn sign(&self, request: &mut HttpRequest, region: &str) -> Result<()>;
}

/// The cloud store clients and credentials of one table.
pub(super) struct Cloud {
    options: ConnectionOptions,
    signer: Option<Arc<dyn RemoteSigner>>,
    leases: Mutex<Vec<Arc<Lease>>>,
    clients: tokio::sync::Mutex<HashMap<Scope, Arc<dyn ObjectStore>>>,
    shared: Option<Arc<SharedClients>>,
}

/// What one client is built from.
struct Bucket<'a> {
    name: &'a str,
    options: ConnectionOptions,
    lease: Option<&'a Arc<Lease>>,
    #[cfg(feature = "s3")]
    signer: Option<&'a Arc<dyn RemoteSigner>>,
    /// Set if the client takes its credentials from the lease, and so belongs to one table.
    is_vended: AtomicBool,
}

impl Cloud {
    pub(super) fn new(options: &ConnectionOptions, shared: Option<Arc<SharedClients>>) -> Self {
        let (leases, clients) = Default::default();
        Self { options: options.clone(), signer: None, leases, clients, shared }
    }

    pub(super) fn with_options(&self, options: &ConnectionOptions) -> Self {
        Self::new(options, self.shared.clone())
    }

    #[cfg(feature = "rest")]
    pub(super) fn with_signer(self, signer: Option<Arc<dyn RemoteSigner>>) -> Self {
        Self { signer, ..self }
    }

    /// Adds leases. Each replaces any existing lease with the same prefix.
    #[cfg(feature = "rest")]
    pub(super) async fn add_leases(&self, new: Vec<Arc<Lease>>) {
        let mut clients = self.clients.lock().await;
        let mut leases = self.leases.lock().unwrap_or_else(PoisonError::into_inner);
        leases.retain(|old| new.iter().all(|lease| lease.prefix() != old.prefix()));
        leases.extend(new);
        clients.clear();
    }

    /// Whether a custom S3 endpoint is set, which suggests a store other than Amazon's.
    pub(super) async fn has_own_s3_endpoint(&self) -> bool {
        #[cfg(feature = "s3")]
        return s3::has_own_endpoint(&self.options).await;
        #[cfg(not(feature = "s3"))]
        false
    }

    /// Returns the client for the file at `path` in a bucket, and the object key to request.
    pub(super) async fn locate(
        &self,
        scheme: &str,
        name: &str,
        path: &str,
    ) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let key = match (feature_for(scheme), path.strip_prefix('/')) {
            #[cfg(any(feature = "s3", feature = "gcs"))]
            (Some("s3" | "gcs"), Some(key)) => Path::parse(empty_levels::spelt_out(key)),
            _ => Path::parse(path),
        };
        let bucket_url = format!("{scheme}://{name}");
        let mut clients = self.clients.lock().await;
        let (index, lease) = self.lease_for(&format!("{bucket_url}{path}")).unzip();
        let scope = (bucket_url, index);
        let client = match clients.get(&scope) {
            Some(client) => client.clone(),
            None => {
                // Box this future. Signing in makes it large, and it would otherwise enlarge the
                // future of every request.
                let client = Box::pin(self.share_or_connect(scheme, name, lease.as_ref())).await?;
                clients.entry(scope).or_insert(client).clone()
            }
        };
        Ok((client, key.or_invalid()?))
    }

    fn lease_for(&self, location: &str) -> Option<(usize, Arc<Lease>)> {
        let leases = self.leases.lock().unwrap_or_else(PoisonError::into_inner);
        let covering = leases.iter().enumerate().filter(|(_, it)| covers(it.prefix(), location));
        let (index, lease) = covering.max_by_key(|(_, lease)| lease.prefix().len())?;
        Some((index, lease.clone()))
    }

    /// Reuses the client of another table in the same catalog, if that client was built from the
    /// same options. Otherwise builds a new client. A client with vended credentials or a remote
    /// signer is never shared.
    async fn share_or_connect(
        &self,
        scheme: &str,
        name: &str,
        lease: Option<&Arc<Lease>>,
    ) -> Result<Arc<dyn ObjectStore>> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c))
        {
            return Err(Error::invalid("that is no bucket's name"));
        }
        let granted = lease.map(|lease| lease.first.config.clone());
        let options = granted.iter().fold(self.options.clone(), ConnectionOptions::overridden_by);
        let key = ClientKey { bucket_url: format!("{scheme}://{name}"), options, granted };
        let shared = self.shared.as_ref().filter(|_| self.signer.is_none());
        if let Some(client) = shared.and_then(|shared| shared.get(&key)) {
            return Ok(client);
        }
        let bucket = Bucket {
            name,
            options: key.options.clone(),
            lease,
            #[cfg(feature = "s3")]
            signer: self.signer.as_ref(),
            is_vended: false.into(),
        };
        let client = match feature_for(scheme) {
            #[cfg(feature = "s3")]
            Some("s3") => s3::connect(&bucket).await,
            #[cfg(feature = "gcs")]
            Some("gcs") => gcs::connect(&bucket),
            #[cfg(feature = "azure")]
            Some("azure") => azure::connect(&bucket),
            _ => Err(no_store(scheme, name)),
        }?;
        if let Some(shared) = shared.filter(|_| !bucket.is_vended.into_inner()) {
            shared.insert(key, client.clone());
        }
        Ok(client)
    }
}

impl Bucket<'_> {
    /// Returns a provider that renews the bucket's vended credentials, or `None` if there are none.
    /// `read` extracts the credential from the options that the catalog vended.
    fn vended<C: Send + Sync + 'static>(
        &self,
        read: impl Fn(&ConnectionOptions) -> Result<Option<C>> + Send + Sync + 'static,
    ) -> Result<Option<Arc<dyn CredentialProvider<Credential = C>>>> {
        match self.lease {
            Some(lease) if read(&lease.first.config)?.is_some() => {
                self.is_vended.store(true, Ordering::Relaxed);
                Ok(Some(Arc::new(Renewing { lease: lease.clone(), read: Box::new(read) })))
            }
            _ => Ok(None),
        }
    }
}

/// Reads an environment variable. An empty one counts as unset.
#[cfg(any(feature = "s3", feature = "azure"))]
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Validates an endpoint, since a client panics on a bad one. Returns whether it is plain HTTP.
pub(crate) fn is_http(endpoint: &str) -> Result<bool> {
    let url = url::Url::parse(endpoint)
        .ok()
        .filter(|url| url.password().is_none() && endpoint.chars().all(|c| c.is_ascii_graphic()));
    match url.as_ref().map(url::Url::scheme) {
        Some("http") => Ok(true),
        Some("https") => Ok(false),
        _ => Err(Error::invalid("an endpoint must be like https://host:port")),
    }
}

/// Checks a credential that goes in a header, since a client panics on a bad one.
fn header_text(what: &str, value: &str) -> Result<String> {
    match value.trim().chars().all(|c| c.is_ascii_graphic()) {
        true => Ok(value.trim().to_owned()),
        false => Err(Error::invalid(format!("the {what} has spaces or other odd characters"))),
    }
}
