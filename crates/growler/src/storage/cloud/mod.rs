//! Clients for cloud stores, built when a location first needs one.

#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "gcs")]
mod gcs;
#[cfg(feature = "s3")]
pub(crate) mod s3;
mod vended;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use growler_format::{Error, Result};
use object_store::ObjectStore;

pub(crate) use vended::Lease;
#[cfg(feature = "rest")]
pub(crate) use vended::{Grant, Vendor};

use crate::failure::missing_feature;
use crate::properties::Properties;

/// The bucket's URL, and which of the leases gives its credentials.
type Key = (String, Option<usize>);

#[derive(Default)]
pub(super) struct Cloud {
    properties: Properties,
    leases: Vec<Arc<Lease>>,
    clients: Mutex<HashMap<Key, Arc<dyn ObjectStore>>>,
}

/// What one client is built from.
struct Bucket<'a> {
    name: &'a str,
    properties: Properties,
    lease: Option<&'a Arc<Lease>>,
}

impl Cloud {
    pub(super) fn new(properties: Properties, leases: Vec<Arc<Lease>>) -> Self {
        Self { properties, leases, clients: Mutex::default() }
    }

    /// Whether S3 locations lead to a store other than Amazon's.
    pub(super) fn has_own_s3_endpoint(&self) -> bool {
        #[cfg(feature = "s3")]
        return s3::endpoint(&self.properties).is_some();
        #[cfg(not(feature = "s3"))]
        false
    }

    pub(super) fn client(
        &self,
        scheme: &str,
        name: &str,
        path: &str,
    ) -> Result<Arc<dyn ObjectStore>> {
        let root = format!("{scheme}://{name}");
        let location = format!("{root}{path}");
        let lease = (self.leases.iter().enumerate())
            .filter(|(_, lease)| lease.covers(&location))
            .max_by_key(|(_, lease)| lease.prefix().len());
        let key = (root, lease.map(|(index, _)| index));
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c))
        {
            return Err(Error::invalid("that is no bucket's name"));
        }
        let lease = lease.map(|(_, lease)| lease);
        let properties = lease
            .iter()
            .fold(self.properties.clone(), |all, it| all.overridden_by(it.first_properties()));
        let client = connect(scheme, &Bucket { name, properties, lease })?;
        Ok(clients.entry(key).or_insert(client).clone())
    }
}

fn connect(scheme: &str, bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let feature = match scheme {
        "s3" => "s3",
        "gs" | "gcs" => "gcs",
        "abfs" | "abfss" | "wasb" | "wasbs" | "az" => "azure",
        _ => {
            return Err(Error::unsupported(format!(
                "no store is set up for {scheme}:// locations (see `Options::store`)"
            )));
        }
    };
    match feature {
        #[cfg(feature = "s3")]
        "s3" => s3::connect(bucket),
        #[cfg(feature = "gcs")]
        "gcs" => gcs::connect(bucket),
        #[cfg(feature = "azure")]
        "azure" => azure::connect(bucket),
        _ => Err(missing_feature(&format!("{scheme}://{}", bucket.name), feature)),
    }
}

/// Settings under `object_store`'s own names, which start with `prefix`: Growler's defaults, then
/// the environment's, then the caller's.
fn native_settings<K: std::str::FromStr>(
    prefix: &str,
    properties: &Properties,
) -> Result<Vec<(K, String)>> {
    // Its limit of 30 s for a whole request would end large reads on a slow link.
    let defaults = [("timeout", "30m"), ("read_timeout", "60s")]
        .map(|(key, value)| (format!("{prefix}{key}"), value.to_owned()));
    let environment = std::env::vars_os().filter_map(|(key, value)| {
        Some((key.to_str()?.to_ascii_lowercase(), value.into_string().ok()?))
    });
    let mut settings: Vec<(K, String)> = (defaults.into_iter().chain(environment))
        .filter(|(key, value)| key.starts_with(prefix) && !value.is_empty())
        .filter_map(|(key, value)| Some((key.parse().ok()?, value)))
        .collect();
    for (key, value) in properties.iter().filter(|(key, _)| key.starts_with(prefix)) {
        let key = key.parse().map_err(|_| Error::invalid(format!("there is no option {key}")))?;
        settings.push((key, value.to_owned()));
    }
    Ok(settings)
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
