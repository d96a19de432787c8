//! Reading and checking Parquet files, independently of any table.

mod annotations;
pub(crate) mod conventions;
pub(crate) mod decode;
pub(crate) mod footer;
mod input;
pub(crate) mod varint;

pub use conventions::{RangeIndex, hive};
pub use input::ParquetInput;
