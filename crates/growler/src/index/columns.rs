//! The columns of the plan index, and how values are encoded in them.
//!
//! The plan index is a columnar copy of manifest entries that speeds up scan planning. It is stored
//! in Parquet files called *parts*, with one row for each entry.

use std::fmt;

use growler_format::manifest::FileFormat;
use growler_format::{PrimitiveType as T, ValueRef};
use growler_plan::Summary;

/// A column of a part. Columns are stored in the order of these variants, so that columns which are
/// read together are adjacent in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Column {
    Path,
    Format,
    Status,
    SequenceNumber,
    FirstRowId,
    RowsBefore,
    SortOrderId,
    SplitOffsets,
    KeyMetadata,
    RecordCount,
    FileSize,
    Partition { spec_id: i32, position: usize },
    Metric { field_id: i32, metric: Metric },
}

/// One of the index columns that hold the metrics of a table field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Metric {
    Flags,
    LowerBound,
    UpperBound,
    ValueCount,
    NullCount,
    NanCount,
    Size,
}

impl Column {
    /// The columns that describe a file, apart from its partition and metrics.
    pub(super) const OF_FILE: [Self; 11] = [
        Self::Path,
        Self::Format,
        Self::Status,
        Self::SequenceNumber,
        Self::FirstRowId,
        Self::RowsBefore,
        Self::SortOrderId,
        Self::SplitOffsets,
        Self::KeyMetadata,
        Self::RecordCount,
        Self::FileSize,
    ];

    /// Whether pruning reads the column. Only such columns get min and max statistics for each
    /// page.
    pub(super) fn prunes(self) -> bool {
        match self {
            Self::Metric { metric, .. } => Metric::FOR_PRUNING.contains(&metric),
            other => matches!(other, Self::Partition { .. }),
        }
    }
}

impl Metric {
    pub(super) const FOR_PRUNING: [Self; 3] = [Self::Flags, Self::LowerBound, Self::UpperBound];
    pub(super) const ALL: [Self; 7] = [
        Self::Flags,
        Self::LowerBound,
        Self::UpperBound,
        Self::ValueCount,
        Self::NullCount,
        Self::NanCount,
        Self::Size,
    ];

    pub(super) fn of(self, field_id: i32) -> Column {
        Column::Metric { field_id, metric: self }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Path => "file_path",
            Self::Format => "file_format",
            Self::Status => "status",
            Self::SequenceNumber => "sequence_number",
            Self::FirstRowId => "first_row_id",
            Self::RowsBefore => "rows_before",
            Self::SortOrderId => "sort_order_id",
            Self::SplitOffsets => "split_offsets",
            Self::KeyMetadata => "key_metadata",
            Self::RecordCount => "record_count",
            Self::FileSize => "file_size_in_bytes",
            Self::Partition { spec_id, position } => {
                return write!(f, "partition_{spec_id}_{position}");
            }
            Self::Metric { field_id, metric } => {
                let name = match metric {
                    Metric::Flags => "flags",
                    Metric::LowerBound => "lower_bound",
                    Metric::UpperBound => "upper_bound",
                    Metric::ValueCount => "value_count",
                    Metric::NullCount => "null_count",
                    Metric::NanCount => "nan_count",
                    Metric::Size => "size",
                };
                return write!(f, "{name}_{field_id}");
            }
        })
    }
}

/// The file formats. [`Column::Format`] stores a format as its position in this array.
pub(super) const FORMATS: [FileFormat; 3] =
    [FileFormat::Parquet, FileFormat::Avro, FileFormat::Orc];

/// The bits of the [`Metric::Flags`] column, which summarize one data file's metrics for one field.
/// Setting a bit never lets a filter skip more files, so the flags of several files can be combined
/// with OR.
///
/// Parquet's statistics record only the minimum and maximum flags value in each page. So the rarest
/// flags get the highest bits: a small maximum then proves that no row in the page has them set.
pub(super) mod flags {
    pub(in crate::index) const MAY_HAVE_VALUE: i64 = 1;
    pub(in crate::index) const MAY_HAVE_NAN: i64 = 2;
    pub(in crate::index) const MAY_HAVE_NULL: i64 = 4;
    /// The manifest stores the upper bound in four bytes, not eight. `NARROW_LOWER` says the same
    /// of the lower bound.
    pub(in crate::index) const NARROW_UPPER: i64 = 8;
    pub(in crate::index) const NARROW_LOWER: i64 = 16;
    /// The file may have values, but lacks a bound or has bounds that cannot be trusted.
    pub(in crate::index) const UNBOUNDED: i64 = 32;
    pub(in crate::index) const NOTHING_KNOWN: i64 =
        UNBOUNDED | MAY_HAVE_NULL | MAY_HAVE_NAN | MAY_HAVE_VALUE;
}

pub(super) fn flags_of(summary: &Summary<'_>) -> i64 {
    let lacks_bound = summary.lower.is_none() || summary.upper.is_none();
    let bit = |is_set: bool, bit: i64| if is_set { bit } else { 0 };
    bit(summary.may_have_value, flags::MAY_HAVE_VALUE)
        | bit(summary.may_have_nan, flags::MAY_HAVE_NAN)
        | bit(summary.may_have_null, flags::MAY_HAVE_NULL)
        | bit(summary.may_have_value && lacks_bound, flags::UNBOUNDED)
}

/// Converts a bound from its bytes in a manifest to the value that the index stores. Also returns
/// whether the bound is narrow (a number in four bytes). Returns `None` if [`bound_bytes`] could
/// not restore the original bytes.
#[inline]
pub(super) fn stored_bound<'a>(ty: &T, bytes: &'a [u8]) -> Option<(ValueRef<'a>, bool)> {
    let value = match ty {
        T::Float | T::Double => ValueRef::from_bytes(ty, bytes)?,
        // Read dates and timestamps as plain integers, with no conversion. If a date column was
        // promoted to a timestamp, its old bounds then stay in days, so their bytes can be
        // restored.
        _ if is_integer(ty) => ValueRef::from_bytes(&T::Long, bytes)?,
        _ => return Some((ValueRef::Bytes(bytes), false)),
    };
    let is_exact = !value.is_nan() || bound_bytes(value, bytes.len() == 4) == bytes;
    is_exact.then_some((value, bytes.len() == 4))
}

/// Converts a bound that the index stores back to its bytes in the manifest.
pub(super) fn bound_bytes(value: ValueRef<'_>, is_narrow: bool) -> Vec<u8> {
    value.to_bytes(match value {
        ValueRef::Integer(_) if is_narrow => &T::Int,
        ValueRef::Float(_) if is_narrow => &T::Float,
        _ => &T::Long,
    })
}

/// Whether `value` has the right representation for a partition field of type `ty`.
pub(super) fn is_of_type(value: ValueRef<'_>, ty: &T) -> bool {
    match value {
        ValueRef::Boolean(_) => *ty == T::Boolean,
        ValueRef::Integer(_) => is_integer(ty),
        ValueRef::Float(_) => ty.is_floating(),
        ValueRef::Decimal(_) => matches!(ty, T::Decimal { .. }),
        ValueRef::Bytes(_) => matches!(ty, T::String | T::Uuid | T::Fixed(_) | T::Binary),
    }
}

#[inline]
fn is_integer(ty: &T) -> bool {
    matches!(ty, T::Int | T::Long | T::Date | T::Time)
        || matches!(ty, T::Timestamp | T::Timestamptz | T::TimestampNs | T::TimestamptzNs)
}
