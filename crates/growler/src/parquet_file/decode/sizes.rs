//! Estimating the memory that Parquet's rows take once decoded. The sizes in a footer can be far
//! smaller, since they measure encoded values, and a dictionary stores a long text only once
//! however many rows have it.

use parquet::basic::Type as Physical;
use parquet::column::page::Page;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::batch::ColumnSize;

/// The lengths of the texts or byte strings in a column chunk's dictionary.
#[derive(Clone, Copy, Default)]
pub(super) struct Lengths {
    mean: u64,
    longest: u64,
}

impl Lengths {
    pub(super) fn of(dictionary: &Page) -> Self {
        let mut rest = &dictionary.buffer()[..];
        let mean = rest.len() as u64 / u64::from(dictionary.num_values().max(1));
        let lengths = std::iter::from_fn(|| {
            let length = u32::from_le_bytes(*rest.first_chunk()?);
            rest = rest.get(4 + length as usize..)?;
            Some(u64::from(length))
        });
        Self { mean, longest: lengths.max().unwrap_or(0) }
    }
}

/// Estimates the decoded size of a column chunk from the footer. The estimate is too low for text in a
/// dictionary if the writer did not record the text's size.
pub(crate) fn decoded_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    decoded_bytes_with(chunk, Lengths::default())
}

fn decoded_bytes_with(chunk: &ColumnChunkMetaData, lengths: Lengths) -> u64 {
    let column = chunk.column_descr();
    let values = unsigned(chunk.num_values());
    let width = match column.physical_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT | Physical::BYTE_ARRAY => 4,
        Physical::INT64 | Physical::DOUBLE | Physical::INT96 => 8,
        Physical::FIXED_LEN_BYTE_ARRAY => unsigned(column.type_length().into()),
    };
    let level_bytes = if column.max_rep_level() > 0 { 4 } else { 0 };
    let text = match (column.physical_type(), chunk.unencoded_byte_array_data_bytes()) {
        (Physical::BYTE_ARRAY, Some(recorded)) => unsigned(recorded),
        (Physical::BYTE_ARRAY, None) => {
            unsigned(chunk.uncompressed_size()).max(values.saturating_mul(lengths.mean))
        }
        _ => 0,
    };
    values.saturating_mul(width + level_bytes).saturating_add(text)
}

/// Estimates the decoded size of a column chunk. `lengths` describes the texts in its dictionary.
pub(super) fn column_size(chunk: &ColumnChunkMetaData, lengths: Lengths) -> ColumnSize {
    ColumnSize {
        values: unsigned(chunk.num_values()),
        bytes: decoded_bytes_with(chunk, lengths),
        most_text: chunk.unencoded_byte_array_data_bytes().map(unsigned),
        longest: lengths.longest,
    }
}

/// Estimates the most bytes per value that any page of a column chunk has, if the page index is
/// loaded. Older writers give only a page's stored size, which is then scaled like the chunk's.
pub(super) fn longest_indexed_mean(
    parquet: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<u64> {
    let index = parquet.offset_index()?.get(group)?.get(leaf)?;
    let (rows, chunk) =
        (parquet.row_group(group).num_rows(), parquet.row_group(group).column(leaf));
    let values_per_row = unsigned(chunk.num_values()).div_ceil(unsigned(rows).max(1));
    let inflation = unsigned(chunk.uncompressed_size()) / unsigned(chunk.compressed_size()).max(1);
    let pages = index.page_locations();
    let means = pages.iter().enumerate().map(|(at, page)| {
        let end = pages.get(at + 1).map_or(rows, |next| next.first_row_index);
        let recorded = index.unencoded_byte_array_data_bytes().and_then(|sizes| sizes.get(at));
        let scaled = unsigned(page.compressed_page_size.into()).saturating_mul(inflation.max(1));
        let values = unsigned(end - page.first_row_index).saturating_mul(values_per_row);
        recorded.map_or(scaled, |bytes| unsigned(*bytes)) / values.max(1)
    });
    means.max()
}

fn unsigned(count: i64) -> u64 {
    count.max(0) as u64
}
