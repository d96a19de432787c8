//! Branches and tags.

use growler_format::{
    Error, ErrorKind, MAIN_BRANCH, RefKind, Result, SnapshotRef, TableMetadata, Update,
};

use crate::commit::NewSnapshot;
use crate::{Table, Transaction};

impl Table {
    /// Creates a branch at a snapshot, or, with `None`, at the head of main.
    pub async fn create_branch(&self, name: &str, snapshot_id: Option<i64>) -> Result<()> {
        self.change_ref(|metadata| create(metadata, name, RefKind::Branch, snapshot_id)).await
    }

    /// Creates a tag at a snapshot, or, with `None`, at the head of main.
    pub async fn create_tag(&self, name: &str, snapshot_id: Option<i64>) -> Result<()> {
        self.change_ref(|metadata| create(metadata, name, RefKind::Tag, snapshot_id)).await
    }

    /// Removes a branch or tag. Its snapshots stay until they expire.
    pub async fn drop_ref(&self, name: &str) -> Result<()> {
        self.change_ref(|metadata| match metadata.reference(name)? {
            _ if name == MAIN_BRANCH => Err(Error::invalid("the main branch cannot be dropped")),
            _ => Ok(Update::RemoveSnapshotRef { ref_name: name.to_owned() }),
        })
        .await
    }

    /// Moves `branch` up to the branch or tag `to`, which must have all of its snapshots.
    pub async fn fast_forward(&self, branch: &str, to: &str) -> Result<()> {
        self.change_ref(|metadata| fast_forward(metadata, branch, to)).await
    }

    /// Puts main back at a snapshot, with the rows and checkpoints that it had. The later snapshots
    /// stay until they expire, so a rollback can itself be rolled back. The schema does not change.
    pub async fn rollback_to(&self, snapshot_id: i64) -> Result<()> {
        self.change_ref(|metadata| point(metadata, MAIN_BRANCH, snapshot_id)).await
    }

    async fn change_ref(
        &self,
        work_out: impl FnOnce(&TableMetadata) -> Result<Update>,
    ) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.update(|metadata| Ok(vec![work_out(metadata)?])).await?;
        transaction.commit().await.map(drop)
    }
}

impl Transaction {
    /// Tags the transaction's branch as it stands after the steps so far.
    pub async fn create_tag(&mut self, name: &str) -> Result<()> {
        let branch = self.branch.clone();
        self.update(|metadata| {
            Ok(vec![create(
                metadata,
                name,
                RefKind::Tag,
                Some(metadata.reference(&branch)?.snapshot_id),
            )?])
        })
        .await
    }

    /// Moves the transaction's branch up to `to`. See [`Table::fast_forward`].
    pub async fn fast_forward(&mut self, to: &str) -> Result<()> {
        let branch = self.branch.clone();
        self.update(|metadata| Ok(vec![fast_forward(metadata, &branch, to)?])).await
    }

    /// Puts the transaction's branch back at a snapshot. See [`Table::rollback_to`].
    pub async fn rollback_to(&mut self, snapshot_id: i64) -> Result<()> {
        let branch = self.branch.clone();
        self.update(|metadata| Ok(vec![point(metadata, &branch, snapshot_id)?])).await
    }
}

fn create(
    metadata: &TableMetadata,
    name: &str,
    kind: RefKind,
    snapshot_id: Option<i64>,
) -> Result<Update> {
    if metadata.refs().contains_key(name) {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("the table has a branch or tag `{name}` already"),
        ));
    }
    if name.is_empty() || (name, kind) == (MAIN_BRANCH, RefKind::Tag) {
        return Err(Error::invalid(format!("`{name}` cannot be the name")));
    }
    let snapshot_id =
        snapshot_id.or(metadata.current_snapshot().map(|current| current.snapshot_id));
    let snapshot_id = snapshot_id.ok_or_else(|| {
        Error::invalid("the table has no snapshot to point to; append some rows first")
    })?;
    metadata.snapshot(snapshot_id)?;
    Ok(Update::SetSnapshotRef {
        ref_name: name.to_owned(),
        reference: SnapshotRef::new(kind, snapshot_id),
    })
}

fn fast_forward(metadata: &TableMetadata, branch: &str, to: &str) -> Result<Update> {
    let target = metadata.snapshot(metadata.reference(to)?.snapshot_id)?;
    if let Some(head) = NewSnapshot::head(metadata, branch)?.map(|head| head.snapshot_id)
        && !metadata
            .ancestry(target)
            .any(|it| it.snapshot_id == head || it.parent_snapshot_id == Some(head))
    {
        let message = format!(
            "`{branch}` is at snapshot {head}, which `{to}` lacks, \
                so moving it there would lose rows"
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    point(metadata, branch, target.snapshot_id)
}

fn point(metadata: &TableMetadata, branch: &str, snapshot_id: i64) -> Result<Update> {
    let mut reference = NewSnapshot::head(metadata, branch)?
        .cloned()
        .unwrap_or(SnapshotRef::new(RefKind::Branch, 0));
    reference.snapshot_id = metadata.snapshot(snapshot_id)?.snapshot_id;
    Ok(Update::SetSnapshotRef { ref_name: branch.to_owned(), reference })
}
