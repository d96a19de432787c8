//! Creating branches and tags, and moving a branch by a fast-forward, a rollback or a reset.

use std::sync::Arc;
use std::time::Duration;

use growler_format::{
    Error, ErrorKind, MAIN_BRANCH, RefKind, Remedy, Result, Snapshot, SnapshotRef, TableMetadata,
    Update, words,
};

use crate::change::Transaction;
use crate::commit::ancestry::{Relation, age, relation};
use crate::commit::{Change, NewSnapshot, TableOperations, ref_exists};

/// How many of a branch's commits a rollback undoes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UndoneCommits {
    /// The number of commits.
    pub count: u64,
    /// False if some of the history has expired, so that the true number may be higher.
    pub is_exact: bool,
}

/// A branch's or tag's own rules for snapshot expiry. For any rule that is not set, the table's
/// setting applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct RefRetention {
    max_ref_age: Option<Duration>,
    max_snapshot_age: Option<Duration>,
    min_snapshots: Option<u32>,
}

impl RefRetention {
    /// Starts with no rules set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the ref itself expire once its snapshot is this old.
    pub fn max_ref_age(self, age: Duration) -> Self {
        Self { max_ref_age: Some(age), ..self }
    }

    /// Lets a branch's snapshots expire at this age.
    pub fn max_snapshot_age(self, age: Duration) -> Self {
        Self { max_snapshot_age: Some(age), ..self }
    }

    /// Keeps at least this many of a branch's latest snapshots, however old they are.
    pub fn min_snapshots(self, count: u32) -> Self {
        Self { min_snapshots: Some(count), ..self }
    }

    /// Returns the update that sets these rules on a ref. Rules that are unset here stay as the ref
    /// has them.
    pub(crate) fn update(self, name: &str, mut reference: SnapshotRef) -> Result<Update> {
        let millis = |age: Duration| i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
        let [ref_age, snapshot_age] =
            [self.max_ref_age, self.max_snapshot_age].map(|it| it.map(millis));
        let least = self.min_snapshots.map(|count| i32::try_from(count).unwrap_or(i32::MAX));
        if [ref_age, snapshot_age, least.map(i64::from)].contains(&Some(0)) {
            return Err(Error::invalid("a ref's ages and its number of snapshots must be above 0"));
        }
        if reference.kind == RefKind::Tag && (snapshot_age.is_some() || least.is_some()) {
            return Err(Error::invalid(
                "a tag keeps one snapshot, so it takes only an age of its own",
            ));
        }
        if name == MAIN_BRANCH && ref_age.is_some() {
            return Err(Error::invalid("the main branch never expires"));
        }
        reference.max_ref_age_ms = ref_age.or(reference.max_ref_age_ms);
        reference.max_snapshot_age_ms = snapshot_age.or(reference.max_snapshot_age_ms);
        reference.min_snapshots_to_keep = least.or(reference.min_snapshots_to_keep);
        Ok(Update::SetSnapshotRef { ref_name: name.to_owned(), reference })
    }
}

impl Transaction {
    /// Creates a branch or a tag. As in Iceberg Java, a branch of an empty table starts with an
    /// empty snapshot.
    pub(crate) async fn create_ref(
        &mut self,
        name: &str,
        kind: RefKind,
        snapshot_id: Option<i64>,
        retention: RefRetention,
    ) -> Result<()> {
        let metadata = self.current_metadata(true).await?;
        let is_empty = snapshot_id.is_none() && metadata.current_snapshot().is_none();
        if !(is_empty && kind == RefKind::Branch) {
            let update = retention.update(name, create(&metadata, name, kind, snapshot_id)?)?;
            return self.end_step(Ok(vec![update]));
        }
        check_name(&metadata, name, kind)?;
        let mut snapshot = NewSnapshot::new(&self.table, name);
        snapshot.starts_branch = true;
        self.push(snapshot);
        let name = name.to_owned();
        let retain = move |now: &TableMetadata| {
            Ok(vec![retention.update(&name, now.reference(&name)?.clone())?])
        };
        self.pending.changes.push(Change::Derived(Box::new(retain)));
        Ok(())
    }

    /// Creates a tag at the head of the transaction's branch, including the transaction's changes
    /// so far.
    pub async fn create_tag(&mut self, name: &str) -> Result<()> {
        let branch = self.branch.clone();
        self.update_metadata(|metadata| {
            let head = metadata.reference(&branch)?.snapshot_id;
            Ok(vec![
                RefRetention::new()
                    .update(name, create(metadata, name, RefKind::Tag, Some(head))?)?,
            ])
        })
        .await
    }

    /// Moves the transaction's branch forward to the branch or tag `to`. See
    /// [`Table::fast_forward`](crate::Table::fast_forward).
    pub async fn fast_forward(&mut self, to: &str) -> Result<()> {
        let target = |metadata: &TableMetadata| Ok(metadata.reference(to)?.snapshot_id);
        self.move_branch(target, |change| change.check_fast_forward(to)).await
    }

    /// Moves the transaction's branch back to a snapshot. See
    /// [`Table::rollback_to`](crate::Table::rollback_to).
    pub async fn rollback_to(&mut self, snapshot_id: i64) -> Result<()> {
        self.move_branch(|_| Ok(snapshot_id), |change| change.check_rollback()).await
    }

    /// Moves the transaction's branch to any snapshot, even one on a branch that has diverged.
    pub async fn reset_to(&mut self, snapshot_id: i64) -> Result<()> {
        let branch = self.branch.clone();
        self.update_metadata(|metadata| Ok(vec![move_to(metadata, &branch, snapshot_id)?])).await
    }

    async fn move_branch(
        &mut self,
        target: impl FnOnce(&TableMetadata) -> Result<i64>,
        check: impl FnOnce(&RefMove<'_>) -> Result<()>,
    ) -> Result<()> {
        self.begin_step()?;
        let planning = async {
            let metadata = self.current_metadata(true).await?;
            let snapshot_id = target(&metadata)?;
            check(&RefMove::new(&self.table, &metadata, &self.branch, snapshot_id).await?)?;
            Ok(vec![move_to(&metadata, &self.branch, snapshot_id)?])
        };
        let updates = planning.await;
        self.end_step(updates)
    }
}

/// A move of a branch from its head to a target.
struct RefMove<'a> {
    metadata: &'a TableMetadata,
    branch: &'a str,
    head: &'a Arc<Snapshot>,
    target: &'a Snapshot,
    relation: Relation,
}

impl<'a> RefMove<'a> {
    async fn new(
        table: &TableOperations,
        metadata: &'a Arc<TableMetadata>,
        branch: &'a str,
        snapshot_id: i64,
    ) -> Result<Self> {
        // Before its first commit, the main branch has no head, and so no commits to lose. Treat
        // the target as the head in that case, so that every check passes.
        let head = NewSnapshot::head(metadata, branch)?.map_or(snapshot_id, |it| it.snapshot_id);
        let head = metadata.snapshot(head)?;
        let target = metadata.snapshot(snapshot_id)?;
        let relation = relation(table, metadata, head, target).await?;
        Ok(Self { metadata, branch, head, target, relation })
    }

    fn undone_commits(&self) -> UndoneCommits {
        match self.relation {
            Relation::Ahead => UndoneCommits { count: 0, is_exact: true },
            Relation::Behind(Some(count)) | Relation::Diverged(count) => {
                UndoneCommits { count, is_exact: true }
            }
            Relation::Behind(None) | Relation::Unknown => {
                let later =
                    self.metadata.ancestry(self.head).filter(|it| age(it) > age(self.target));
                UndoneCommits { count: later.count() as u64, is_exact: false }
            }
        }
    }

    fn check_fast_forward(&self, to: &str) -> Result<()> {
        let refusal = |cause: String| {
            let at = format!("`{}` is at snapshot {}", self.branch, self.head.snapshot_id);
            Error::new(ErrorKind::PreconditionFailed, format!("{at}, {cause}"))
        };
        match self.relation {
            Relation::Ahead => Ok(()),
            Relation::Unknown if age(self.target) >= age(self.head) => {
                let cause = format!(
                    "and the history that has not expired does not show that `{to}` has it"
                );
                Err(refusal(cause).with_remedy(Remedy::ForceMove { to: to.to_owned() }))
            }
            _ => Err(refusal(format!("which `{to}` lacks, so moving it there would lose rows"))
                .with_remedy(Remedy::Publish { branch: to.to_owned() })),
        }
    }

    fn check_rollback(&self) -> Result<()> {
        let branch = self.branch;
        let target = self.target.snapshot_id;
        let was_current = branch == MAIN_BRANCH
            && self.metadata.history().iter().any(|entry| entry.snapshot_id == target);
        let heads_a_branch = (self.metadata.refs().values())
            .any(|it| it.kind == RefKind::Branch && it.snapshot_id == target);
        let cause = match self.relation {
            _ if was_current => return Ok(()),
            Relation::Diverged(count) => format!(
                "has diverged from `{branch}`, so going there would drop {} from `{branch}`",
                words::count(count, "commit")
            ),
            Relation::Unknown if heads_a_branch || age(self.target) > age(self.head) => format!(
                "may have diverged from `{branch}`, as the history that would tell has expired, so \
                 going there may drop commits from `{branch}`"
            ),
            _ => return Ok(()),
        };
        let error = Error::new(ErrorKind::PreconditionFailed, format!("snapshot {target} {cause}"));
        Err(error.with_remedy(Remedy::ForceRollback).with_value(target))
    }
}

pub(crate) async fn undone_commits(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    branch: &str,
    snapshot_id: i64,
) -> Result<UndoneCommits> {
    Ok(RefMove::new(table, metadata, branch, snapshot_id).await?.undone_commits())
}

fn check_name(metadata: &TableMetadata, name: &str, kind: RefKind) -> Result<()> {
    if metadata.refs().contains_key(name) {
        return Err(ref_exists(name));
    }
    if name.is_empty() || (name, kind) == (MAIN_BRANCH, RefKind::Tag) {
        return Err(Error::invalid(format!("`{name}` cannot be the name")));
    }
    Ok(())
}

fn create(
    metadata: &TableMetadata,
    name: &str,
    kind: RefKind,
    snapshot_id: Option<i64>,
) -> Result<SnapshotRef> {
    check_name(metadata, name, kind)?;
    let snapshot_id =
        snapshot_id.or(metadata.current_snapshot().map(|current| current.snapshot_id));
    let snapshot_id = snapshot_id.ok_or_else(|| {
        Error::invalid("the table has no snapshot to point to; append some rows first")
    })?;
    Ok(SnapshotRef::new(kind, metadata.snapshot(snapshot_id)?.snapshot_id))
}

pub(super) fn move_to(metadata: &TableMetadata, branch: &str, snapshot_id: i64) -> Result<Update> {
    let mut reference = NewSnapshot::head(metadata, branch)?
        .cloned()
        .unwrap_or(SnapshotRef::new(RefKind::Branch, 0));
    reference.snapshot_id = metadata.snapshot(snapshot_id)?.snapshot_id;
    Ok(Update::SetSnapshotRef { ref_name: branch.to_owned(), reference })
}
