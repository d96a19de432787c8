//! Public access to the stores and the thread pool that tables use, for files that belong to no
//! table.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use growler_format::{Error, ErrorKind, Result};

use super::Context;
use super::failure::catch_panic;
use super::storage::{Location, Upload, canonical, stamp_of};

/// Reads and writes files by path or URL, with the stores, credentials and threads that a table
/// would use. [`Options::file_io`](crate::Options::file_io) makes one, and clones are cheap.
///
/// Most programs want the crate `growler-files`, which is built on this.
#[derive(Clone, Debug)]
pub struct FileIo(pub(crate) Context);

/// One version of a file in a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredFile {
    /// The file's path or URL.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was written, in milliseconds since 1970.
    pub modified_ms: i64,
    /// Text that changes when the file is written again.
    pub stamp: String,
}

impl FileIo {
    /// Returns the path of a location on the local disk, which may be a `file:` URL. Returns `None`
    /// for a location in a store. Fails for a URL that no store serves, or that holds a password.
    /// The error leaves the URL out.
    pub fn local_path<'a>(&self, location: &'a Path) -> Result<Option<&'a Path>> {
        let Some(text) = location.to_str() else { return Ok(Some(location)) };
        match self.0.storage().is_local(text) {
            true if text.starts_with("file:") => Ok(Some(Path::new(Location::parse(text).path))),
            true => Ok(Some(location)),
            false => self.0.storage().check_served(text).map(|()| None),
        }
    }

    /// Returns the one spelling that all names of a file share: `s3://` for `s3a://`, for example,
    /// and a path without symbolic links.
    pub fn canonical(&self, location: &str) -> Result<String> {
        canonical(location)
    }

    /// Describes the file at `location`, or returns `None` if there is none.
    pub async fn stat(&self, location: &str) -> Result<Option<StoredFile>> {
        let storage = self.0.storage();
        Ok(storage.stat(location).await?.map(|file| StoredFile {
            location: location.to_owned(),
            size: file.size,
            modified_ms: file.last_modified.timestamp_millis(),
            stamp: unquoted(&stamp_of(&file, storage.is_local(location))),
        }))
    }

    /// Lists the files at any depth of `folder`, in no order. A missing folder counts as empty.
    pub async fn list(&self, folder: &str) -> Result<BoxStream<'static, Result<StoredFile>>> {
        let files = self.0.storage().list(folder).await?;
        let folder = folder.trim_end_matches('/').to_owned();
        let files = files.map_ok(move |file| StoredFile {
            location: format!("{folder}/{}", file.path),
            size: file.size,
            modified_ms: file.modified_ms,
            stamp: unquoted(&file.stamp),
        });
        Ok(files.boxed())
    }

    /// Reads part of a file in one request. Fails if the file has changed since `file` described
    /// it, so that parts of two versions are never mixed.
    pub async fn read(&self, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
        let storage = self.0.storage();
        let (bytes, found) = storage.read_range(&file.location, range).await?;
        if unquoted(&stamp_of(&found, storage.is_local(&file.location))) != file.stamp {
            let error = Error::new(ErrorKind::Io, "it changed while it was being read");
            return Err(error.in_file(&file.location));
        }
        Ok(bytes)
    }

    /// Starts to write a file of any size.
    pub fn upload(&self, location: impl Into<String>) -> Upload {
        Upload::new(self.0.storage().clone(), location.into())
    }

    /// Deletes a file. It is not an error if there is none.
    pub async fn delete(&self, location: &str) -> Result<()> {
        self.0.storage().delete(location).await
    }

    /// The number of threads that run the work given to [`FileIo::compute`].
    pub fn threads(&self) -> usize {
        self.0.runtime().threads()
    }

    /// Queues `work` on the thread pool at once. `work` must not wait for other work. A panic
    /// becomes an error of kind [`ErrorKind::Internal`].
    pub fn compute<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        self.0.runtime().compute(work)
    }

    /// Like [`FileIo::compute`], but for work that may block. It runs on one of Tokio's blocking
    /// threads.
    pub fn run_blocking<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let running = tokio::task::spawn_blocking(|| catch_panic(work).flatten());
        async { running.await.map_err(|error| Error::new(ErrorKind::Internal, error))? }
    }
}

/// Drops the quotes of an ETag, which Azure sends in some replies and not in others.
fn unquoted(stamp: &str) -> String {
    stamp.replace('"', "")
}
