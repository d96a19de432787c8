//! `version-hint.text`, by which DuckDB, pyiceberg and Spark find a folder table's current version.

use futures::future::try_join;
use growler_format::{Result, TableMetadata};

use super::handover::is_handed_over;
use super::{Folder, number_of};
use crate::catalog::TableVersion;
use crate::io::storage::{Storage, if_found};

pub(super) const HINT: &str = "version-hint.text";
/// The hint in the folder of a catalog's table. It names a version that never exists, which is an
/// error in every engine. With no hint, or one that is no number, some would guess a stale version.
const RETIRED: &str = "2147483647";

impl Folder {
    /// Returns the hint's text, which is empty if the hint is missing or retired.
    pub(super) async fn read_hint(&self) -> Result<String> {
        let bytes = if_found(self.io.storage().read(&self.file(HINT)).await)?.unwrap_or_default();
        let hint = String::from_utf8_lossy(&bytes).trim().to_owned();
        Ok(if hint == RETIRED { String::new() } else { hint })
    }

    /// Points the hint at `version`, and then at any later version, since a slow writer's hint can
    /// overwrite a faster writer's.
    pub(super) async fn advance_hint(&self, version: &TableVersion) -> Result<()> {
        let mut version = version.clone();
        loop {
            if is_handed_over(&version) {
                return self.io.storage().write(&self.file(HINT), RETIRED).await;
            }
            let number = number_of(&version).unwrap_or_default();
            self.io.storage().write(&self.file(HINT), number.to_string()).await?;
            // A missing next version may have been deleted, but only if this one was deleted first.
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

/// Retires the hint, so that engines that go by the folder cannot read a stale version.
pub(crate) async fn retire_hint(storage: &Storage, metadata: &TableMetadata) -> Result<()> {
    let file = format!("{}/metadata/{HINT}", metadata.location());
    match if_found(storage.read(&file).await)? {
        Some(hint) if hint != RETIRED => storage.write(&file, RETIRED).await,
        _ => Ok(()),
    }
}

/// Whether a catalog's table began as a folder table. Its hint may still be live, since other
/// programs do not retire the hint when they register a table.
pub(crate) fn may_have_hint(version: &TableVersion) -> bool {
    is_handed_over(version) || number_of(version).is_some()
}
