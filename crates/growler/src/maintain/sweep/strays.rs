//! Keeping the files that stray versions need, during snapshot expiry and orphan file removal.
//!
//! A stray version is a `*.metadata.json` file of this table that is not in the table's history. It
//! may be in use, if the table is also registered under another catalog name.

use std::collections::BTreeSet;
use std::sync::Arc;

use growler_format::{Result, TableMetadata};

use super::{Candidates, Reachable, Sweep, Unreadable};
use crate::io::storage::if_found;

impl Sweep {
    /// Removes the stray versions from `candidates`, the files that are about to be deleted. Also
    /// removes the files of the snapshots that each stray's branches and tags point to.
    pub(super) async fn keep_for_strays(&mut self, candidates: &mut Candidates) -> Result<()> {
        let mut seen = Reachable::default();
        let mut newest = None;
        for file in self.strays.clone() {
            if candidates.len() == 0 {
                break;
            }
            let left = candidates.len();
            if let Some(stray) = self.read_version(&file).await?
                && self.keep_heads(&stray, &mut seen, candidates).await?
            {
                candidates.keep(&file);
            }
            if candidates.len() < left {
                newest.get_or_insert(file);
            }
        }
        if let Some(file) = newest {
            self.warn(format!(
                "left the files of {file}, a version that is not in this table's history and may be \
                 current under another name; if it is not, delete it and run `clean`"
            ));
        }
        Ok(())
    }

    /// Removes from `candidates` the files of the snapshots that the refs of `stray` point to.
    /// Returns false if the manifest list of its current snapshot is gone, as happens when a failed
    /// commit has been cleaned up.
    async fn keep_heads(
        &mut self,
        stray: &Arc<TableMetadata>,
        seen: &mut Reachable,
        candidates: &mut Candidates,
    ) -> Result<bool> {
        let current = stray.current_snapshot().map(|snapshot| snapshot.snapshot_id);
        let others = stray.refs().values().map(|reference| reference.snapshot_id);
        let others: BTreeSet<i64> = others.filter(|id| Some(*id) != current).collect();
        for head in current.into_iter().chain(others) {
            let reachable = self.reachable(stray, move |id| id == head, Unreadable::Stops).await;
            let mut reachable = match if_found(reachable)? {
                Some(reachable) => reachable,
                None if Some(head) == current => return Ok(false),
                None => continue,
            };
            reachable.subtract(seen);
            reachable.files().for_each(|(location, _)| candidates.keep(location));
            if if_found(self.keep_files(stray, &reachable, candidates).await)?.is_some() {
                seen.extend(reachable);
            }
        }
        Ok(true)
    }
}
