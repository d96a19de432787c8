//! Sending one request to a REST catalog, with retries where they are safe.

use std::time::{Duration, Instant, SystemTime};

use backon::BackoffBuilder;
use growler_format::{Error, ErrorKind, Limits, Result};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Method, Response, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use url::Url;

use super::auth::{Bearer, sigv4};
use super::routes::Routes;
use crate::io::Context;
use crate::io::connection::ConnectionOptions;
use crate::io::failure::{WithKind, change_unknown, root_cause};
use crate::io::runtime::Runtime;
use crate::io::storage::aws::AwsSigner;

const MOST_REDIRECTS: usize = 5;
/// The longest wait before a retry. If `Retry-After` asks for more, the request fails instead.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const DELEGATION: &str = "x-iceberg-access-delegation";

#[derive(Default)]
pub(super) struct Request {
    method: Method,
    url: String,
    body: Option<(&'static str, String)>,
    headers: Vec<(String, String)>,
    /// Whether the request is idempotent, and so safe to send twice.
    is_repeatable: bool,
    /// Whether this is a commit. Unlike other requests, a commit is not resent after a 503 with
    /// `Retry-After`, because the caller must first look up whether it landed.
    is_commit: bool,
    asks_for_credentials: bool,
}

impl Request {
    pub(super) fn get(url: String) -> Self {
        Self { method: Method::GET, url, is_repeatable: true, ..Self::default() }
    }

    pub(super) fn delete(url: String) -> Self {
        Self { method: Method::DELETE, url, ..Self::default() }
    }

    pub(super) fn post(url: String, body: &Json) -> Self {
        let body = Some(("application/json", body.to_string()));
        Self { method: Method::POST, url, body, ..Self::default() }
    }

    pub(super) fn commit(url: String, body: &Json) -> Self {
        Self { is_commit: true, ..Self::post(url, body) }
    }

    pub(super) fn form<'a>(url: String, fields: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let body =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let body = Some(("application/x-www-form-urlencoded", body));
        Self { method: Method::POST, body, ..Self::get(url) }
    }

    pub(super) fn with_headers(self, headers: impl Iterator<Item = (String, String)>) -> Self {
        Self { headers: headers.collect(), ..self }
    }

    pub(super) fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    pub(super) fn asking_for_credentials(self) -> Self {
        Self { asks_for_credentials: true, ..self }
    }
}

/// The body of a successful response.
pub(super) struct Reply(Vec<u8>);

impl Reply {
    /// Parses the body. The parser's own message is left out, since it can quote a secret.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.0).map_err(|error| {
            let position = format!("line {}, column {}", error.line(), error.column());
            let message = format!("the reply is not an Iceberg REST catalog's ({position})");
            Error::new(ErrorKind::Io, message)
        })
    }
}

pub(super) struct Failure {
    pub(super) error: Error,
    pub(super) status: Option<u16>,
    /// Whether the outcome is unclear: the server may have made the change, or may still make it.
    pub(super) is_unclear: bool,
    /// Whether the same request may succeed later.
    is_transient: bool,
    pub(super) retry_after: Option<Duration>,
}

impl Failure {
    /// Converts the failure to an error. If the server answered with `status`, and no attempt had
    /// an unclear outcome, the error is `meant()`. Otherwise it is the failure's own error.
    pub(super) fn meaning(self, status: u16, meant: impl FnOnce() -> Error) -> Error {
        if self.status == Some(status) && !self.is_unclear { meant() } else { self.into() }
    }

    pub(super) fn unclear(error: Error) -> Self {
        Self { is_unclear: true, ..error.into() }
    }

    /// Marks this failure as unclear if an earlier attempt was unclear. The earlier attempt may
    /// have succeeded and so caused this failure, for example by creating the table that now
    /// "already exists".
    fn after(self, was_unclear: bool) -> Self {
        Self { is_unclear: self.is_unclear || was_unclear, ..self }
    }

    pub(super) fn is_unauthenticated(&self) -> bool {
        matches!(self.status, Some(401 | 419))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, status: None, is_unclear: false, is_transient: false, retry_after: None }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        if failure.is_unclear { change_unknown(&failure.error) } else { failure.error }
    }
}

pub(super) struct Client {
    http: reqwest::Client,
    headers: HeaderMap,
    /// The value of the access delegation header, which asks the server for vended credentials and
    /// perhaps for remote signing.
    delegation: &'static str,
    bearer: Bearer,
    signer: Option<AwsSigner>,
    /// The secrets to redact from a server's messages, besides the request's own tokens.
    secrets: Vec<String>,
    pub(super) most_retries: usize,
    runtime: Runtime,
    limits: Limits,
}

impl Client {
    pub(super) async fn new(
        routes: &Routes,
        options: &ConnectionOptions,
        io: &Context,
    ) -> Result<Self> {
        let time = |key, default| {
            options.parse(key).map(|ms| Duration::from_millis(ms.unwrap_or(default)))
        };
        // Turn off reqwest's redirects, which `follow` handles instead. reqwest could resend a
        // commit's POST as a GET, whose reply would look like a successful commit.
        let http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .user_agent(concat!("growler/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(time("rest.client.connection-timeout-ms", 10_000)?)
            .read_timeout(time("rest.client.socket-timeout-ms", 60_000)?);
        let headers = options.iter().filter(|(key, _)| key.starts_with("header."));
        let credential = options.get("credential");
        let secret = credential.map(|text| text.split_once(':').map_or(text, |(_, secret)| secret));
        let secrets = headers.filter_map(|(_, value)| value.rsplit(' ').next()).chain(secret);
        let mut client = Self {
            http: http.build().or_kind(ErrorKind::Io)?,
            headers: HeaderMap::new(),
            delegation: "",
            bearer: Bearer::new(options, routes)?,
            signer: sigv4(options).await?,
            secrets: secrets.flat_map(spellings).collect(),
            most_retries: options.parse("rest.client.max-retries")?.unwrap_or(5),
            runtime: io.runtime().clone(),
            limits: io.limits(),
        };
        client.set_headers(options).map(|()| client)
    }

    /// Whether changing the option `key` requires a new client. Header options do not, since
    /// `set_headers` can update an existing client.
    pub(super) fn is_built_from(key: &str) -> bool {
        let oauth2 = ["token", "credential", "oauth2-server-uri", "scope", "audience", "resource"];
        key.starts_with("rest.") || oauth2.contains(&key)
    }

    pub(super) fn set_headers(&mut self, options: &ConnectionOptions) -> Result<()> {
        // Unless an option decides, ask only Nessie for remote signing. Nessie signs only when
        // asked to, while some other servers refuse a request that asks for it.
        let is_nessie = options.flag("nessie.is-nessie-catalog")?;
        self.delegation = match options.parse(super::signing::ENABLED)?.unwrap_or(is_nessie) {
            true => "vended-credentials,remote-signing",
            false => "vended-credentials",
        };
        for (key, value) in options.iter() {
            if let Some(name) = key.strip_prefix("header.") {
                let name = HeaderName::try_from(name)
                    .map_err(|_| Error::invalid(format!("option {key} names no header")))?;
                self.headers.insert(name, sensitive(key, value)?);
            }
        }
        Ok(())
    }

    /// Sends the request with the catalog's token. If the server rejects the token and it can be
    /// renewed, sends the request once more with a new token.
    pub(super) async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let token = self.bearer.token(self, None).await?;
        match self.send_as(request, token.as_deref()).await {
            Err(failure) if failure.is_unauthenticated() && self.bearer.can_renew() => {
                let again = async {
                    let token = self.bearer.token(self, token.as_deref()).await?;
                    self.send_as(request, token.as_deref()).await
                };
                again.await.map_err(|last| last.after(failure.is_unclear))
            }
            reply => reply,
        }
    }

    pub(super) async fn send_as(
        &self,
        request: &Request,
        token: Option<&str>,
    ) -> Result<Reply, Failure> {
        let mut waits = self.backoff().take(self.most_retries);
        let mut was_unclear = false;
        loop {
            let mut failure = match self.follow(request, token).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            failure.is_unclear &= !request.is_repeatable;
            let is_invited =
                failure.status == Some(503) && failure.retry_after.is_some() && !request.is_commit;
            let wait = waits.next();
            if !failure.is_transient
                || (failure.is_unclear && !is_invited)
                || wait.is_none()
                || failure.retry_after > Some(LONGEST_WAIT)
            {
                return Err(failure.after(was_unclear));
            }
            was_unclear |= failure.is_unclear;
            tracing::info!(error = %failure.error, "retrying");
            self.wait(wait, failure.retry_after).await;
        }
    }

    /// Returns the waits between attempts. Each wait is random. The first is at most 200 ms, and
    /// that limit doubles with each attempt.
    pub(super) fn backoff(&self) -> impl Iterator<Item = Duration> + use<> {
        let schedule = self.runtime.backoff(Duration::from_millis(100)).with_jitter();
        schedule.with_max_delay(Duration::from_millis(12_800)).build()
    }

    /// Waits for as long as the server `asked`, or else for the `scheduled` time.
    pub(super) async fn wait(&self, scheduled: Option<Duration>, asked: Option<Duration>) {
        self.runtime.sleep(asked.or(scheduled).unwrap_or_default().min(LONGEST_WAIT)).await;
    }

    /// Sends the request once, following only redirects to the same scheme, host and port.
    async fn follow(&self, request: &Request, token: Option<&str>) -> Result<Reply, Failure> {
        let mut url = Url::parse(&request.url).or_invalid()?;
        for _ in 0..=MOST_REDIRECTS {
            let mut outgoing = self.build(request, url.clone(), token)?;
            let session_token = match &self.signer {
                Some(signer) => signer.sign(&mut outgoing).await?,
                None => None,
            };
            let method = &request.method;
            let started = Instant::now();
            let response = self.http.execute(outgoing).await.map_err(|it| no_reply(&url, &it))?;
            let status = response.status();
            let headers = response.headers().clone();
            tracing::debug!(%method, %url, status = status.as_u16(), took = ?started.elapsed(), "request");
            let target = headers.get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            let keeps_method = matches!(status.as_u16(), 307 | 308) || method == Method::GET;
            let mut message = match target.filter(|_| status.is_redirection()) {
                Some(target) if target.origin() == url.origin() && keeps_method => {
                    url = target;
                    continue;
                }
                Some(target) => format!(
                    "a redirect to {}, which is not followed; if the catalog is there, give that URI",
                    target.origin().ascii_serialization()
                ),
                None if status.is_success() => return self.read(response, &url).await.map(Reply),
                None => explanation(&self.read(response, &url).await.unwrap_or_default()),
            };
            let tokens = token.into_iter().chain(session_token.as_deref());
            for secret in self.secrets.iter().map(String::as_str).chain(tokens) {
                message = if secret.len() > 3 { message.replace(secret, "***") } else { message };
            }
            let mut message: String = message.chars().take(1000).collect();
            let status = status.as_u16();
            if status == 401 && token.is_none() && !self.bearer.can_renew() && self.signer.is_none()
            {
                message += "; no token was sent, so set the option `token` or `credential`";
            }
            let kind = match status {
                400 | 422 => ErrorKind::InvalidInput,
                401 | 403 | 419 => ErrorKind::AccessDenied,
                404 => ErrorKind::NotFound,
                405 | 406 | 501 => ErrorKind::Unsupported,
                409 => ErrorKind::Conflict,
                _ => ErrorKind::Io,
            };
            return Err(Failure {
                error: Error::new(kind, format!("{method} {url} gave {status}: {message}")),
                status: Some(status),
                // After these statuses the change may have been made. For example, a 303 follows a
                // processed request, and a 499 means that a gateway stopped waiting for the server.
                is_unclear: matches!(status, 301..=303 | 408 | 499 | 500 | 502..),
                is_transient: matches!(status, 408 | 429 | 500 | 502..=504),
                retry_after: headers.get(RETRY_AFTER).and_then(|it| wait_in(it.to_str().ok()?)),
            });
        }
        Err(Error::new(ErrorKind::Io, format!("{} redirects in a loop", request.url)).into())
    }

    fn build(&self, request: &Request, url: Url, token: Option<&str>) -> Result<reqwest::Request> {
        let mut headers = self.headers.clone();
        if let Some(token) = token {
            headers.insert("authorization", sensitive("token", &format!("Bearer {token}"))?);
        }
        for (name, value) in &request.headers {
            headers.insert(HeaderName::try_from(name).or_invalid()?, sensitive(name, value)?);
        }
        if request.asks_for_credentials {
            headers.entry(DELEGATION).or_insert(HeaderValue::from_static(self.delegation));
        }
        let mut outgoing = reqwest::Request::new(request.method.clone(), url);
        if let Some((kind, body)) = &request.body {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
            *outgoing.body_mut() = Some(body.clone().into());
        }
        *outgoing.headers_mut() = headers;
        Ok(outgoing)
    }

    async fn read(&self, mut response: Response, url: &Url) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        let most = self.limits.metadata_bytes;
        while let Some(chunk) = response.chunk().await.map_err(|error| no_reply(url, &error))? {
            body.extend_from_slice(&chunk);
            if body.len() > most {
                let message =
                    format!("the catalog's reply passes the limit metadata-bytes, {most}");
                return Err(Failure::unclear(Error::new(ErrorKind::LimitExceeded, message)));
            }
        }
        Ok(body)
    }
}

/// Returns the ways in which a server may spell a secret that it echoes: unescaped, escaped for a
/// URL path, and escaped for a form body.
fn spellings(secret: &str) -> [String; 3] {
    let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [secret.to_owned(), super::encoded(secret), in_form]
}

fn sensitive(key: &str, text: &str) -> Result<HeaderValue> {
    let value = HeaderValue::try_from(text).ok().filter(|_| text.is_ascii());
    let mut value =
        value.ok_or_else(|| Error::invalid(format!("option {key} does not fit in a header")))?;
    value.set_sensitive(true);
    Ok(value)
}

fn no_reply(url: &Url, error: &reqwest::Error) -> Failure {
    let cause = if error.is_timeout() { "timed out".to_owned() } else { root_cause(error) };
    let host = url.origin().ascii_serialization();
    let failure = Error::new(ErrorKind::Io, format!("no reply from {host}: {cause}")).into();
    Failure { is_unclear: !error.is_connect(), is_transient: true, ..failure }
}

/// Extracts only the message from an error body in Iceberg's, OAuth2's or AWS's format.
fn explanation(body: &[u8]) -> String {
    let body: Json = serde_json::from_slice(body).unwrap_or_default();
    let parts = ["/error/message", "/error", "/error_description", "/message", "/Message"];
    let parts: Vec<&str> = parts.iter().filter_map(|it| body.pointer(it)?.as_str()).collect();
    if parts.is_empty() { "no explanation".to_owned() } else { parts.join(": ") }
}

/// Parses a `Retry-After` header, which holds seconds or a date.
fn wait_in(header: &str) -> Option<Duration> {
    header.parse().map(Duration::from_secs).ok().or_else(|| {
        let time = SystemTime::from(chrono::DateTime::parse_from_rfc2822(header).ok()?);
        Some(time.duration_since(SystemTime::now()).unwrap_or_default())
    })
}
