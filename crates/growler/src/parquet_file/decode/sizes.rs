//! Estimating the memory that Parquet's rows take once decoded. A file's own sizes are those of the
//! encoded values, and a dictionary stores a long text once however many rows have it.

use parquet::basic::Type as Physical;
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::batch::FEWEST_BYTES_PER_COLUMN;

/// A batch may be this many times its usual size if all its rows have a column's longest value.
const OUTLIER_FACTOR: u64 = 4;

/// The most rows in a decoded batch, and about its most bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchLimit {
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
}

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

impl BatchLimit {
    /// The number of rows for a batch of `chunks`, which are columns of a row group of `rows` rows.
    pub(super) fn rows_of(self, chunks: &[(&ColumnChunkMetaData, Lengths)], rows: i64) -> usize {
        let rows = unsigned(rows).max(1);
        let bytes = self.bytes.max(FEWEST_BYTES_PER_COLUMN * chunks.len()) as u64;
        let outlier_bytes = bytes.saturating_mul(OUTLIER_FACTOR);
        let mut total = 0_u64;
        let mut most_rows = rows.min(self.rows as u64);
        for (chunk, lengths) in chunks {
            total = total.saturating_add(decoded_bytes_with(chunk, *lengths));
            let recorded = chunk.unencoded_byte_array_data_bytes();
            if recorded.is_none_or(|text| unsigned(text) > outlier_bytes) {
                let values_per_row = unsigned(chunk.num_values()).div_ceil(rows);
                let widest_row = lengths.longest.saturating_mul(values_per_row);
                most_rows = most_rows.min(outlier_bytes / widest_row.max(1));
            }
        }
        most_rows.min(bytes / (total / rows).max(1)).max(1) as usize
    }
}

fn unsigned(count: i64) -> u64 {
    count.max(0) as u64
}
