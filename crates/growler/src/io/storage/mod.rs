//! Reading and writing a table's files, given their paths or URLs as the metadata records them.

#[cfg(feature = "cloud")]
mod cloud;
#[cfg(not(feature = "cloud"))]
#[path = "no_cloud.rs"]
mod cloud;
mod errors;
mod listing;
mod local_file;
mod location;
mod new_files;
mod ranges;
mod unfinished;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use growler_format::{Error, ErrorKind, Remedy, Result};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use tokio::sync::Semaphore;

use cloud::Cloud;
#[cfg(any(feature = "rest", feature = "glue"))]
pub(crate) use cloud::aws;
#[cfg(feature = "glue")]
pub(crate) use cloud::is_http;
#[cfg(feature = "rest")]
pub(crate) use cloud::{Grant, Lease, RemoteSigner, Vendor};
pub(crate) use errors::describe;
pub(crate) use listing::{ListedFile, stamp_of};
pub(crate) use local_file::LocalFile;
pub(crate) use location::{
    Location, absolute, canonical, file_name, is_in, is_same_folder, path_within,
};
pub(crate) use new_files::NewFiles;
pub(crate) use upload::PART_BYTES;
pub use upload::Upload;

use crate::io::background;
use crate::io::connection::ConnectionOptions;
use crate::io::failure::WithKind;
use crate::io::runtime::Runtime;

const READS_AT_ONCE: usize = 256;

/// A file's entity tag, if the store gives one. It distinguishes the file from an earlier one of
/// the same name.
pub(crate) type ETag = Option<String>;

/// The cloud clients that the tables of one catalog share, by bucket and options.
pub(crate) type SharedClients = quick_cache::sync::Cache<ClientKey, Arc<dyn ObjectStore>>;

/// Everything that a cloud client is built from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ClientKey {
    bucket_url: String,
    options: ConnectionOptions,
    /// The part of `options` that a catalog sent with the table.
    granted: Option<ConnectionOptions>,
}

/// Access to the local disk and the object stores that hold one table's files. Every error that it
/// returns names the file concerned.
#[derive(Clone)]
pub(crate) struct Storage {
    local: Arc<dyn ObjectStore>,
    /// The object stores that the caller supplied, each with the URL of its root.
    supplied: Arc<[(String, Arc<dyn ObjectStore>)]>,
    cloud: Arc<Cloud>,
    moved_table: Option<Arc<MovedTable>>,
    /// False once the caller or a catalog has set `s3.delete-enabled=false`.
    may_delete_in_s3: bool,
    /// Limits the remote reads under way, each of which takes a socket.
    reads: Arc<Semaphore>,
}

// Not derived, because a store's own `Debug` output can include its secret keys.
impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

/// A table that was found in a folder other than the one that its metadata records.
#[derive(Debug)]
pub(crate) struct MovedTable {
    pub(crate) recorded: String,
    pub(crate) actual: String,
    /// Whether the caller said that the table's files moved with it.
    pub(crate) files_moved: bool,
}

impl Storage {
    /// Creates a table's storage. Storages that are given the same `shared` cache reuse one
    /// another's cloud clients.
    pub(crate) fn new(
        supplied: &[(String, Arc<dyn ObjectStore>)],
        options: &ConnectionOptions,
        shared: Option<Arc<SharedClients>>,
    ) -> Self {
        let storage = Self {
            local: Arc::new(LocalFileSystem::new().with_fsync(true)),
            supplied: supplied.into(),
            cloud: Arc::new(Cloud::new(options, shared)),
            moved_table: None,
            may_delete_in_s3: true,
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
        };
        storage.restricted_by(options)
    }

    /// Replaces the options for cloud stores.
    pub(crate) fn with_options(self, options: &ConnectionOptions) -> Self {
        Self { cloud: Arc::new(self.cloud.with_options(options)), ..self.restricted_by(options) }
    }

    /// Like [`Self::with_options`], but also sets the catalog, if any, that signs requests to S3.
    #[cfg(feature = "rest")]
    pub(crate) fn with_signer(
        self,
        options: &ConnectionOptions,
        signer: Option<Arc<dyn RemoteSigner>>,
    ) -> Self {
        let cloud = self.cloud.with_options(options).with_signer(signer);
        Self { cloud: Arc::new(cloud), ..self.restricted_by(options) }
    }

    /// Adds credentials that a REST catalog vended. They take precedence over any in the options.
    #[cfg(feature = "rest")]
    pub(crate) async fn add_leases(&self, leases: Vec<Arc<Lease>>) {
        self.cloud.add_leases(leases).await;
    }

    /// Forbids deletes in S3 if `options` say so. No later call can allow deletes again.
    pub(crate) fn restricted_by(self, options: &ConnectionOptions) -> Self {
        // As in Java, any value other than `true` counts as false.
        let setting = options.get("s3.delete-enabled");
        let is_allowed = setting.is_none_or(|value| value.trim().eq_ignore_ascii_case("true"));
        Self { may_delete_in_s3: self.may_delete_in_s3 && is_allowed, ..self }
    }

    /// Whether the options allow deleting the file at `location`.
    pub(crate) fn may_delete(&self, location: &str) -> bool {
        self.may_delete_in_s3 || !matches!(Location::parse(location).remote, Some(("s3", _)))
    }

    fn has_moved_files(&self) -> bool {
        self.moved_table.as_ref().is_some_and(|table| table.files_moved)
    }

    pub(crate) fn for_moved_table(self, moved_table: MovedTable) -> Self {
        Self { moved_table: Some(Arc::new(moved_table)), ..self }
    }

    /// Whether `location` is on a local disk, where a failed request cannot take effect later.
    pub(crate) fn is_local(&self, location: &str) -> bool {
        let location = Location::parse(location);
        location.remote.is_none() && self.supplied_for(&location).is_none()
    }

    /// Fails if no store can serve the URL `location`. The error leaves the URL out, since it may
    /// hold a password or a token.
    pub(crate) fn check_served(&self, location: &str) -> Result<()> {
        absolute(location)?;
        match Location::parse(location).remote {
            Some((scheme, bucket))
                if errors::feature_for(scheme).is_none() && !self.is_supplied(location) =>
            {
                Err(errors::no_store(scheme, bucket))
            }
            _ => Ok(()),
        }
    }

    /// Returns the file's path if it can be read straight from disk, bypassing `object_store`.
    fn local_path(&self, location: &str) -> Option<std::path::PathBuf> {
        let is_plain = self.is_local(location) && self.moved_table.is_none();
        is_plain.then(|| Location::parse(location).local_path().ok())?
    }

    /// Whether `location` is in an S3-compatible store other than Amazon's. Such a store may ignore
    /// the condition of a conditional put.
    pub(crate) async fn may_ignore_conditions(&self, location: &str) -> bool {
        let location = Location::parse(location);
        matches!(location.remote, Some(("s3", _)))
            && self.supplied_for(&location).is_none()
            && self.cloud.has_own_s3_endpoint().await
    }

    /// Reads a file and runs `decode` on it, on the thread pool.
    pub(crate) async fn read_and_decode<T: Send + 'static>(
        &self,
        location: &str,
        runtime: &Runtime,
        decode: impl FnOnce(Bytes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Fetch a remote file first, and decode it afterwards. A local file is instead read on the
        // thread that decodes it, since passing bytes between threads takes longer than reading.
        let Some(path) = self.local_path(location) else {
            let bytes = self.read(location).await?;
            return runtime.compute(move || decode(bytes)).await.map_err(|it| it.in_file(location));
        };
        tracing::trace!(location, "storage request");
        let reading = runtime
            .compute(move || decode(std::fs::read(path).map_err(errors::describe_local)?.into()));
        reading.await.map_err(|error| error.in_file(location))
    }

    pub(crate) async fn read(&self, location: &str) -> Result<Bytes> {
        self.read_tagged(location).await.map(|(bytes, _)| bytes)
    }

    pub(crate) async fn read_tagged(&self, location: &str) -> Result<(Bytes, ETag)> {
        self.read_request(location, |store, path| async move {
            let file = store.get(&path).await?;
            let tag = file.meta.e_tag.clone();
            Ok((file.bytes().await?, tag))
        })
        .await
    }

    /// Reads parts of a file. Ranges that lie close together take one request.
    pub(crate) async fn read_ranges(
        &self,
        location: &str,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let wanted = ranges.to_vec();
        let get = |store: Arc<dyn ObjectStore>, path| async move {
            store.get_ranges(&path, &wanted).await
        };
        let parts = self.read_request(location, get).await?;
        let is_whole =
            |(part, range): (&Bytes, &Range<u64>)| part.len() as u64 == range.end - range.start;
        if !parts.iter().zip(ranges).all(is_whole) {
            return Err(ranges::too_short().in_file(location));
        }
        Ok(parts)
    }

    /// Returns a file's size, time and ETag, or none if it does not exist.
    pub(crate) async fn stat(&self, location: &str) -> Result<Option<ObjectMeta>> {
        // Opening a table probes for several versions that do not exist. On a local disk, asking at
        // once is far quicker than handing each probe to a thread.
        if self.local_path(location).is_some_and(|path| matches!(path.try_exists(), Ok(false))) {
            return Ok(None);
        }
        if_found(self.request(location, async |store, path| store.head(&path).await).await)
    }

    /// Replaces the file atomically.
    pub(crate) async fn write(&self, location: &str, bytes: impl Into<PutPayload>) -> Result<()> {
        let payload = bytes.into();
        self.request(location, async |store, path| store.put(&path, payload).await.map(drop)).await
    }

    /// Writes a new file, or fails with [`ErrorKind::AlreadyExists`].
    pub(crate) async fn create(&self, location: &str, bytes: Bytes) -> Result<ETag> {
        let options = PutMode::Create.into();
        self.request(location, async |store, path| {
            Ok(store.put_opts(&path, bytes.into(), options).await?.e_tag)
        })
        .await
    }

    pub(crate) async fn delete(&self, location: &str) -> Result<()> {
        if !self.may_delete(location) {
            let message = "s3.delete-enabled=false forbids deleting it";
            return Err(Error::new(ErrorKind::AccessDenied, message).in_file(location));
        }
        let deleted = match self.unfinished_path(location) {
            Some(path) => {
                std::fs::remove_file(path).map_err(|it| Error::from(it).in_file(location))
            }
            None => self.request(location, async |store, path| store.delete(&path).await).await,
        };
        if_found(deleted).map(drop)
    }

    /// Sends a request that reads a file. A remote request runs in a task of its own, so that it
    /// advances even while nobody polls it.
    ///
    /// That prevents a deadlock. A stream starts reads ahead of time, but is not polled while its
    /// consumer is busy. A stalled read could hold something that the consumer's own requests need,
    /// such as the lock for renewing credentials, or a slot under a store's concurrency limit.
    async fn read_request<T: Send + 'static, F>(
        &self,
        location: &str,
        send: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send,
    {
        if self.is_local(location) {
            return self.request(location, send).await;
        }
        let storage = self.clone();
        let location = location.to_owned();
        let reading = async move {
            let _turn = storage.reads.acquire().await.or_invalid()?;
            storage.request(&location, send).await
        };
        background::start(reading).await
    }

    async fn request<T, F>(
        &self,
        location: &str,
        send: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let table = self.moved_table.as_deref();
        let moved = table.and_then(|table| Some((table, path_within(location, &table.recorded)?)));
        let new_location = moved
            .filter(|(table, _)| table.files_moved)
            .map(|(table, relative)| format!("{}/{relative}", table.actual));
        let location = new_location.as_deref().unwrap_or(location);
        let result = match self.locate(location).await {
            Ok((store, path)) => send(store, path).await.map_err(describe),
            Err(error) => Err(error),
        };
        tracing::trace!(location, failure = ?result.as_ref().err().map(Error::kind), "storage request");
        result.map_err(|error| match moved {
            Some((MovedTable { recorded, actual, files_moved: false }, _)) => {
                let cause = error.message();
                let message =
                    format!("{cause}; the table was written at {recorded} and is now at {actual}");
                Error::new(error.kind(), message).with_remedy(Remedy::OpenAsMoved).in_file(location)
            }
            _ => error.in_file(location),
        })
    }

    /// Finds the store that holds a file, and the file's key there.
    async fn locate(&self, text: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let location = Location::parse(text);
        // `Path::parse` takes a key as it is, where `Path::from` would escape `%` a second time.
        let (store, key) = match (self.supplied_for(&location), location.remote) {
            (Some((store, key)), _) => (store.clone(), Path::parse(key)),
            (None, Some((scheme, bucket))) => {
                return self.cloud.locate(scheme, bucket, location.path).await;
            }
            (None, None) => {
                (self.local.clone(), Path::parse(location.local_path()?.to_string_lossy()))
            }
        };
        Ok((store, key.or_invalid()?))
    }

    /// Finds the caller-supplied store that holds `location`, and the file's key in that store.
    fn supplied_for<'a>(
        &self,
        location: &Location<'a>,
    ) -> Option<(&Arc<dyn ObjectStore>, &'a str)> {
        self.supplied.iter().find_map(|(root, store)| {
            let root = Location::parse(root);
            Some((store, location.within(&root).or((*location == root).then_some(""))?))
        })
    }
}

/// Turns [`ErrorKind::NotFound`] into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
