//! `version-hint.text`, by which DuckDB, pyiceberg and Spark find a folder table's current version.

use futures::future::try_join;
use growler_format::{Result, TableMetadata};

use super::handover::is_handed_over;
use super::{Folder, number_of};
use crate::catalog::TableVersion;
use crate::io::storage::{Storage, if_found};

pub(super) const HINT: &str = "version-hint.text";
/// The hint that is written once a catalog owns the table. It names a version that never exists, so
/// every engine that reads by folder fails. With a missing or non-numeric hint, some engines would
/// instead guess a version, which could be stale.
const RETIRED: &str = "2147483647";

impl Folder {
    /// Returns the hint's text, which is empty if the hint is missing or retired.
    pub(super) async fn read_hint(&self) -> Result<String> {
        let bytes = if_found(self.io.storage().read(&self.file(HINT)).await)?.unwrap_or_default();
        let hint = String::from_utf8_lossy(&bytes).trim().to_owned();
        Ok(if hint == RETIRED { String::new() } else { hint })
    }

    /// Points the hint at `version`. This write may overwrite a faster writer's newer hint, so it
    /// then looks for a later version, and repeats with that version if there is one.
    pub(super) async fn advance_hint(&self, version: &TableVersion) -> Result<()> {
        let mut version = version.clone();
        loop {
            if is_handed_over(&version) {
                return self.io.storage().write(&self.file(HINT), RETIRED).await;
            }
            let number = number_of(&version).unwrap_or_default();
            self.io.storage().write(&self.file(HINT), number.to_string()).await?;
            // The hint is current if there is no next version. But the next version may have been
            // committed and then deleted. Deletion goes oldest first, so rule that out by checking
            // that this version still exists.
            let is_stored =
                async { Ok(!version.deletes_old_versions() || self.is_stored(&version).await?) };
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

/// Overwrites any hint with `RETIRED`, so that engines which open the table by its folder fail
/// instead of reading a stale version.
pub(crate) async fn retire_hint(storage: &Storage, metadata: &TableMetadata) -> Result<()> {
    let file = format!("{}/metadata/{HINT}", metadata.location());
    match if_found(storage.read(&file).await)? {
        Some(hint) if hint != RETIRED => storage.write(&file, RETIRED).await,
        _ => Ok(()),
    }
}

/// Whether a catalog's table began as a folder table. Its hint may then still name an old version,
/// since other programs do not retire the hint when they register a table.
pub(crate) fn may_have_hint(version: &TableVersion) -> bool {
    is_handed_over(version) || number_of(version).is_some()
}
