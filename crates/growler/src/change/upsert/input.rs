//! Buffering an upsert's input, in memory or on disk, so that it can be applied more than once.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use growler_format::{Error, FieldPath, Limits, PrimitiveType, Result, Schema};

use super::keys::{KeyValues, Keys};
use super::versions::{Tags, in_input_row};
use super::{ChangeFeed, Envelope};
use crate::batch::{Conformer, Scalars, column_by_id, in_blocks, row_bytes, with_optional_fields};
use crate::change::new_rows::missing_fields;
use crate::io::failure::WithKind;
use crate::write::{Missing, SpillableBatches, WriteOptions};

pub(in crate::change) struct UpsertInput {
    pub(super) keys: Keys,
    pub(super) key_values: Vec<KeyValues>,
    /// The column that orders a key's rows.
    pub(super) order: Option<FieldPath>,
    /// The index, among the table's columns, of the column that marks tombstones.
    pub(super) tombstone: Option<usize>,
    envelope: Envelope,
    pub(super) options: WriteOptions,
    pub(super) schema: Arc<Schema>,
    pub(super) strict: Conformer,
    /// Converts rows to the table's schema with every field optional. A required value may be
    /// inherited later from a stored row, and a delete needs no such values.
    pub(super) lenient: Conformer,
    pub(super) versions_schema: SchemaRef,
    pub(super) versions: SpillableBatches,
    /// Maps each shape to its index. A row's shape is the list of the ids of the fields it lacks.
    pub(super) shapes: HashMap<Vec<i32>, u32>,
    /// The ids of the fields whose value a new row may take from an earlier row with the same key.
    inherited: BTreeSet<i32>,
    pub(super) rows: u64,
    pub(in crate::change) bytes: usize,
}

impl UpsertInput {
    pub(super) fn new(
        feed: &ChangeFeed,
        schema: &Arc<Schema>,
        options: &WriteOptions,
        limits: Limits,
        now_ms: i64,
    ) -> Result<Self> {
        let keys = Keys::new(schema, &feed.keys(schema)?)?;
        let order = feed.latest_by.as_ref().map(|name| {
            let column = schema.column(name).map_err(|error| {
                error.map_message(|cause| {
                    format!("{cause}; the table must store the column that orders the rows")
                })
            })?;
            column.scalar_type().and_then(|_| column.to_path())
        });
        let lenient = Conformer::new(with_optional_fields(schema).into(), options.truncate_nanos)?;
        let versions_schema = Tags::schema_after(lenient.arrow_schema());
        Ok(Self {
            key_values: vec![
                KeyValues::new(options.memory / 4 / keys.columns.len());
                keys.columns.len()
            ],
            keys,
            order: order.transpose()?,
            tombstone: feed
                .tombstone
                .as_ref()
                .map(|name| tombstone_column(feed, schema, name))
                .transpose()?,
            envelope: Envelope::new(feed, schema, limits, now_ms)?,
            options: options.clone(),
            schema: schema.clone(),
            strict: Conformer::new(schema.clone(), options.truncate_nanos)?,
            lenient,
            versions: SpillableBatches::new(versions_schema.clone(), options, options.memory / 8),
            versions_schema,
            shapes: HashMap::default(),
            inherited: BTreeSet::new(),
            rows: 0,
            bytes: 0,
        })
    }

    /// Adds consecutive batches of input. Batches with the same columns are joined first, since a
    /// feed of partial rows arrives with nearly every row in a batch of its own.
    pub(super) fn extend(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let mut indexes = HashMap::default();
        let mut alike: Vec<(Vec<RecordBatch>, Vec<u64>)> = Vec::new();
        for batch in batches {
            let index = *indexes.entry(batch.schema()).or_insert(alike.len());
            alike.resize_with(alike.len().max(index + 1), Default::default);
            let (parts, positions) = &mut alike[index];
            positions.extend((self.rows..).take(batch.num_rows()));
            self.rows += batch.num_rows() as u64;
            parts.push(batch);
        }
        for (parts, positions) in alike {
            let mut rest = &positions[..];
            let joined = match &parts[..] {
                [only] => only.clone(),
                _ => concat_batches(parts[0].schema_ref(), &parts).or_invalid()?,
            };
            for block in in_blocks(joined, self.schema.fields().len()) {
                let own = rest.split_off(..block.num_rows()).unwrap_or_default();
                self.push(&block, own).map_err(|error| in_input_row(error, own))?;
            }
        }
        Ok(())
    }

    fn push(&mut self, block: &RecordBatch, positions: &[u64]) -> Result<()> {
        let is_delete = self.envelope.deletes(block, self.options.truncate_nanos)?;
        let deletes = is_delete.count_set_bits();
        let block = self.envelope.contents(block)?;
        let fields = self.schema.fields();
        let mut missing = missing_fields(fields, block.schema_ref().fields())?;
        self.keys.check_given(&missing)?;
        missing.retain(|id| self.tombstone.is_none_or(|at| fields[at].id != *id));
        missing.retain(|_| self.options.missing != Some(Missing::Null));
        if missing.is_empty() && deletes == 0 && self.tombstone.is_none() {
            self.strict.conform(&block, 0)?;
        }
        let (_, mut columns, rows) = self.lenient.conform(&block, 0)?.into_parts();
        self.check_order(&columns)?;
        if deletes < rows {
            self.inherited.extend(&missing);
        }
        if let Some(position) = self.tombstone {
            columns[position] = Arc::new(BooleanArray::from(is_delete.clone()));
            self.inherited
                .extend(fields.iter().filter(|it| it.required && deletes > 0).map(|it| it.id));
        }

        let keys = self.keys.of(&columns)?;
        self.key_values.iter_mut().zip(&keys).for_each(|(values, column)| values.add(column));
        let shapes = self.shapes.len() as u32;
        let tags = Tags {
            is_stored: BooleanBuffer::new_unset(rows).into(),
            is_delete: is_delete.into(),
            origin: UInt32Array::from_value(*self.shapes.entry(missing).or_insert(shapes), rows),
            position: positions.to_vec().into(),
            row_id: Int64Array::new_null(rows),
            key_hash: self.keys.hashes(&keys)?.into(),
        };
        let versions = tags.attach(&self.versions_schema, columns)?;
        self.bytes += row_bytes(&versions);
        self.versions.push(versions)
    }

    fn check_order(&self, columns: &[ArrayRef]) -> Result<()> {
        let Some(order) = &self.order else { return Ok(()) };
        let column = column_by_id(self.schema.fields(), columns, order.field.id)?;
        let values = Scalars::new(&column);
        match (0..column.len()).find(|row| values.get(*row).is_none_or(|value| value.is_nan())) {
            Some(row) => {
                Err(Error::invalid("it orders the rows, but this one has no value for it")
                    .with_value("null")
                    .in_column(order.as_column().name())
                    .in_row(row as u64 + 1))
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_complete(&self) -> Result<()> {
        if self.rows == 0 { Ok(()) } else { self.envelope.check_all_seen() }
    }

    /// The fields whose value a new row may take from an earlier row with the same key. A struct
    /// comes before the fields in it.
    pub(super) fn inherited(&self) -> Result<Vec<FieldPath>> {
        let columns = self.schema.columns().into_iter();
        columns.filter(|it| self.inherited.contains(&it.field.id)).map(|it| it.to_path()).collect()
    }

    /// Whether the field with this id is, or contains, a key column or the column that orders rows.
    pub(super) fn places_rows(&self, id: i32) -> bool {
        let mut paths = self.keys.columns.iter().map(|(path, _)| path).chain(&self.order);
        paths.any(|path| path.as_column().path().any(|field| field.id == id))
    }
}

fn tombstone_column(feed: &ChangeFeed, schema: &Schema, name: &str) -> Result<usize> {
    if feed.latest_by.is_none() || feed.delete_when.is_none() {
        return Err(Error::invalid(
            "tombstones need a column that orders the rows, and a condition for deletes",
        ));
    }
    let position = Schema::position(schema.fields(), name)?;
    position.filter(|at| schema.fields()[*at].ty == PrimitiveType::Boolean.into()).ok_or_else(
        || {
            Error::invalid("the table needs a boolean column of this name, to mark its tombstones")
                .in_column(name)
        },
    )
}
