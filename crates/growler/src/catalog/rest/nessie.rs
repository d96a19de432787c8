//! Guarding commits to Nessie, which keeps only a table's latest snapshot and has refs of its own.

use growler_format::{Error, MAIN_BRANCH, Result, Update};

use super::routes::{Routes, encoded};
use super::table::RestTable;
use crate::catalog::{TableCatalog, TableCommit};
use crate::io::connection::ConnectionOptions;

impl RestTable {
    pub(super) fn is_in_nessie(&self) -> bool {
        !self.catalog.keeps_history()
    }

    /// Returns the URL to send `commit` to. Fails if the server would misapply the commit.
    pub(super) fn commit_url(&self, commit: &TableCommit) -> Result<String> {
        let options = &self.catalog.options;
        if !self.is_in_nessie() {
            return Ok(self.url.clone());
        }
        check_refs(commit)?;
        // If the table has no snapshot yet, pin the URL to the Nessie commit that the table was
        // loaded from. Older servers ignore the requirement that a table has no snapshot, so
        // without the pin one of two concurrent first appends would overwrite the other.
        let base = &commit.base().metadata;
        let loaded = base.properties().get("nessie.commit.id");
        let Some(hash) = loaded.filter(|_| base.snapshots().is_empty() && !commit.creates_table())
        else {
            return Ok(self.url.clone());
        };
        let prefix = options.get("prefix").unwrap_or("-").trim_matches('/');
        let (branch, warehouse) = prefix.split_at(prefix.find("%7C").unwrap_or(prefix.len()));
        let pinned = format!("{branch}%40{}{warehouse}", encoded(hash));
        let pinned = ConnectionOptions::from_iter([("prefix", pinned.as_str())]);
        Routes::new(&ConnectionOptions::clone(options).overridden_by(&pinned))?
            .table(self.table.name())
    }
}

/// Fails if `commit` sets a ref other than main, or moves main to an older snapshot. Nessie makes
/// every added snapshot current, whichever ref it is meant for, and ignores other moves of refs.
fn check_refs(commit: &TableCommit) -> Result<()> {
    let mut current = commit.base().metadata.current_snapshot().map(|it| it.snapshot_id);
    for update in commit.updates() {
        match update {
            Update::AddSnapshot { snapshot } => current = Some(snapshot.snapshot_id),
            Update::SetSnapshotRef { ref_name, reference }
                if ref_name != MAIN_BRANCH || Some(reference.snapshot_id) != current =>
            {
                return Err(Error::unsupported(
                    "Nessie keeps only a table's latest snapshot, so the table can have no branches, \
                     tags or rollbacks; use Nessie's own",
                ));
            }
            _ => {}
        }
    }
    Ok(())
}
