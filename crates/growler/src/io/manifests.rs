//! Fetching a table's manifests and manifest lists.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler_format::manifest::{ManifestEntry, ManifestFile, ManifestList, ManifestReader};
use growler_format::properties::CHECK_SNAPSHOT_TOTALS;
use growler_format::{Error, Operation, Result, Snapshot, TableMetadata};
use tokio::sync::Semaphore;

use super::Context;
use crate::io::failure::WithKind;

/// Enough requests at once to hide a remote store's latency.
const REMOTE_MANIFESTS_AT_ONCE: usize = 128;
/// The most bytes of remote manifests that are being fetched or decoded at one time.
const BYTES_AT_ONCE: u32 = 48 << 20;

impl Context {
    /// Returns the manifests of `snapshot`, and the number of bytes that were read to find them.
    pub(crate) async fn manifest_list(
        &self,
        metadata: &Arc<TableMetadata>,
        snapshot: &Snapshot,
    ) -> Result<(Vec<ManifestFile>, u64)> {
        let limits = self.limits();
        if snapshot.key_id.is_some() {
            let message = "the snapshot is encrypted, and encryption is not supported";
            return Err(Error::unsupported(message));
        }
        if let Some(path) = &snapshot.manifest_list {
            let list = self.read_list(path).await?;
            if !list.is_counted {
                self.check_whole(metadata, snapshot, &list).await.map_err(|it| it.in_file(path))?;
            }
            return Ok((list.manifests, list.bytes));
        }
        let id = snapshot.snapshot_id;
        let missing = || Error::corrupt(format!("snapshot {id} has no manifest list"));
        let paths = snapshot.manifests.clone().ok_or_else(missing)?;
        let unread = paths.into_iter().map(|path| {
            let mut manifest = ManifestFile::default();
            manifest.path = path;
            manifest
        });
        let metadata = metadata.clone();
        let described = self.decode_manifests(unread.collect(), move |manifest, bytes| {
            ManifestReader::new(&metadata, &limits).describe(&manifest.path, id, &bytes)
        });
        let manifests: Vec<ManifestFile> = described.try_collect().await?;
        let length = manifests.iter().map(|manifest| manifest.length as u64).sum();
        Ok((manifests, length))
    }

    async fn read_list(&self, path: &str) -> Result<ManifestList> {
        let limits = self.limits();
        let decode = move |bytes: Bytes| ManifestList::read(&bytes, &limits);
        self.storage().read_and_decode(path, self.runtime(), decode).await
    }

    /// Fails if a manifest list was truncated at the end of an Avro block, which leaves a valid
    /// file.
    ///
    /// The only sign of such a truncation is a shortfall: the list counts fewer files than the
    /// totals in the snapshot's summary. But some writers get the totals wrong, and a snapshot
    /// inherits wrong totals from its parent. So a shortfall is ignored if the parent has one too.
    async fn check_whole(
        &self,
        metadata: &TableMetadata,
        snapshot: &Snapshot,
        list: &ManifestList,
    ) -> Result<()> {
        let Some(shortfall) = list.shortfall(snapshot) else { return Ok(()) };
        if !metadata.get(CHECK_SNAPSHOT_TOTALS)? {
            return Ok(());
        }
        let is_parent_whole = match snapshot.parent_snapshot_id {
            None => Some(true),
            Some(id) => self.agrees_with_totals(metadata, id).await,
        };
        let is_cut = match is_parent_whole {
            Some(false) => false,
            // The parent's totals are right, and writers get totals wrong only when they remove
            // files. So a shortfall in an append proves that the list was truncated.
            Some(true) if snapshot.operation() == Some(Operation::Append) => true,
            _ => list.may_have_had_more_blocks,
        };
        if !is_cut {
            return Ok(());
        }
        Err(Error::corrupt(format!(
            "the manifest list is cut short: {shortfall}; if it is the summary that is wrong, set \
             the table property {} to false",
            CHECK_SNAPSHOT_TOTALS.key
        )))
    }

    /// Whether a snapshot's manifest list agrees with its totals. Returns `None` if the snapshot
    /// has expired or its list cannot be read.
    async fn agrees_with_totals(&self, metadata: &TableMetadata, id: i64) -> Option<bool> {
        let snapshot = metadata.snapshot(id).ok()?;
        let list = self.read_list(snapshot.manifest_list.as_ref()?).await.ok()?;
        Some(list.shortfall(snapshot).is_none())
    }

    /// The entries of each of `manifests`, in their order.
    pub(crate) fn manifest_entries(
        &self,
        metadata: &Arc<TableMetadata>,
        manifests: Vec<ManifestFile>,
    ) -> BoxStream<'static, Result<Vec<ManifestEntry>>> {
        let metadata = metadata.clone();
        let limits = self.limits();
        self.decode_manifests(manifests, move |manifest, bytes| {
            ManifestReader::new(&metadata, &limits).entries(manifest, &bytes)
        })
    }

    /// Fetches `manifests` and runs `decode` on each, on the thread pool. The results are in the
    /// same order as `manifests`.
    pub(crate) fn decode_manifests<T: Send + 'static>(
        &self,
        manifests: Vec<ManifestFile>,
        decode: impl Fn(&ManifestFile, Bytes) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        // Local reads are quick and are decoded at once, so they need few requests in flight and no
        // byte budget.
        let is_local = manifests.first().is_some_and(|first| self.storage().is_local(&first.path));
        let at_once =
            if is_local { 3 * self.runtime().threads() } else { REMOTE_MANIFESTS_AT_ONCE };
        let context = self.clone();
        let decode = Arc::new(decode);
        let room = Arc::new(Semaphore::new(BYTES_AT_ONCE as usize));
        let decoded = stream::iter(manifests).map(move |manifest| {
            let context = context.clone();
            let decode = decode.clone();
            let room = room.clone();
            async move {
                let most = if is_local { 0 } else { BYTES_AT_ONCE / 4 };
                let bytes = manifest.length.clamp(0, most.into()) as u32;
                let _room = room.acquire_many(bytes).await.or_invalid()?;
                let path = manifest.path.clone();
                let decode = move |bytes| decode(&manifest, bytes);
                context.storage().read_and_decode(&path, context.runtime(), decode).await
            }
        });
        decoded.buffered(at_once).boxed()
    }
}
