//! Ways of storing a column that Iceberg's own writers never use, and that Spark has trouble with.

use arrow::datatypes::{DataType as A, TimeUnit};
use growler_format::PrimitiveType;

pub(super) const VECTORIZED_READS: &str = "read.parquet.vectorization.enabled";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quirk {
    /// Spark's vectorized reader takes milliseconds for microseconds, and fails on a column of no
    /// type. Its row reader does neither.
    NeedsRowReader,
    Nanoseconds,
    UnknownToSpark,
}

impl Quirk {
    pub(super) fn of(stored: &A, ty: &PrimitiveType) -> Option<Self> {
        match stored {
            A::Timestamp(TimeUnit::Millisecond, _) | A::Null => Some(Self::NeedsRowReader),
            A::Timestamp(TimeUnit::Nanosecond, _) if ty.ticks_per_microsecond() == Some(1) => {
                Some(Self::Nanoseconds)
            }
            A::UInt8 | A::UInt16 | A::UInt32 | A::UInt64 | A::Float16 => Some(Self::UnknownToSpark),
            _ => None,
        }
    }

    pub(super) fn note(self, column: &str) -> String {
        match self {
            Self::NeedsRowReader => format!(
                "Spark reads `{column}` from these files only with {VECTORIZED_READS}=false, \
                 which the table gets unless it says otherwise"
            ),
            Self::Nanoseconds => format!(
                "Spark takes the nanoseconds in `{column}` for microseconds, and shows wrong \
                 times; for a table that Spark reads, copy the files with `append`"
            ),
            Self::UnknownToSpark => format!(
                "Spark cannot read the unsigned or 16-bit numbers in `{column}`; for a table that \
                 Spark reads, copy the files with `append`"
            ),
        }
    }
}
