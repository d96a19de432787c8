//! Choosing the unit in which to decode Parquet's legacy INT96 times.
//!
//! They hold nanoseconds of any year. Decoded as nanoseconds they wrap around outside 1677 to
//! 2262, and as microseconds they lose digits, both silently; so the values decide.

use std::fs::File;
use std::sync::Arc;

use growler::arrow::datatypes::{DataType as A, FieldRef, Schema, TimeUnit};
use growler::decode::{Int96Needs, column_pages};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;

/// Also returns a column that fits neither unit, and is decoded as microseconds.
pub(super) fn with_fitting_units(
    file: File,
    metadata: ArrowReaderMetadata,
) -> Result<(ArrowReaderMetadata, Option<String>)> {
    let columns = metadata.parquet_schema().columns();
    if columns.iter().all(|column| column.physical_type() != Physical::INT96) {
        return Ok((metadata, None));
    }
    let (file, mut floored, mut as_micros) = (Arc::new(file), None, Vec::new());
    for (index, column) in columns.iter().enumerate() {
        let is_int96 = column.physical_type() == Physical::INT96;
        let Int96Needs { has_nanos, is_far } = if is_int96 {
            survey(&file, metadata.metadata(), index)?
        } else {
            Int96Needs::default()
        };
        if has_nanos && is_far {
            floored = Some(column.path().string());
        }
        as_micros.push(is_int96.then_some(is_far || !has_nanos));
    }
    let mut leaves = as_micros.into_iter();
    let fields: Vec<_> =
        metadata.schema().fields().iter().map(|it| retyped(it, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    Ok((ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?, floored))
}

fn survey(file: &Arc<File>, parquet: &ParquetMetaData, leaf: usize) -> Result<Int96Needs> {
    let mut needs = Int96Needs::default();
    for group in 0..parquet.num_row_groups() {
        let pages = column_pages(file.clone(), parquet, group, leaf, false)?;
        needs.add(parquet.file_metadata().schema_descr().column(leaf), pages)?;
    }
    Ok(needs)
}

/// `as_micros` has an item for each leaf column, which is `None` unless that is INT96.
fn retyped(field: &FieldRef, as_micros: &mut dyn Iterator<Item = Option<bool>>) -> FieldRef {
    let data_type = match field.data_type() {
        A::Struct(fields) => A::Struct(fields.iter().map(|it| retyped(it, as_micros)).collect()),
        A::List(it) => A::List(retyped(it, as_micros)),
        A::LargeList(it) => A::LargeList(retyped(it, as_micros)),
        A::ListView(it) => A::ListView(retyped(it, as_micros)),
        A::LargeListView(it) => A::LargeListView(retyped(it, as_micros)),
        A::FixedSizeList(it, length) => A::FixedSizeList(retyped(it, as_micros), *length),
        A::Map(it, sorted) => A::Map(retyped(it, as_micros), *sorted),
        leaf => match (leaf, as_micros.next().flatten()) {
            (A::Timestamp(_, zone), Some(true)) => {
                A::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (A::Timestamp(_, zone), Some(false)) => {
                A::Timestamp(TimeUnit::Nanosecond, zone.clone())
            }
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
