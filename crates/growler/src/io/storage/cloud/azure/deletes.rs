//! Deleting blobs one by one. `object_store` sends every delete through Blob Batch, which OneLake
//! refuses.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::azure::{AzureAuthorizer, MicrosoftAzure};
use object_store::client::{HttpClient, HttpRequest, HttpRequestBody, HttpResponse};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use url::Url;

const RETRY_WAITS_MS: [u64; 4] = [100, 400, 1600, 6400];

#[derive(Clone)]
pub(super) struct PlainDeletes {
    pub(super) store: Arc<MicrosoftAzure>,
    pub(super) http: HttpClient,
    pub(super) account: String,
    pub(super) container: Url,
}

impl PlainDeletes {
    async fn delete_blob(self, path: Result<Path>) -> Result<Path> {
        let path = path?;
        let mut waits = RETRY_WAITS_MS.into_iter().map(Duration::from_millis);
        let is_transient = |it: &HttpResponse| it.status().is_server_error() || it.status() == 429;
        let response = loop {
            let outcome = self.http.execute(self.request(&path).await?).await;
            match waits.next().filter(|_| outcome.as_ref().map_or(true, is_transient)) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => break outcome.map_err(generic)?,
            }
        };
        let code = response.headers().get("x-ms-error-code").and_then(|it| it.to_str().ok());
        let source = format!("DELETE gave {}: {}", response.status(), code.unwrap_or("")).into();
        match response.status().as_u16() {
            200..300 => Ok(path),
            404 => Err(Error::NotFound { path: path.into(), source }),
            401 | 403 => Err(Error::PermissionDenied { path: path.into(), source }),
            _ => Err(Error::Generic { store: "Azure", source }),
        }
    }

    async fn request(&self, path: &Path) -> Result<HttpRequest> {
        let mut url = self.container.clone();
        url.path_segments_mut().into_iter().for_each(|mut it| _ = it.extend(path.parts()));
        let request = http::Request::delete(url.as_str()).body(HttpRequestBody::empty());
        let mut request = request.map_err(generic)?;
        let credential = self.store.credentials().get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        Ok(request)
    }
}

fn generic(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Generic { store: "Azure", source: error.into() }
}

#[async_trait]
impl ObjectStore for PlainDeletes {
    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        paths.then(move |path| store.clone().delete_blob(path)).boxed()
    }

    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.store.put_opts(at, bytes, how).await
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(at, how).await
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        self.store.get_opts(at, how).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, how).await
    }
}

impl fmt::Display for PlainDeletes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.container)
    }
}

// Written by hand, since the inner store's `Debug` output can hold its access key.
impl fmt::Debug for PlainDeletes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
