//! Reading the schema and statistics of an existing Parquet file from its footer, so that
//! `Table::adopt` can add the file to a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType as A, Field as ArrowField, TimeUnit};
use growler_format::manifest::{ColumnMetrics, DataFile};
use growler_format::properties::{MetricsMode, PARQUET_VECTORIZATION};
use growler_format::{
    Error, Field, FormatVersion, PrimitiveType as T, Remedy, Result, Type, Value, ValueRef,
};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaData;

use super::copy::CopyReason;
use super::quirks::Quirk;
use super::unmarked_text::Declared;
use crate::batch::{Scalars, convert, field_id, iceberg_type, is_uuid, masked};
use crate::commit::TableOperations;
use crate::io::failure::WithKind;
use crate::parquet_file::conventions::Conventions;
use crate::parquet_file::decode::{Int96Needs, footer_value};
use crate::parquet_file::footer::{chunk_bounds, row_group_start};
use crate::read::ParquetFile;
use crate::write::{Leaf, column_metrics};

/// The length to which bounds are truncated here. They are truncated again, as the table's metrics
/// mode asks, once the file's columns have been matched to the table's.
const BOUND_WIDTH: usize = 256;

/// How footers are read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FooterOptions {
    pub(super) compute_bounds: bool,
    pub(super) truncate_nanos: bool,
    /// Whether an earlier run already added the file to the table. If so, it is too late to reject
    /// the file for having nanoseconds in INT96 times.
    pub(super) is_adopted: bool,
}

pub(super) struct Footer {
    /// The file's columns, all optional. A column's field id is 0 if the file gives it none. A
    /// column of Parquet's null type has the type `unknown`.
    pub(super) fields: Vec<Field>,
    /// The file's manifest entry. The field ids in its metrics are not yet the table's: each is the
    /// position of a Parquet column.
    pub(super) file: DataFile,
    /// The column types that Spark has trouble reading, each with the name of its column.
    pub(super) quirks: Vec<(Quirk, String)>,
    /// Why the file must be copied into the table's folder. `None` if it can be used in place.
    pub(super) copy_reason: Option<CopyReason>,
    pub(super) checksum: u32,
}

/// Collects a file's Parquet leaf columns, in order, while its schema is converted to Iceberg's.
struct Leaves<'a> {
    parquet: &'a ParquetMetaData,
    reading: FooterOptions,
    version: FormatVersion,
    found: Vec<Leaf>,
    stored: Vec<A>,
    quirks: Vec<(Quirk, String)>,
}

impl Footer {
    pub(super) async fn read(
        table: TableOperations,
        mut file: DataFile,
        reading: FooterOptions,
        declared: Arc<Declared>,
    ) -> Result<Self> {
        let parquet = ParquetFile::open(table.context(), &file).await?;
        let metadata = parquet.metadata.clone();
        let version = table.metadata().format_version();
        let conventions = Conventions::of(metadata.metadata())?;
        let convention_reason = CopyReason::of_conventions(&parquet, &conventions).await?;
        if !reading.truncate_nanos && !reading.is_adopted {
            check_int96_has_no_nanos(&table, &parquet).await?;
        }
        let is_vectorized = table.metadata().get(PARQUET_VECTORIZATION)? == Some(true);
        let checksum = parquet.checksum();
        let describing = table.runtime().compute(move || {
            let parquet = metadata.metadata();
            let (found, stored, quirks) = Default::default();
            let mut leaves = Leaves { parquet, reading, version, found, stored, quirks };
            let fields = metadata.schema().fields().iter().map(|field| leaves.field(field));
            let mut fields: Vec<Field> = fields.collect::<Result<_>>()?;
            let index = conventions.index.as_ref();
            fields.extend(index.map(|it| Field::new(0, &it.name, T::Long, false)));
            file.record_count = conventions.rows() as i64;
            file.split_offsets = parquet.row_groups().iter().map(row_group_start).collect();
            if !file.split_offsets.is_sorted_by(|a, b| a < b) {
                file.split_offsets.clear();
            }
            file.columns = leaves.metrics()?;
            // Drop bounds that may be in Spark's legacy calendar. Such a bound could differ from
            // the date in the partition folder's name, and the file would then be refused.
            for leaf in conventions.calendar.leaves.iter().filter(|_| convention_reason.is_some()) {
                file.columns[*leaf].lower_bound = None;
                file.columns[*leaf].upper_bound = None;
            }
            let copy_reason = convention_reason.or(leaves.misread_unit(is_vectorized));
            let copy_reason = copy_reason.filter(|_| file.record_count > 0);
            Ok((Self { fields, file, quirks: leaves.quirks, copy_reason, checksum }, leaves.found))
        });
        let (mut footer, leaves) = describing.await?;
        if declared.mark_text(&mut footer.fields)? && footer.file.record_count > 0 {
            footer.copy_reason.get_or_insert(CopyReason::UnmarkedText);
        }
        // A file that will be copied needs no bounds computed, since the writer computes them.
        let measures = reading.compute_bounds && footer.copy_reason.is_none();
        for (position, leaf) in leaves.into_iter().enumerate().filter(|_| measures) {
            let metrics = &mut footer.file.columns[position];
            if lacks_bounds(metrics) {
                *metrics = measure(&parquet, metrics.clone(), leaf.ty).await?;
            }
        }
        Ok(footer)
    }
}

/// Fails if an INT96 time has nanoseconds, which Iceberg's readers would floor to microseconds.
/// Files from Spark are not checked, since Spark writes nothing finer than microseconds.
async fn check_int96_has_no_nanos(table: &TableOperations, file: &ParquetFile) -> Result<()> {
    let parquet = file.metadata.metadata();
    let spark_keys = ["org.apache.spark.version", "org.apache.spark.sql.parquet.row.metadata"];
    if spark_keys.iter().any(|key| footer_value(parquet, key).is_some()) {
        return Ok(());
    }
    let schema = file.metadata.parquet_schema();
    for leaf in 0..schema.num_columns() {
        if schema.column(leaf).physical_type() != Physical::INT96 {
            continue;
        }
        for group in 0..parquet.num_row_groups() {
            let column = schema.column(leaf);
            let pages = file.fetch_pages(group, leaf).await?;
            let reading = table.runtime().compute(move || {
                let mut needs = Int96Needs::default();
                needs.add(column, pages).or_corrupt()?;
                Ok(needs.has_nanos)
            });
            if reading.await? {
                let error = Error::invalid("its INT96 times have nanoseconds")
                    .with_remedy(Remedy::AdoptInt96Nanos);
                return Err(error.in_column(schema.column(leaf).path().string()));
            }
        }
    }
    Ok(())
}

/// Whether a column has no bounds although it may hold values other than null and NaN. This is
/// false for columns inside lists and maps, which have no value count.
pub(super) fn lacks_bounds(metrics: &ColumnMetrics) -> bool {
    let unordered = metrics.null_count.unwrap_or(0) + metrics.nan_count.unwrap_or(0);
    metrics.lower_bound.is_none() && metrics.value_count.is_some_and(|values| values > unordered)
}

impl Leaves<'_> {
    fn field(&mut self, field: &ArrowField) -> Result<Field> {
        let ty = match field.data_type() {
            A::Struct(fields) => {
                fields.iter().map(|it| self.field(it)).collect::<Result<_>>().map(Type::Struct)
            }
            A::List(element) => self.field(element).map(|it| Type::list(it.id, it.ty, false)),
            A::Map(entries, _) => self.field(entries).and_then(|entry| match entry.ty.children() {
                [key, value] => {
                    Ok(Type::map((key.id, key.ty.clone()), (value.id, value.ty.clone()), false))
                }
                _ => Err(Error::invalid("a map needs a key and a value")),
            }),
            _ => self.leaf(field).map(Type::from),
        };
        let ty = ty.map_err(|error| error.in_column(field.name()))?;
        Ok(Field::new(field_id(field).unwrap_or(0), field.name(), ty, false))
    }

    fn leaf(&mut self, field: &ArrowField) -> Result<T> {
        let position = self.found.len();
        let stored = field.data_type();
        let column = self.parquet.file_metadata().schema_descr().column(position);
        let is_v3 = self.version >= FormatVersion::V3;
        let ty = match stored {
            A::Null => T::Unknown,
            _ if is_uuid(field) => T::Uuid,
            // Spark, Hive and Impala use INT96 for instants, not for local times.
            _ if column.physical_type() == Physical::INT96 => T::Timestamptz,
            _ if self.reading.truncate_nanos => iceberg_type(stored, FormatVersion::V2)?,
            A::Timestamp(TimeUnit::Nanosecond, _) if is_v3 => iceberg_type(stored, self.version)?,
            A::Timestamp(TimeUnit::Nanosecond, _) | A::Time64(TimeUnit::Nanosecond) => {
                return Err(Error::invalid("it holds nanoseconds").with_remedy(Remedy::AdoptNanos));
            }
            _ => iceberg_type(stored, self.version)?,
        };
        let chunks = self.parquet.row_groups().iter().map(|group| group.column(position));
        self.quirks.extend(Quirk::of(stored, chunks).map(|quirk| (quirk, column.path().string())));
        self.stored.push(stored.clone());
        self.found.push(Leaf {
            field_id: position as i32,
            ty: ty.clone(),
            mode: MetricsMode::Bounds(BOUND_WIDTH),
            is_repeated: column.max_rep_level() > 0,
        });
        Ok(ty)
    }

    /// Returns a reason to copy the file if Spark would misread the unit of a time column.
    fn misread_unit(&self, is_vectorized: bool) -> Option<CopyReason> {
        self.stored.iter().zip(&self.found).find_map(|(stored, leaf)| match stored {
            A::Timestamp(TimeUnit::Nanosecond, _) | A::Time64(TimeUnit::Nanosecond)
                if leaf.ty.ticks_per_microsecond() != Some(1000) =>
            {
                Some(CopyReason::Nanoseconds)
            }
            A::Timestamp(TimeUnit::Millisecond, _) if is_vectorized => {
                Some(CopyReason::Milliseconds)
            }
            _ => None,
        })
    }

    fn metrics(&self) -> Result<Vec<ColumnMetrics>> {
        let groups = self.parquet.row_groups();
        let no_nans = vec![vec![0; self.found.len()]; groups.len()];
        let mut columns = column_metrics(&self.found, groups, &no_nans);
        for (position, metrics) in columns.iter_mut().enumerate() {
            let ty = &self.found[position].ty;
            let stored = &self.stored[position];
            let statistics = groups.iter().filter_map(|it| it.column(position).statistics());
            let mut bounds = statistics.flat_map(|chunk| chunk_bounds(ty, chunk)).flatten();
            // An unsigned bound that is too large for the signed type reads as negative. For a
            // 32-bit column, drop the bounds. For a 64-bit column, refuse the file, since its
            // values do not fit in a long.
            let is_negative = |bound: ValueRef<'_>| bound.as_integer() < Some(0);
            let wraps = matches!(stored, A::UInt32 | A::UInt64) && bounds.any(is_negative);
            if wraps && *stored == A::UInt64 {
                let column = self.parquet.file_metadata().schema_descr().column(position);
                let message = "it has unsigned numbers that are too large for a long";
                return Err(Error::invalid(message).in_column(column.path().string()));
            }
            let converted = |bound: Option<_>| in_unit_of(bound.filter(|_| !wraps)?, stored, ty);
            let low = converted(metrics.lower_bound.take());
            let high = converted(metrics.upper_bound.take());
            (metrics.lower_bound, metrics.upper_bound) = low.zip(high).unzip();
            // A footer does not count NaNs. The zeros in `no_nans` were only placeholders.
            metrics.nan_count = None;
            if *ty == T::Unknown {
                metrics.null_count = metrics.value_count;
            }
        }
        Ok(columns)
    }
}

/// Converts a bound of a time column from the unit of `stored` to the unit of `ty`.
fn in_unit_of(bound: Vec<u8>, stored: &A, ty: &T) -> Option<Vec<u8>> {
    let (A::Timestamp(unit, _) | A::Time32(unit) | A::Time64(unit)) = stored else {
        return Some(bound);
    };
    let count = i64::from_le_bytes(bound.try_into().ok()?);
    let count = match unit {
        TimeUnit::Second => count.checked_mul(1_000_000)?,
        TimeUnit::Millisecond => count.checked_mul(1000)?,
        TimeUnit::Nanosecond if ty.ticks_per_microsecond() != Some(1000) => count.div_euclid(1000),
        _ => count,
    };
    Some(count.to_le_bytes().into())
}

/// Computes the counts and bounds of one column by reading its values.
async fn measure(file: &ParquetFile, mut metrics: ColumnMetrics, ty: T) -> Result<ColumnMetrics> {
    let mut tally = Tally::default();
    for group in file.row_groups() {
        let rows = file.fetch_rows(&group, &[metrics.field_id as usize]).await?;
        let ty = ty.clone();
        let counting = rows.run(move |rows| {
            while let Some((batch, _)) = rows.next_batch()? {
                tally.add(&convert(&only_leaf(&batch)?, &ty, true)?);
            }
            Ok(tally)
        });
        (tally, _) = counting.await?;
    }
    tally.store(&ty, &mut metrics);
    Ok(metrics)
}

/// Stores `low` and `high` as the bounds of a column of type `ty`, shortened to `width`.
pub(super) fn set_bounds(
    metrics: &mut ColumnMetrics,
    ty: &T,
    width: usize,
    low: Option<ValueRef<'_>>,
    high: Option<ValueRef<'_>>,
) {
    let to_bytes = |bound: Value| bound.as_ref().to_bytes(ty);
    metrics.lower_bound = low.map(|low| to_bytes(low.shortened_lower_bound(ty, width)));
    metrics.upper_bound = high.and_then(|high| high.shortened_upper_bound(ty, width)).map(to_bytes);
}

fn only_leaf(batch: &RecordBatch) -> Result<ArrayRef> {
    let mut array = batch.column(0).clone();
    while let Some(parent) = array.as_struct_opt() {
        array = masked(parent.column(0), arrow::array::Array::nulls(parent))?;
    }
    Ok(array)
}

#[derive(Default)]
pub(super) struct Tally {
    nulls: i64,
    nans: i64,
    range: Option<(Value, Value)>,
}

impl Tally {
    pub(super) fn store(self, ty: &T, metrics: &mut ColumnMetrics) {
        metrics.null_count = Some(self.nulls);
        metrics.nan_count = ty.is_floating().then_some(self.nans);
        if let Some((low, high)) = self.range {
            set_bounds(metrics, ty, BOUND_WIDTH, Some(low.as_ref()), Some(high.as_ref()));
        }
    }

    pub(super) fn add(&mut self, array: &ArrayRef) {
        let scalars = Scalars::new(array);
        self.nulls += array.logical_null_count() as i64;
        self.nans += scalars.count_nans() as i64;
        let values = (0..array.len()).filter_map(|row| scalars.get(row)).filter(|it| !it.is_nan());
        let known = self.range.as_ref().map(|(low, high)| (low.as_ref(), high.as_ref()));
        let range = values.fold(known, |range: Option<(ValueRef<'_>, _)>, value| {
            Some(range.map_or((value, value), |(low, high)| (low.min(value), value.max(high))))
        });
        self.range = range.map(|(low, high)| (low.to_value(), high.to_value()));
    }
}
