//! A store in memory that records its requests, and fails or delays chosen ones.

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Verb {
    Get,
    Head,
    Put,
    List,
    Delete,
}

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The request fails, and has no effect.
    FailBefore,
    /// The store does not allow the request.
    Denied,
    /// The request lands, but its reply is lost.
    FailAfter,
    /// The request lands and is sent again, and the caller gets the second reply.
    AlreadyExistsAfter,
    WaitBefore(Arc<Gate>),
    WaitAfter(Arc<Gate>),
}

/// Holds one request until the test lets it go on.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    reached: Notify,
    opened: Notify,
}

impl Gate {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }

    pub(crate) async fn reached(&self) {
        self.reached.notified().await;
    }

    pub(crate) fn open(&self) {
        self.opened.notify_one();
    }

    pub(crate) async fn pass(&self) {
        self.reached.notify_one();
        self.opened.notified().await;
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TestStore {
    /// The files, for what a test does unseen.
    pub(super) inner: Arc<InMemory>,
    requests: Arc<Mutex<Vec<(Verb, String)>>>,
    faults: Arc<Mutex<Vec<(Verb, String, Fault)>>>,
}

impl TestStore {
    /// Applies `fault` to the next such request whose path contains `pattern`.
    pub(crate) fn inject(&self, verb: Verb, pattern: &str, fault: Fault) {
        self.faults.lock().unwrap().push((verb, pattern.to_owned(), fault));
    }

    /// The requests since the last call.
    pub(crate) fn take_requests(&self) -> Vec<(Verb, String)> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// How many requests of each kind there were since the last call.
    pub(crate) fn take_counts(&self) -> Vec<(Verb, usize)> {
        let mut requests = self.take_requests();
        requests.sort();
        requests.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.len())).collect()
    }

    async fn send<T>(
        &self,
        verb: Verb,
        path: &Path,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let path = path.to_string();
        self.requests.lock().unwrap().push((verb, path.clone()));
        let fault = {
            let mut faults = self.faults.lock().unwrap();
            let due = faults.iter().position(|it| it.0 == verb && path.contains(&it.1));
            due.map(|index| faults.remove(index).2)
        };
        let failure = || Error::Generic { store: "test", source: "injected failure".into() };
        match fault {
            None => request.await,
            Some(Fault::FailBefore) => Err(failure()),
            Some(Fault::Denied) => Err(Error::PermissionDenied { path, source: "denied".into() }),
            Some(Fault::FailAfter) => request.await.and(Err(failure())),
            Some(Fault::AlreadyExistsAfter) => {
                request.await.and(Err(Error::AlreadyExists { path, source: "sent twice".into() }))
            }
            Some(Fault::WaitBefore(gate)) => {
                gate.pass().await;
                request.await
            }
            Some(Fault::WaitAfter(gate)) => {
                let reply = request.await;
                gate.pass().await;
                reply
            }
        }
    }
}

impl fmt::Display for TestStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TestStore")
    }
}

#[async_trait]
impl ObjectStore for TestStore {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.send(Verb::Put, path, self.inner.put_opts(path, bytes, how)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.send(Verb::Put, path, self.inner.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let verb = if options.head { Verb::Head } else { Verb::Get };
        self.send(verb, path, self.inner.get_opts(path, options)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let deleted = paths.and_then(move |path| {
            let store = store.clone();
            async move {
                store.send(Verb::Delete, &path, store.inner.delete(&path)).await?;
                Ok(path)
            }
        });
        deleted.boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = async move {
            store.send(Verb::List, &prefix, async { Ok(store.inner.list(Some(&prefix))) }).await
        };
        futures::stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let path = prefix.cloned().unwrap_or_default();
        self.send(Verb::List, &path, self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.send(Verb::Put, to, self.inner.copy_opts(from, to, options)).await
    }
}
