//! Adjusting the requests that `object_store` makes to S3: restoring empty path segments in object
//! keys (as in `a//b`), switching to the bucket's region once it is known, and having a catalog
//! sign each request.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use growler_format::Result;
use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use crate::io::failure::WithKind;
use crate::io::storage::cloud::aws::is_region;
use crate::io::storage::cloud::{RemoteSigner, empty_levels};
use crate::io::storage::describe;

const PAYLOAD_HASH: &str = "x-amz-content-sha256";

#[derive(Clone)]
pub(super) enum Signing {
    None,
    /// `object_store` signs with these access keys. Growler re-signs any request that it changes.
    Keys(AwsCredentialProvider),
    Remote(Arc<dyn RemoteSigner>),
}

pub(super) struct S3Requests {
    pub(super) http: HttpClient,
    pub(super) signing: Signing,
    /// The region for which `object_store` makes requests.
    pub(super) assumed_region: String,
    /// The bucket's actual region, once S3 has reported it.
    pub(super) real_region: Mutex<Option<String>>,
}

#[async_trait]
impl HttpService for S3Requests {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let region = self.real_region.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let region = region.as_ref().unwrap_or(&self.assumed_region);
        let mut response = self.send(request.clone(), region).await?;
        if let Some(real) = region_of_refusal(&response).filter(|real| real != region) {
            tracing::info!(region = real, "found the bucket's region");
            *self.real_region.lock().unwrap_or_else(PoisonError::into_inner) = Some(real.clone());
            response = self.send(request.clone(), &real).await?;
        }
        match (request.method(), response.status()) {
            (_, StatusCode::OK) if empty_levels::is_listing(&request) => {
                empty_levels::mark(response).await
            }
            (&Method::PUT, StatusCode::CONFLICT) => retried_if_overlapping(response).await,
            _ => Ok(response),
        }
    }
}

impl S3Requests {
    async fn send(
        &self,
        mut request: HttpRequest,
        region: &str,
    ) -> Result<HttpResponse, HttpError> {
        let is_changed = empty_levels::restore(&mut request)? || region != self.assumed_region;
        let prepared = self.prepare(&mut request, region, is_changed).await;
        prepared.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        self.http.execute(request).await
    }

    async fn prepare(
        &self,
        request: &mut HttpRequest,
        region: &str,
        is_changed: bool,
    ) -> Result<()> {
        if is_changed {
            let uri = in_region(&request.uri().to_string(), &self.assumed_region, region);
            *request.uri_mut() = uri.parse().or_invalid()?;
        }
        match &self.signing {
            Signing::Remote(signer) => signer.sign(request, region).await,
            Signing::Keys(keys) if is_changed => {
                let keys = keys.get_credential().await.map_err(describe)?;
                let digest = request.headers().get(PAYLOAD_HASH);
                let digest = digest.and_then(|text| hex::decode(text.as_bytes()).ok());
                request.headers_mut().remove(AUTHORIZATION);
                let signer = AwsAuthorizer::new(&keys, "s3", region);
                let signer = signer.with_sign_payload(digest.is_some());
                signer.try_authorize(request, digest.as_deref()).map_err(describe)
            }
            _ => Ok(()),
        }
    }
}

/// Returns the bucket's region, if `response` says that the request went to the wrong region.
fn region_of_refusal(response: &HttpResponse) -> Option<String> {
    let region = response.headers().get("x-amz-bucket-region")?.to_str().ok()?;
    (matches!(response.status().as_u16(), 301 | 400) && is_region(region))
        .then(|| region.to_owned())
}

/// Changes the region in a URL of Amazon's own S3. The URL of any other store is unchanged.
fn in_region(url: &str, from: &str, to: &str) -> String {
    let host = url.split('/').nth(2).unwrap_or_default();
    match host.strip_suffix(&format!("s3.{from}.amazonaws.com")) {
        Some(bucket) => url.replacen(host, &format!("{bucket}s3.{to}.amazonaws.com"), 1),
        None => url.to_owned(),
    }
}

/// Changes S3's 409 `ConditionalRequestConflict` to a 503, so that `object_store` retries the put.
/// The 409 means that the put overlapped another request for the key and stored nothing, but
/// `object_store` would read it as "the file exists".
async fn retried_if_overlapping(response: HttpResponse) -> Result<HttpResponse, HttpError> {
    let (mut head, body) = response.into_parts();
    let body = body.bytes().await?;
    if String::from_utf8_lossy(&body).contains("ConditionalRequestConflict") {
        head.status = StatusCode::SERVICE_UNAVAILABLE;
    }
    Ok(HttpResponse::from_parts(head, body.into()))
}

impl fmt::Debug for S3Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Requests").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::in_region;

    #[test]
    fn only_amazons_own_hosts_move_to_the_buckets_region() {
        for (url, moved) in [
            ("https://s3.a.amazonaws.com/b/k", "https://s3.z.amazonaws.com/b/k"),
            ("https://b.s3.a.amazonaws.com/k", "https://b.s3.z.amazonaws.com/k"),
            ("http://minio/s3.a.amazonaws.com", "http://minio/s3.a.amazonaws.com"),
        ] {
            assert_eq!(in_region(url, "a", "z"), moved);
        }
    }
}
