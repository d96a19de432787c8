//! Reading and checking Parquet files, independently of any table.

mod annotations;
pub(crate) mod conventions;
pub(crate) mod decode;
mod embedded_schema;
pub(crate) mod footer;
mod input;
pub(crate) mod varint;

pub use conventions::{RangeIndex, hive};
pub(crate) use embedded_schema::fits_in_footer;
pub use input::ParquetInput;
