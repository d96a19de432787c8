//! Versions: an upsert's input rows and the stored rows that they may replace, in a common format.
//!
//! A batch of versions has the table's columns, all optional, and then those of [`Tags`].

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array, UInt64Array,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use growler_format::{Error, Result};

use crate::io::failure::WithKind;

const TAG_TYPES: [DataType; 6] = [
    DataType::Boolean,
    DataType::Boolean,
    DataType::UInt32,
    DataType::UInt64,
    DataType::Int64,
    DataType::UInt64,
];

/// What is known of each version besides its values.
pub(super) struct Tags {
    pub(super) is_stored: BooleanArray,
    pub(super) is_delete: BooleanArray,
    /// For a stored row, the index of its file. For an input row, the index of its shape: the list
    /// of the fields that it lacks.
    pub(super) origin: UInt32Array,
    /// The row's position in its file or in the input.
    pub(super) position: UInt64Array,
    /// A stored row's v3 row id.
    pub(super) row_id: Int64Array,
    pub(super) key_hash: UInt64Array,
}

impl Tags {
    pub(super) fn schema_after(columns: &Schema) -> SchemaRef {
        let tags = TAG_TYPES.map(|ty| Field::new("", ty, true).into());
        Schema::new(Vec::from_iter(columns.fields().iter().cloned().chain(tags))).into()
    }

    /// Splits a batch of versions into the table's columns and the tags.
    pub(super) fn split(versions: &RecordBatch) -> Result<(&[ArrayRef], Self)> {
        let (columns, [is_stored, is_delete, origin, position, row_id, key_hash]) = versions
            .columns()
            .split_last_chunk()
            .ok_or_else(|| Error::corrupt("rows lost their tags"))?;
        let tags = Self {
            is_stored: is_stored.as_boolean().clone(),
            is_delete: is_delete.as_boolean().clone(),
            origin: origin.as_primitive().clone(),
            position: position.as_primitive().clone(),
            row_id: row_id.as_primitive().clone(),
            key_hash: key_hash.as_primitive().clone(),
        };
        Ok((columns, tags))
    }

    pub(super) fn attach(
        self,
        schema: &SchemaRef,
        mut columns: Vec<ArrayRef>,
    ) -> Result<RecordBatch> {
        let tags: [ArrayRef; 6] = [
            Arc::new(self.is_stored),
            Arc::new(self.is_delete),
            Arc::new(self.origin),
            Arc::new(self.position),
            Arc::new(self.row_id),
            Arc::new(self.key_hash),
        ];
        columns.extend(tags);
        RecordBatch::try_new(schema.clone(), columns).or_invalid()
    }
}

/// Converts the row number in `error` from a row of one batch to a row of the whole input.
/// `positions` has the input position of each row of the batch.
pub(super) fn in_input_row(error: Error, positions: &[u64]) -> Error {
    match error.row().and_then(|row| positions.get(row as usize - 1)) {
        Some(position) => error.in_row(position + 1),
        None => error,
    }
}
