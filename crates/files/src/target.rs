//! The columns that a file is read into, and what reading it yields.

use std::sync::Arc;

use growler::arrow::array::RecordBatch;
use growler::{Error, Field, Result, Schema};

use crate::merge::same_name;
use crate::source::Constant;

/// The columns that one file is read into, and the rules for reading it.
pub(crate) struct Target {
    /// The table's columns, with any that the input adds.
    pub(crate) schema: Arc<Schema>,
    /// The columns whose values come from the `name=value` folders in the file's path.
    pub(crate) constants: Vec<Constant>,
    pub(crate) reading: Reading,
}

/// The rules for reading that depend on the kind of write, such as an append or an upsert.
#[derive(Clone)]
pub(crate) struct Reading {
    /// The key columns, by which input rows are matched to the table's rows. A JSON line that lacks
    /// a key column is a bad row.
    pub(crate) keys: Arc<[String]>,
    pub(crate) envelope: Arc<Envelope>,
    pub(crate) absent_keys: AbsentKeys,
    pub(crate) bad_rows: BadRows,
}

/// The columns of a change feed that the table need not have: those that mark a row as a delete,
/// and those to ignore.
#[derive(Default)]
pub(crate) struct Envelope {
    /// Whether rows may be deletes, which need values only in their key columns.
    pub(crate) has_deletes: bool,
    /// The columns that the `delete_when` filter tests.
    pub(crate) tested: Vec<String>,
    pub(crate) ignored: Vec<String>,
    /// If set, only these columns and those in `tested` are read.
    pub(crate) only: Option<Vec<String>>,
}

impl Envelope {
    pub(crate) fn is_tested(&self, name: &str) -> bool {
        self.tested.iter().any(|it| same_name(it, name))
    }

    /// Whether a column is left unread.
    pub(crate) fn ignores(&self, name: &str) -> bool {
        let is_among = |names: &Vec<String>| names.iter().any(|it| same_name(it, name));
        !self.is_tested(name)
            && (is_among(&self.ignored) || self.only.as_ref().is_some_and(|only| !is_among(only)))
    }
}

/// What becomes of a row that the table cannot store.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BadRows {
    /// The row causes an error.
    Refused,
    /// Like `Refused`, but values from a binary file such as Parquet are not checked while it is
    /// read. The write to the table checks them, so they are converted only once.
    LeftToWrite,
    /// The row is set aside as a [`Reject`].
    Rejected,
}

/// What becomes of a field that some lines of a JSON file lack. "Keys" in this name means the field
/// names of JSON objects, not the key columns of an upsert.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AbsentKeys {
    /// The row gets the column's default or null. A batch omits a column that none of its rows has.
    Filled,
    /// Like `Filled`, but every batch has each column that any line of the file has, which takes an
    /// extra pass. An overwrite needs this, since it refuses a batch without the partition columns.
    FilledThroughout,
    /// A new batch starts whenever a row has a different set of fields from the row before, so that
    /// an upsert can tell an absent field from a null.
    Omitted,
}

/// Some consecutive rows of a file.
#[derive(Default)]
pub(crate) struct Piece {
    pub(crate) batches: Vec<RecordBatch>,
    pub(crate) rejects: Vec<Reject>,
    /// The number of CSV rows that have only separators, whether they were kept or skipped.
    pub(crate) empty_rows: u64,
}

/// A row that cannot be stored.
pub(crate) struct Reject {
    /// The number of the row's first line, or the row's own number if the file is not text.
    pub(crate) line: u64,
    pub(crate) error: Error,
    /// The row as the file has it, or as JSON if the file is not text.
    pub(crate) text: String,
}

impl Target {
    pub(crate) fn fields(&self) -> &[Field] {
        self.schema.fields()
    }

    pub(crate) fn ignores(&self, name: &str) -> bool {
        self.reading.envelope.ignores(name)
    }

    pub(crate) fn constant(&self, name: &str) -> Option<&Constant> {
        self.constants.iter().find(|constant| constant.is_named(name))
    }

    pub(crate) fn with_constants(&self, batch: RecordBatch) -> Result<RecordBatch> {
        self.constants.iter().try_fold(batch, |batch, constant| constant.apply(batch))
    }
}
