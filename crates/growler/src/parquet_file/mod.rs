//! Parquet files as such, whichever table or user they belong to.

pub(crate) mod conventions;
pub(crate) mod decode;
pub(crate) mod footer;
mod input;
pub(crate) mod varint;

pub use conventions::hive;
pub use input::ParquetInput;
