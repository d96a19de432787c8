//! Reading Iceberg's column bounds and split offsets from a Parquet file's footer and page index.

use growler_format::{PrimitiveType, ValueRef};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData as PageIndex;
use parquet::file::statistics::Statistics;

/// A lower and an upper bound, each where known.
pub(crate) type Bounds<'a> = [Option<ValueRef<'a>>; 2];

/// Returns the bounds of a column chunk. The file must store the column with the same unit and sort
/// order as the Iceberg type `ty`.
pub(crate) fn chunk_bounds<'a>(ty: &PrimitiveType, statistics: &'a Statistics) -> Bounds<'a> {
    match statistics {
        Statistics::Boolean(stats) => {
            [stats.min_opt(), stats.max_opt()].map(|bound| Some(ValueRef::Boolean(*bound?)))
        }
        Statistics::Int32(stats) => {
            [stats.min_opt(), stats.max_opt()].map(|bound| Some(integer(ty, (*bound?).into())))
        }
        Statistics::Int64(stats) => {
            [stats.min_opt(), stats.max_opt()].map(|bound| Some(integer(ty, *bound?)))
        }
        Statistics::Float(stats) => {
            [stats.min_opt(), stats.max_opt()].map(|bound| Some(ValueRef::Float((*bound?).into())))
        }
        Statistics::Double(stats) => {
            [stats.min_opt(), stats.max_opt()].map(|bound| Some(ValueRef::Float(*bound?)))
        }
        Statistics::Int96(_) => [None; 2],
        // The deprecated min and max fields were found by comparing bytes as signed numbers.
        // Iceberg compares them unsigned, so those bounds cannot be used.
        _ if statistics.is_min_max_deprecated() => [None; 2],
        _ => [statistics.min_bytes_opt(), statistics.max_bytes_opt()]
            .map(|bound| ValueRef::from_bytes(ty, bound?)),
    }
}

/// Returns the bounds of one page. The file must store the column with the same unit and sort order
/// as the Iceberg type `ty`.
pub(crate) fn page_bounds<'a>(ty: &PrimitiveType, index: &'a PageIndex, page: usize) -> Bounds<'a> {
    match index {
        PageIndex::BOOLEAN(stats) => [stats.min_value(page), stats.max_value(page)]
            .map(|bound| Some(ValueRef::Boolean(*bound?))),
        PageIndex::INT32(stats) => [stats.min_value(page), stats.max_value(page)]
            .map(|bound| Some(integer(ty, (*bound?).into()))),
        PageIndex::INT64(stats) => {
            [stats.min_value(page), stats.max_value(page)].map(|bound| Some(integer(ty, *bound?)))
        }
        PageIndex::FLOAT(stats) => [stats.min_value(page), stats.max_value(page)]
            .map(|bound| Some(ValueRef::Float((*bound?).into()))),
        PageIndex::DOUBLE(stats) => [stats.min_value(page), stats.max_value(page)]
            .map(|bound| Some(ValueRef::Float(*bound?))),
        PageIndex::BYTE_ARRAY(stats) | PageIndex::FIXED_LEN_BYTE_ARRAY(stats) => {
            [stats.min_value(page), stats.max_value(page)]
                .map(|bound| ValueRef::from_bytes(ty, bound?))
        }
        PageIndex::INT96(_) | PageIndex::NONE => [None; 2],
    }
}

fn integer(ty: &PrimitiveType, stored: i64) -> ValueRef<'static> {
    match ty {
        PrimitiveType::Decimal { .. } => ValueRef::Decimal(stored.into()),
        _ => ValueRef::Integer(stored),
    }
}

/// The offset of a row group's first page. A dictionary offset of 0 is ignored, since some writers
/// use it to mean "no dictionary page".
pub(crate) fn row_group_start(group: &RowGroupMetaData) -> i64 {
    group.columns().first().map_or(0, |chunk| {
        let dictionary = chunk.dictionary_page_offset().filter(|offset| *offset > 0);
        dictionary.unwrap_or(i64::MAX).min(chunk.data_page_offset())
    })
}
