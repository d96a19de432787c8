//! Authenticating to a REST catalog: bearer tokens, OAuth2 and AWS's SigV4.

use std::time::{Duration, Instant};

use growler_format::{Error, ErrorKind, Result};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::http::{Client, Failure, Request};
use super::routes::{Routes, checked_url};
use crate::io::connection::ConnectionOptions;
use crate::io::storage::aws::{Aws, AwsSigner, Service};

/// A token is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(60);

/// The source of the bearer token. The token is either fixed, or fetched and renewed through
/// OAuth2's client credentials flow.
pub(super) struct Bearer {
    issuer: Option<Request>,
    current: Mutex<Option<Token>>,
}

struct Token {
    text: String,
    renew_at: Option<Instant>,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    /// The lifetime in seconds, which some issuers send as text.
    expires_in: Option<serde_json::Value>,
}

impl Bearer {
    pub(super) fn new(options: &ConnectionOptions, routes: &Routes) -> Result<Self> {
        let kind = options.parse::<String>("rest.auth.type")?;
        if kind.is_some_and(|kind| !["none", "noop", "oauth2", "sigv4"].contains(&kind.as_str())) {
            return Err(Error::unsupported("rest.auth.type must be none, oauth2 or sigv4"));
        }
        let issuer = options.get("credential").map(|credential| {
            let url = options.get("oauth2-server-uri").map_or(routes.tokens(), str::to_owned);
            let (id, secret) = credential.split_once(':').unzip();
            let fields = [
                ("grant_type", Some("client_credentials")),
                ("client_id", id),
                ("client_secret", secret.or(Some(credential))),
                ("scope", options.get("scope").or(Some("catalog"))),
                ("audience", options.get("audience")),
                ("resource", options.get("resource")),
            ];
            let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
            checked_url("oauth2-server-uri", &url).map(|_| Request::form(url, fields))
        });
        let token = options.get("token").map(|it| Token { text: it.trim().into(), renew_at: None });
        Ok(Self { issuer: issuer.transpose()?, current: Mutex::new(token) })
    }

    pub(super) fn can_renew(&self) -> bool {
        self.issuer.is_some()
    }

    /// Returns the token to send. First fetches a new one, if possible, when the current token is
    /// missing, is about to expire, or is the one that the server `refused`.
    pub(super) async fn token(
        &self,
        client: &Client,
        refused: Option<&str>,
    ) -> Result<Option<String>> {
        let mut current = self.current.lock().await;
        let is_good = |token: &Token| {
            Some(token.text.as_str()) != refused
                && token.renew_at.is_none_or(|at| Instant::now() < at)
        };
        let needs_token = !current.as_ref().is_some_and(is_good);
        if needs_token && let Some(issuer) = &self.issuer {
            tracing::info!("fetching an OAuth2 token");
            let asked = Instant::now();
            let reply = client.send_as(issuer, None).await.map_err(not_issued)?;
            let Issued { access_token, expires_in } = reply.json()?;
            let seconds =
                expires_in.and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
            let lifetime = seconds.map(Duration::from_secs);
            let renew_at = lifetime.and_then(|it| asked.checked_add(it - MARGIN.min(it / 2)));
            *current = Some(Token { text: access_token, renew_at });
        }
        Ok(current.as_ref().map(|token| token.text.clone()))
    }
}

fn not_issued(failure: Failure) -> Error {
    let is_refusal = matches!(failure.status, Some(400 | 401 | 403));
    let kind = if is_refusal { ErrorKind::AccessDenied } else { ErrorKind::Io };
    Error::new(kind, format!("no OAuth2 token was issued: {}", failure.error))
}

/// Returns a signer if the options ask for SigV4.
pub(super) async fn sigv4(options: &ConnectionOptions) -> Result<Option<AwsSigner>> {
    let kind = options.parse::<String>("rest.auth.type")?;
    if !options.flag("rest.sigv4-enabled")? && kind.as_deref() != Some("sigv4") {
        return Ok(None);
    }
    let aws = Aws::read(Service::RestCatalog, options).await;
    let signing_name = options.get("rest.signing-name").unwrap_or("execute-api");
    AwsSigner::new(&aws, signing_name, "rest.signing-region").await.map(Some)
}
