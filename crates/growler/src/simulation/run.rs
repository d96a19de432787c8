//! One run of the commit simulation: three writers perform random operations on a table while a
//! reader scans it. Afterwards `judge` checks each version of the table against an in-memory model.

use std::cell::RefCell;
use std::sync::Arc;

use futures::future::{join, join_all};

use super::foreign;
use super::judge::{Contents, Tally, contents, judge};
use super::model::{
    CheckpointStep, Compaction, Foreign, Operation, SCHEMA, SHARDS, SPECS, Step, random_foreign,
    random_maintenance, random_rows, random_step, to_batch,
};
use super::world::{FaultyStore, ROOT, World};
use crate::io::runtime::Environment;
use crate::{Alter, ChangeFeed, FormatVersion, Result, Table};

const CHECKPOINTS: [&str; 2] = ["offset", "other"];

pub(super) fn simulate(seed: u64) -> Result<Tally, String> {
    let run = Run { has_branches: seed % 3 == 1, ..Run::new(seed, seed.is_multiple_of(2)) };
    futures::executor::block_on(run.run(4, 8))
}

/// A short run with no failures and no maintenance, in which every writer starts at once.
pub(super) fn simulate_contention(seed: u64) -> Result<Tally, String> {
    futures::executor::block_on(Run::new(seed, true).run(0, 1))
}

/// Makes two appends without failures, and then deletes the manifest list of the first snapshot,
/// which the table still keeps. `judge` must report the loss.
pub(super) fn simulate_loss(seed: u64) -> Result<Tally, String> {
    futures::executor::block_on(async {
        let run = Run::new(seed, true);
        run.create().await.unwrap();
        let (table, store) = run.open().await;
        let list = table.metadata().current_snapshot().unwrap().manifest_list.clone().unwrap();
        let rows = random_rows(&mut fastrand::Rng::with_seed(seed), 1);
        run.attempt(&table, &store, Operation::of(Step::Append(rows))).await;
        table.0.storage().delete(&list).await.unwrap();
        judge(&run.world, true, run.attempts.take(), Vec::new()).await
    })
}

pub(super) struct Attempt {
    pub(super) operation: Operation,
    /// The table's latest version when the attempt started, and when it ended.
    pub(super) versions: [u64; 2],
    started_ms: i64,
    pub(super) outcome: Option<Result<Success>>,
}

#[derive(Default)]
pub(super) struct Success {
    snapshot_id: Option<i64>,
    pub(super) was_retried: bool,
    pub(super) was_replayed: bool,
    pub(super) removed_orphans: bool,
}

struct Run {
    world: Arc<World>,
    is_serializable: bool,
    /// Whether the writers publish branches and revert commits, instead of rolling back.
    has_branches: bool,
    attempts: RefCell<Vec<Attempt>>,
    /// For each read: the table's latest version when the read started, the version that it read,
    /// and what it saw.
    reads: RefCell<Vec<(u64, u64, Contents)>>,
}

impl Run {
    fn new(seed: u64, is_serializable: bool) -> Self {
        Self {
            world: World::new(seed),
            is_serializable,
            has_branches: false,
            attempts: RefCell::default(),
            reads: RefCell::default(),
        }
    }

    async fn run(self, failures: u32, operations: usize) -> Result<Tally, String> {
        self.create().await.map_err(|error| error.to_string())?;
        let writers = [self.open().await, self.open().await, self.open().await];
        self.world.state().failures = failures;
        let writing =
            join_all(writers.iter().map(|(table, store)| self.write(table, store, operations)));
        join(writing, self.read(operations - 1)).await;
        self.world.land_late_requests().await;
        judge(&self.world, self.is_serializable, self.attempts.take(), self.reads.take()).await
    }

    fn store(&self) -> FaultyStore {
        FaultyStore { world: self.world.clone(), operation: Arc::default() }
    }

    async fn create(&self) -> Result<()> {
        let (mut rng, store) = (self.world.state().rng.fork(), self.store());
        let mode =
            |rng: &mut fastrand::Rng| rng.choice(["copy-on-write", "merge-on-read"]).unwrap();
        let isolation = if self.is_serializable { "serializable" } else { "snapshot" };
        let table = Table::create(format!("{ROOT}/table"), SCHEMA)
            .options(self.world.options(Arc::new(store.clone())))
            .format_version(rng.choice([1, 2, 2, 3, 3]).unwrap().try_into()?)
            .partition_by(rng.choice(SPECS).unwrap().0)
            .property("write.delete.mode", mode(&mut rng))
            .property("write.merge.mode", mode(&mut rng))
            .property("write.update.mode", mode(&mut rng))
            .property("write.update.isolation-level", isolation)
            .property("write.delete.isolation-level", isolation)
            .property("write.merge.isolation-level", isolation)
            .property("commit.manifest.min-count-to-merge", rng.choice([2, 4, 100]).unwrap())
            .property("write.metadata.delete-after-commit.enabled", rng.u8(0..3) == 0)
            .property("write.metadata.previous-versions-max", 1)
            .property("write.parquet.compression-codec", "uncompressed")
            .property("write.manifest.compression-codec", "uncompressed");
        let mut operation = Operation::of(Step::Append(random_rows(&mut rng, 12)));
        // A checkpoint is a named value that is committed together with rows. If a table has more
        // than eight, a snapshot summary records only the checkpoints that changed. Add some that
        // never change, so that runs cover both sides of that limit.
        let idle = (0..rng.choice([0, 0, 7, 12]).unwrap()).map(|number| format!("idle-{number}"));
        let set = |name| CheckpointStep::Move { name, expected: None, value: "0".to_owned() };
        operation.checkpoints = idle.map(set).collect();
        self.attempt(&table.await?, &store, operation).await;
        Ok(())
    }

    async fn open(&self) -> (Table, FaultyStore) {
        let store = self.store();
        let table =
            Table::open_with(format!("{ROOT}/table"), self.world.options(Arc::new(store.clone())));
        (table.await.unwrap(), store)
    }

    async fn write(&self, table: &Table, store: &FaultyStore, operations: usize) {
        for _ in 0..operations {
            let mut rng = self.world.state().rng.fork();
            let snapshots: Vec<i64> = (self.attempts.borrow().iter())
                .filter_map(|it| it.outcome.as_ref()?.as_ref().ok()?.snapshot_id)
                .collect();
            let mut operation = Operation::default();
            if self.has_branches
                && rng.u8(0..5) == 0
                && let Some(revert) = rng.choice(self.possible_reverts(table))
            {
                operation.steps.push(revert);
            } else if !self.has_branches && rng.u8(0..15) == 0 {
                operation.steps.push(Step::Rollback(rng.choice(snapshots).unwrap()));
            } else if operations > 1 && rng.u8(0..4) == 0 {
                operation.steps.push(Step::Foreign(match random_foreign(&mut rng, &snapshots) {
                    Foreign::Rollback(_) if self.has_branches => {
                        Foreign::Append(random_rows(&mut rng, 1))
                    }
                    change => change,
                }));
            } else if operations > 1 && rng.u8(0..3) == 0 {
                operation.steps.push(random_maintenance(&mut rng));
            } else {
                let steps = rng.choice([1, 1, 1, 2, 3]).unwrap();
                operation.steps = (0..steps).map(|_| random_step(&mut rng)).collect();
                let name = rng.choice(CHECKPOINTS).unwrap().to_owned();
                // If the checkpoint's value cannot be determined, expect it to be unset.
                let expected = table.checkpoint(&name).unwrap_or_default();
                operation.checkpoints.extend(match rng.u8(0..15) {
                    0 => Some(CheckpointStep::Remove(name)),
                    1..7 => Some(CheckpointStep::Move {
                        name,
                        expected,
                        value: rng.u64(..).to_string(),
                    }),
                    _ => None,
                });
                if self.has_branches && rng.bool() {
                    self.stage_and_publish(table, store, operation).await;
                    continue;
                }
            }
            self.attempt(table, store, operation).await;
        }
    }

    /// Returns steps that revert the latest commits: at most four, each made by a one-step
    /// operation.
    fn possible_reverts(&self, table: &Table) -> Vec<Step> {
        let revert = |attempt: &Attempt| {
            let snapshot = attempt.outcome.as_ref()?.as_ref().ok()?.snapshot_id?;
            let parent = table.metadata().snapshot(snapshot).ok()?.parent_snapshot_id?;
            let is_single =
                attempt.operation.steps.len() == 1 && !attempt.operation.is_maintenance();
            is_single.then_some(Step::Revert { snapshot, parent })
        };
        self.attempts.borrow().iter().rev().filter_map(revert).take(4).collect()
    }

    async fn stage_and_publish(&self, table: &Table, store: &FaultyStore, mut work: Operation) {
        work.checkpoints.retain(|step| matches!(step, CheckpointStep::Move { .. }));
        let name = format!("branch-{}", self.attempts.borrow().len());
        let stage = Operation::of(Step::Stage(name.clone(), Box::new(work)));
        let staging = self.attempt(table, store, stage).await;
        let (work, started) = match &self.attempts.borrow()[staging] {
            Attempt { operation, outcome: Some(Ok(_)), versions: [started, _], .. } => {
                let Step::Stage(_, work) = &operation.steps[0] else { unreachable!() };
                (Operation { published: Some(name), ..Operation::clone(work) }, *started)
            }
            _ => return,
        };
        let publishing = self.attempt(table, store, work).await;
        // Date the publishing attempt from the creation of the branch, which is when its steps
        // chose their rows.
        self.attempts.borrow_mut()[publishing].versions[0] = started;
    }

    /// Performs `operation`, and returns its position among the attempts.
    async fn attempt(&self, table: &Table, store: &FaultyStore, mut operation: Operation) -> usize {
        let (number, started) = (self.attempts.borrow().len(), self.world.latest());
        let started_ms = self.world.now_ms();
        *store.operation.lock().unwrap() = Some(number);
        self.attempts.borrow_mut().push(Attempt {
            operation: Operation::default(),
            versions: [0; 2],
            started_ms,
            outcome: None,
        });
        let outcome = Some(perform(table, "main", &mut operation, self.oldest_write_ms()).await);
        self.attempts.borrow_mut()[number] =
            Attempt { operation, versions: [started, self.world.latest()], started_ms, outcome };
        number
    }

    /// Returns the start time of the oldest operation that may still commit. A file written since
    /// then may yet be committed, so only older files can be orphans.
    fn oldest_write_ms(&self) -> i64 {
        let attempts = self.attempts.borrow();
        let mut numbered = attempts.iter().enumerate();
        let oldest =
            numbered.find(|(number, it)| it.outcome.is_none() || self.world.is_late(*number));
        oldest.unwrap().1.started_ms
    }

    async fn read(&self, times: usize) {
        for _ in 0..times {
            for _ in 0..20 {
                self.world.pause().await;
            }
            let (started, options) =
                (self.world.latest(), self.world.options(Arc::new(self.store())));
            if let Ok(table) = Table::open_with(format!("{ROOT}/table"), options).await
                && let Ok(seen) = contents(&table).await
            {
                let file = table.0.version().file.unwrap();
                let number =
                    file.rsplit("/v").next().unwrap().split('.').next().unwrap().parse().unwrap();
                self.reads.borrow_mut().push((started, number, seen));
            }
        }
    }
}

async fn perform(
    table: &Table,
    branch: &str,
    operation: &mut Operation,
    oldest_write_ms: i64,
) -> Result<Success> {
    if let Some(name) = &operation.published {
        let was_replayed = !table.publish(name).await?.replayed.is_empty();
        return Ok(Success { was_replayed, ..Success::default() });
    }
    let (mut transaction, mut own_spec) = (table.transaction().branch(branch), None);
    for step in &operation.checkpoints {
        match step {
            CheckpointStep::Move { name, expected, value } => {
                transaction.checkpoint(name, expected.as_deref(), value)
            }
            CheckpointStep::Remove(name) => transaction.remove_checkpoint(name),
        }
    }
    for step in &mut operation.steps {
        match step {
            Step::Append(rows) => transaction.append(to_batch(rows)).await?,
            Step::Delete(condition) => transaction.delete(condition.sql()).await?,
            Step::Overwrite(condition, rows) => {
                transaction.overwrite(condition.sql(), to_batch(rows)).await?
            }
            Step::Upsert(rows) => transaction.upsert(["id"], to_batch(rows)).await?,
            Step::Update(condition, shift) => {
                let sets = format!("shard = (shard + 1) % {SHARDS}, stamp = stamp + {shift}");
                transaction.update(condition.sql(), [sets]).await?
            }
            Step::Merge(rows) => {
                let feed = ChangeFeed::new().on(["id"]).delete_when(format!("id = {}", rows[0].id));
                transaction.apply_feed(feed, to_batch(rows)).await?
            }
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
            Step::OverwriteBy(rows, (grain, _)) => {
                transaction.overwrite_by(*grain, to_batch(rows)).await?
            }
            Step::Repartition(spec) => {
                transaction.alter(Alter::new().partition_by(*own_spec.insert(*spec))).await?
            }
            Step::Upgrade => {
                transaction.alter(Alter::new().format_version(FormatVersion::V3)).await?
            }
            Step::Rollback(snapshot_id) => transaction.reset_to(*snapshot_id).await?,
            Step::Revert { snapshot, .. } => {
                let snapshot_id =
                    table.revert(*snapshot).await?.snapshot().map(|it| it.snapshot_id);
                return Ok(Success { snapshot_id, ..Success::default() });
            }
            Step::Stage(name, work) => {
                table.create_branch(name, None).await?;
                Box::pin(perform(table, name, work, oldest_write_ms)).await?;
                return Ok(Success::default());
            }
            Step::Compact(compaction) => return compact(table, compaction).await,
            Step::Expire(keep) => {
                table.expire().before(i64::MAX).keep(*keep).await?;
                return Ok(Success::default());
            }
            Step::Clean => {
                let removed_orphans =
                    table.clean().before(oldest_write_ms).await?.deleted.files() > 0;
                return Ok(Success { removed_orphans, ..Success::default() });
            }
            Step::Foreign(change) => {
                let snapshot_id = foreign::commit(table, change).await?;
                return Ok(Success { snapshot_id, ..Success::default() });
            }
        }
    }
    let commit = transaction.commit().await?;
    Ok(Success {
        snapshot_id: commit.snapshot().map(|it| it.snapshot_id),
        was_retried: commit.attempts() > 1,
        ..Success::default()
    })
}

async fn compact(table: &Table, compaction: &Compaction) -> Result<Success> {
    let mut run = table.compact().group_size(if compaction.in_groups { 1 } else { 1 << 30 });
    run = compaction.filter.iter().fold(run, |run, filter| run.filter(filter.sql()));
    run = compaction.cluster_by.iter().fold(run, |run, keys| run.cluster_by(keys.iter().copied()));
    let outcome = run.await?;
    Ok(Success {
        snapshot_id: outcome.snapshot_ids.last().copied(),
        was_retried: outcome.conflicts > 0,
        ..Success::default()
    })
}
