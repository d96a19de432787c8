//! The verdict on a run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::model::{Row, State, Step};
use super::run::{Attempt, CHECKPOINT};
use super::world::{ROOT, World};
use crate::{ErrorKind, Result, Scan, Table};

/// What happened, to show that runs reach the cases that they are for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) landed: usize,
    pub(super) retried: usize,
    pub(super) conflicts: usize,
    pub(super) failed: usize,
    pub(super) unknown: usize,
    pub(super) compactions: usize,
    pub(super) expiries: usize,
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
        }
    }
}

/// What the model says of the versions that have been checked so far.
#[derive(Default)]
struct History {
    states: BTreeMap<u64, State>,
    /// Of each snapshot that was ever current.
    by_snapshot: HashMap<i64, State>,
    /// The rows of those from within a transaction, as they first read.
    interim: HashMap<i64, Vec<Row>>,
    row_ids: HashMap<Row, i64>,
    /// The numbers of the attempts that made a version.
    landed: HashSet<usize>,
    first_expiry: Option<u64>,
}

/// A read is the latest version when it started, the version that it read, and what it saw.
pub(super) async fn judge(
    world: &Arc<World>,
    attempts: Vec<Attempt>,
    reads: Vec<(u64, u64, State)>,
) -> Result<Tally, String> {
    let versions = world.state().versions.clone();
    let (deleted, mut history) = (std::mem::take(&mut world.state().deleted), History::default());
    // The deleted files come back, and go again as their time comes.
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
            history.advance(number, author.map(|it| (it, &attempts[it])))?;
            let table = open(world, number, bytes).await.map_err(|error| error.to_string())?;
            history.check_current(number, &table).await?;
            history.check_kept(&table, !gone.is_empty()).await
        };
        checking
            .await
            .map_err(|fault| format!("version {number}, made by {operation:?}: {fault}"))?;
    }
    for (started, number, seen) in reads {
        if number < started || history.states[&number] != seen {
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
    fn advance(&mut self, version: u64, author: Option<(usize, &Attempt)>) -> Result<(), String> {
        let mut state = self.states.values().next_back().cloned().unwrap_or_default();
        if let Some((number, Attempt { operation, .. })) = author {
            if !self.landed.insert(number) && !operation.is_maintenance() {
                return Err("it landed twice".to_owned());
            }
            state = state.after(operation, |id| self.by_snapshot[&id].clone())?;
            match operation.steps[0] {
                // It can go back to before rows had ids, and they are then given out anew.
                Step::Rollback(_) => self.row_ids.clear(),
                Step::Expire(_) => _ = self.first_expiry.get_or_insert(version),
                _ => {}
            }
        }
        self.states.insert(version, state);
        Ok(())
    }

    async fn check_current(&mut self, version: u64, table: &Table) -> Result<(), String> {
        let (found, ids) = contents(table).await.map_err(|error| error.to_string())?;
        if found != self.states[&version] {
            return Err(format!("it holds\n{found:?}\nin place of\n{:?}", self.states[&version]));
        }
        if ids.values().collect::<HashSet<_>>().len() < ids.len()
            || ids.iter().any(|(row, id)| self.row_ids.get(row).is_some_and(|it| it != id))
        {
            return Err(format!("it has the row ids {ids:?} after {:?}", self.row_ids));
        }
        self.row_ids = ids;
        self.by_snapshot
            .extend(table.metadata().current_snapshot().map(|it| (it.snapshot_id, found)));
        Ok(())
    }

    /// A snapshot that has been read before can only change if files have gone.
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
        let mut tally = Tally { landed: self.landed.len(), ..Tally::default() };
        for (number, Attempt { operation, versions: [first, last], outcome }) in
            attempts.into_iter().enumerate()
        {
            let changes_nothing = |state: &State| {
                state.clone().after(&operation, |id| self.by_snapshot[&id].clone()).as_ref()
                    == Ok(state)
            };
            let has_landed = self.landed.contains(&number);
            match operation.steps[0] {
                Step::Compact(_) => tally.compactions += usize::from(has_landed),
                Step::Expire(_) => tally.expiries += usize::from(has_landed),
                _ => {}
            }
            // An expiry may take the snapshot that a change reads or rolls back to.
            let may_miss_files = self.first_expiry.is_some_and(|version| version <= last)
                && !matches!(
                    operation.steps[..],
                    [Step::Append(_) | Step::Expire(_) | Step::Compact(_)]
                );
            match outcome.unwrap() {
                Ok(success) if has_landed => tally.retried += usize::from(success.was_retried),
                Ok(_)
                    if self.states.range(first..=last).any(|(_, state)| changes_nothing(state)) => {
                }
                Ok(_) => return Err(format!("{operation:?} was acknowledged, and is lost")),
                Err(error) if error.kind() == ErrorKind::CommitUnknown => tally.unknown += 1,
                Err(error) if has_landed && !operation.is_maintenance() => {
                    return Err(format!("{operation:?} landed, and gave {error:?}"));
                }
                Err(error) if error.kind() == ErrorKind::Conflict => tally.conflicts += 1,
                Err(error) if error.kind() == ErrorKind::NotFound && may_miss_files => {
                    tally.conflicts += 1
                }
                Err(error) if error.to_string().contains("injected failure") => tally.failed += 1,
                Err(error) => return Err(format!("{operation:?} gave {error:?}")),
            }
        }
        Ok(tally)
    }
}

/// Also gives each row's `_row_id`, if it has one.
pub(super) async fn contents(table: &Table) -> Result<(State, HashMap<Row, i64>)> {
    let (rows, row_ids) = rows(table.scan()).await?;
    Ok((State { rows, checkpoint: table.checkpoint(CHECKPOINT)? }, row_ids))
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
