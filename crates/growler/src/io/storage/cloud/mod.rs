//! Clients for S3, Google Cloud Storage and Azure, each built when a file in its bucket is first
//! used.
//!
//! A client may take its credentials from a *lease*: temporary credentials that a REST catalog has
//! vended for locations with a given prefix, and that are renewed before they expire.

#[cfg(feature = "s3")]
mod aws_identity;
#[cfg(feature = "s3")]
mod aws_profile;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "gcs")]
mod gcs;
mod http;
mod native;
#[cfg(feature = "s3")]
pub(crate) mod s3;
#[cfg_attr(not(feature = "rest"), expect(dead_code, reason = "only a REST catalog vends"))]
mod vended;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use growler_format::{Error, Result};
use object_store::{CredentialProvider, ObjectStore};

pub(crate) use vended::Lease;
#[cfg(feature = "rest")]
pub(crate) use vended::{Grant, Vendor};

use self::native::NativeOptions;
use self::vended::{Renewing, covers};
use super::errors::{feature_for, no_store};
use super::{ClientKey, SharedClients};
use crate::io::connection::ConnectionOptions;

/// The key of a cached client: a bucket's URL, and the index of the lease that it uses, if any.
type Scope = (String, Option<usize>);

/// The cloud store clients and credentials of one table.
pub(super) struct Cloud {
    options: ConnectionOptions,
    leases: Vec<Arc<Lease>>,
    clients: Mutex<HashMap<Scope, Arc<dyn ObjectStore>>>,
    shared: Option<Arc<SharedClients>>,
}

/// What one client is built from.
struct Bucket<'a> {
    name: &'a str,
    options: ConnectionOptions,
    lease: Option<&'a Arc<Lease>>,
    /// Set if the client takes its credentials from the lease, and so belongs to one table.
    is_vended: Cell<bool>,
}

impl Cloud {
    pub(super) fn new(options: &ConnectionOptions, shared: Option<Arc<SharedClients>>) -> Self {
        Self { options: options.clone(), leases: Vec::new(), clients: Mutex::default(), shared }
    }

    pub(super) fn with_options(&self, options: &ConnectionOptions) -> Self {
        Self::new(options, self.shared.clone())
    }

    #[cfg(feature = "rest")]
    pub(super) fn with_leases(self, leases: Vec<Arc<Lease>>) -> Self {
        Self { leases, ..self }
    }

    /// Whether a custom S3 endpoint is set, which suggests a store other than Amazon's.
    pub(super) fn has_own_s3_endpoint(&self) -> bool {
        #[cfg(feature = "s3")]
        return s3::endpoint(&self.options).is_some();
        #[cfg(not(feature = "s3"))]
        false
    }

    /// Returns the client for the file at `path` in a bucket.
    pub(super) fn client(
        &self,
        scheme: &str,
        name: &str,
        path: &str,
    ) -> Result<Arc<dyn ObjectStore>> {
        let bucket_url = format!("{scheme}://{name}");
        let location = format!("{bucket_url}{path}");
        let lease = (0..self.leases.len())
            .filter(|index| covers(self.leases[*index].prefix(), &location))
            .max_by_key(|index| self.leases[*index].prefix().len());
        let scope = (bucket_url, lease);
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&scope) {
            return Ok(client.clone());
        }
        let client = self.share_or_connect(scheme, name, lease.map(|index| &self.leases[index]))?;
        Ok(clients.entry(scope).or_insert(client).clone())
    }

    /// Reuses the client of another table in the same catalog, if that client was built from the
    /// same options. Otherwise builds a new client. A client with vended credentials is never
    /// shared.
    fn share_or_connect(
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
        if let Some(client) = self.shared.as_ref().and_then(|shared| shared.get(&key)) {
            return Ok(client);
        }
        let bucket =
            Bucket { name, options: key.options.clone(), lease, is_vended: Cell::new(false) };
        let client = match feature_for(scheme) {
            #[cfg(feature = "s3")]
            Some("s3") => s3::connect(&bucket),
            #[cfg(feature = "gcs")]
            Some("gcs") => gcs::connect(&bucket),
            #[cfg(feature = "azure")]
            Some("azure") => azure::connect(&bucket),
            _ => Err(no_store(scheme, name)),
        }?;
        if let Some(shared) = self.shared.as_ref().filter(|_| !bucket.is_vended.get()) {
            shared.insert(key, client.clone());
        }
        Ok(client)
    }

    /// Adds a hint to an access-denied error if the catalog expects remote signing, which Growler
    /// does not support. Such a table is not refused outright, since the caller's own keys may
    /// work.
    #[cfg(feature = "rest")]
    pub(super) fn explain_denial(&self, error: Error) -> Error {
        let signs_remotely = matches!(self.options.flag("s3.remote-signing-enabled"), Ok(true));
        if !signs_remotely || error.kind() != growler_format::ErrorKind::AccessDenied {
            return error;
        }
        let advice = "the catalog expects remote signing, which is not supported; \
            have it vend credentials, or give your own";
        Error::new(error.kind(), format!("{}; {advice}", error.message()))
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
                self.is_vended.set(true);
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
fn is_http(endpoint: &str) -> Result<bool> {
    let url = url::Url::parse(endpoint)
        .ok()
        .filter(|url| url.password().is_none() && endpoint.chars().all(|c| c.is_ascii_graphic()));
    match url.as_ref().map(url::Url::scheme) {
        Some("http") => Ok(true),
        Some("https") => Ok(false),
        _ => Err(Error::invalid("a store's endpoint must be like https://host:port")),
    }
}

/// Checks a credential that goes in a header, since a client panics on a bad one.
fn header_text(what: &str, value: &str) -> Result<String> {
    match value.trim().chars().all(|c| c.is_ascii_graphic()) {
        true => Ok(value.trim().to_owned()),
        false => Err(Error::invalid(format!("the {what} has spaces or other odd characters"))),
    }
}
