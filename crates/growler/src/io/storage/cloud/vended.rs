//! Credential vending: temporary storage credentials from a REST catalog, and their renewal.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result};
use object_store::Error::Generic;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::io::connection::ConnectionOptions;

/// The lifetime assumed for credentials that state no expiry. It is the shortest that AWS issues.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(5 * 60);

/// The REST protocol's `StorageCredential`: options for the locations that start with a prefix.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Grant {
    pub(crate) prefix: String,
    pub(crate) config: ConnectionOptions,
}

/// A source of new vended credentials.
#[async_trait]
pub(crate) trait Vendor: Send + Sync {
    /// Fetches fresh grants, which should include one for `prefix`.
    async fn grants(&self, prefix: &str) -> Result<Vec<Grant>>;
}

/// A `Grant` that renews itself. When it is used close to its expiry, it fetches a new grant.
pub(crate) struct Lease {
    pub(super) first: Grant,
    vendor: Arc<dyn Vendor>,
    current: Mutex<Term>,
}

/// A grant's current options, and how long they last.
struct Term {
    options: ConnectionOptions,
    renew_at: SystemTime,
    expires_at: Option<SystemTime>,
}

impl Term {
    fn new(options: ConnectionOptions) -> Self {
        let now = SystemTime::now();
        let expiries = options.iter().filter(|(key, _)| key.contains("token-expires-at"));
        let expires_at = (expiries.filter_map(|(_, ms)| ms.parse().ok()).min())
            .and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        Self {
            options,
            renew_at: renewal_time(expires_at.unwrap_or(now + ASSUMED_LIFETIME)),
            expires_at,
        }
    }
}

/// When to renew credentials that have just been fetched.
pub(super) fn renewal_time(expires_at: SystemTime) -> SystemTime {
    let now = SystemTime::now();
    let lifetime = expires_at.duration_since(now).unwrap_or_default();
    now + (lifetime - MARGIN.min(lifetime / 2))
}

impl Lease {
    pub(crate) fn new(first: Grant, vendor: Arc<dyn Vendor>) -> Arc<Self> {
        Arc::new(Self { current: Mutex::new(Term::new(first.config.clone())), first, vendor })
    }

    pub(super) fn prefix(&self) -> &str {
        &self.first.prefix
    }

    async fn properties(&self) -> Result<ConnectionOptions> {
        let mut term = self.current.lock().await;
        if SystemTime::now() >= term.renew_at {
            match self.renew().await {
                Ok(options) => *term = Term::new(options),
                Err(error) if term.expires_at.is_none_or(|end| SystemTime::now() < end) => {
                    tracing::warn!(%error, "storage credentials were not renewed, but still hold");
                    *term = Term::new(term.options.clone());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(term.options.clone())
    }

    async fn renew(&self) -> Result<ConnectionOptions> {
        tracing::info!(prefix = self.prefix(), "renewing storage credentials");
        let grants = self.vendor.grants(self.prefix()).await?;
        let best = (grants.into_iter().filter(|grant| covers(&grant.prefix, self.prefix())))
            .max_by_key(|grant| grant.prefix.len());
        best.map(|grant| grant.config).ok_or_else(|| {
            let message = format!("the catalog gives no more credentials for {}", self.prefix());
            Error::new(ErrorKind::AccessDenied, message)
        })
    }
}

/// Whether `location` starts with `prefix`. The prefix can be as short as `s3`, and can name a
/// folder with or without a trailing slash.
pub(super) fn covers(prefix: &str, location: &str) -> bool {
    let plain = |text: &str| text.replacen("s3a://", "s3://", 1).replacen("s3n://", "s3://", 1);
    format!("{}/", plain(location)).starts_with(&plain(prefix))
}

type Reader<C> = dyn Fn(&ConnectionOptions) -> Result<Option<C>> + Send + Sync;

/// Supplies a store's client with the current credential of a lease.
pub(super) struct Renewing<C> {
    pub(super) lease: Arc<Lease>,
    /// Extracts the credential from a grant's options.
    pub(super) read: Box<Reader<C>>,
}

impl<C> fmt::Debug for Renewing<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "vended credentials for {}", self.lease.prefix())
    }
}

#[async_trait]
impl<C: Send + Sync> object_store::CredentialProvider for Renewing<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let credential = self.lease.properties().await.and_then(|options| {
            (self.read)(&options)?.ok_or_else(|| {
                Error::new(ErrorKind::AccessDenied, "the catalog's renewal has no credentials")
            })
        });
        let failed = |error: Error| Generic { store: "catalog", source: error.into() };
        credential.map(Arc::new).map_err(failed)
    }
}
