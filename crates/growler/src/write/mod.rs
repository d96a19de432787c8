//! From rows to data files.
//!
//! ```text
//! admit (conform, transform) → buffer (group by partition) → spill → sort → encode → upload
//! ```

mod admit;
mod buffer;
mod checksums;
mod columns;
mod dictionary;
mod early;
mod encode;
mod files;
mod flat;
mod input;
mod job;
mod metrics;
mod namer;
mod options;
mod parquet_schema;
mod partition;
mod settings;
mod sort;
mod spill;
mod varint;

pub(crate) use files::{FileWriter, Written, in_blocks};
pub(crate) use input::BatchStream;
pub use input::IntoBatches;
pub(crate) use metrics::column_metrics;
pub(crate) use namer::{FileNamer, Placement};
pub(crate) use options::Rewriting;
pub use options::{Missing, Progress, WriteOptions};
pub(crate) use settings::{Leaf, MetricsMode, Settings, leaves, target_file_bytes};
pub(crate) use sort::{RowKey, sort_order_id};
pub(crate) use spill::Stash;
