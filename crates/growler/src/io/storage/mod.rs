//! Reading and writing files by the locations that tables store.

#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod cloud;
mod errors;
mod listing;
mod location;
mod new_files;
mod unfinished;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use growler_format::{Error, ErrorKind, Result};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};

#[cfg(feature = "rest")]
pub(crate) use cloud::{Grant, Lease, Vendor, s3::signer as aws_signer};
pub(crate) use errors::describe;
pub(crate) use listing::Listed;
pub(crate) use location::{Location, absolute, is_in};
pub(crate) use new_files::NewFiles;
pub(crate) use upload::{PART_BYTES, Upload};

use crate::io::failure::Blame;
use crate::io::properties::Properties;
use crate::io::runtime::Runtime;

/// What a store gives to tell a file from an earlier one of the same name, if it gives anything.
pub(crate) type Tag = Option<String>;

/// The stores that one table's files are in. Its errors name the file.
#[derive(Clone)]
pub(crate) struct Storage {
    local: Arc<dyn ObjectStore>,
    /// The caller's stores, each with the URL of its root.
    supplied: Arc<[(String, Arc<dyn ObjectStore>)]>,
    #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
    cloud: Arc<cloud::Cloud>,
    displacement: Option<Arc<Displacement>>,
    /// False once the caller or a catalog has set `s3.delete-enabled=false`.
    may_delete_in_s3: bool,
}

// A store's own `Debug` can show its keys.
impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

/// The table was found in a folder other than the one that its metadata names.
#[derive(Debug)]
pub(crate) struct Displacement {
    pub(crate) recorded: String,
    pub(crate) actual: String,
    /// Whether the caller said that its files moved with it.
    pub(crate) follow: bool,
}

impl Storage {
    pub(crate) fn new(supplied: &[(String, Arc<dyn ObjectStore>)]) -> Self {
        Self {
            local: Arc::new(LocalFileSystem::new().with_fsync(true)),
            supplied: supplied.into(),
            #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
            cloud: Arc::default(),
            displacement: None,
            may_delete_in_s3: true,
        }
    }

    /// Adds a catalog's leases, whose credentials come before those in `properties`.
    #[cfg(feature = "rest")]
    pub(crate) fn with_leases(self, properties: Properties, leases: Vec<Arc<Lease>>) -> Self {
        let restricted = self.restricted_by(&properties);
        Self { cloud: Arc::new(cloud::Cloud::new(properties).with_leases(leases)), ..restricted }
    }

    /// Stops deleting in S3 if `properties` say so. No later setting allows it again.
    pub(crate) fn restricted_by(self, properties: &Properties) -> Self {
        // As in Java, any other value than `true` counts as false.
        let setting = properties.get("s3.delete-enabled");
        let is_allowed = setting.is_none_or(|value| value.trim().eq_ignore_ascii_case("true"));
        Self { may_delete_in_s3: self.may_delete_in_s3 && is_allowed, ..self }
    }

    /// Whether the settings allow deleting the file at `location`.
    pub(crate) fn may_delete(&self, location: &str) -> bool {
        self.may_delete_in_s3 || !matches!(Location::parse(location).remote, Some(("s3", _)))
    }

    pub(crate) fn displaced(self, displacement: Displacement) -> Self {
        Self { displacement: Some(Arc::new(displacement)), ..self }
    }

    /// Whether a request for `location` that has failed is certain not to take effect later.
    pub(crate) fn is_local(&self, location: &str) -> bool {
        let location = Location::parse(location);
        location.remote.is_none() && self.supplied_for(&location).is_none()
    }

    /// The file's path, if it can be read with no store in between.
    fn local_path(&self, location: &str) -> Option<std::path::PathBuf> {
        let is_plain = self.is_local(location) && self.displacement.is_none();
        is_plain.then(|| Location::parse(location).local_path().ok())?
    }

    /// Whether `location` is in a store of unknown make that speaks S3's protocol.
    #[cfg(feature = "s3")]
    pub(crate) fn may_ignore_conditions(&self, location: &str) -> bool {
        let location = Location::parse(location);
        matches!(location.remote, Some(("s3", _)))
            && self.supplied_for(&location).is_none()
            && self.cloud.has_own_s3_endpoint()
    }

    #[cfg(not(feature = "s3"))]
    pub(crate) fn may_ignore_conditions(&self, _: &str) -> bool {
        false
    }

    /// Reads a file and runs `decode` on it, on the thread pool.
    pub(crate) async fn read_and_decode<T: Send + 'static>(
        &self,
        location: &str,
        runtime: &Runtime,
        decode: impl FnOnce(Bytes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Handing a local file from thread to thread takes longer than reading it.
        let Some(path) = self.local_path(location) else {
            let bytes = self.read(location).await?;
            return runtime.compute(move || decode(bytes)).await.map_err(|it| it.in_file(location));
        };
        tracing::trace!(location, "storage request");
        let reading = runtime.compute(move || match std::fs::read(path) {
            Ok(bytes) => decode(bytes.into()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(Error::new(ErrorKind::NotFound, errors::NO_FILE))
            }
            Err(error) => Err(error.into()),
        });
        reading.await.map_err(|error| error.in_file(location))
    }

    pub(crate) async fn read(&self, location: &str) -> Result<Bytes> {
        Ok(self.read_tagged(location).await?.0)
    }

    pub(crate) async fn read_tagged(&self, location: &str) -> Result<(Bytes, Tag)> {
        self.request(location, async |store, path| {
            let file = store.get(&path).await?;
            let tag = file.meta.e_tag.clone();
            Ok((file.bytes().await?, tag))
        })
        .await
    }

    /// Merges ranges that lie close together into one request.
    pub(crate) async fn read_ranges(
        &self,
        location: &str,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let parts = self
            .request(location, async |store, path| store.get_ranges(&path, ranges).await)
            .await?;
        if parts
            .iter()
            .zip(ranges)
            .any(|(part, range)| part.len() as u64 != range.end - range.start)
        {
            return Err(
                Error::corrupt("the file is shorter than its metadata says").in_file(location)
            );
        }
        Ok(parts)
    }

    /// `None` if there is no such file.
    pub(crate) async fn stat(&self, location: &str) -> Result<Option<ObjectMeta>> {
        if_found(self.request(location, async |store, path| store.head(&path).await).await)
    }

    /// The names of the files directly in `folder`.
    pub(crate) async fn list_names(&self, folder: &str) -> Result<Vec<String>> {
        if self.is_local(folder) {
            // The store would look up each file's size and times, which takes ten times as long.
            let names =
                std::fs::read_dir(Location::parse(folder).local_path()?).and_then(|entries| {
                    entries
                        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                        .collect()
                });
            return Ok(if_found(names.map_err(|error| Error::from(error).in_file(folder)))?
                .unwrap_or_default());
        }
        let listing = self
            .request(folder, async |store, path| store.list_with_delimiter(Some(&path)).await)
            .await?;
        Ok(listing
            .objects
            .iter()
            .filter_map(|file| file.location.filename().map(str::to_owned))
            .collect())
    }

    /// Replaces the file atomically.
    pub(crate) async fn write(&self, location: &str, bytes: impl Into<PutPayload>) -> Result<()> {
        let payload = bytes.into();
        self.request(location, async |store, path| store.put(&path, payload).await.map(drop)).await
    }

    /// Fails with [`ErrorKind::AlreadyExists`] if there is such a file.
    pub(crate) async fn create(&self, location: &str, bytes: Bytes) -> Result<Tag> {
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
        if let Some(path) = self.unfinished_path(location) {
            let removed = std::fs::remove_file(path);
            return if_found(removed.map_err(|it| Error::from(it).in_file(location))).map(drop);
        }
        if_found(self.request(location, async |store, path| store.delete(&path).await).await)
            .map(drop)
    }

    async fn request<T, F>(
        &self,
        location: &str,
        send: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let moved = self.displacement.as_deref().and_then(|displacement| {
            let relative =
                Location::parse(location).within(&Location::parse(&displacement.recorded))?;
            Some((displacement, relative))
        });
        let followed = moved
            .filter(|(it, _)| it.follow)
            .map(|(it, relative)| format!("{}/{relative}", it.actual));
        let location = followed.as_deref().unwrap_or(location);
        let result = match self.locate(location) {
            Ok((store, path)) => send(store, path).await.map_err(describe),
            Err(error) => Err(error),
        };
        #[cfg(feature = "rest")]
        let result = result.map_err(|error| self.cloud.explain_denial(error));
        tracing::trace!(location, failure = ?result.as_ref().err().map(Error::kind), "storage request");
        result.map_err(|error| {
            match moved {
                Some((it, _)) if !it.follow => Error::new(
                    error.kind(),
                    format!(
                        "{}; the table was written at {} and is now at {}, so if its files moved with it, \
                         open it with `--moved` or `Options::moved`",
                        error.message(),
                        it.recorded,
                        it.actual
                    ),
                ),
                _ => error,
            }
            .in_file(location)
        })
    }

    /// `Path::parse` takes a key as it is, where `Path::from` would escape `%` a second time.
    fn locate(&self, text: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let location = Location::parse(text);
        let (store, key) = match (self.supplied_for(&location), location.remote) {
            (Some((store, key)), _) => (store.clone(), Path::parse(key)),
            (None, Some((scheme, bucket))) => {
                (self.cloud_client(scheme, bucket, location.path)?, Path::parse(location.path))
            }
            (None, None) => {
                (self.local.clone(), Path::parse(location.local_path()?.to_string_lossy()))
            }
        };
        Ok((store, key.or_invalid()?))
    }

    /// The caller's store that holds `location`, and its key there.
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

#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
impl Storage {
    /// Says how cloud stores are reached.
    pub(crate) fn with_settings(self, properties: Properties) -> Self {
        let restricted = self.restricted_by(&properties);
        Self { cloud: Arc::new(cloud::Cloud::new(properties)), ..restricted }
    }

    fn cloud_client(&self, scheme: &str, bucket: &str, path: &str) -> Result<Arc<dyn ObjectStore>> {
        self.cloud.client(scheme, bucket, path)
    }
}

#[cfg(not(any(feature = "s3", feature = "gcs", feature = "azure")))]
impl Storage {
    pub(crate) fn with_settings(self, properties: Properties) -> Self {
        self.restricted_by(&properties)
    }

    fn cloud_client(&self, scheme: &str, bucket: &str, _: &str) -> Result<Arc<dyn ObjectStore>> {
        Err(errors::no_store(scheme, bucket))
    }
}

/// Turns [`ErrorKind::NotFound`] into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
