//! Sending one request to a store, and giving it up only when it stalls.
//!
//! `reqwest`'s read time-out also runs while a request is being sent, so it would end a slow upload
//! that is going well. Here the clock starts again whenever bytes move in either direction.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{Either, select};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use object_store::client::{
    HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use tokio::sync::Notify;
use tokio::time::timeout;

/// A large body is handed to the connection in pieces of this size, each of which counts as progress.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Transport {
    pub(super) client: reqwest::Client,
    /// How long a request may go without sending or receiving a byte before it times out.
    pub(super) patience: Duration,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let progress = Arc::new(Notify::new());
        let sending = match request.body().content_length() > PIECE_BYTES {
            true => Box::pin(self.upload(request, progress.clone())),
            false => self.client.call(request),
        };
        let stall = async { while timeout(self.patience, progress.notified()).await.is_ok() {} };
        let response = match select(sending, std::pin::pin!(stall)).await {
            Either::Left((response, _)) => response?,
            Either::Right(_) => return Err(stalled()),
        };
        let patience = self.patience;
        Ok(response.map(|body| {
            let frames = stream::try_unfold(body, move |mut body| async move {
                let frame = timeout(patience, body.frame()).await.map_err(|_| stalled())?;
                Ok::<_, HttpError>(frame.transpose()?.map(|frame| (frame, body)))
            });
            HttpResponseBody::new(StreamBody::new(frames))
        }))
    }
}

impl Transport {
    async fn upload(
        &self,
        request: HttpRequest,
        progress: Arc<Notify>,
    ) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let pieces = body.into_data_stream().map_ok(pieces_of).try_flatten();
        let body = reqwest::Body::wrap_stream(pieces.inspect(move |_| progress.notify_one()));
        let outgoing = self.client.request(head.method, head.uri.to_string()).headers(head.headers);
        let response = outgoing.body(body).send().await.map_err(classified)?;
        Ok(http::Response::from(response).map(|it| HttpResponseBody::new(it.map_err(classified))))
    }
}

fn pieces_of(bytes: Bytes) -> impl futures::Stream<Item = Result<Bytes, HttpError>> {
    let starts = (0..bytes.len()).step_by(PIECE_BYTES);
    stream::iter(starts.map(move |at| Ok(bytes.slice(at..bytes.len().min(at + PIECE_BYTES)))))
}

/// Converts a `reqwest` error and gives it a kind, from which `object_store` decides whether to
/// retry the request.
fn classified(error: reqwest::Error) -> HttpError {
    let kind = match &error {
        error if error.is_connect() => HttpErrorKind::Connect,
        error if error.is_timeout() => HttpErrorKind::Timeout,
        error if error.is_redirect() || error.is_builder() => HttpErrorKind::Unknown,
        _ => HttpErrorKind::Interrupted,
    };
    HttpError::new(kind, error.without_url())
}

fn stalled() -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, std::io::Error::from(std::io::ErrorKind::TimedOut))
}
