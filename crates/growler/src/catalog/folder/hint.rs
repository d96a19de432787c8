//! `version-hint.text`, by which DuckDB, pyiceberg and Spark find a folder table's current version.

use futures::future::try_join;
use growler_format::{Result, TableMetadata};

use super::handover::is_handed_over;
use super::names::number_of;
use super::{Folder, deletes_old_versions};
use crate::catalog::Version;
use crate::io::storage::{Storage, if_found};

pub(super) const HINT: &str = "version-hint.text";
/// The hint in the folder of a catalog's table. It names a version that never exists, which is an
/// error in every engine. With no hint, or one that is no number, some would guess a stale version.
const RETIRED: &str = "2147483647";

impl Folder {
    /// Empty if there is no hint, or a retired one.
    pub(super) async fn read_hint(&self) -> Result<String> {
        let bytes = if_found(self.access.storage.read(&self.file(HINT)).await)?.unwrap_or_default();
        let hint = String::from_utf8_lossy(&bytes).trim().to_owned();
        Ok(if hint == RETIRED { String::new() } else { hint })
    }

    /// Points the hint at `version`, or at a later one, since a slow writer's hint can land on top
    /// of a faster one's.
    pub(super) async fn advance_hint(&self, version: &Version) -> Result<()> {
        let mut version = version.clone();
        loop {
            if is_handed_over(&version) {
                return self.access.storage.write(&self.file(HINT), RETIRED).await;
            }
            let number = number_of(&version).unwrap_or_default();
            self.access.storage.write(&self.file(HINT), number.to_string()).await?;
            // The next version may have come and gone, but then this one was deleted before it.
            let is_stored = async {
                Ok(!deletes_old_versions(&version.metadata) || self.is_stored(&version).await?)
            };
            if let (None, true) = try_join(self.find(number.saturating_add(1)), is_stored).await? {
                return Ok(());
            }
            version = self.load_current(None).await?;
            if number_of(&version) <= Some(number) {
                return Ok(());
            }
        }
    }
}

/// Keeps engines that go by the folder from reading a version that a catalog has moved past.
pub(crate) async fn retire_hint(storage: &Storage, metadata: &TableMetadata) -> Result<()> {
    let file = format!("{}/metadata/{HINT}", metadata.location());
    match if_found(storage.read(&file).await)? {
        Some(hint) if hint != RETIRED => storage.write(&file, RETIRED).await,
        _ => Ok(()),
    }
}

/// Whether a catalog's table began as a folder table, and so may have a hint. Another program that
/// registered it has left that as it was.
pub(crate) fn may_have_hint(version: &Version) -> bool {
    is_handed_over(version) || number_of(version).is_some()
}
