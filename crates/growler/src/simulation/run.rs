//! One simulated run, and its verdict.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use futures::future::{join, join_all};
use object_store::ObjectStoreExt;

use super::model::{
    Operation, Row, SCHEMA, SPECS, State, Step, random_rows, random_step, to_batch,
};
use super::world::{FaultyStore, ROOT, World};
use crate::{Alter, Commit, ErrorKind, FormatVersion, Result, Table};

const CHECKPOINT: &str = "offset";

/// What happened, to show that runs reach the cases that they are for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) landed: usize,
    pub(super) retried: usize,
    pub(super) conflicts: usize,
    pub(super) failed: usize,
    pub(super) unknown: usize,
}

impl Tally {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            landed: self.landed + other.landed,
            retried: self.retried + other.retried,
            conflicts: self.conflicts + other.conflicts,
            failed: self.failed + other.failed,
            unknown: self.unknown + other.unknown,
        }
    }
}

pub(super) fn simulate(seed: u64) -> Result<Tally, String> {
    futures::executor::block_on(Run::new(seed).run(4, 5))
}

/// A short run with no failures and no maintenance, in which every writer starts at once.
pub(super) fn simulate_contention(seed: u64) -> Result<Tally, String> {
    futures::executor::block_on(Run::new(seed).run(0, 1))
}

struct Attempt {
    operation: Operation,
    /// The latest version when it started, and when it ended.
    versions: [u64; 2],
    outcome: Option<Result<Commit>>,
}

struct Run {
    world: Arc<World>,
    attempts: RefCell<Vec<Attempt>>,
    /// The latest version when a read started, the version that it read, and what it saw.
    reads: RefCell<Vec<(u64, u64, State)>>,
}

impl Run {
    fn new(seed: u64) -> Self {
        Self { world: World::new(seed), attempts: RefCell::default(), reads: RefCell::default() }
    }

    async fn run(self, failures: u32, operations: usize) -> Result<Tally, String> {
        self.create().await.map_err(|error| error.to_string())?;
        let writers = [self.open().await, self.open().await, self.open().await];
        self.world.state().failures = failures;
        let writing =
            join_all(writers.iter().map(|(table, store)| self.write(table, store, operations)));
        join(writing, self.read(operations - 1)).await;
        self.world.land_late_requests().await;
        self.judge().await
    }

    fn store(&self) -> FaultyStore {
        FaultyStore { world: self.world.clone(), operation: Arc::default() }
    }

    async fn create(&self) -> Result<()> {
        let (mut rng, store) = (self.world.state().rng.fork(), self.store());
        let mode =
            |rng: &mut fastrand::Rng| rng.choice(["copy-on-write", "merge-on-read"]).unwrap();
        let table = Table::create(format!("{ROOT}/table"), SCHEMA)
            .options(self.world.options(Arc::new(store.clone())))
            .format_version(rng.choice([1, 2, 2, 3, 3]).unwrap().try_into()?)
            .partition_by(rng.choice(SPECS).unwrap().0)
            .property("write.delete.mode", mode(&mut rng))
            .property("write.merge.mode", mode(&mut rng))
            .property("commit.manifest.min-count-to-merge", rng.choice([2, 4, 100]).unwrap())
            .property("write.metadata.delete-after-commit.enabled", rng.u8(0..3) == 0)
            .property("write.metadata.previous-versions-max", 1)
            .property("write.parquet.compression-codec", "uncompressed")
            .property("write.manifest.compression-codec", "uncompressed");
        let operation =
            Operation { steps: vec![Step::Append(random_rows(&mut rng, 12))], checkpoint: None };
        self.attempt(&table.await?, &store, operation).await;
        Ok(())
    }

    async fn open(&self) -> (Table, FaultyStore) {
        let store = self.store();
        let table =
            Table::open_with(format!("{ROOT}/table"), self.world.options(Arc::new(store.clone())));
        (table.await.unwrap(), store)
    }

    fn latest(&self) -> u64 {
        *self.world.state().versions.keys().next_back().unwrap()
    }

    async fn write(&self, table: &Table, store: &FaultyStore, operations: usize) {
        for _ in 0..operations {
            let mut rng = self.world.state().rng.fork();
            let snapshots: Vec<i64> = (self.attempts.borrow().iter())
                .filter_map(|it| Some(it.outcome.as_ref()?.as_ref().ok()?.snapshot()?.snapshot_id))
                .collect();
            let mut operation = Operation::default();
            if rng.u8(0..15) == 0 {
                operation.steps.push(Step::Rollback(rng.choice(snapshots).unwrap()));
            } else {
                let steps = rng.choice([1, 1, 1, 2, 3]).unwrap();
                operation.steps = (0..steps).map(|_| random_step(&mut rng)).collect();
                let expected = table.checkpoint(CHECKPOINT).unwrap();
                operation.checkpoint =
                    (rng.u8(0..4) == 0).then(|| (expected, rng.u64(..).to_string()));
            }
            self.attempt(table, store, operation).await;
        }
    }

    async fn attempt(&self, table: &Table, store: &FaultyStore, mut operation: Operation) {
        let (number, started) = (self.attempts.borrow().len(), self.latest());
        *store.operation.lock().unwrap() = Some(number);
        self.attempts.borrow_mut().push(Attempt {
            operation: Operation::default(),
            versions: [0; 2],
            outcome: None,
        });
        let outcome = Some(perform(table, &mut operation).await);
        self.attempts.borrow_mut()[number] =
            Attempt { operation, versions: [started, self.latest()], outcome };
    }

    async fn read(&self, times: usize) {
        for _ in 0..times {
            for _ in 0..20 {
                self.world.pause().await;
            }
            let (started, options) = (self.latest(), self.world.options(Arc::new(self.store())));
            if let Ok(table) = Table::open_with(format!("{ROOT}/table"), options).await
                && let Ok((state, _)) = contents(&table).await
            {
                let file = table.version().file.unwrap();
                let number =
                    file.rsplit("/v").next().unwrap().split('.').next().unwrap().parse().unwrap();
                self.reads.borrow_mut().push((started, number, state));
            }
        }
    }

    async fn judge(&self) -> Result<Tally, String> {
        let (versions, attempts) = (self.world.state().versions.clone(), self.attempts.take());
        let (mut states, mut by_snapshot) =
            (BTreeMap::<u64, State>::new(), HashMap::<i64, State>::new());
        let (mut state, mut landed, mut row_ids) =
            (State::default(), HashSet::new(), HashMap::new());
        for (number, (author, bytes)) in versions {
            if let Some(author) = author {
                if !landed.insert(author) {
                    return Err(format!("{:?} landed twice", attempts[author].operation));
                }
                state = state.after(&attempts[author].operation, |id| by_snapshot[&id].clone())?;
            }
            let what =
                format!("version {number}, made by {:?}", author.map(|it| &attempts[it].operation));
            let copy = format!("copies/v{number}.metadata.json");
            self.world.files.put(&copy.as_str().into(), bytes.into()).await.unwrap();
            let table = Table::open_with(
                format!("{ROOT}/{copy}"),
                self.world.options(self.world.files.clone()),
            );
            let table = table.await.map_err(|error| format!("{what}: {error}"))?;
            let (found, ids) =
                contents(&table).await.map_err(|error| format!("{what}: {error}"))?;
            if found != state {
                return Err(format!("{what}, holds\n{found:?}\nin place of\n{state:?}"));
            }
            // A rollback can go back to before rows had ids, and they are then given out anew.
            if author.is_some_and(|it| matches!(attempts[it].operation.steps[0], Step::Rollback(_)))
            {
                row_ids.clear();
            }
            if ids.values().collect::<HashSet<_>>().len() < ids.len()
                || ids.iter().any(|(row, id)| row_ids.get(row).is_some_and(|it| it != id))
            {
                return Err(format!("{what}, has the row ids {ids:?} after {row_ids:?}"));
            }
            row_ids = ids;
            by_snapshot.extend(
                table.metadata().current_snapshot().map(|it| (it.snapshot_id, state.clone())),
            );
            states.insert(number, state.clone());
        }
        for (started, number, seen) in self.reads.take() {
            if number < started || states[&number] != seen {
                return Err(format!(
                    "a read that started at version {started} saw {seen:?} as version {number}"
                ));
            }
        }

        let mut tally = Tally { landed: landed.len(), ..Tally::default() };
        for (number, Attempt { operation, versions: [first, last], outcome }) in
            attempts.into_iter().enumerate()
        {
            let changes_nothing = |state: &State| {
                state.clone().after(&operation, |id| by_snapshot[&id].clone()).as_ref() == Ok(state)
            };
            match (outcome.unwrap(), landed.contains(&number)) {
                (Ok(commit), true) => tally.retried += usize::from(commit.attempts() > 1),
                (Ok(_), false)
                    if states.range(first..=last).any(|(_, state)| changes_nothing(state)) => {}
                (Ok(_), false) => {
                    return Err(format!("{operation:?} was acknowledged, and is lost"));
                }
                (Err(error), _) if error.kind() == ErrorKind::CommitUnknown => tally.unknown += 1,
                (Err(error), false) if error.kind() == ErrorKind::Conflict => tally.conflicts += 1,
                (Err(error), false) if error.to_string().contains("injected failure") => {
                    tally.failed += 1
                }
                (Err(error), has_landed) => {
                    return Err(format!("{operation:?} (landed: {has_landed}) gave {error:?}"));
                }
            }
        }
        Ok(tally)
    }
}

async fn perform(table: &Table, operation: &mut Operation) -> Result<Commit> {
    let (mut transaction, mut own_spec) = (table.transaction(), None);
    if let Some((expected, value)) = &operation.checkpoint {
        transaction.checkpoint(CHECKPOINT, expected.as_deref(), value);
    }
    for step in &mut operation.steps {
        match step {
            Step::Append(rows) => transaction.append(to_batch(rows)).await?,
            Step::Delete(condition) => transaction.delete(condition.sql()).await?,
            Step::Overwrite(condition, rows) => {
                transaction.overwrite(condition.sql(), to_batch(rows)).await?
            }
            Step::Upsert(rows) => transaction.upsert(["id"], to_batch(rows)).await?,
            Step::OverwritePartitions(rows, width) => {
                transaction.overwrite_partitions(to_batch(rows)).await?;
                let (metadata, schema) = (table.metadata(), table.schema());
                let live = metadata
                    .spec()
                    .fields
                    .iter()
                    .find(|field| field.transform != crate::Transform::Void);
                let spec = own_spec.map_or_else(
                    || live.map(|it| it.describe(&schema)).unwrap_or_default(),
                    String::from,
                );
                *width = SPECS.iter().find(|(text, _)| *text == spec).unwrap().1;
            }
            Step::Repartition(spec) => {
                transaction.alter(Alter::new().partition_by(*own_spec.insert(*spec))).await?
            }
            Step::Upgrade => {
                transaction.alter(Alter::new().format_version(FormatVersion::V3)).await?
            }
            Step::Rollback(snapshot_id) => transaction.rollback(*snapshot_id).await?,
        }
    }
    transaction.commit().await
}

/// Also gives each row's `_row_id`, if it has one.
async fn contents(table: &Table) -> Result<(State, HashMap<Row, i64>)> {
    let (mut state, mut row_ids) =
        (State { rows: Vec::new(), checkpoint: table.checkpoint(CHECKPOINT)? }, HashMap::new());
    let mut batches = table.scan().select(["id", "shard", "stamp", "_row_id"]).read();
    while let Some(batch) = batches.try_next().await? {
        let [id, shard, stamp, row_id] =
            [0, 1, 2, 3].map(|index| batch.column(index).as_primitive::<Int64Type>());
        for (index, row_id) in row_id.iter().enumerate() {
            let row =
                Row { id: id.value(index), shard: shard.value(index), stamp: stamp.value(index) };
            state.rows.push(row);
            row_ids.extend(row_id.map(|row_id| (row, row_id)));
        }
    }
    state.rows.sort();
    Ok((state, row_ids))
}
