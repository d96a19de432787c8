//! The report that a compaction returns.

use growler_format::Result;
use growler_format::manifest::ManifestContent;
use serde::Serialize;

use super::Compact;
use crate::commit::live_manifests;

/// What a compaction did. After a dry run, `after`, `added_files` and `added_bytes` are estimates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Compacted {
    /// The branch's totals when the run began.
    pub before: FileTotals,
    /// The branch's totals when the run ended, including what other writers added meanwhile.
    pub after: FileTotals,
    /// The number of data files that were read and replaced.
    pub rewritten_files: u64,
    /// The size of the replaced files.
    pub rewritten_bytes: u64,
    /// The number of data files that were written.
    pub added_files: u64,
    /// The size of the written files.
    pub added_bytes: u64,
    /// The number of delete files and deletion vectors that were dropped.
    pub removed_delete_files: u64,
    /// The number of manifests that were rewritten to regroup their entries.
    pub rewritten_manifests: u64,
    /// The number of files that were worth rewriting, but that a limit on bytes or time left for a
    /// later run.
    pub remaining_files: u64,
    /// The number of times that a rewrite failed because it conflicted with another writer.
    pub conflicts: u64,
    /// The ids of the snapshots that the run committed, oldest first.
    pub snapshot_ids: Vec<i64>,
}

/// The file counts and total size of one snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct FileTotals {
    /// The number of data files.
    pub data_files: u64,
    /// The number of delete files and deletion vectors.
    pub delete_files: u64,
    /// The total size of the data files and delete files. `None` if the snapshot's summary lacks
    /// it.
    pub bytes: Option<u64>,
    /// The number of manifests that list at least one live file.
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
