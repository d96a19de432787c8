//! Remote signing: the catalog signs each of a table's requests to S3, and the client has no keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result};
use object_store::client::HttpRequest;
use reqwest::header::{CACHE_CONTROL, HOST, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::json;

use super::http::Request;
use super::routes::checked_url;
use super::table::RestTable;
use crate::io::connection::ConnectionOptions;
use crate::io::storage::RemoteSigner;

pub(super) const ENABLED: &str = "s3.remote-signing-enabled";

type Headers = BTreeMap<String, Vec<String>>;

/// The protocol's `RemoteSigningConfig`: the properties and headers to send with every request to
/// the signer.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SigningConfig {
    properties: BTreeMap<String, String>,
    headers: Headers,
}

#[derive(Deserialize)]
struct Signed {
    uri: String,
    headers: Headers,
}

struct Signer {
    table: RestTable,
    url: String,
    config: SigningConfig,
}

/// Returns the table's signer, if its `options` turn remote signing on.
pub(super) fn signer(
    table: &RestTable,
    options: &ConnectionOptions,
    config: Option<SigningConfig>,
) -> Result<Option<Arc<dyn RemoteSigner>>> {
    let is_named = options.get("s3.signer") == Some("S3V4RestSigner");
    if !options.parse(ENABLED)?.unwrap_or(is_named || config.is_some()) {
        return Ok(None);
    }
    let base = options.first(&["signer.uri", "s3.signer.uri"]);
    let under = |root: &str, path: &str| {
        format!("{}/{}", root.trim_end_matches('/'), path.trim_start_matches('/'))
    };
    let url = match (options.first(&["signer.endpoint", "s3.signer.endpoint"]), base) {
        (Some(url), _) if url.contains("://") => url.to_owned(),
        (Some(path), _) => under(base.or(options.get("uri")).unwrap_or_default(), path),
        (None, Some(base)) => under(base, "v1/aws/s3/sign"),
        (None, None) => under(&table.url, "sign"),
    };
    checked_url("the signer's URI", &url)?;
    Ok(Some(Arc::new(Signer { table: table.clone(), url, config: config.unwrap_or_default() })))
}

#[async_trait]
impl RemoteSigner for Signer {
    async fn sign(&self, request: &mut HttpRequest, region: &str) -> Result<()> {
        let mut headers = Headers::new();
        for (name, value) in request.headers() {
            let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
            headers.entry(name.to_string()).or_default().push(value);
        }
        let mut body = json!({
            "region": region,
            "uri": request.uri().to_string(),
            "method": request.method().as_str(),
            "headers": headers,
        });
        if !self.config.properties.is_empty() {
            body["properties"] = json!(self.config.properties);
        }
        let own_headers =
            self.config.headers.iter().map(|(name, it)| (name.clone(), it.join(", ")));
        let asking = Request::post(self.url.clone(), &body).repeatable().with_headers(own_headers);
        let reply = self.table.send(&asking).await.map_err(|failure| {
            let is_refusal = failure.status.is_some_and(|status| status < 500);
            let kind = if is_refusal { ErrorKind::AccessDenied } else { ErrorKind::Io };
            // Keep the signer's URL out of the message, since some such URLs contain a credential.
            let cause = failure.error.message().replace(&self.url, "to its signer");
            Error::new(kind, format!("the catalog did not sign the request: {cause}"))
        })?;
        let Signed { uri, headers } = reply.json()?;
        let malformed = || Error::new(ErrorKind::Io, "the catalog's signature is malformed");
        *request.uri_mut() =
            checked_url("the signed URI", &uri)?.as_str().parse().map_err(|_| malformed())?;
        for (name, values) in headers {
            let name = HeaderName::try_from(name).map_err(|_| malformed())?;
            let mut value = HeaderValue::try_from(values.join(",")).map_err(|_| malformed())?;
            value.set_sensitive(true);
            // Do not copy `Cache-Control`, which describes the signer's own reply, or `Host`.
            if name != CACHE_CONTROL && name != HOST {
                request.headers_mut().insert(name, value);
            }
        }
        Ok(())
    }
}
