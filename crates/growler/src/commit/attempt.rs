//! One attempt at a commit: applying its changes to one version of the table, in memory. If another
//! writer commits first, a new attempt applies the same changes to the newer version.

use std::sync::Arc;

use growler_format::{Result, TableMetadata, Update};

use super::{NewSnapshot, TableOperations, ancestry, checkpoint};
use crate::catalog::TableVersion;
use crate::index::Effort;
use crate::io::storage::NewFiles;

/// One of the changes in a commit. It can be applied again to a later version of the table.
pub(crate) enum Change {
    /// Adds and removes files.
    Snapshot(Box<NewSnapshot>),
    /// Changes metadata alone.
    Metadata(Vec<Update>),
    /// Changes metadata alone. The function recomputes the updates for each attempt.
    Derived(Box<Derivation>),
}

impl Change {
    pub(super) fn snapshot(&self) -> Option<&NewSnapshot> {
        match self {
            Self::Snapshot(snapshot) => Some(snapshot),
            _ => None,
        }
    }
}

type Derivation = dyn Fn(&TableMetadata) -> Result<Vec<Update>> + Send + Sync;

/// One attempt at a commit. It holds the metadata that the table would have afterwards, and tracks
/// the files that were written for this attempt alone.
pub(crate) struct Attempt {
    pub(super) table: TableOperations,
    /// The table's metadata when the changes were planned.
    pub(super) origin: Arc<TableMetadata>,
    /// The version that this attempt builds on.
    pub(super) base: TableVersion,
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) updates: Vec<Update>,
    pub(super) new_files: NewFiles,
    /// The attempt's number, counted from 1.
    pub(super) number: u32,
    /// How many of the commit's changes have been applied to `metadata` and `updates` so far.
    pub(super) staged: usize,
    /// How much work to spend, once the attempt has landed, on updating the plan index (a copy of
    /// the manifest entries that speeds up scan planning). `None` means no update.
    pub(super) index_effort: Option<Effort>,
}

impl Attempt {
    pub(super) fn new(
        table: &TableOperations,
        origin: Arc<TableMetadata>,
        base: TableVersion,
        number: u32,
    ) -> Self {
        Self {
            table: table.clone(),
            origin,
            metadata: base.metadata.clone(),
            base,
            updates: Vec::new(),
            new_files: NewFiles::new(table.storage()),
            number,
            staged: 0,
            index_effort: None,
        }
    }

    fn apply(&mut self, update: Update) -> Result<()> {
        self.apply_at(update, self.table.runtime().now_ms())
    }

    /// Applies `update`. If it expires snapshots or changes a ref, this method also updates the
    /// table properties that let snapshot ancestry and checkpoints survive expiry. (A checkpoint is
    /// a named value, such as a queue offset, that is committed with a branch's rows.)
    pub(super) fn apply_at(&mut self, update: Update, now_ms: i64) -> Result<()> {
        let proven = self.table.proven_ancestors();
        if let Update::RemoveSnapshots { snapshot_ids } = &update {
            let mut records = checkpoint::before_expiry(&self.metadata, snapshot_ids, &proven)?;
            records.extend(ancestry::before_expiry(&self.metadata, snapshot_ids)?);
            records.into_iter().try_for_each(|record| self.apply(record))?;
        }
        let metadata = Arc::make_mut(&mut self.metadata);
        metadata.apply(&update, now_ms)?;
        let records = match &update {
            Update::SetSnapshotRef { ref_name, .. } | Update::RemoveSnapshotRef { ref_name } => {
                metadata.drop_intermediate_history(&self.base.metadata);
                checkpoint::after_ref_change(metadata, ref_name, &proven)?
            }
            _ => Vec::new(),
        };
        self.updates.push(update);
        records.into_iter().try_for_each(|record| self.apply(record))
    }

    pub(super) async fn stage(&mut self, changes: &mut [Change]) -> Result<()> {
        for change in &mut changes[self.staged..] {
            match change {
                Change::Snapshot(snapshot) => snapshot.stage(self).await?,
                Change::Metadata(updates) => updates.iter().try_for_each(|update| {
                    update.check_unchanged(&self.origin, &self.base.metadata)?;
                    self.apply(update.clone())
                })?,
                Change::Derived(derive) => {
                    derive(&self.metadata)?.into_iter().try_for_each(|it| self.apply(it))?
                }
            }
            self.staged += 1;
        }
        Ok(())
    }
}
