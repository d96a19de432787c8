//! Changing a table's branches and tags, and moving commits between them.

use growler_format::{Error, MAIN_BRANCH, RefKind, Result, TableMetadata, Update};

use super::Table;
use crate::change::{Publish, RefRetention, Revert, UndoneCommits, refs};

impl Table {
    /// Creates a branch at a snapshot, or, with `None`, at the head of main. The table may be empty.
    pub async fn create_branch(&self, name: &str, snapshot_id: Option<i64>) -> Result<()> {
        self.create_ref(name, RefKind::Branch, snapshot_id, RefRetention::new()).await
    }

    /// Creates a tag at a snapshot, or, with `None`, at the head of main.
    pub async fn create_tag(&self, name: &str, snapshot_id: Option<i64>) -> Result<()> {
        self.create_ref(name, RefKind::Tag, snapshot_id, RefRetention::new()).await
    }

    /// Creates a branch or a tag with its own rules for snapshot expiry.
    pub async fn create_ref(
        &self,
        name: &str,
        kind: RefKind,
        snapshot_id: Option<i64>,
        retention: RefRetention,
    ) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.create_ref(name, kind, snapshot_id, retention).await?;
        transaction.commit().await.map(drop)
    }

    /// Changes the retention rules of a branch or tag. Rules that `retention` does not set keep
    /// their values.
    pub async fn set_retention(&self, name: &str, retention: RefRetention) -> Result<()> {
        self.change_ref(|metadata| retention.update(name, metadata.reference(name)?.clone())).await
    }

    /// Removes a branch or tag. Its snapshots stay until they expire.
    pub async fn drop_ref(&self, name: &str) -> Result<()> {
        self.change_ref(|metadata| match metadata.reference(name)? {
            _ if name == MAIN_BRANCH => Err(Error::invalid("the main branch cannot be dropped")),
            _ => Ok(Update::RemoveSnapshotRef { ref_name: name.to_owned() }),
        })
        .await
    }

    /// Moves `branch` forward to the snapshot of the branch or tag `to`. That snapshot must descend
    /// from the head of `branch`.
    pub async fn fast_forward(&self, branch: &str, to: &str) -> Result<()> {
        let mut transaction = self.transaction().branch(branch);
        transaction.fast_forward(to).await?;
        transaction.commit().await.map(drop)
    }

    /// Applies the commits of `branch` to main, all or none. Await the result to do it.
    ///
    /// If main has moved on, the commits are replayed on top of it, and `branch` then moves to
    /// main's new head. If a replayed commit conflicts with main's commits, the error is
    /// [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed).
    pub fn publish(&self, branch: &str) -> Publish {
        Publish::new(&self.0, branch)
    }

    /// Undoes one commit and keeps the later ones. The rows that the commit added are removed, and
    /// the rows that it removed come back. Checkpoints stay as they are. Await the result to do it.
    ///
    /// Fails with [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed) if a later commit
    /// has changed the same rows, and with [`AlreadyDone`](crate::ErrorKind::AlreadyDone) if the
    /// commit is already reverted.
    pub fn revert(&self, snapshot_id: i64) -> Revert {
        Revert::new(&self.0, snapshot_id)
    }

    /// Rolls main back to a snapshot, which restores that snapshot's rows and checkpoints. The
    /// later snapshots stay until they expire, so a rollback can itself be undone. The schema does
    /// not change.
    ///
    /// A snapshot on a branch that has diverged from main is refused, unless it was once the head
    /// of main. [`Transaction::reset_to`](crate::Transaction::reset_to) goes to any snapshot.
    pub async fn rollback_to(&self, snapshot_id: i64) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.rollback_to(snapshot_id).await?;
        transaction.commit().await.map(drop)
    }

    /// Returns the commits that `branch` would lose by a rollback to `snapshot_id`. The answer is
    /// for the version that this handle last loaded or committed.
    pub async fn undone_commits(&self, branch: &str, snapshot_id: i64) -> Result<UndoneCommits> {
        refs::undone_commits(&self.0, &self.metadata(), branch, snapshot_id).await
    }

    async fn change_ref(
        &self,
        work_out: impl FnOnce(&TableMetadata) -> Result<Update>,
    ) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.update_metadata(|metadata| Ok(vec![work_out(metadata)?])).await?;
        transaction.commit().await.map(drop)
    }
}
