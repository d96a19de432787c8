//! Telling whether a commit's change is in force on a branch, given that the commit may have been
//! reverted, and the revert reverted in turn.

use growler_format::{Result, Snapshot, TableMetadata};

use crate::commit::{NewSnapshot, SOURCE_SNAPSHOT};

/// The summary keys under which a revert records the id of the original commit that it undid or
/// restored.
pub(super) const UNDOES_KEY: &str = "growler.undoes";
pub(super) const REDOES_KEY: &str = "growler.redoes";

/// A snapshot's effect on an original commit: it either puts that commit's change in force, or
/// undoes it. An original commit is one that is neither a revert nor a replay of another.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Effect {
    pub(super) original: i64,
    is_in_force: bool,
}

impl Effect {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        Self::of_revert(snapshot).unwrap_or(Self {
            original: id_under(SOURCE_SNAPSHOT, snapshot).unwrap_or(snapshot.snapshot_id),
            is_in_force: true,
        })
    }

    /// Returns `None` for a snapshot that is not a revert.
    pub(super) fn of_revert(snapshot: &Snapshot) -> Option<Self> {
        let under =
            |key, is_in_force| Some(Self { original: id_under(key, snapshot)?, is_in_force });
        under(UNDOES_KEY, false).or(under(REDOES_KEY, true))
    }

    pub(super) fn reversed(self) -> Self {
        Self { is_in_force: !self.is_in_force, ..self }
    }

    pub(super) fn summary_entry(self) -> (String, String) {
        let key = if self.is_in_force { REDOES_KEY } else { UNDOES_KEY };
        (key.to_owned(), self.original.to_string())
    }

    /// Returns the id of the snapshot that gave `branch` this effect. Returns `None` if there is no
    /// such snapshot, or if a later one reversed the effect.
    pub(super) fn present_in(self, metadata: &TableMetadata, branch: &str) -> Result<Option<i64>> {
        let Some(head) = NewSnapshot::head(metadata, branch)? else { return Ok(None) };
        let mut line = metadata.ancestry(metadata.snapshot(head.snapshot_id)?);
        let latest = line.find(|it| Self::of(it).original == self.original);
        Ok(latest.filter(|it| Self::of(it) == self).map(|it| it.snapshot_id))
    }
}

fn id_under(key: &str, snapshot: &Snapshot) -> Option<i64> {
    snapshot.summary.get(key)?.parse().ok()
}
