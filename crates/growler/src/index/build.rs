//! Building the plan index, a columnar copy of manifest entries that speeds up scan planning. This
//! module reads manifests and writes their entries to Parquet files called *parts*.

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::Result;
use growler_format::manifest::ManifestFile;

use super::envelope::PartName;
use super::rows::Rows;
use super::writer::{PAGE_ROWS, PartWriter};
use super::{PlanIndex, data_bytes};

/// Decoding a manifest takes about this many times its file size in memory.
const DECODED_RATIO: u64 = 8;
/// Enough requests at once to hide a remote store's latency.
const REMOTE_AT_ONCE: usize = 32;

/// The most memory that one part's decoded rows may take. The rest of `memory` is left for reading
/// manifests and for encoding the part.
pub(super) fn most_decoded_bytes(memory: usize) -> u64 {
    memory as u64 / 3
}

impl PlanIndex {
    /// Writes `manifests` as one part, or as several if one would outgrow `memory`. Calls `advance`
    /// after each manifest.
    pub(super) async fn write_parts(
        &self,
        manifests: &[ManifestFile],
        memory: usize,
        advance: &mut (dyn FnMut() + Send),
    ) -> Result<Vec<PartName>> {
        let runtime = self.context.runtime();
        let batches = batches(manifests);
        let largest = batches.iter().map(data_bytes).max().unwrap_or(0).max(1);
        let room = (memory as u64 / 8 / largest.saturating_mul(DECODED_RATIO)) as usize;
        let wanted = if self.is_local() { 2 * runtime.threads() } else { REMOTE_AT_ONCE };
        let decoded = stream::iter(batches).map(|batch| self.clone().decode(batch));
        let mut decoded = decoded.buffered(wanted.min(room).max(1)).boxed();

        let mut names = Vec::new();
        let mut writer = PartWriter::new(self.metadata.table_uuid());
        while let Some(rows) = decoded.try_next().await? {
            rows.manifests.iter().for_each(|_| advance());
            writer.add(rows);
            if writer.decoded_bytes() > most_decoded_bytes(memory) {
                names.push(self.store(writer).await?);
                writer = PartWriter::new(self.metadata.table_uuid());
            }
        }
        if !writer.is_empty() {
            names.push(self.store(writer).await?);
        }
        Ok(names)
    }

    async fn decode(self, manifests: Vec<ManifestFile>) -> Result<Rows> {
        let fetched = self.context.decode_manifests(manifests, |it, bytes| Ok((it.clone(), bytes)));
        let fetched: Vec<_> = fetched.try_collect().await?;
        let limits = self.context.limits();
        self.context.runtime().compute(move || Rows::of(&self.metadata, &limits, &fetched)).await
    }

    /// Writes a part in one request, so that no reader sees it half-written.
    async fn store(&self, writer: PartWriter) -> Result<PartName> {
        let (name, bytes) = writer.finish(self.context.runtime()).await?;
        self.context.storage().write(&self.location(&name), bytes).await?;
        Ok(name)
    }
}

/// Joins small manifests into batches with about as many entries as one Parquet page of a part.
/// Each batch allocates an array for every column, which would be wasteful for a manifest of a few
/// files.
fn batches(manifests: &[ManifestFile]) -> Vec<Vec<ManifestFile>> {
    const MOST_MANIFESTS: usize = 128;
    let mut batches: Vec<Vec<ManifestFile>> = Vec::new();
    let mut rows = 0_usize;
    for manifest in manifests {
        match batches.last_mut() {
            Some(last) if rows < PAGE_ROWS && last.len() < MOST_MANIFESTS => {
                last.push(manifest.clone());
            }
            _ => {
                batches.push(vec![manifest.clone()]);
                rows = 0;
            }
        }
        rows = rows.saturating_add(manifest.files.live().map_or(PAGE_ROWS, |live| live as usize));
    }
    batches
}
