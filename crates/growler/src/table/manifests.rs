//! Fetching a table's manifests and manifest lists.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler_format::manifest::{ManifestEntry, ManifestFile, ManifestReader, read_manifest_list};
use growler_format::{Error, Result, Snapshot, TableMetadata};
use tokio::sync::Semaphore;

use super::Table;
use crate::failure::Blame;

/// Enough requests at once to hide a remote store's latency.
const REMOTE_MANIFESTS_AT_ONCE: usize = 128;
/// The most bytes of manifests that wait to be decoded.
const BYTES_AT_ONCE: u32 = 48 << 20;

impl Table {
    /// The manifests of one of the table's snapshots.
    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        Ok(self.manifest_list(&self.metadata(), snapshot).await?.0)
    }

    /// The manifests of `snapshot`, and the bytes that were read to find them.
    pub(crate) async fn manifest_list(
        &self,
        metadata: &Arc<TableMetadata>,
        snapshot: &Snapshot,
    ) -> Result<(Vec<ManifestFile>, u64)> {
        let limits = self.limits();
        if snapshot.key_id.is_some() {
            return Err(Error::unsupported(
                "the snapshot is encrypted, and encryption is not supported",
            ));
        }
        if let Some(list) = &snapshot.manifest_list {
            let bytes = self.storage().read(list).await?;
            let length = bytes.len() as u64;
            let manifests =
                self.runtime().compute(move || read_manifest_list(&bytes, &limits)).await;
            return Ok((manifests.map_err(|error| error.in_file(list))?, length));
        }
        let id = snapshot.snapshot_id;
        let paths = snapshot
            .manifests
            .clone()
            .ok_or_else(|| Error::corrupt(format!("snapshot {id} has no manifest list")))?;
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

    /// The entries of each of `manifests`, in their order.
    pub(crate) fn manifest_entries(
        &self,
        metadata: &Arc<TableMetadata>,
        manifests: Vec<ManifestFile>,
    ) -> BoxStream<'static, Result<Vec<ManifestEntry>>> {
        let (metadata, limits) = (metadata.clone(), self.limits());
        self.decode_manifests(manifests, move |manifest, bytes| {
            ManifestReader::new(&metadata, &limits).entries(manifest, &bytes)
        })
    }

    /// Fetches `manifests` and runs `decode` on each, on all cores. The results keep their order.
    pub(crate) fn decode_manifests<T: Send + 'static>(
        &self,
        manifests: Vec<ManifestFile>,
        decode: impl Fn(&ManifestFile, Bytes) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        // A local read has no latency to hide.
        let is_local = manifests.first().is_some_and(|first| self.storage().is_local(&first.path));
        let at_once =
            if is_local { 3 * self.runtime().threads() } else { REMOTE_MANIFESTS_AT_ONCE };
        let shared = Arc::new((self.clone(), decode, Semaphore::new(BYTES_AT_ONCE as usize)));
        let decoded = stream::iter(manifests).map(move |manifest| {
            let shared = shared.clone();
            async move {
                let (table, _, room) = &*shared;
                let (decoding, path) = (shared.clone(), table.storage().local_path(&manifest.path));
                let decode = move |manifest: &ManifestFile, bytes| (decoding.1)(manifest, bytes);
                // Handing a local file from thread to thread takes longer than reading it. If the
                // read fails, the store says why.
                let (manifest, decode) = match path {
                    None => (manifest, decode),
                    Some(path) => {
                        let reading = table.runtime().compute(move || match std::fs::read(path) {
                            Ok(bytes) => decode(&manifest, bytes.into()).map(Ok),
                            Err(_) => Ok(Err((manifest, decode))),
                        });
                        match reading.await? {
                            Ok(decoded) => return Ok(decoded),
                            Err(unread) => unread,
                        }
                    }
                };
                let _room = room
                    .acquire_many(manifest.length.clamp(0, (BYTES_AT_ONCE / 4).into()) as u32)
                    .await
                    .or_invalid()?;
                let bytes = table.storage().read(&manifest.path).await?;
                table.runtime().compute(move || decode(&manifest, bytes)).await
            }
        });
        decoded.buffered(at_once).boxed()
    }
}
