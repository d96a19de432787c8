//! Clients for cloud stores, built when a location first needs one.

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
#[cfg(feature = "rest")]
mod vended;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use growler_format::{Error, Result};
use object_store::{CredentialProvider, ObjectStore};

#[cfg(feature = "rest")]
pub(crate) use vended::{Grant, Lease, Vendor};

use self::native::NativeSettings;
use super::errors::{feature_for, no_store};
use crate::io::properties::Properties;

/// The bucket's URL, and which of the leases gives its credentials.
type Key = (String, Option<usize>);
type Credentials<C> = Arc<dyn CredentialProvider<Credential = C>>;

#[derive(Default)]
pub(super) struct Cloud {
    properties: Properties,
    #[cfg(feature = "rest")]
    leases: Vec<Arc<Lease>>,
    clients: Mutex<HashMap<Key, Arc<dyn ObjectStore>>>,
}

/// What one client is built from.
struct Bucket<'a> {
    name: &'a str,
    properties: Properties,
    #[cfg(feature = "rest")]
    lease: Option<&'a Arc<Lease>>,
}

impl Cloud {
    pub(super) fn new(properties: Properties) -> Self {
        Self { properties, ..Self::default() }
    }

    #[cfg(feature = "rest")]
    pub(super) fn with_leases(self, leases: Vec<Arc<Lease>>) -> Self {
        Self { leases, ..self }
    }

    /// Whether S3 locations lead to a store other than Amazon's.
    #[cfg(feature = "s3")]
    pub(super) fn has_own_s3_endpoint(&self) -> bool {
        s3::endpoint(&self.properties).is_some()
    }

    pub(super) fn client(
        &self,
        scheme: &str,
        name: &str,
        path: &str,
    ) -> Result<Arc<dyn ObjectStore>> {
        let root = format!("{scheme}://{name}");
        let lease = self.lease_for(&format!("{root}{path}"));
        let key = (root, lease);
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c))
        {
            return Err(Error::invalid("that is no bucket's name"));
        }
        let bucket = self.bucket(name, lease);
        let client = match feature_for(scheme) {
            #[cfg(feature = "s3")]
            Some("s3") => s3::connect(&bucket),
            #[cfg(feature = "gcs")]
            Some("gcs") => gcs::connect(&bucket),
            #[cfg(feature = "azure")]
            Some("azure") => azure::connect(&bucket),
            _ => Err(no_store(scheme, name)),
        };
        Ok(clients.entry(key).or_insert(client?).clone())
    }
}

#[cfg(feature = "rest")]
impl Cloud {
    /// Such a table is not refused outright, since the caller's own keys may reach its files.
    pub(super) fn explain_denial(&self, error: Error) -> Error {
        let signs_remotely = matches!(self.properties.flag("s3.remote-signing-enabled"), Ok(true));
        if !signs_remotely || error.kind() != growler_format::ErrorKind::AccessDenied {
            return error;
        }
        let advice = "the catalog expects remote signing, which is not supported; \
            have it vend credentials, or give your own";
        Error::new(error.kind(), format!("{}; {advice}", error.message()))
    }

    fn lease_for(&self, location: &str) -> Option<usize> {
        (0..self.leases.len())
            .filter(|index| self.leases[*index].covers(location))
            .max_by_key(|index| self.leases[*index].prefix().len())
    }

    fn bucket<'a>(&'a self, name: &'a str, lease: Option<usize>) -> Bucket<'a> {
        let lease = lease.map(|index| &self.leases[index]);
        let properties = lease
            .iter()
            .fold(self.properties.clone(), |all, it| all.overridden_by(it.first_properties()));
        Bucket { name, properties, lease }
    }
}

#[cfg(feature = "rest")]
impl Bucket<'_> {
    /// The credentials that a catalog hands out and renews, if `read` finds any in its grant.
    fn vended<C: Send + Sync + 'static>(
        &self,
        read: impl Fn(&Properties) -> Result<Option<C>> + Send + Sync + 'static,
    ) -> Result<Option<Credentials<C>>> {
        Ok(match self.lease {
            Some(lease) if read(lease.first_properties())?.is_some() => Some(lease.provider(read)),
            _ => None,
        })
    }
}

// Only a REST catalog hands out credentials.
#[cfg(not(feature = "rest"))]
impl Cloud {
    fn lease_for(&self, _: &str) -> Option<usize> {
        None
    }

    fn bucket<'a>(&'a self, name: &'a str, _: Option<usize>) -> Bucket<'a> {
        Bucket { name, properties: self.properties.clone() }
    }
}

#[cfg(not(feature = "rest"))]
impl Bucket<'_> {
    fn vended<C>(
        &self,
        _: impl Fn(&Properties) -> Result<Option<C>>,
    ) -> Result<Option<Credentials<C>>> {
        Ok(None)
    }
}

/// An empty variable counts as none.
#[cfg(any(feature = "s3", feature = "azure"))]
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Checks an endpoint, since a client panics on a bad one, and tells whether it is plain HTTP.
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
