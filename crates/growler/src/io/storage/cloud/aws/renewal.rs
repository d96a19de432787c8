//! Keeping AWS credentials between requests, and renewing them before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use growler_format::{Error, ErrorKind, Result};
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::identity::credential;
use crate::io::storage::cloud::vended::renewal_time;

pub(super) struct Renewed {
    source: SharedCredentialsProvider,
    current: Mutex<Option<Term>>,
}

struct Term {
    keys: Arc<AwsCredential>,
    expires_at: Option<SystemTime>,
    renew_at: Option<SystemTime>,
}

impl Renewed {
    pub(super) fn new(source: SharedCredentialsProvider) -> Self {
        Self { source, current: Mutex::default() }
    }

    async fn keys(&self) -> Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let is_ahead = |time: Option<SystemTime>| time.is_none_or(|it| SystemTime::now() < it);
        if let Some(term) = current.as_ref().filter(|term| is_ahead(term.renew_at)) {
            return Ok(term.keys.clone());
        }
        let (keys, expires_at) = match (self.fetch().await, current.as_ref()) {
            (Ok((keys, expires_at)), _) => (Arc::new(keys), expires_at),
            (Err(error), Some(term)) if is_ahead(term.expires_at) => {
                tracing::warn!(%error, "AWS credentials were not renewed, but still hold");
                (term.keys.clone(), term.expires_at)
            }
            (Err(error), _) => return Err(error),
        };
        *current =
            Some(Term { keys: keys.clone(), expires_at, renew_at: expires_at.map(renewal_time) });
        Ok(keys)
    }

    async fn fetch(&self) -> Result<(AwsCredential, Option<SystemTime>)> {
        let denied = |cause: &str| {
            let advice = "give keys, a profile or a role, or run `aws sso login`";
            Error::new(ErrorKind::AccessDenied, format!("no AWS credentials ({cause}); {advice}"))
        };
        let found = self.source.provide_credentials().await;
        let found = found.map_err(|error| denied(&with_causes(&error)))?;
        let parts = [Some(found.access_key_id()), Some(found.secret_access_key())];
        let keys = credential([parts[0], parts[1], found.session_token()])?;
        Ok((keys.ok_or_else(|| denied("they are empty"))?, found.expiry()))
    }
}

/// Joins the messages of an error and its sources. The SDK's `Debug` form is not used, since it
/// would show whole HTTP replies.
pub(super) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        text = format!("{text}: {cause}");
        source = cause.source();
    }
    let text = text.replace("an error occurred while loading credentials: ", "");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl fmt::Debug for Renewed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AWS credentials")
    }
}

#[async_trait]
impl object_store::CredentialProvider for Renewed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failed = |it: Error| object_store::Error::Generic { store: "AWS", source: it.into() };
        self.keys().await.map_err(failed)
    }
}
