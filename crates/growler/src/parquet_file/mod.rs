//! Parquet files as such, whichever table or user they belong to.

pub(crate) mod conventions;
#[doc(hidden)]
pub mod decode;
pub(crate) mod footer;

#[doc(hidden)]
pub use conventions::{Conventions, hive};
