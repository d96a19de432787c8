//! What the table should hold: a list of rows, and operations on it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fastrand::Rng;

pub(super) const SCHEMA: &str = "id long, shard long, stamp long";
/// Each partition spec, and how many values of `shard` share a partition under it.
pub(super) const SPECS: [(&str, i64); 3] =
    [("", i64::MAX), ("shard", 1), ("truncate(2, shard)", 2)];
const IDS: i64 = 16;
const SHARDS: i64 = 4;

/// `stamp` is unique to each row that is ever written.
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
    /// With the width of a partition under the spec that the writer saw.
    OverwritePartitions(Vec<Row>, i64),
    Upsert(Vec<Row>),
    Repartition(&'static str),
    Upgrade,
    /// To this snapshot.
    Rollback(i64),
    Compact(Compaction),
    /// Keeps this many snapshots.
    Expire(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Compaction {
    pub(super) filter: Option<Condition>,
    /// Each partition gets a commit of its own.
    pub(super) in_groups: bool,
    pub(super) cluster_by: Option<&'static [&'static str]>,
}

/// One transaction.
#[derive(Clone, Debug, Default)]
pub(super) struct Operation {
    pub(super) steps: Vec<Step>,
    /// The value expected and the new one.
    pub(super) checkpoint: Option<(Option<String>, String)>,
}

impl Operation {
    /// It changes no row, and may take several commits or fail after one.
    pub(super) fn is_maintenance(&self) -> bool {
        matches!(self.steps[..], [Step::Compact(_) | Step::Expire(_)])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    /// Sorted.
    pub(super) rows: Vec<Row>,
    pub(super) checkpoint: Option<String>,
}

impl State {
    /// `earlier` gives the state that a snapshot had.
    pub(super) fn after(
        mut self,
        operation: &Operation,
        earlier: impl Fn(i64) -> State,
    ) -> Result<Self, String> {
        for step in &operation.steps {
            let mut replace = |doomed: &dyn Fn(&Row) -> bool, new: &[Row]| {
                self.rows.retain(|row| !doomed(row));
                self.rows.extend(new);
            };
            match step {
                Step::Append(new) => replace(&|_| false, new),
                Step::Delete(condition) => replace(&|row| condition.holds(row), &[]),
                Step::Overwrite(condition, new) => replace(&|row| condition.holds(row), new),
                Step::OverwritePartitions(new, width) => {
                    replace(&|row| new.iter().any(|it| it.shard / width == row.shard / width), new)
                }
                Step::Upsert(new) => replace(&|row| new.iter().any(|it| it.id == row.id), new),
                Step::Repartition(_) | Step::Upgrade | Step::Compact(_) | Step::Expire(_) => {}
                Step::Rollback(snapshot_id) => self = earlier(*snapshot_id),
            }
        }
        self.rows.sort();
        if let Some((expected, value)) = &operation.checkpoint
            && self.checkpoint.replace(value.clone()) != *expected
        {
            return Err(format!("a stale writer was not fenced off: {operation:?}"));
        }
        Ok(self)
    }
}

/// Rows with distinct ids.
pub(super) fn random_rows(rng: &mut Rng, count: usize) -> Vec<Row> {
    let ids = rng.choose_multiple(0..IDS, count);
    ids.into_iter()
        .map(|id| Row { id, shard: rng.i64(0..SHARDS), stamp: rng.i64(0..i64::MAX) })
        .collect()
}

pub(super) fn random_maintenance(rng: &mut Rng) -> Step {
    if rng.u8(0..5) < 2 {
        return Step::Expire(rng.usize(1..4));
    }
    let keys: [&[&str]; 3] = [&[], &["id"], &["id", "stamp"]];
    Step::Compact(Compaction {
        filter: (rng.u8(0..3) == 0).then(|| Condition::Shard(rng.i64(0..SHARDS))),
        in_groups: rng.bool(),
        cluster_by: rng.choice(keys).filter(|_| rng.u8(0..3) == 0),
    })
}

pub(super) fn random_step(rng: &mut Rng) -> Step {
    let (count, id) = (rng.usize(1..4), rng.i64(0..IDS));
    let conditions = [
        Condition::Id(id),
        Condition::Id(id),
        Condition::IdBetween(id, id + 3),
        Condition::Shard(id % SHARDS),
    ];
    let (rows, condition) = (random_rows(rng, count), rng.choice(conditions).unwrap());
    match rng.u8(0..20) {
        0..5 => Step::Append(rows),
        5..11 => Step::Delete(condition),
        11..13 => Step::Overwrite(condition, rows),
        13..15 => Step::OverwritePartitions(rows, 0),
        15..18 => Step::Upsert(rows),
        18 => Step::Repartition(rng.choice(SPECS).unwrap().0),
        _ => Step::Upgrade,
    }
}
