//! Writing rows to Parquet data files. The first step, conform, fits the input to the table's
//! schema. Rows spill to disk only if they exceed the memory budget.
//!
//! ```text
//! conform → find each row's partition → buffer by partition → spill → sort → encode → upload
//! ```

mod buffer;
mod checksums;
mod columns;
pub(crate) mod deletes;
mod dictionary;
mod encode;
mod files;
mod flat;
mod flush;
pub(crate) mod groups;
mod inner_bounds;
mod input;
mod metrics;
mod namer;
mod options;
mod output;
mod parquet_schema;
mod partition_writer;
mod partitioned;
mod row_group;
mod settings;
mod shredding;
mod sort;
mod spill;
mod state;

pub(crate) use files::{FileWriter, Written};
pub(crate) use input::BatchStream;
pub use input::IntoBatches;
pub(crate) use metrics::column_metrics;
pub(crate) use namer::FileNamer;
pub(crate) use options::RewriteOptions;
pub use options::{Missing, Progress, WriteOptions};
pub use output::ParquetOutput;
pub(crate) use settings::{Leaf, Settings, leaves};
pub(crate) use sort::{RowKey, sort_order_id};
pub(crate) use spill::SpillableBatches;
