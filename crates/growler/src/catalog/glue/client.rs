//! Calling Glue's JSON API, with retries where they are safe.

use std::time::Duration;

use backon::BackoffBuilder;
use growler_format::{Error, ErrorKind, Result};
use reqwest::redirect::Policy;
use serde_json::Value as Json;

use crate::io::Context;
use crate::io::connection::ConnectionOptions;
use crate::io::failure::{WithKind, change_unknown, root_cause};
use crate::io::storage::aws::{Aws, AwsSigner, Service, public_endpoint};
use crate::io::storage::is_http;

/// The default number of retries, as in pyiceberg. Glue throttles all of an account's calls
/// together, so a busy account needs many retries.
const RETRIES: usize = 10;

pub(super) struct Client {
    http: reqwest::Client,
    endpoint: String,
    signer: AwsSigner,
    /// The AWS account that owns the catalog, if that is not the caller's account.
    pub(super) catalog_id: Option<String>,
    retries: usize,
    io: Context,
}

struct Failure {
    error: Error,
    /// Whether the same call may succeed later.
    is_transient: bool,
    /// Whether Glue may have acted on the call, or still may.
    is_unclear: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_transient: false, is_unclear: false }
    }
}

impl Client {
    pub(super) async fn new(options: &ConnectionOptions, io: Context) -> Result<Self> {
        let aws = Aws::read(Service::Glue, options).await;
        let signer = AwsSigner::new(&aws, "glue", "glue.region").await?;
        let endpoint = aws.endpoint(&["glue.endpoint"], "glue")?;
        let endpoint = endpoint.unwrap_or_else(|| public_endpoint("glue", &signer.region));
        is_http(&endpoint)?;
        let http = reqwest::Client::builder()
            .redirect(Policy::none())
            .user_agent(concat!("growler/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_millis(options.parse("glue.timeout-ms")?.unwrap_or(60_000)));
        Ok(Self {
            http: http.build().or_kind(ErrorKind::Io)?,
            endpoint,
            signer,
            catalog_id: options.first(&["glue.id", "glue.catalog-id"]).map(str::to_owned),
            retries: options.parse("glue.max-retries")?.unwrap_or(RETRIES),
            io,
        })
    }

    pub(super) fn region(&self) -> &str {
        &self.signer.region
    }

    /// Calls `action`, and retries after transient failures. A call that makes a change is never
    /// sent again if Glue may have acted on it. It fails with `CommitUnknown` instead.
    pub(super) async fn call(&self, action: &str, mut body: Json) -> Result<Json> {
        if let Some(id) = &self.catalog_id {
            body["CatalogId"] = id.as_str().into();
        }
        let runtime = self.io.runtime();
        let schedule = runtime.backoff(Duration::from_millis(50)).with_jitter();
        let mut waits =
            schedule.with_max_delay(Duration::from_secs(5)).with_max_times(self.retries).build();
        loop {
            let failure = match self.send(action, &body).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            if failure.is_unclear && !action.starts_with("Get") {
                return Err(change_unknown(&failure.error));
            }
            let Some(wait) = waits.next().filter(|_| failure.is_transient) else {
                return Err(failure.error);
            };
            tracing::info!(error = %failure.error, "retrying");
            runtime.sleep(wait).await;
        }
    }

    /// Fetches every page of a listing. Returns the items of each page's array `field`, converted
    /// by `take`.
    pub(super) async fn list<T>(
        &self,
        action: &str,
        mut body: Json,
        field: &str,
        take: impl Fn(&Json) -> T,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        loop {
            let page = self.call(action, body.clone()).await?;
            all.extend(page[field].as_array().into_iter().flatten().map(&take));
            match page["NextToken"].as_str().filter(|token| !token.is_empty()) {
                Some(token) if body["NextToken"] != token => body["NextToken"] = token.into(),
                Some(_) => return Err(Error::new(ErrorKind::Io, "Glue repeats a page")),
                None => return Ok(all),
            }
        }
    }

    async fn send(&self, action: &str, body: &Json) -> Result<Json, Failure> {
        let request = (self.http.post(&self.endpoint))
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("AWSGlue.{action}"));
        let mut request = request.body(body.to_string()).build().or_invalid()?;
        let session_token = self.signer.sign(&mut request).await?;
        let no_reply = |error: reqwest::Error| {
            let message = format!("no reply from {}: {}", self.endpoint, root_cause(&error));
            let is_unclear = !error.is_connect();
            Failure { error: Error::new(ErrorKind::Io, message), is_transient: true, is_unclear }
        };
        let response = self.http.execute(request).await.map_err(no_reply)?;
        let status = response.status().as_u16();
        let code = response.headers().get("x-amzn-errortype").cloned();
        tracing::debug!(action, status, "request");
        let bytes = response.bytes().await.map_err(no_reply)?;
        let reply = match serde_json::from_slice::<Json>(&bytes) {
            Ok(reply) if status == 200 => return Ok(reply),
            _ if status == 200 && bytes.is_empty() && !action.starts_with("Get") => {
                return Ok(Json::Null);
            }
            reply => reply.unwrap_or_default(),
        };
        let code = code.as_ref().and_then(|it| it.to_str().ok()).or(reply["__type"].as_str());
        let message = reply["Message"].as_str().or(reply["message"].as_str());
        // Keep only the first line, since the message for a wrong signature goes on to quote the
        // request.
        let mut message =
            message.and_then(|it| it.lines().next()).unwrap_or("no explanation").to_owned();
        if let Some(token) = session_token {
            message = message.replace(&token, "***");
        }
        Err(refusal(action, status, code.unwrap_or_default(), &message))
    }
}

fn refusal(action: &str, status: u16, code: &str, message: &str) -> Failure {
    // A code can come as `namespace#Code` or `Code:url`.
    let code = code.split(':').next().and_then(|it| it.rsplit('#').next()).unwrap_or_default();
    let is_throttled = status == 429 || code == "ThrottlingException";
    let kind = match code {
        "EntityNotFoundException" => ErrorKind::NotFound,
        "AlreadyExistsException" => ErrorKind::AlreadyExists,
        "ConcurrentModificationException" => ErrorKind::Conflict,
        "InvalidInputException" | "ValidationException" => ErrorKind::InvalidInput,
        "ResourceNumberLimitExceededException" => ErrorKind::LimitExceeded,
        "AccessDeniedException"
        | "UnrecognizedClientException"
        | "InvalidSignatureException"
        | "ExpiredTokenException" => ErrorKind::AccessDenied,
        _ if matches!(status, 401 | 403) => ErrorKind::AccessDenied,
        _ => ErrorKind::Io,
    };
    // Glue reports its own time-out with the status 400, although it may have acted on the call.
    let is_unclear = !is_throttled
        && (!(400..500).contains(&status) || status == 408 || code == "OperationTimeoutException");
    Failure {
        error: Error::new(kind, format!("Glue's {action} gave {status} {code}: {message}")),
        is_transient: is_throttled || (is_unclear && status >= 400),
        is_unclear,
    }
}
