//! Keeping the files that stray versions need.

use std::collections::BTreeSet;
use std::sync::Arc;

use growler_format::{Result, TableMetadata};

use super::{Candidates, Reach, Sweep, Unreadable};
use crate::io::storage::if_found;

impl Sweep {
    /// Removes from `candidates` the strays, and the files of their branches' and tags' heads.
    pub(super) async fn keep_for_strays(&mut self, candidates: &mut Candidates) -> Result<()> {
        let mut seen = Reach::default();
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

    /// False if the version's current snapshot is gone, as after a failed commit that was tidied up.
    async fn keep_heads(
        &mut self,
        stray: &Arc<TableMetadata>,
        seen: &mut Reach,
        candidates: &mut Candidates,
    ) -> Result<bool> {
        let current = stray.current_snapshot().map(|snapshot| snapshot.snapshot_id);
        let others = stray.refs().values().map(|reference| reference.snapshot_id);
        let others: BTreeSet<i64> = others.filter(|id| Some(*id) != current).collect();
        for head in current.into_iter().chain(others) {
            let reach = self.reach(stray, move |id| id == head, Unreadable::Stops).await;
            let mut reach = match if_found(reach)? {
                Some(reach) => reach,
                None if Some(head) == current => return Ok(false),
                None => continue,
            };
            reach.subtract(seen);
            reach.files().for_each(|(location, _)| candidates.keep(location));
            let keep = |_: &_, location: String, _, _| {
                candidates.keep(&location);
                Ok(())
            };
            if if_found(self.for_each_file(stray, &reach, Unreadable::Stops, keep).await)?.is_some()
            {
                seen.extend(reach);
            }
        }
        Ok(true)
    }
}
