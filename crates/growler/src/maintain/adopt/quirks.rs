//! Detecting Parquet column types that Spark misreads or cannot read, so that `Table::adopt` can
//! warn the user when it adds existing files to a table.

use arrow::datatypes::{DataType as A, TimeUnit};
use growler_format::properties::PARQUET_VECTORIZATION;
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

/// A Parquet column type that Spark cannot read, or reads only with vectorization turned off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quirk {
    /// Millisecond timestamps, the null type, or run-length encoded booleans. Spark's vectorized
    /// reader misreads the timestamps as microseconds, and fails on the other two. Spark's row
    /// reader handles all three.
    NeedsRowReader,
    /// Spark cannot read unsigned numbers or 16-bit floats.
    UnknownToSpark,
}

impl Quirk {
    pub(super) fn of<'a>(
        stored: &A,
        mut chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
    ) -> Option<Self> {
        // A chunk also lists the `RLE` encoding for its null markers, so the only sign of
        // run-length encoded values is that it does not list `PLAIN`.
        let is_in_runs = |chunk: &ColumnChunkMetaData| {
            chunk.num_values() > 0 && chunk.encodings().all(|it| it != Encoding::PLAIN)
        };
        match stored {
            A::Boolean if chunks.any(is_in_runs) => Some(Self::NeedsRowReader),
            A::Timestamp(TimeUnit::Millisecond, _) | A::Null => Some(Self::NeedsRowReader),
            A::UInt8 | A::UInt16 | A::UInt32 | A::UInt64 | A::Float16 => Some(Self::UnknownToSpark),
            _ => None,
        }
    }

    pub(super) fn note(self, column: &str) -> String {
        match self {
            Self::NeedsRowReader => format!(
                "Spark needs {}=false to read `{column}` from these files, which \
                 the table gets unless it says otherwise",
                PARQUET_VECTORIZATION.key
            ),
            Self::UnknownToSpark => format!(
                "Spark cannot read the unsigned or 16-bit numbers in `{column}`; for a table that \
                 Spark reads, copy the files with `append`"
            ),
        }
    }
}
