//! The commit simulation's model of a table: an in-memory list of rows, and the operations that
//! change it. The model also tracks checkpoints: named values, such as queue offsets, that are
//! committed together with rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fastrand::Rng;

pub(super) const SCHEMA: &str = "id long, shard long, stamp long";
/// Each partition spec, and how many values of `shard` share a partition under it.
pub(super) const SPECS: [(&str, i64); 3] =
    [("", i64::MAX), ("shard", 1), ("truncate(2, shard)", 2)];
const IDS: i64 = 16;
pub(super) const SHARDS: i64 = 4;

/// One row of the table. No two rows that are ever written have the same `stamp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Row {
    pub(super) id: i64,
    pub(super) shard: i64,
    pub(super) stamp: i64,
}

pub(super) fn to_batch(rows: &[Row]) -> RecordBatch {
    let column =
        |of: fn(&Row) -> i64| Arc::new(rows.iter().map(of).collect::<Int64Array>()) as ArrayRef;
    let columns = [
        ("id", column(|it| it.id)),
        ("shard", column(|it| it.shard)),
        ("stamp", column(|it| it.stamp)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[derive(Clone, Debug)]
pub(super) enum Condition {
    Id(i64),
    IdBetween(i64, i64),
    Shard(i64),
}

impl Condition {
    pub(super) fn sql(&self) -> String {
        match self {
            Self::Id(id) => format!("id = {id}"),
            Self::IdBetween(low, high) => format!("id BETWEEN {low} AND {high}"),
            Self::Shard(shard) => format!("shard = {shard}"),
        }
    }

    /// Changes `row` so that it matches.
    fn admit(&self, row: &mut Row) {
        match self {
            Self::Id(id) => row.id = *id,
            Self::IdBetween(low, high) => row.id = row.id.clamp(*low, *high),
            Self::Shard(shard) => row.shard = *shard,
        }
    }

    fn holds(&self, row: &Row) -> bool {
        match self {
            Self::Id(id) => row.id == *id,
            Self::IdBetween(low, high) => (*low..=*high).contains(&row.id),
            Self::Shard(shard) => row.shard == *shard,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Append(Vec<Row>),
    Delete(Condition),
    Overwrite(Condition, Vec<Row>),
    /// The new rows, and how many values of `shard` share a partition under the writer's spec.
    OverwritePartitions(Vec<Row>, i64),
    /// The new rows, and the item of [`SPECS`] that defines the partitions to replace.
    OverwriteBy(Vec<Row>, (&'static str, i64)),
    Upsert(Vec<Row>),
    /// Moves the matching rows to the next shard, and adds the given amount to each one's `stamp`.
    Update(Condition, i64),
    /// An upsert by a change feed, in which the first row is a delete.
    Merge(Vec<Row>),
    Repartition(&'static str),
    Upgrade,
    /// Rolls back to the snapshot with this id.
    Rollback(i64),
    /// Undoes the commit that made `snapshot` from `parent`.
    Revert {
        snapshot: i64,
        parent: i64,
    },
    /// Creates a branch with this name, and commits the operation to it.
    Stage(String, Box<Operation>),
    Compact(Compaction),
    /// Expires snapshots, but keeps this many of the latest.
    Expire(usize),
    Clean,
    Foreign(Foreign),
}

/// A commit of another engine.
#[derive(Clone, Debug)]
pub(super) enum Foreign {
    Append(Vec<Row>),
    Rollback(i64),
    /// Expires snapshots, but deletes no file.
    Expire {
        keep: usize,
        clears_parents: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) enum CheckpointStep {
    Move { name: String, expected: Option<String>, value: String },
    Remove(String),
}

#[derive(Clone, Debug)]
pub(super) struct Compaction {
    pub(super) filter: Option<Condition>,
    /// Whether each partition gets a commit of its own.
    pub(super) in_groups: bool,
    pub(super) cluster_by: Option<&'static [&'static str]>,
}

/// One transaction.
#[derive(Clone, Debug, Default)]
pub(super) struct Operation {
    pub(super) steps: Vec<Step>,
    pub(super) checkpoints: Vec<CheckpointStep>,
    /// If set, the operation publishes this branch, on which its steps are already committed.
    pub(super) published: Option<String>,
}

impl Operation {
    pub(super) fn of(step: Step) -> Self {
        Self { steps: vec![step], ..Self::default() }
    }

    /// Whether this operation is maintenance or work on a branch. Such an operation changes no row
    /// of main, may commit several times, and may fail after one of its commits has succeeded.
    pub(super) fn is_maintenance(&self) -> bool {
        matches!(
            self.steps[..],
            [Step::Compact(_) | Step::Expire(_) | Step::Clean | Step::Stage(..)]
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    /// The table's rows, sorted.
    pub(super) rows: Vec<Row>,
    pub(super) checkpoints: BTreeMap<String, String>,
}

impl State {
    /// Returns the state after `operation`. `seen` is the state that the writer read when it chose
    /// the rows to remove. Under serializable isolation, `seen` must equal `self`. `earlier`
    /// returns the state at a given snapshot id, for rollbacks and reverts.
    pub(super) fn after(
        mut self,
        operation: &Operation,
        seen: &State,
        earlier: impl Fn(i64) -> State,
    ) -> Result<Self, String> {
        let mut seen = seen.rows.clone();
        for step in &operation.steps {
            let updated = match step {
                Step::Update(condition, shift) => {
                    let moved = |row: &Row| Row {
                        shard: (row.shard + 1) % SHARDS,
                        stamp: row.stamp + shift,
                        ..*row
                    };
                    seen.iter().filter(|row| condition.holds(row)).map(moved).collect()
                }
                _ => Vec::new(),
            };
            let mut replace = |is_doomed: &dyn Fn(&Row) -> bool, new: &[Row]| {
                let doomed: Vec<Row> = seen.extract_if(.., |row| is_doomed(row)).collect();
                if !new.is_empty() && doomed.iter().any(|row| !self.rows.contains(row)) {
                    return Err(format!(
                        "it replaced a row that another writer had removed: {operation:?}"
                    ));
                }
                self.rows.retain(|row| !doomed.contains(row));
                self.rows.extend(new);
                seen.extend(new);
                Ok(())
            };
            match step {
                Step::Append(new) | Step::Foreign(Foreign::Append(new)) => {
                    replace(&|_| false, new)?
                }
                Step::Delete(condition) => replace(&|row| condition.holds(row), &[])?,
                Step::Overwrite(condition, new) => replace(&|row| condition.holds(row), new)?,
                Step::OverwritePartitions(new, width) | Step::OverwriteBy(new, (_, width)) => {
                    replace(&|row| new.iter().any(|it| it.shard / width == row.shard / width), new)?
                }
                Step::Upsert(new) => replace(&|row| new.iter().any(|it| it.id == row.id), new)?,
                Step::Update(condition, _) => replace(&|row| condition.holds(row), &updated)?,
                Step::Merge(new) => {
                    replace(&|row| new.iter().any(|it| it.id == row.id), &new[1..])?
                }
                Step::Rollback(snapshot_id) | Step::Foreign(Foreign::Rollback(snapshot_id)) => {
                    self = earlier(*snapshot_id)
                }
                Step::Revert { snapshot, parent } => {
                    let [after, before] = [snapshot, parent].map(|id| earlier(*id).rows);
                    let added = Vec::from_iter(after.iter().filter(|row| !before.contains(row)));
                    let removed = Vec::from_iter(before.iter().filter(|row| !after.contains(row)));
                    if added.iter().any(|row| !self.rows.contains(row))
                        || removed.iter().any(|row| self.rows.contains(row))
                    {
                        return Err(format!("a later commit had changed its rows: {operation:?}"));
                    }
                    self.rows.retain(|row| !added.contains(&row));
                    self.rows.extend(removed);
                }
                Step::Stage(..)
                | Step::Repartition(_)
                | Step::Upgrade
                | Step::Compact(_)
                | Step::Expire(_)
                | Step::Clean
                | Step::Foreign(Foreign::Expire { .. }) => {}
            }
        }
        self.rows.sort();
        for step in &operation.checkpoints {
            match step {
                CheckpointStep::Remove(name) => _ = self.checkpoints.remove(name),
                CheckpointStep::Move { name, expected, value } => {
                    if self.checkpoints.insert(name.clone(), value.clone()) != *expected {
                        return Err(format!("a stale writer was not fenced off: {operation:?}"));
                    }
                }
            }
        }
        Ok(self)
    }
}

/// Rows with distinct ids.
pub(super) fn random_rows(rng: &mut Rng, count: usize) -> Vec<Row> {
    let ids = rng.choose_multiple(0..IDS, count);
    ids.into_iter()
        .map(|id| Row { id, shard: rng.i64(0..SHARDS), stamp: rng.i64(0..1 << 62) })
        .collect()
}

pub(super) fn random_maintenance(rng: &mut Rng) -> Step {
    match rng.u8(0..7) {
        0..2 => return Step::Expire(rng.usize(1..4)),
        2..4 => return Step::Clean,
        _ => {}
    }
    let keys: [&[&str]; 3] = [&[], &["id"], &["id", "stamp"]];
    Step::Compact(Compaction {
        filter: (rng.u8(0..3) == 0).then(|| Condition::Shard(rng.i64(0..SHARDS))),
        in_groups: rng.bool(),
        cluster_by: rng.choice(keys).filter(|_| rng.u8(0..3) == 0),
    })
}

/// Picks a random commit for another engine to make. A rollback goes to one of `snapshots`, the ids
/// of snapshots that were once current.
pub(super) fn random_foreign(rng: &mut Rng, snapshots: &[i64]) -> Foreign {
    match rng.u8(0..10) {
        0..5 => Foreign::Append(random_rows(rng, 1)),
        5..7 => Foreign::Rollback(*rng.choice(snapshots).unwrap()),
        _ => Foreign::Expire { keep: rng.usize(1..3), clears_parents: rng.bool() },
    }
}

pub(super) fn random_step(rng: &mut Rng) -> Step {
    let (count, id) = (rng.usize(1..4), rng.i64(0..IDS));
    let conditions = [
        Condition::Id(id),
        Condition::Id(id),
        Condition::IdBetween(id, id + 3),
        Condition::Shard(id % SHARDS),
    ];
    let (mut rows, condition) = (random_rows(rng, count), rng.choice(conditions).unwrap());
    match rng.u8(0..25) {
        0..5 => Step::Append(rows),
        5..11 => Step::Delete(condition),
        11..13 => {
            rows.iter_mut().for_each(|row| condition.admit(row));
            Step::Overwrite(condition, rows)
        }
        13 => Step::OverwritePartitions(rows, 0),
        14 => Step::OverwriteBy(rows, rng.choice(SPECS).unwrap()),
        15..18 => Step::Upsert(rows),
        18 => Step::Repartition(rng.choice(SPECS).unwrap().0),
        19..22 => Step::Update(condition, rng.i64(1..1 << 50)),
        22..24 => Step::Merge(rows),
        _ => Step::Upgrade,
    }
}
