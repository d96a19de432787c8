//! One version of a table's metadata, as loaded from a catalog.

use std::sync::Arc;

use growler_format::properties::DELETE_OLD_VERSIONS;
use growler_format::{Result, Snapshot, TableMetadata};

use crate::io::Context;
use crate::io::storage::ETag;

/// One version of a table: its metadata, and the file that holds it.
#[derive(Clone, Debug)]
pub struct TableVersion {
    /// The table's schemas, partition specs, properties and snapshots.
    pub metadata: Arc<TableMetadata>,
    /// The location of the metadata file. It is `None` for a new table before its first commit.
    pub file: Option<String>,
    /// Distinguishes the metadata file from an earlier file of the same name. Only tables without a
    /// catalog reuse names, since their files are called `vN.metadata.json`.
    pub(super) e_tag: ETag,
}

impl TableVersion {
    /// Describes the version that `file` holds.
    pub fn new(metadata: impl Into<Arc<TableMetadata>>, file: Option<String>) -> Self {
        Self { metadata: metadata.into(), file, e_tag: None }
    }

    pub(super) async fn read(io: &Context, file: &str) -> Result<Self> {
        let (bytes, e_tag) = io.storage().read_tagged(file).await?;
        let limits = io.limits();
        let parsed = io.runtime().compute(move || TableMetadata::from_bytes(&bytes, &limits)).await;
        let metadata = parsed.map_err(|error| error.in_file(file))?;
        Ok(Self { metadata: Arc::new(metadata), file: Some(file.to_owned()), e_tag })
    }

    pub(crate) fn is_same_table(&self, other: &Self) -> bool {
        self.metadata.table_uuid() == other.metadata.table_uuid()
    }

    /// Whether `file` is this version's metadata file, or an earlier file in its metadata log.
    pub(super) fn is_or_follows(&self, file: &str) -> bool {
        self.file.as_deref() == Some(file)
            || self.metadata.metadata_log().iter().any(|entry| entry.metadata_file == file)
    }

    /// Whether commits delete the metadata files that drop out of the metadata log.
    pub(super) fn deletes_old_versions(&self) -> bool {
        self.metadata.get(DELETE_OLD_VERSIONS).unwrap_or(false)
    }
}

/// Returns whether the commit from `base` to `next` has landed, judging by the snapshots of
/// `latest`. Returns `None` if the commit added no snapshot, or if its snapshots may have expired.
pub(super) fn has_snapshots_of(
    latest: &TableMetadata,
    next: &TableMetadata,
    base: &TableMetadata,
) -> Option<bool> {
    let has = |metadata: &TableMetadata, snapshot: &Snapshot| {
        metadata.snapshot(snapshot.snapshot_id).is_ok()
    };
    let mut added = next.snapshots().iter().filter(|snapshot| !has(base, snapshot));
    let ours = added.next()?;
    if has(latest, ours) || added.any(|later| has(latest, later)) {
        return Some(true);
    }
    // Our snapshot is missing, but it may have landed and then expired. So look for proof that it
    // did not land. From v2 on, the proof is that its sequence number is unused or belongs to
    // another snapshot. In v1 there are no sequence numbers. There the proof is that another
    // snapshot has the same parent as ours, and no snapshot of `base` has expired.
    let mut later = latest.snapshots().iter().filter(|snapshot| !has(base, snapshot));
    let took_its_place = |other: &Arc<Snapshot>| match ours.sequence_number {
        0 => {
            other.parent_snapshot_id == ours.parent_snapshot_id
                && base.snapshots().iter().all(|older| has(latest, older))
        }
        number => other.sequence_number == number,
    };
    let number_unused =
        ours.sequence_number > 0 && latest.next_sequence_number() <= ours.sequence_number;
    (number_unused || later.any(took_its_place)).then_some(false)
}
