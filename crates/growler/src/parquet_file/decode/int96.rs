//! Finding out which unit holds the values of a column of legacy INT96 times.

use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_PER_DAY: i128 = 86_400_000_000_000;
const ROWS_AT_ONCE: usize = 8192;

/// What the INT96 times that have been read so far need of a type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Int96Needs {
    /// Whether any is finer than microseconds.
    pub has_nanos: bool,
    /// Whether any is outside the years that 64 bits of nanoseconds reach.
    pub is_far: bool,
}

impl Int96Needs {
    /// Reads the pages of one chunk of `column`.
    pub fn add(&mut self, column: ColumnDescPtr, pages: Box<dyn PageReader>) -> Result<()> {
        let mut reader = ColumnReaderImpl::<Int96Type>::new(column, pages);
        loop {
            let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
            let mut values: Vec<Int96> = Vec::new();
            let (rows, ..) = reader.read_records(
                ROWS_AT_ONCE,
                Some(&mut definitions),
                Some(&mut repetitions),
                &mut values,
            )?;
            for value in &values {
                let &[low, high, day] = value.data() else { continue };
                let nanos = (i128::from(day as i32) - JULIAN_DAY_OF_1970) * NANOS_PER_DAY
                    + i128::from(i64::from(high as i32) << 32 | i64::from(low));
                self.has_nanos |= nanos % 1000 != 0;
                self.is_far |= i64::try_from(nanos).is_err();
            }
            if rows == 0 {
                return Ok(());
            }
        }
    }
}
