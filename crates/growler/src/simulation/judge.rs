//! Checking a finished run of the commit simulation against the model, an in-memory list of the
//! rows that the table should hold.
//!
//! A version is one metadata file of the table. A commit has landed once its version exists. A
//! checkpoint is a named value, such as a queue offset, that is committed together with rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::model::{Foreign, Row, State, Step};
use super::run::Attempt;
use super::world::{ROOT, World};
use crate::{ErrorKind, Remedy, Result, Scan, Table};

/// The kinds of error with which a commit may fail because of another commit.
const REFUSALS: [ErrorKind; 3] =
    [ErrorKind::Conflict, ErrorKind::AlreadyDone, ErrorKind::PreconditionFailed];

/// Counts of what happened in the runs. They show that the runs reach the cases meant to be tested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) landed: usize,
    pub(super) retried: usize,
    pub(super) conflicts: usize,
    pub(super) failed: usize,
    pub(super) unknown: usize,
    pub(super) compactions: usize,
    pub(super) expiries: usize,
    pub(super) cleanings: usize,
    pub(super) foreign_commits: usize,
    /// The number of branches that were published after main had moved on.
    pub(super) replays: usize,
    pub(super) reverts: usize,
    /// The number of versions whose checkpoints Growler still knew after another engine had expired
    /// snapshots or rolled back.
    pub(super) checkpoints_kept: usize,
    pub(super) checkpoints_unknown: usize,
}

impl Tally {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            landed: self.landed + other.landed,
            retried: self.retried + other.retried,
            conflicts: self.conflicts + other.conflicts,
            failed: self.failed + other.failed,
            unknown: self.unknown + other.unknown,
            compactions: self.compactions + other.compactions,
            expiries: self.expiries + other.expiries,
            cleanings: self.cleanings + other.cleanings,
            foreign_commits: self.foreign_commits + other.foreign_commits,
            replays: self.replays + other.replays,
            reverts: self.reverts + other.reverts,
            checkpoints_kept: self.checkpoints_kept + other.checkpoints_kept,
            checkpoints_unknown: self.checkpoints_unknown + other.checkpoints_unknown,
        }
    }

    /// The counts of the cases that even a short series of runs must reach.
    pub(super) fn counts(&self) -> [usize; 11] {
        [
            self.landed,
            self.retried,
            self.conflicts,
            self.unknown,
            self.compactions,
            self.expiries,
            self.cleanings,
            self.foreign_commits,
            self.replays,
            self.reverts,
            self.checkpoints_kept,
        ]
    }
}

/// What a version of the table gives a reader.
#[derive(Debug)]
pub(super) struct Contents {
    rows: Vec<Row>,
    /// Each row's `_row_id`, if it has one.
    row_ids: HashMap<Row, i64>,
    /// `None` if Growler reports that it cannot determine the checkpoints.
    checkpoints: Option<BTreeMap<String, String>>,
}

impl Contents {
    fn agree_with(&self, state: &State) -> bool {
        self.rows == state.rows
            && self.checkpoints.as_ref().is_none_or(|it| *it == state.checkpoints)
    }
}

/// What the model says of the versions that have been checked so far.
#[derive(Default)]
struct History {
    is_serializable: bool,
    states: BTreeMap<u64, State>,
    /// The model's state at each snapshot that was ever current.
    by_snapshot: HashMap<i64, State>,
    /// The rows of each snapshot that was never current, because a later step of its transaction
    /// replaced it. They are recorded when the snapshot is first read.
    interim: HashMap<i64, Vec<Row>>,
    row_ids: HashMap<Row, i64>,
    /// The positions, in the run's list of attempts, of the attempts that created a version.
    landed: HashSet<usize>,
    first_expiry: Option<u64>,
    /// Whether another engine has expired snapshots or rolled back. Only then is Growler allowed to
    /// report the checkpoints as unknown.
    has_foreign_gap: bool,
    tally: Tally,
}

/// Checks a run against the model. Each item of `reads` holds the latest version when a read
/// started, the version that it read, and what it saw.
pub(super) async fn judge(
    world: &Arc<World>,
    is_serializable: bool,
    attempts: Vec<Attempt>,
    reads: Vec<(u64, u64, Contents)>,
) -> Result<Tally, String> {
    let versions = world.state().versions.clone();
    let deleted = std::mem::take(&mut world.state().deleted);
    let mut history = History { is_serializable, ..History::default() };
    // Restore every deleted file. A file that the run deleted while version N was the latest is
    // deleted again when the loop below reaches version N. So each version is checked against the
    // files that existed in its time.
    for (_, path, bytes) in &deleted {
        world.files.put(path, bytes.clone().into()).await.unwrap();
    }
    for (number, (author, bytes)) in versions {
        let gone: Vec<_> = deleted.iter().filter(|(latest, ..)| *latest == number).collect();
        for (_, path, _) in &gone {
            world.files.delete(path).await.unwrap();
        }
        let operation = author.map(|it| &attempts[it].operation);
        let checking = async {
            let allowed = history.allowed_states(number, author.map(|it| (it, &attempts[it])))?;
            let table = open(world, number, bytes).await.map_err(|error| error.to_string())?;
            history.check_current(number, &table, allowed).await?;
            history.check_kept(&table, !gone.is_empty()).await
        };
        checking
            .await
            .map_err(|fault| format!("version {number}, made by {operation:?}: {fault}"))?;
    }
    for (started, number, seen) in reads {
        if number < started || !seen.agree_with(&history.states[&number]) {
            return Err(format!(
                "a read that started at version {started} saw {seen:?} as version {number}"
            ));
        }
    }
    history.check_outcomes(attempts)
}

async fn open(world: &Arc<World>, number: u64, metadata: Bytes) -> Result<Table> {
    let copy = format!("copies/v{number}.metadata.json");
    world.files.put(&copy.as_str().into(), metadata.into()).await.unwrap();
    Table::open_with(format!("{ROOT}/{copy}"), world.options(world.files.clone())).await
}

impl History {
    /// The states that the next version may have.
    fn allowed_states(
        &mut self,
        version: u64,
        author: Option<(usize, &Attempt)>,
    ) -> Result<Vec<State>, String> {
        let last = self.states.values().next_back().cloned().unwrap_or_default();
        let Some((number, Attempt { operation, versions: [started, _], .. })) = author else {
            return Ok(vec![last]);
        };
        if !self.landed.insert(number) && !operation.is_maintenance() {
            return Err("it landed twice".to_owned());
        }
        match operation.steps[0] {
            // Forget the known row ids. A rollback may return to a snapshot from before rows had
            // ids, and the rows then get new ones.
            Step::Rollback(_) | Step::Foreign(Foreign::Rollback(_)) => self.row_ids.clear(),
            Step::Expire(_) | Step::Foreign(Foreign::Expire { .. }) => {
                self.first_expiry.get_or_insert(version);
            }
            _ => {}
        }
        self.has_foreign_gap |= matches!(
            operation.steps[0],
            Step::Foreign(Foreign::Expire { .. } | Foreign::Rollback(_))
        );
        let after =
            |seen: &State| last.clone().after(operation, seen, |id| self.by_snapshot[&id].clone());
        // Under snapshot isolation, the operation may have chosen its rows from any state since it
        // started. So may the publishing of a branch, even under serializable isolation: a step
        // that changed nothing on the branch made no commit, so it is not replayed on main.
        let may_be_stale = !self.is_serializable || operation.published.is_some();
        let earlier = self.states.range(started..).filter(|_| may_be_stale);
        let mut allowed: Vec<State> = earlier.filter_map(|(_, seen)| after(seen).ok()).collect();
        allowed.insert(0, after(&last)?);
        Ok(allowed)
    }

    async fn check_current(
        &mut self,
        version: u64,
        table: &Table,
        allowed: Vec<State>,
    ) -> Result<(), String> {
        let found = contents(table).await.map_err(|error| error.to_string())?;
        let Some(state) = allowed.iter().find(|state| found.agree_with(state)) else {
            return Err(format!("it holds\n{found:?}\nin place of\n{:?}", allowed[0]));
        };
        self.states.insert(version, state.clone());
        match (&found.checkpoints, self.has_foreign_gap) {
            (None, false) => return Err("its checkpoints are unknown without cause".to_owned()),
            (None, true) => self.tally.checkpoints_unknown += 1,
            (Some(values), true) if !values.is_empty() => self.tally.checkpoints_kept += 1,
            (Some(_), _) => {}
        }
        let ids = found.row_ids;
        if ids.values().collect::<HashSet<_>>().len() < ids.len()
            || ids.iter().any(|(row, id)| self.row_ids.get(row).is_some_and(|it| it != id))
        {
            return Err(format!("it has the row ids {ids:?} after {:?}", self.row_ids));
        }
        self.row_ids = ids;
        self.by_snapshot
            .extend(table.metadata().current_snapshot().map(|it| (it.snapshot_id, state.clone())));
        Ok(())
    }

    /// Checks that the version's snapshots are readable and unchanged. `files_went` says whether
    /// files were deleted during this version. If none were, a snapshot whose rows are already
    /// known is not read again.
    async fn check_kept(&mut self, table: &Table, files_went: bool) -> Result<(), String> {
        for id in table.metadata().snapshots().iter().map(|snapshot| snapshot.snapshot_id) {
            let known =
                self.by_snapshot.get(&id).map(|state| &state.rows).or(self.interim.get(&id));
            if known.is_some() && !files_went {
                continue;
            }
            let rows = rows(table.scan().snapshot(id)).await;
            let (rows, _) =
                rows.map_err(|error| format!("snapshot {id} is unreadable: {error}"))?;
            match known {
                Some(known) if *known != rows => return Err(format!("snapshot {id} has changed")),
                Some(_) => {}
                None => _ = self.interim.insert(id, rows),
            }
        }
        Ok(())
    }

    fn check_outcomes(&self, attempts: Vec<Attempt>) -> Result<Tally, String> {
        let mut tally = Tally { landed: self.landed.len(), ..self.tally };
        for (number, Attempt { operation, versions: [first, last], outcome, .. }) in
            attempts.into_iter().enumerate()
        {
            let changes_nothing = |state: &State| {
                state.clone().after(&operation, state, |id| self.by_snapshot[&id].clone()).as_ref()
                    == Ok(state)
            };
            let has_landed = self.landed.contains(&number);
            match operation.steps[0] {
                Step::Compact(_) => tally.compactions += usize::from(has_landed),
                Step::Expire(_) => tally.expiries += usize::from(has_landed),
                Step::Revert { .. } => tally.reverts += usize::from(has_landed),
                Step::Foreign(_) => tally.foreign_commits += usize::from(has_landed),
                _ => {}
            }
            // An expiry may remove the snapshot that an operation reads or rolls back to. So after
            // any expiry, that operation may fail with `NotFound`.
            let may_miss_files = self.first_expiry.is_some_and(|version| version <= last)
                && (operation.published.is_some()
                    || !matches!(
                        operation.steps[..],
                        [Step::Append(_) | Step::Expire(_) | Step::Compact(_) | Step::Clean]
                    ));
            let is_dynamic = operation
                .steps
                .iter()
                .any(|it| matches!(it, Step::OverwritePartitions(..) | Step::Stage(..)));
            match outcome.unwrap() {
                Ok(success) if success.removed_orphans => tally.cleanings += 1,
                Ok(success) if has_landed => {
                    tally.retried += usize::from(success.was_retried);
                    tally.replays += usize::from(success.was_replayed);
                }
                Ok(_)
                    if self.states.range(first..=last).any(|(_, state)| changes_nothing(state)) => {
                }
                Ok(_) => return Err(format!("{operation:?} was acknowledged, and is lost")),
                Err(error) if error.kind() == ErrorKind::CommitUnknown => tally.unknown += 1,
                Err(error) if has_landed && !operation.is_maintenance() => {
                    return Err(format!("{operation:?} landed, and gave {error:?}"));
                }
                Err(error) if REFUSALS.contains(&error.kind()) => tally.conflicts += 1,
                Err(error) if error.kind() == ErrorKind::NotFound && may_miss_files => {
                    tally.conflicts += 1
                }
                Err(error)
                    if is_dynamic && matches!(error.remedy(), Some(Remedy::OverwriteBy { .. })) =>
                {
                    tally.failed += 1
                }
                Err(error)
                    if error.kind() == ErrorKind::InvalidInput
                        && matches!(operation.steps[0], Step::Revert { .. })
                        && changes_nothing(&State::default()) => {}
                Err(error) if error.to_string().contains("injected failure") => tally.failed += 1,
                Err(error) => return Err(format!("{operation:?} gave {error:?}")),
            }
        }
        Ok(tally)
    }
}

pub(super) async fn contents(table: &Table) -> Result<Contents> {
    let (rows, row_ids) = rows(table.scan()).await?;
    let checkpoints = match table.checkpoints("main") {
        Err(error) if error.kind() == ErrorKind::PreconditionFailed => None,
        known => Some(known?),
    };
    Ok(Contents { rows, row_ids, checkpoints })
}

async fn rows(scan: Scan) -> Result<(Vec<Row>, HashMap<Row, i64>)> {
    let (mut rows, mut row_ids) = (Vec::new(), HashMap::new());
    let mut batches = scan.select(["id", "shard", "stamp", "_row_id"]).read();
    while let Some(batch) = batches.try_next().await? {
        let [id, shard, stamp, row_id] =
            [0, 1, 2, 3].map(|index| batch.column(index).as_primitive::<Int64Type>());
        for (index, row_id) in row_id.iter().enumerate() {
            let row =
                Row { id: id.value(index), shard: shard.value(index), stamp: stamp.value(index) };
            rows.push(row);
            row_ids.extend(row_id.map(|row_id| (row, row_id)));
        }
    }
    rows.sort();
    Ok((rows, row_ids))
}
