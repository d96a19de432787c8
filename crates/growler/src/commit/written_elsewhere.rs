//! Checking data files that a caller wrote earlier, perhaps in another process, and now wants to
//! commit. Each file must still be in storage, and must not have been committed before.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::{DataFile, ManifestContent};
use growler_format::{Error, ErrorKind, Operation, Result, Snapshot, TableMetadata};

use super::ancestry::Age;
use crate::commit::TableOperations;

/// Iceberg Java allows a snapshot's timestamp to be this much earlier than the table's last update.
const CLOCK_SKEW_MS: i64 = 60_000;

#[derive(Default)]
pub(crate) struct FilesWrittenElsewhere {
    sizes: HashMap<String, i64>,
    /// The table's next sequence number and last update time when the first file was written. No
    /// older snapshot can contain the files.
    written_at: Option<Age>,
    are_stored: bool,
    /// The ids of the snapshots that earlier commit attempts have already searched for the files.
    searched: HashSet<i64>,
}

impl FilesWrittenElsewhere {
    /// Records `files`. If any path is a duplicate, fails and records none of them.
    pub(crate) fn add(&mut self, files: &[DataFile], written_at: Age) -> Result<()> {
        let mut new = HashMap::default();
        for file in files {
            if new.insert(file.path.clone(), file.file_size).is_some()
                || self.sizes.contains_key(&file.path)
            {
                return Err(Error::invalid("the file was handed in twice").in_file(&file.path));
            }
        }
        if !new.is_empty() {
            self.written_at = Some(self.written_at.map_or(written_at, |it| it.min(written_at)));
            self.sizes.extend(new);
        }
        Ok(())
    }

    /// Fails if `parent` or one of its ancestors has already added one of the files, even if a
    /// compaction has since replaced that file. Also fails if a file is gone from storage.
    pub(super) async fn check(
        &mut self,
        table: &TableOperations,
        metadata: &Arc<TableMetadata>,
        parent: Option<&Arc<Snapshot>>,
    ) -> Result<()> {
        let Some((sequence_number, time_ms)) = self.written_at else { return Ok(()) };
        let is_later = |snapshot: &&Arc<Snapshot>| match sequence_number {
            0 => snapshot.timestamp_ms.saturating_add(CLOCK_SKEW_MS) >= time_ms,
            _ => snapshot.sequence_number >= sequence_number,
        };
        let ancestry = parent.into_iter().flat_map(|parent| metadata.ancestry(parent));
        let later: Vec<_> = ancestry.take_while(is_later).collect();
        for snapshot in later {
            // Normally only the manifests that a snapshot added are searched. The oldest surviving
            // snapshot also lists files from expired commits, so search its inherited ones too.
            let is_oldest =
                snapshot.parent_snapshot_id.is_none_or(|id| metadata.snapshot(id).is_err());
            let adds_rows =
                !matches!(snapshot.operation(), Some(Operation::Replace | Operation::Delete));
            if self.searched.contains(&snapshot.snapshot_id) || !(is_oldest || adds_rows) {
                continue;
            }
            let (mut manifests, _) = table.context().manifest_list(metadata, snapshot).await?;
            manifests.retain(|manifest| {
                manifest.content == ManifestContent::Data
                    && manifest.sequence_number >= sequence_number
                    && (is_oldest || manifest.added_snapshot_id == snapshot.snapshot_id)
            });
            let mut listed = table.context().manifest_entries(metadata, manifests);
            while let Some(entries) = listed.try_next().await? {
                if let Some(entry) =
                    entries.iter().find(|it| self.sizes.contains_key(&it.file.path))
                {
                    let message = "an earlier commit has added this file to the table already";
                    return Err(
                        Error::new(ErrorKind::AlreadyExists, message).in_file(&entry.file.path)
                    );
                }
            }
            self.searched.insert(snapshot.snapshot_id);
        }
        if !self.are_stored {
            check_stored(table, self.sizes.iter().collect()).await?;
            self.are_stored = true;
        }
        Ok(())
    }
}

/// Fails if a file is missing from storage, or has a size other than the one given in `sizes`.
pub(super) async fn check_stored(
    table: &TableOperations,
    sizes: Vec<(&String, &i64)>,
) -> Result<()> {
    let checks: Vec<_> =
        sizes.into_iter().map(|(path, size)| check_file(table, path, *size)).collect();
    stream::iter(checks).buffer_unordered(32).try_collect().await
}

async fn check_file(table: &TableOperations, path: &str, size: i64) -> Result<()> {
    let error = match table.storage().stat(path).await? {
        Some(stored) if stored.size == size as u64 => return Ok(()),
        Some(_) => Error::corrupt("the file has changed since it was written"),
        None => Error::new(ErrorKind::NotFound, "the file is gone; its rows must be written again"),
    };
    Err(error.in_file(path))
}
