//! Cancelling removed rows against equal added ones, and pairing what is left into updates.
//!
//! A row is represented by a fingerprint: its location, and 128-bit hashes of its values and of its
//! key. The hashes are seeded at random, so a collision is far rarer than a hardware failure.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, AsArray, Decimal128Array, RecordBatch, UInt32Array, UInt64Array};
use arrow::datatypes::{Decimal128Type, Int64Type, UInt32Type, UInt64Type};
use arrow::row::{RowConverter, SortField};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{FieldPath, Result, reserved};
use roaring::RoaringTreemap;
use twox_hash::XxHash3_128;

use super::{Label, Part};
use crate::batch::with_canonical_variants;
use crate::io::failure::WithKind;
use crate::read::{ChosenRows, RowReader, Selection};
use crate::scan::Scan;
use crate::write::WriteOptions;
use crate::write::groups::Groups;

pub(super) struct Comparison {
    /// The columns to read: the compared values, then the key, and then the row's position.
    selection: Selection,
    values: usize,
    seed: u64,
    options: WriteOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fingerprint {
    values: i128,
    key: i128,
    /// The index of the `Part` that holds the row. Parts are in the order of their commits, and a
    /// commit's removed rows come before its added rows.
    part: u32,
    position: u64,
}

impl Comparison {
    /// Two rows count as equal if they agree in the columns `values`. If `keys` is empty, no rows
    /// are paired into updates.
    pub(super) fn new(
        values: Vec<FieldPath>,
        keys: Vec<FieldPath>,
        options: &WriteOptions,
        seed: u64,
    ) -> Result<Self> {
        let position = reserved::metadata_columns().into_iter().filter(|it| it.id == reserved::POS);
        let count = values.len();
        let columns = values.into_iter().chain(keys).chain(position.map(Into::into));
        Ok(Self {
            selection: Selection::of(columns.collect())?,
            values: count,
            seed,
            options: options.clone(),
        })
    }

    fn groups(&self) -> Groups {
        Groups::new(&self.options, self.options.memory / 8)
    }

    /// Narrows `parts` to the rows that really changed, and labels the old and new row of each
    /// update.
    pub(super) async fn run(
        self,
        scan: &Scan,
        reader: &RowReader,
        parts: Vec<Part>,
    ) -> Result<Vec<Part>> {
        let runtime = scan.table.runtime();
        let this = Arc::new(self);
        let by_values = Arc::new(Mutex::new(this.groups()));
        let reads = stream::iter(0..parts.len()).map(|index| {
            let shared = (this.clone(), by_values.clone(), runtime.clone());
            let batches = reader.read(&this.selection, vec![parts[index].rows.clone()]);
            batches.try_for_each(move |batch| {
                let (this, by_values, runtime) = shared.clone();
                runtime.compute(move || {
                    let rows = to_batch(&this.fingerprints(&batch, index as u32)?, |it| it.values)?;
                    by_values.lock().unwrap_or_else(PoisonError::into_inner).push(rows)
                })
            })
        });
        reads.buffered(runtime.threads().max(2)).boxed().try_collect::<()>().await?;
        let by_values = std::mem::replace(
            &mut *by_values.lock().unwrap_or_else(PoisonError::into_inner),
            this.groups(),
        );
        runtime.compute(move || this.settle(by_values, parts)).await
    }

    fn fingerprints(&self, batch: &RecordBatch, part: u32) -> Result<Vec<Fingerprint>> {
        // Convert variants to a canonical form before hashing, since a rewritten file may shred the
        // same variants differently.
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns
            .map(|(field, column)| with_canonical_variants(field, column))
            .collect::<Result<Vec<_>>>()?;
        let (columns, position) = columns.split_at(batch.num_columns() - 1);
        let (values, keys) = columns.split_at(self.values);
        let hashes = |columns: &[ArrayRef]| -> Result<Vec<i128>> {
            if columns.is_empty() {
                return Ok(vec![0; batch.num_rows()]);
            }
            let fields = columns.iter().map(|it| SortField::new(it.data_type().clone())).collect();
            let rows = RowConverter::new(fields)
                .and_then(|it| it.convert_columns(columns))
                .or_corrupt()?;
            Ok(rows
                .iter()
                .map(|row| XxHash3_128::oneshot_with_seed(self.seed, row.data()) as i128)
                .collect())
        };
        let positions = position[0].as_primitive::<Int64Type>().values();
        let rows = hashes(values)?.into_iter().zip(hashes(keys)?).zip(positions);
        Ok(rows
            .map(|((values, key), position)| Fingerprint {
                values,
                key,
                part,
                position: *position as u64,
            })
            .collect())
    }

    fn settle(&self, by_values: Groups, parts: Vec<Part>) -> Result<Vec<Part>> {
        let label = |row: &Fingerprint| parts[row.part as usize].label;
        let mut by_key = self.groups();
        for group in by_values.finish()? {
            let mut rows = from_batch(&group?);
            rows.sort_unstable();
            let mut changed = Vec::new();
            for equal in rows.chunk_by(|a, b| a.values == b.values) {
                changed.extend(uncancelled(equal, label));
            }
            by_key.push(to_batch(&changed, |it| it.key)?)?;
        }

        let has_keys = self.selection.columns.len() > self.values + 1;
        let mut positions = vec![[RoaringTreemap::new(), RoaringTreemap::new()]; parts.len()];
        for group in by_key.finish()? {
            let mut rows = from_batch(&group?);
            rows.sort_unstable_by_key(|it| it.key);
            for same_key in rows.chunk_by(|a, b| a.key == b.key) {
                let is_update = has_keys
                    && matches!(same_key, [a, b] if label(a).is_added != label(b).is_added);
                for row in same_key {
                    positions[row.part as usize][usize::from(is_update)].insert(row.position);
                }
            }
        }
        let narrowed = parts.iter().zip(positions).flat_map(|(part, positions)| {
            positions.into_iter().zip([false, true]).filter_map(|(positions, is_update)| {
                let rows = ChosenRows::at(part.rows.task.clone(), positions)?;
                Some(Part { rows, label: Label { is_update, ..part.label } })
            })
        });
        Ok(narrowed.collect())
    }
}

/// Cancels removals against additions among `equal`, which are rows with the same values, and
/// returns the rest. Rows with the same key and commit cancel first, so that each remaining row has
/// the key and the commit of a real change.
fn uncancelled(equal: &[Fingerprint], label: impl Fn(&Fingerprint) -> Label) -> Vec<Fingerprint> {
    if let [first, second] = equal
        && label(first).is_added != label(second).is_added
    {
        return Vec::new();
    }
    let cancel = |rows: Vec<Fingerprint>,
                  may_cancel: &dyn Fn(&Fingerprint, &Fingerprint) -> bool| {
        let mut left: Vec<Fingerprint> = Vec::new();
        for row in rows {
            let cancels = |last: &mut Fingerprint| {
                label(last).is_added != label(&row).is_added && may_cancel(last, &row)
            };
            if left.pop_if(cancels).is_none() {
                left.push(row);
            }
        }
        left
    };
    let rows =
        cancel(equal.to_vec(), &|a, b| a.key == b.key && label(a).ordinal == label(b).ordinal);
    let mut rows = cancel(rows, &|a, b| a.key == b.key);
    rows.sort_unstable_by_key(|it| it.part);
    cancel(rows, &|_, _| true)
}

/// Makes a batch for [`Groups`], which brings together the rows with the same `hash`.
fn to_batch(rows: &[Fingerprint], hash: fn(&Fingerprint) -> i128) -> Result<RecordBatch> {
    // Without key columns, every key hash is 0. Such rows need not be in one group, so spread them
    // by their part and position.
    let number = |it: &Fingerprint| match hash(it) {
        0 => (it.position ^ u64::from(it.part) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        hash => hash as u64,
    };
    let columns: [ArrayRef; 5] = [
        Arc::new(Decimal128Array::from_iter_values(rows.iter().map(|it| it.values))),
        Arc::new(Decimal128Array::from_iter_values(rows.iter().map(|it| it.key))),
        Arc::new(UInt32Array::from_iter_values(rows.iter().map(|it| it.part))),
        Arc::new(UInt64Array::from_iter_values(rows.iter().map(|it| it.position))),
        Arc::new(UInt64Array::from_iter_values(rows.iter().map(number))),
    ];
    RecordBatch::try_from_iter(columns.map(|column| ("", column))).or_corrupt()
}

fn from_batch(batch: &RecordBatch) -> Vec<Fingerprint> {
    let [values, keys] = [0, 1].map(|at| batch.column(at).as_primitive::<Decimal128Type>());
    let parts = batch.column(2).as_primitive::<UInt32Type>();
    let positions = batch.column(3).as_primitive::<UInt64Type>();
    let row = |at| Fingerprint {
        values: values.value(at),
        key: keys.value(at),
        part: parts.value(at),
        position: positions.value(at),
    };
    (0..batch.num_rows()).map(row).collect()
}
