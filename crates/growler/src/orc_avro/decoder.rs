//! What the decoders of ORC and Avro have in common.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use growler_format::{Error, Limits, Result};

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(super) trait Decoder: Send + Sync {
    fn schema(&self) -> &SchemaRef;
    fn sections(&self) -> &[Section];
    fn read(&self, section: usize, columns: &[usize], reading: Reading) -> Result<Batches>;
}

/// An ORC stripe, or a whole Avro file.
#[derive(Clone, Copy)]
pub(crate) struct Section {
    /// The section's byte offset in the file. The scan task whose byte range contains this offset
    /// reads the section.
    pub(crate) offset: u64,
    /// The position in the file of the section's first row.
    pub(crate) first_row: u64,
    pub(crate) rows: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) truncate_nanos: bool,
    /// What to do if a timestamp has nanoseconds, the schema says microseconds, and
    /// `truncate_nanos` is not set. If true, the batch is returned in nanoseconds. If false, it is
    /// an error.
    pub(crate) keeps_nanos: bool,
    /// Whether the file is part of a table. If so, dates that may be in the Julian calendar are
    /// read as stored, as Iceberg's other readers do, instead of being refused.
    pub(crate) is_in_table: bool,
}

#[derive(Clone)]
pub(super) struct Source {
    pub(super) size: u64,
    pub(super) limits: Limits,
    pub(super) fetch: Arc<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>,
}

impl Source {
    /// Fetches `length` bytes at `start`. Fails if the range lies outside the file, since the
    /// numbers come from the file itself and may be damaged.
    pub(super) fn bytes(&self, start: u64, length: u64) -> Result<Bytes> {
        match start.checked_add(length).filter(|end| *end <= self.size) {
            Some(_) if length == 0 => Ok(Bytes::new()),
            Some(end) => Some((self.fetch)(start..end)?)
                .filter(|it| it.len() as u64 == length)
                .ok_or_else(cut_short),
            None => Err(cut_short()),
        }
    }
}

pub(super) fn cut_short() -> Error {
    Error::corrupt("it is damaged or cut short")
}
