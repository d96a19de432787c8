//! The rows that a caller passes to an append, overwrite or upsert, as Arrow batches or as Rust
//! structs.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use growler_format::{Field, Result, Schema, Type};
use serde::Serialize;

use crate::batch::to_batch;
use crate::io::failure::WithKind;
use crate::write::IntoBatches;

/// How many structs are serialised at a time. Serialising runs on the caller's thread, since the
/// structs may be borrowed.
const STRUCTS_AT_ONCE: usize = 2048;

pub(super) type RowStream<'a> = BoxStream<'a, Result<RecordBatch>>;

/// Rows to write: Arrow batches in any [form](IntoBatches), or a slice, `Vec` or iterator of
/// `Serialize` values whose fields match the table's columns by name.
///
/// The compiler infers `Form`. It exists only so that the implementations do not overlap.
pub trait IntoRows<'a, Form>: sealed::IntoInput<'a, Form> {}

impl<'a, Form, T: sealed::IntoInput<'a, Form>> IntoRows<'a, Form> for T {}

pub(crate) use sealed::Input;

mod sealed {
    use super::*;

    pub trait IntoInput<'a, Form> {
        fn into_input(self) -> Input<'a>;
    }

    /// The rows to write, not yet converted to batches. Structs can be converted only once the
    /// table's schema is known.
    pub struct Input<'a>(Box<dyn FnOnce(StructEncoder) -> RowStream<'a> + Send + 'a>);

    pub struct Batches<Form>(Form);
    pub struct Structs;

    impl<'a, Form, T: IntoBatches<Form>> IntoInput<'a, Batches<Form>> for T {
        fn into_input(self) -> Input<'a> {
            let batches = self.into_batches();
            Input(Box::new(|_| batches))
        }
    }

    impl<'a, T> IntoInput<'a, Structs> for T
    where
        T: IntoIterator<Item: Serialize, IntoIter: Send + 'a>,
    {
        fn into_input(self) -> Input<'a> {
            let mut rows = self.into_iter();
            Input(Box::new(|mut encoder| {
                let chunks = std::iter::from_fn(move || encoder.encode_next(&mut rows));
                stream::iter(chunks.flatten()).boxed()
            }))
        }
    }

    impl<'a> Input<'a> {
        pub(crate) fn none() -> Self {
            Self(Box::new(|_| stream::empty().boxed()))
        }

        pub(in crate::change) fn into_stream(self, encoder: StructEncoder) -> RowStream<'a> {
            self.0(encoder)
        }
    }
}

/// Converts the structs that one write call was given to Arrow batches.
pub(super) struct StructEncoder {
    schema: Arc<Schema>,
    truncate_nanos: bool,
    /// Whether to start a new batch whenever a row has different fields from the row before it. An
    /// upsert must tell a missing field from a null one, and a batch can omit a field only for all
    /// of its rows.
    splits_by_fields: bool,
    rows_before: u64,
    has_ended: bool,
}

impl StructEncoder {
    pub(super) fn new(schema: Arc<Schema>, truncate_nanos: bool, splits_by_fields: bool) -> Self {
        Self { schema, truncate_nanos, splits_by_fields, rows_before: 0, has_ended: false }
    }

    /// Encodes up to [`STRUCTS_AT_ONCE`] more of `rows` as batches. Returns `None` if no rows are
    /// left.
    pub(super) fn encode_next(
        &mut self,
        rows: impl Iterator<Item: Serialize>,
    ) -> Option<Vec<Result<RecordBatch>>> {
        let rows: Vec<_> = rows.take(if self.has_ended { 0 } else { STRUCTS_AT_ONCE }).collect();
        self.has_ended = rows.len() < STRUCTS_AT_ONCE;
        let lengths = match self.batch_lengths(&rows) {
            Ok(lengths) => lengths,
            Err(error) => return Some(vec![Err(error)]),
        };
        let mut rest = &rows[..];
        let batches = lengths.into_iter().map(|length| {
            let own = rest.split_off(..length).unwrap_or_default();
            let batch = to_batch(own, &self.schema, self.truncate_nanos, self.rows_before);
            self.rows_before += length as u64;
            batch
        });
        (!rows.is_empty()).then(|| batches.collect())
    }

    fn batch_lengths(&self, rows: &[impl Serialize]) -> Result<Vec<usize>> {
        if !self.splits_by_fields {
            return Ok(vec![rows.len()]);
        }
        let mut given = vec![Vec::new(); rows.len()];
        for (row, ids) in rows.iter().zip(&mut given) {
            given_fields(self.schema.fields(), &serde_json::to_value(row).or_invalid()?, ids)?;
        }
        Ok(given.chunk_by(|a, b| a == b).map(<[_]>::len).collect())
    }
}

/// Adds to `ids` the id of each column and nested struct field that is present in `row`.
fn given_fields(fields: &[Field], row: &serde_json::Value, ids: &mut Vec<i32>) -> Result<()> {
    for (name, value) in row.as_object().into_iter().flatten() {
        let Some(position) = Schema::position(fields, name)? else { continue };
        ids.push(fields[position].id);
        if let Type::Struct(children) = &fields[position].ty {
            given_fields(children, value, ids)?;
        }
    }
    Ok(())
}
