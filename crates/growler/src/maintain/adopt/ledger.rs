//! The record of every file that a table has taken from its folder.
//!
//! It is a Parquet file that a checkpoint names, so it changes atomically with the rows, follows
//! rollbacks and outlives snapshots. Its name starts with `_`, which Java's orphan removal skips.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use bytes::Bytes;
use growler_format::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::Table;
use crate::failure::Blame;

pub(super) const CHECKPOINT: &str = "growler.adopted";
const PREFIX: &str = "metadata/_adopted-";
const ROWS_AT_ONCE: usize = 8192;

/// By path within the folder.
#[derive(Default)]
pub(super) struct Ledger(pub(super) BTreeMap<String, Taken>);

#[derive(Clone)]
pub(super) struct Taken {
    /// None once the file is known to be gone.
    pub(super) stamp: Option<String>,
    pub(super) has_rows: bool,
    pub(super) has_bounds: bool,
}

impl Ledger {
    /// A new ledger's path within the table.
    pub(super) fn new_name(table: &Table) -> String {
        format!("{PREFIX}{}.parquet", table.runtime().uuid())
    }

    pub(super) async fn read(table: &Table, name: &str) -> Result<Self> {
        let location = format!("{}/{name}", table.metadata().location());
        let reading = async {
            let bytes = table.storage().read(&location).await?;
            table.runtime().compute(move || Self::from_bytes(bytes)).await
        };
        reading.await.map_err(|error| {
            let message =
                format!("{}; it records which files the table has adopted", error.message());
            Error::new(error.kind(), message).in_file(&location)
        })
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        let mut ledger = Self::default();
        for batch in ParquetRecordBatchReader::try_new(bytes, ROWS_AT_ONCE).or_corrupt()? {
            let batch = batch.or_corrupt()?;
            let lacks = |name| Error::corrupt("the file lacks it").in_column(name);
            let [paths, stamps] = ["path", "stamp"].map(|name| {
                batch
                    .column_by_name(name)
                    .and_then(|it| it.as_string_opt::<i32>())
                    .ok_or(lacks(name))
            });
            let [has_rows, has_bounds] = ["has_rows", "has_bounds"].map(|name| {
                batch.column_by_name(name).and_then(|it| it.as_boolean_opt()).ok_or(lacks(name))
            });
            let (paths, has_rows, has_bounds) = (paths?, has_rows?, has_bounds?);
            ledger.0.extend(stamps?.iter().enumerate().map(|(row, stamp)| {
                let (has_rows, has_bounds) = (has_rows.value(row), has_bounds.value(row));
                let taken = Taken { stamp: stamp.map(Into::into), has_rows, has_bounds };
                (paths.value(row).to_owned(), taken)
            }));
        }
        Ok(ledger)
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        let batch = |rows: &[(&String, &Taken)]| {
            let taken = || rows.iter().map(|(_, taken)| taken);
            let columns: [(_, ArrayRef); 4] = [
                ("path", Arc::new(StringArray::from_iter_values(rows.iter().map(|it| it.0)))),
                ("stamp", Arc::new(StringArray::from_iter(taken().map(|it| it.stamp.as_ref())))),
                ("has_rows", Arc::new(BooleanArray::from_iter(taken().map(|it| it.has_rows)))),
                ("has_bounds", Arc::new(BooleanArray::from_iter(taken().map(|it| it.has_bounds)))),
            ];
            RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true)))
                .or_invalid()
        };
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_dictionary_enabled(false);
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch(&[])?.schema(), Some(properties.build()))
                .or_invalid()?;
        for rows in Vec::from_iter(&self.0).chunks(ROWS_AT_ONCE) {
            writer.write(&batch(rows)?).or_invalid()?;
        }
        writer.into_inner().or_invalid()
    }
}

/// `path` is within the table.
pub(crate) fn is_ledger(path: &str) -> bool {
    path.starts_with(PREFIX)
}

/// The ledgers that a checkpoint's value, or the JSON that keeps a copy of it, names.
pub(crate) fn ledgers_named_in(text: &str) -> impl Iterator<Item = &str> {
    text.split('"').filter(|part| is_ledger(part))
}
