//! Publishing a branch: bringing its commits to a target branch, by a fast-forward or, if the two
//! have diverged, by replaying them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{
    Error, ErrorKind, MAIN_BRANCH, Operation, Partition, Result, Snapshot, TableMetadata, Update,
    words,
};
use growler_plan::{Filter, Planner};
use serde::Serialize;

use super::effect::{Effect, REDOES_KEY, UNDOES_KEY};
use super::{Replayer, refusal, until_no_conflict};
use crate::change::Transaction;
use crate::change::refs::move_to;
use crate::change::row_change::{Command, RowChange};
use crate::commit::ancestry::{Relation, relation};
use crate::commit::{
    Change, CheckpointChanges, ConflictRules, NewSnapshot, REPLACE_PARTITIONS, RecordedRules,
    SOURCE_SNAPSHOT, Scope, TableOperations, check_callers_key,
};
use crate::ledger::{FINGERPRINTS_KEY, NewLoads};
use crate::scan::Difference;
use crate::write::WriteOptions;

/// The publication of a branch, from [`Table::publish`](crate::Table::publish). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is published until this is awaited"]
pub struct Publish {
    table: TableOperations,
    branch: String,
    target: String,
    options: WriteOptions,
}

/// What a publication did, or, after a dry run, would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Published {
    /// Whether the target was fast-forwarded: it was behind the branch, with no commits of its own.
    pub fast_forward: bool,
    /// The ids of the branch's commits that were replayed, oldest first.
    pub replayed: Vec<i64>,
    /// The head of the target afterwards. It is `None` after a dry run.
    pub snapshot_id: Option<i64>,
}

/// The commits made on the branch (`ours`) and on the target (`theirs`) since `fork`, their last
/// shared snapshot. Both lists are oldest first.
struct Divergence<'a> {
    fork: Option<&'a Arc<Snapshot>>,
    ours: Vec<&'a Arc<Snapshot>>,
    theirs: Vec<&'a Arc<Snapshot>>,
}

impl Publish {
    pub(crate) fn new(table: &TableOperations, branch: &str) -> Self {
        let target = MAIN_BRANCH.to_owned();
        Self {
            table: table.clone(),
            branch: branch.to_owned(),
            target,
            options: WriteOptions::new(),
        }
    }

    /// Sets the branch that gets the commits. The default is main.
    pub fn onto(self, name: impl Into<String>) -> Self {
        Self { target: name.into(), ..self }
    }

    /// Sets the memory budget, the spill folder and the callback for progress.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { options, ..self }
    }

    /// Does the work, commits nothing, and removes any files that it wrote.
    pub async fn dry_run(self) -> Result<Published> {
        let (transaction, published) = self.plan().await?;
        transaction.abort().await;
        Ok(published)
    }

    async fn attempt(&self) -> Result<Published> {
        let (transaction, published) = self.plan().await?;
        transaction.commit().await?;
        let snapshot_id = self.table.metadata().refs().get(&self.target).map(|it| it.snapshot_id);
        Ok(Published { snapshot_id, ..published })
    }

    async fn plan(&self) -> Result<(Transaction, Published)> {
        let Self { table, branch, target, .. } = self;
        if branch == target {
            return Err(Error::invalid(format!("`{branch}` cannot be published onto itself")));
        }
        let mut transaction = Transaction::new(table).branch(target).options(self.options.clone());
        transaction.replays.give_up();
        let metadata = transaction.current_metadata(true).await?;
        let head = metadata.snapshot(metadata.reference(branch)?.snapshot_id)?;
        NewSnapshot::head(&metadata, branch)?;
        let onto = NewSnapshot::head(&metadata, target)?;
        let onto = onto.map_or(Ok(head), |it| metadata.snapshot(it.snapshot_id))?;
        let mut published = Published::default();
        match relation(table, &metadata, onto, head).await? {
            Relation::Behind(_) => {}
            Relation::Ahead => {
                published.fast_forward = metadata.refs().get(target).is_none() || onto != head;
                let update = move_to(&metadata, target, head.snapshot_id)?;
                let updates = Vec::from_iter(published.fast_forward.then_some(update));
                transaction.pending.changes.push(Change::Metadata(updates));
            }
            Relation::Diverged(_) | Relation::Unknown => {
                let divergence = self.divergence(&metadata, head, onto)?;
                published.replayed = divergence.ours.iter().map(|it| it.snapshot_id).collect();
                let replaying = self.replay(&mut transaction, &metadata, divergence).await;
                // A conflict here is with the target's existing commits, not with a concurrent
                // writer, so a retry would not help. Report it as a refusal.
                replaying.map_err(|error| match error.kind() {
                    ErrorKind::Conflict
                    | ErrorKind::AlreadyDone
                    | ErrorKind::PreconditionFailed => {
                        let cause =
                            error.to_string().replace("another writer", &format!("`{target}`"));
                        refusal(format!("`{branch}` cannot be replayed onto `{target}`: {cause}"))
                    }
                    _ => error,
                })?;
            }
        }
        Ok((transaction, published))
    }

    fn divergence<'a>(
        &self,
        metadata: &'a TableMetadata,
        head: &'a Arc<Snapshot>,
        onto: &'a Arc<Snapshot>,
    ) -> Result<Divergence<'a>> {
        let of_target: HashSet<i64> = metadata.ancestry(onto).map(|it| it.snapshot_id).collect();
        let fork = metadata.ancestry(head).find(|it| of_target.contains(&it.snapshot_id));
        let since_fork = |head| {
            let newest_first = metadata.ancestry(head).take_while(|it| Some(*it) != fork);
            Vec::from_iter(newest_first).into_iter().rev().collect::<Vec<_>>()
        };
        let mut ours = since_fork(head);
        let mut theirs = since_fork(onto);
        // Without a shared snapshot, replaying is safe only if the branch was created while the
        // table was empty.
        let began_empty = ours[0].count("total-data-files") == Some(0)
            && theirs.first().is_some_and(|it| it.operation() == Some(Operation::Append))
            && ours[..1].iter().chain(theirs.first()).all(|it| it.parent_snapshot_id.is_none());
        if fork.is_none() && !began_empty {
            let Self { branch, target, .. } = self;
            return Err(refusal(format!(
                "some of the snapshots since `{branch}` and `{target}` parted have expired, so there is no \
                 telling what each has changed"
            )));
        }
        // Skip compactions, and commits that both sides already have because they were
        // cherry-picked or published with another branch.
        let [in_ours, in_theirs] = [&ours, &theirs].map(|side| origins(side.iter().copied()));
        for (side, other) in [(&mut ours, in_theirs), (&mut theirs, in_ours)] {
            side.retain(|it| {
                it.operation() != Some(Operation::Replace) && origins([*it]).is_disjoint(&other)
            });
        }
        Ok(Divergence { fork, ours, theirs })
    }

    async fn replay(
        &self,
        transaction: &mut Transaction,
        metadata: &Arc<TableMetadata>,
        Divergence { fork, ours, theirs }: Divergence<'_>,
    ) -> Result<()> {
        transaction.pending.changes.push(self.guard(metadata, &ours));
        let has_row_ids =
            fork.or(ours.first().copied()).is_some_and(|it| it.first_row_id.is_some());
        let mut checked = HashSet::default();
        for commit in ours {
            let parent = commit.parent_snapshot_id.map(|id| metadata.snapshot(id)).transpose()?;
            let so_far = transaction.pending.preview().await?;
            if let Some(effect) = Effect::of_revert(commit)
                && effect.present_in(&so_far, &self.target)?.is_some()
            {
                return Err(refusal(format!("both have reverted snapshot {}", effect.original)));
            }
            let change = RowChange::new(transaction, so_far);
            let mut replayer = Replayer::new(change, parent, has_row_ids);
            let difference = replayer.difference(parent, commit).await?;
            let rules = self.rules_of(metadata, commit, &difference).await?;
            if let Some(rules) = &rules
                && RecordedRules::of(commit).is_none_or(|it| checked.insert((commit.schema_id, it)))
            {
                rules.check_scope(&self.table, metadata, &theirs).await?;
            }
            let is_serializable = rules.as_ref().is_some_and(|it| it.forbids_added_rows);
            replayer.replay(commit, difference, is_serializable).await?;

            let mut snapshot = replayer.change.snapshot;
            let removes_rows = snapshot.files.deleted_rows > 0;
            snapshot.conflict_rules = rules.map(|rules| ConflictRules {
                forbids_added_deletes: rules.forbids_added_deletes || removes_rows,
                ..rules
            });
            let [before, after] = [parent, Some(commit)]
                .map(|it| self.table.checkpoints_at(metadata, it, &self.branch));
            let (before, after) = (before?, after?);
            if before != after {
                snapshot.loads = self.loads_of(metadata, fork, parent, commit).await?;
            }
            snapshot.checkpoints = CheckpointChanges::between(before, after);
            snapshot.extra_summary = inherited_summary(commit);
            transaction.push(snapshot);
        }
        let Self { branch, target, .. } = self;
        let [branch, target] = [branch, target].map(String::clone);
        // Move the branch to the target's new head, so that publishing the branch again replays
        // only its newer commits.
        transaction.pending.changes.push(Change::Derived(Box::new(move |now| {
            Ok(vec![move_to(now, &branch, now.reference(&target)?.snapshot_id)?])
        })));
        transaction.pending.preview().await.map(drop)
    }

    /// Returns a change that makes the commit fail if, since `planned_on`, another writer has moved
    /// the branch, rolled the target back, or reverted a commit on the target. It also fails if one
    /// of `commits` has been published, or has expired and so may have lost its files.
    fn guard(&self, planned_on: &Arc<TableMetadata>, commits: &[&Arc<Snapshot>]) -> Change {
        let [branch, target] = [&self.branch, &self.target].map(String::clone);
        let then = planned_on.clone();
        let ids = Vec::from_iter(commits.iter().map(|it| it.snapshot_id));
        let sources = origins(commits.iter().copied());
        Change::Derived(Box::new(move |now| -> Result<Vec<Update>> {
            let start = then.reference(&target)?.snapshot_id;
            let line = || {
                now.snapshot(now.reference(&target).ok()?.snapshot_id)
                    .ok()
                    .map(|it| now.ancestry(it))
            };
            let is_ahead = line().is_some_and(|mut line| line.any(|it| it.snapshot_id == start));
            let newer = || line().into_iter().flatten().take_while(|it| it.snapshot_id != start);
            let is_same = is_ahead
                && then.refs().get(&branch) == now.refs().get(&branch)
                && ids.iter().all(|id| now.snapshot(*id).is_ok())
                && newer().all(|it| Effect::of_revert(it).is_none())
                && origins(newer()).is_disjoint(&sources);
            let message =
                format!("another writer has changed the history of `{branch}` or `{target}`");
            is_same.then(Vec::new).ok_or_else(|| Error::new(ErrorKind::Conflict, message))
        }))
    }

    /// Returns the conflict rules of `commit`, or `None` for an append. A commit that did not
    /// record its rules is taken to have read the partitions that it changed.
    async fn rules_of(
        &self,
        metadata: &Arc<TableMetadata>,
        commit: &Snapshot,
        difference: &Difference,
    ) -> Result<Option<ConflictRules>> {
        let recorded = RecordedRules::of(commit);
        let is_append =
            commit.operation() == Some(Operation::Append) && difference.removed.is_empty();
        if recorded.is_none() && is_append {
            return Ok(None);
        }
        let filter = recorded.as_ref().map_or_else(Filter::default, |it| it.filter.as_str().into());
        let schema = metadata.schema_of(commit).clone();
        let (bound_to, limits) = (metadata.clone(), self.table.limits());
        let binding = move || Planner::new(bound_to, schema, &filter, limits);
        let mut rules =
            ConflictRules::for_removed_files(self.table.runtime().compute(binding).await?);
        let Some(recorded) = recorded else {
            let files =
                || difference.removed.iter().chain(&difference.added).map(|it| it.task.file());
            let spec_id = files()
                .next()
                .map(|it| it.spec_id)
                .filter(|id| files().all(|it| it.spec_id == *id));
            let partitions: HashSet<Partition> = files().map(|it| it.partition.clone()).collect();
            let scope = Scope { partitions: spec_id.map(|id| (id, partitions)), ..rules.scope };
            let forbids_added_rows = Command::Merge.settings(metadata)?.is_serializable();
            return Ok(Some(ConflictRules { scope, forbids_added_rows, ..rules }));
        };
        rules.forbids_added_rows = recorded.forbids_added_rows;
        rules.forbids_added_deletes = recorded.forbids_added_deletes;
        rules.forbids_removed_files = recorded.forbids_removed_files;
        Ok(Some(rules))
    }

    /// Returns the user's input files that `commit` recorded as loaded. Recording them on the
    /// target is a conflict if the target has loaded any of them since `fork`.
    async fn loads_of(
        &self,
        metadata: &TableMetadata,
        fork: Option<&Arc<Snapshot>>,
        parent: Option<&Arc<Snapshot>>,
        commit: &Arc<Snapshot>,
    ) -> Result<NewLoads> {
        let loads = |head| self.table.loads(metadata, head, &self.branch);
        let earlier = loads(parent).await?.files().len();
        let own = loads(Some(commit)).await?;
        let sources = |is_read| {
            let new = own.files().iter().skip(earlier).filter(|file| file.is_read == is_read);
            new.map(|file| file.source.clone()).collect()
        };
        Ok(loads(fork).await?.adding(sources(true), sources(false)))
    }
}

impl IntoFuture for Publish {
    type Output = Result<Published>;
    type IntoFuture = BoxFuture<'static, Result<Published>>;

    fn into_future(self) -> Self::IntoFuture {
        async move { until_no_conflict(|| self.attempt()).await }.boxed()
    }
}

impl Replayer {
    /// Applies the `difference` that `commit` made. Normally the target reuses the commit's data
    /// files. It does not if a row that the commit removed is no longer at its old file and
    /// position on the target, or if the commit removed rows and the two branches may differ in
    /// their row ids. Then only the commit's net change is applied, and the added rows are written
    /// to new files.
    async fn replay(
        &mut self,
        commit: &Snapshot,
        difference: Difference,
        is_serializable: bool,
    ) -> Result<()> {
        let command = match commit.operation() {
            Some(Operation::Delete) => Command::Delete,
            _ => Command::Merge,
        };
        let keeps_row_ids = self.has_row_ids || self.change.metadata.next_row_id().is_none();
        if difference.removed.is_empty()
            || (keeps_row_ids && self.find_in_place(&difference.removed).await?.is_empty())
        {
            let (whole, parts): (Vec<_>, _) = (difference.added.into_iter())
                .partition(|rows| rows.positions.is_none() && rows.task.deletes().is_empty());
            self.change
                .snapshot
                .files
                .added
                .extend(whole.iter().map(|rows| rows.task.file().clone()));
            return self.apply(parts, command).await;
        }
        self.found.clear();
        let net = self.cancel(difference, &self.values()).await?;
        let missing = self.find(&net.removed).await?;
        // A row that is not found is an error, except in a serializable delete. Such a delete has
        // been checked against the target's new rows, so the target either deleted the row too, or
        // changed it so that it no longer matches.
        if missing > 0 && !(net.added.is_empty() && is_serializable) {
            let rows = words::count(missing, "row");
            let id = commit.snapshot_id;
            return Err(refusal(format!(
                "both have changed or deleted {rows}, in snapshot {id} on the branch"
            )));
        }
        self.apply(net.added, command).await
    }
}

/// Returns the ids of `commits` and, for each that is a replay, the id of its source commit.
fn origins<'a>(commits: impl IntoIterator<Item = &'a Arc<Snapshot>>) -> HashSet<i64> {
    let ids = |commit: &Arc<Snapshot>| {
        let source = commit.summary.get(SOURCE_SNAPSHOT).and_then(|id| id.parse().ok());
        [Some(commit.snapshot_id), source]
    };
    commits.into_iter().flat_map(ids).flatten().collect()
}

/// The summary entries that the replay of `commit` inherits, such as those that a caller added.
fn inherited_summary(commit: &Snapshot) -> BTreeMap<String, String> {
    let mut summary = commit.summary.clone();
    let source = summary.remove(SOURCE_SNAPSHOT).unwrap_or(commit.snapshot_id.to_string());
    summary.retain(|key, _| {
        check_callers_key(key).is_ok()
            || [REPLACE_PARTITIONS, FINGERPRINTS_KEY, UNDOES_KEY, REDOES_KEY]
                .contains(&key.as_str())
    });
    summary.insert(SOURCE_SNAPSHOT.to_owned(), source);
    summary
}
