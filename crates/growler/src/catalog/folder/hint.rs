//! The version hint: the file `version-hint.text`, which names the current version of a folder
//! table (a table with no catalog). DuckDB, pyiceberg and Spark use it to open such a table.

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
    /// Returns the hint's text, or an empty string if the file is missing or holds `RETIRED`.
    pub(super) async fn read_hint(&self) -> Result<String> {
        let bytes = if_found(self.io.storage().read(&self.file(HINT)).await)?.unwrap_or_default();
        let hint = String::from_utf8_lossy(&bytes).trim().to_owned();
        Ok(if hint == RETIRED { String::new() } else { hint })
    }

    /// Points the hint at `version`. The write may overwrite a newer hint from a faster writer. So
    /// this method then looks for a later version and, if it finds one, writes the hint again.
    pub(super) async fn advance_hint(&self, version: &TableVersion) -> Result<()> {
        let mut version = version.clone();
        loop {
            if is_handed_over(&version) {
                return self.io.storage().write(&self.file(HINT), RETIRED).await;
            }
            let number = number_of(&version).unwrap_or_default();
            self.io.storage().write(&self.file(HINT), number.to_string()).await?;
            // The hint is current if no next version was committed. A missing file does not prove
            // that, since the next version may have been committed and then deleted. Versions are
            // deleted oldest first, so also check that `version` still exists.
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

/// Whether a table in a catalog began as a folder table, and so may have a hint. That hint may
/// still name an old version, since other programs leave it unchanged when they register a table.
pub(crate) fn may_have_hint(version: &TableVersion) -> bool {
    is_handed_over(version) || number_of(version).is_some()
}
