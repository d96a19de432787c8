//! Connecting to Google Cloud Storage.

use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, Result};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use object_store::{ClientConfigKey, ObjectStore, StaticCredentialProvider};

use super::http::Connector;
use super::{Bucket, NativeOptions, empty_levels, header_text, is_http};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::WithKind;

pub(super) fn connect(bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let options = &bucket.options;
    // Refuse an encryption key. The caller's options were checked earlier, but `options` now also
    // includes those that a REST catalog sent.
    if options.get("gcs.encryption-key").is_some() {
        return Err(Error::unsupported("option gcs.encryption-key is not supported"));
    }
    let mut native = NativeOptions::read("google_", options);
    if token(options)?.is_some()
        || options.flag("gcs.no-auth")?
        || native.options.iter().any(|(key, _)| is_credential(key))
    {
        native.environment.retain(|(key, _)| !is_credential(key) && *key != Key::SkipSignature);
    }
    let connector = Connector(Box::new(|http| HttpClient::new(GcsRequests(http))));
    let mut builder = GoogleCloudStorageBuilder::new().with_http_connector(connector);
    for (key, value) in native.iter() {
        builder = builder.with_config(*key, value);
    }
    let host = options.get("gcs.service.host").map(str::to_owned);
    if let Some(host) = host.or(builder.get_config_value(&Key::BaseUrl)) {
        builder = builder
            .with_config(Key::Client(ClientConfigKey::AllowHttp), is_http(&host)?.to_string())
            .with_config(Key::BaseUrl, host.trim_end_matches('/'));
    }
    if let Some(vended) = bucket.vended(token)? {
        builder = builder.with_credentials(vended);
    } else if let Some(token) = token(options)? {
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(token)));
    } else if options.flag("gcs.no-auth")? {
        // `object_store` fetches a credential for some requests even when signing is off, so give
        // it an empty one.
        let nobody = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        builder = builder.with_skip_signature(true).with_credentials(Arc::new(nobody));
    }
    Ok(Arc::new(builder.with_bucket_name(bucket.name).build().or_invalid()?))
}

fn is_credential(key: &Key) -> bool {
    use Key::{ApplicationCredentials, BearerToken, ServiceAccount, ServiceAccountKey};
    matches!(key, ServiceAccount | ServiceAccountKey | ApplicationCredentials | BearerToken)
}

fn token(options: &ConnectionOptions) -> Result<Option<GcpCredential>> {
    let token = options.get("gcs.oauth2.token").map(|it| header_text("GCS token", it));
    Ok(token.transpose()?.map(|bearer| GcpCredential { bearer }))
}

/// An HTTP client that supports object keys with an empty path segment, such as the folder marker
/// `data/` that Google's console creates.
#[derive(Debug)]
struct GcsRequests(HttpClient);

#[async_trait]
impl HttpService for GcsRequests {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        empty_levels::restore(&mut request)?;
        let is_listing = empty_levels::is_listing(&request);
        let response = self.0.execute(request).await?;
        if is_listing { empty_levels::mark(response).await } else { Ok(response) }
    }
}
