//! Tracking files that are written but not yet committed, so that a failure leaves no orphan files.

use std::sync::{Mutex, PoisonError};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use growler_format::Result;
use object_store::PutPayload;

use super::Storage;

/// Tracks new files so that they can be removed if their commit never happens. Dropping a
/// `NewFiles` removes its files too, which cleans up after a cancelled write.
#[derive(Debug)]
pub(crate) struct NewFiles {
    storage: Storage,
    locations: Mutex<Vec<String>>,
}

impl NewFiles {
    pub(crate) fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), locations: Mutex::default() }
    }

    /// Starts tracking files. Call it before writing them, since a write that reports a failure may
    /// still have created its file.
    pub(crate) fn add(&self, locations: impl IntoIterator<Item = String>) {
        self.locations.lock().unwrap_or_else(PoisonError::into_inner).extend(locations);
    }

    /// Writes a file, and tracks it.
    pub(crate) async fn write(&self, location: &str, bytes: impl Into<PutPayload>) -> Result<()> {
        self.add([location.to_owned()]);
        let storage = self.storage.clone();
        let file = location.to_owned();
        let payload = bytes.into();
        let request = async move { storage.write(&file, payload).await };
        FinalRequest::new(&self.storage, location, request).wait().await
    }

    /// Stops tracking the files, so that they are not removed, and returns their locations.
    pub(crate) fn release(&self) -> Vec<String> {
        std::mem::take(&mut self.locations.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Removes the files, and ignores failures: a file that stays is only an orphan.
    pub(crate) async fn remove(&self) {
        remove(self.storage.clone(), self.release()).await;
    }
}

async fn remove(storage: Storage, locations: Vec<String>) {
    let deletions = futures::stream::iter(locations).for_each_concurrent(16, |location| {
        let storage = &storage;
        async move { drop(storage.delete(&location).await) }
    });
    deletions.await;
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let locations = self.release();
        if !locations.is_empty() {
            crate::io::background::spawn(remove(self.storage.clone(), locations));
        }
    }
}

/// The storage request that makes a new file appear: a put, or the completion of an upload.
///
/// A request that has been sent can succeed even if its future is dropped, so the file could appear
/// after the clean-up. To leave no orphan, dropping an unfinished `FinalRequest` starts a
/// background task, which waits for the request and then removes the file.
pub(super) struct FinalRequest {
    storage: Storage,
    location: String,
    request: Option<BoxFuture<'static, Result<()>>>,
}

impl FinalRequest {
    pub(super) fn new(
        storage: &Storage,
        location: &str,
        request: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Self {
        let request = Some(request.boxed());
        Self { storage: storage.clone(), location: location.to_owned(), request }
    }

    pub(super) async fn wait(mut self) -> Result<()> {
        let Some(request) = &mut self.request else { return Ok(()) };
        let result = request.await;
        self.request = None;
        result
    }
}

impl Drop for FinalRequest {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            let removal = remove(self.storage.clone(), vec![self.location.clone()]);
            crate::io::background::spawn(request.then(|_| removal));
        }
    }
}
