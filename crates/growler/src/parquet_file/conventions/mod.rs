//! Conventions of Spark, Hive and pandas that change what a user's Parquet file means.
//!
//! Growler applies these conventions when it appends a file's rows to a table, and when it adopts a
//! file, which adds the file to a table in place. Iceberg's readers do not apply them.

mod calendar;
pub mod hive;
mod pandas;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema};
use growler_format::{Error, Result};
use parquet::file::metadata::ParquetMetaData;

pub(crate) use calendar::LegacyCalendar;
pub use pandas::RangeIndex;

use crate::io::failure::WithKind;

/// The conventions that apply to one file, according to its footer.
#[derive(Clone, Debug)]
pub(crate) struct Conventions {
    rows: u64,
    /// Whether the footer's total row count is 0 although the row groups have rows.
    pub(crate) hides_its_rows: bool,
    pub(crate) index: Option<RangeIndex>,
    pub(crate) calendar: LegacyCalendar,
}

impl Conventions {
    /// Reads the conventions from a footer. Fails if the footer's row counts contradict one
    /// another, or if a pandas range index does not match the number of rows.
    pub(crate) fn of(parquet: &ParquetMetaData) -> Result<Self> {
        let rows: i128 = parquet.row_groups().iter().map(|it| i128::from(it.num_rows())).sum();
        let total = parquet.file_metadata().num_rows();
        // The footer's total must equal the sum of the row groups, or a row group may be lost. A
        // total of 0 is accepted too, since some writers never fill it in.
        let sound = i64::try_from(rows).ok().filter(|it| *it >= 0 && [0, *it].contains(&total));
        let Some(rows) = sound else {
            return Err(Error::invalid(format!(
                "its footer says that it has {total} rows, but its row groups have {rows}"
            )));
        };
        Ok(Self {
            rows: rows as u64,
            hides_its_rows: rows != total,
            index: RangeIndex::of(parquet, rows)?,
            calendar: LegacyCalendar::of(parquet),
        })
    }

    /// How many rows the file has.
    pub(crate) fn rows(&self) -> u64 {
        self.rows
    }

    /// The columns that [`Conventions::restore`] returns: the file's own columns, `stored`, and
    /// then any pandas range index.
    pub(crate) fn fields(&self, stored: &Fields) -> Fields {
        stored.iter().cloned().chain(self.index.iter().map(|it| it.field().into())).collect()
    }

    /// Converts a decoded batch's legacy dates and times, and adds any pandas range index as a
    /// column. `stored` must have all of the file's columns. `first_row` is the position of its
    /// first row in the file.
    pub(crate) fn restore(&self, stored: RecordBatch, first_row: u64) -> Result<RecordBatch> {
        let rows = stored.num_rows();
        let mut columns = self.calendar.rebase(&stored, &mut (0..))?;
        columns.extend(self.index.iter().map(|index| index.values(first_row, rows)));
        let schema = Arc::new(Schema::new(self.fields(stored.schema_ref().fields())));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(schema, columns, &options).or_invalid()
    }
}
