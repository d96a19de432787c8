//! Choosing the unit in which to decode Parquet's legacy INT96 times.
//!
//! INT96 holds nanoseconds of any year. Decoded as nanoseconds, a time outside the years 1677 to
//! 2262 wraps around. Decoded as microseconds, a time loses its last three digits. The `parquet`
//! crate reports no error in either case.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::with_children;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_PER_DAY: i128 = 86_400_000_000_000;
const ROWS_AT_ONCE: usize = 8192;

/// The precision and the range that a type needs to hold the INT96 times read so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Int96Needs {
    /// Whether a time is finer than microseconds.
    pub(crate) has_nanos: bool,
    /// Whether a time is outside the years that 64 bits of nanoseconds reach.
    pub(crate) has_far_years: bool,
}

impl Int96Needs {
    /// Reads the times in one chunk of `column`, and records what they need.
    pub(crate) fn add(&mut self, column: ColumnDescPtr, pages: Box<dyn PageReader>) -> Result<()> {
        let mut reader = ColumnReaderImpl::<Int96Type>::new(column, pages);
        loop {
            let definitions = Some(&mut Vec::new());
            let repetitions = Some(&mut Vec::new());
            let mut values: Vec<Int96> = Vec::new();
            let (rows, ..) =
                reader.read_records(ROWS_AT_ONCE, definitions, repetitions, &mut values)?;
            for value in &values {
                let &[low, high, day] = value.data() else { continue };
                let nanos = (i128::from(day as i32) - JULIAN_DAY_OF_1970) * NANOS_PER_DAY
                    + i128::from(i64::from(high as i32) << 32 | i64::from(low));
                self.has_nanos |= nanos % 1000 != 0;
                self.has_far_years |= i64::try_from(nanos).is_err();
            }
            if rows == 0 {
                return Ok(());
            }
        }
    }
}

/// Makes `metadata` decode each INT96 column in a chosen unit. `unit_of` gets the column's position
/// among the Parquet columns, and returns the unit.
pub(crate) fn with_int96_units(
    metadata: ArrowReaderMetadata,
    options: ArrowReaderOptions,
    mut unit_of: impl FnMut(usize) -> Result<TimeUnit>,
) -> Result<ArrowReaderMetadata> {
    let columns = metadata.parquet_schema().columns().iter().enumerate();
    let units = columns.map(|(leaf, column)| {
        (column.physical_type() == Physical::INT96).then(|| unit_of(leaf)).transpose()
    });
    let units: Vec<Option<TimeUnit>> = units.collect::<Result<_>>()?;
    if units.iter().all(Option::is_none) {
        return Ok(metadata);
    }
    let mut units = units.into_iter();
    let fields = metadata.schema().fields().iter().map(|field| with_units(field, &mut units));
    let schema = Arc::new(Schema::new(Fields::from_iter(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options.with_schema(schema))
}

/// Returns `field` with its INT96 columns in the given units. `units` yields one item per Parquet
/// column: the unit for an INT96 column, and `None` for any other.
fn with_units(field: &FieldRef, units: &mut dyn Iterator<Item = Option<TimeUnit>>) -> FieldRef {
    let nested = with_children(field.data_type(), |child| with_units(child, units));
    let data_type = nested.unwrap_or_else(|| match (field.data_type(), units.next().flatten()) {
        (DataType::Timestamp(_, zone), Some(unit)) => DataType::Timestamp(unit, zone.clone()),
        (other, _) => other.clone(),
    });
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
