//! What a compaction did.

use growler_format::Result;
use growler_format::manifest::ManifestContent;
use serde::Serialize;

use super::Compact;
use crate::commit::live_manifests;

/// What a compaction did. After a dry run, `after` and the added files are estimates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Compacted {
    /// The branch when the run began.
    pub before: FileTotals,
    /// The branch when the run ended, with what other writers added meanwhile.
    pub after: FileTotals,
    /// The data files that were read and replaced.
    pub rewritten_files: u64,
    /// The size of the replaced files.
    pub rewritten_bytes: u64,
    /// The data files that were written.
    pub added_files: u64,
    /// The size of the written files.
    pub added_bytes: u64,
    /// The delete files and deletion vectors that were dropped.
    pub removed_delete_files: u64,
    /// The manifests that were regrouped.
    pub rewritten_manifests: u64,
    /// The files worth rewriting that the byte limit left for a later run.
    pub remaining_files: u64,
    /// The groups that were done again, because another writer had changed their files.
    pub conflicts: u64,
    /// The snapshots that the run made, oldest first.
    pub snapshot_ids: Vec<i64>,
}

/// What one snapshot consists of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct FileTotals {
    /// Data files.
    pub data_files: u64,
    /// Delete files and deletion vectors.
    pub delete_files: u64,
    /// The size of the data files and delete files, unless the snapshot's summary lacks it.
    pub bytes: Option<u64>,
    /// Manifests that list a live file.
    pub manifests: u64,
}

impl FileTotals {
    /// Returns the totals of the branch's head, without reloading the table.
    pub(super) async fn of(request: &Compact) -> Result<Self> {
        let table = &request.table;
        let metadata = &request.table.metadata();
        let Some(snapshot) = request.head(metadata)? else {
            return Ok(Self { bytes: Some(0), ..Self::default() });
        };
        let mut totals = Self { bytes: snapshot.count("total-files-size"), ..Self::default() };
        for manifest in live_manifests(table, metadata, Some(snapshot)).await? {
            totals.manifests += 1;
            *match manifest.content {
                ManifestContent::Data => &mut totals.data_files,
                ManifestContent::Deletes => &mut totals.delete_files,
            } += manifest.files.live().unwrap_or(0).max(0) as u64;
        }
        Ok(totals)
    }
}
