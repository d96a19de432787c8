//! Where a table's current metadata is found, and how it is swapped for the next.

use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Result, Snapshot, TableMetadata, Update};

use super::{Entry, Version};

/// The pointer to one table's current metadata.
#[async_trait]
pub(crate) trait Pointer: Send + Sync {
    /// The current version. If that is still `known`, it need not be read again.
    async fn load(&self, known: Option<&Version>) -> Result<Version>;

    /// Fails with [`ErrorKind::ReadOnly`](growler_format::ErrorKind::ReadOnly), and the reason, if
    /// commits do not belong here.
    async fn check_writable(&self, _current: &Version) -> Result<()> {
        Ok(())
    }

    /// The table's entry in its catalog; none for a folder table.
    fn entry(&self) -> Option<Entry<'_>> {
        None
    }

    /// Takes a folder table back from the catalog that `current` is marked for.
    async fn reclaim(&self, _current: &Version) -> Result<()> {
        Ok(())
    }

    /// Makes `next`, which is `base` with `updates`, current, if `base` still is.
    ///
    /// A REST catalog also accepts them on a later version in which nothing that they depend on
    /// has changed. So only the version that is returned says what the table now is.
    ///
    /// A lost race is `Conflict`. After any error but `CommitUnknown`, the table is unchanged.
    async fn swap(
        &self,
        base: &Version,
        next: TableMetadata,
        updates: &[Update],
    ) -> Result<Version>;

    /// Sends what `report` gives, in the background, if the catalog takes scan reports.
    fn report_scan(&self, _report: &dyn Fn() -> Option<serde_json::Value>) {}
}

/// Whether `latest` was built on `next`, which was built on `base`, if its snapshots can tell.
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
    // Ours is missing, which proves something only if it cannot have expired.
    let mut later = latest.snapshots().iter().filter(|snapshot| !has(base, snapshot));
    let is_rival = |it: &Arc<Snapshot>| match ours.sequence_number {
        0 => {
            it.parent_snapshot_id == ours.parent_snapshot_id
                && base.snapshots().iter().all(|it| has(latest, it))
        }
        number => it.sequence_number == number,
    };
    let number_unused =
        ours.sequence_number > 0 && latest.next_sequence_number() <= ours.sequence_number;
    (number_unused || later.any(is_rival)).then_some(false)
}
