//! [Apache Iceberg](https://iceberg.apache.org) tables with hidden partitioning, with no JVM.
//!
//! ```
//! use std::sync::Arc;
//!
//! use growler::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use growler::{Table, TryStreamExt};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 34]));
//! let batch = RecordBatch::try_from_iter([("id", ids)])?;
//! let table = Table::create(&folder, batch.schema()).partition_by("bucket(16, id)").await?;
//! table.append(batch).await?;
//!
//! let plan = table.scan().filter("id = 34").plan().await?;
//! println!("{}", plan.metrics());
//! let rows: Vec<RecordBatch> = plan.read().try_collect().await?;
//! assert_eq!(rows[0].num_rows(), 1);
//! # Ok(())
//! # }
//! ```
//!
//! Everything starts at [`Table`]: [`Table::scan`] reads, methods such as [`Table::append`] write,
//! and [`Table::transaction`] puts several changes in one commit. Every failure is an [`Error`]
//! with an [`ErrorKind`] to match on. The Iceberg types that are not re-exported here are in the
//! crate `growler-format`, and the scan planner is in `growler-plan`.
//!
//! Await this crate's futures within a Tokio runtime, because uploads and catalogs need one.

mod batch;
mod catalog;
mod change;
mod check;
mod commit;
mod curves;
mod index;
mod inspect;
mod io;
mod layout;
mod ledger;
mod maintain;
mod orc_avro;
mod parquet_file;
mod read;
mod scan;
#[cfg(test)]
mod simulation;
mod table;
mod write;

pub use batch::{Variants, arrow_field, conform, iceberg_schema, transform_array};
pub use catalog::{
    FullName, MemoryCatalog, Metastore, Namespace, Options, Swap, TableCatalog, TableCommit,
    TableContext, TableName, TableVersion, async_trait,
};
pub use change::{
    Alter, ChangeFeed, CreateTable, IntoRows, PartitionBy, PreparedCommit, Publish, Published,
    RefRetention, Revert, RowDelta, RowPositions, TableSchema, Transaction, UndoneCommits, Write,
    Writer, WrittenFiles,
};
pub use check::{CheckStep, check};
pub use commit::{Commit, lost_to_compaction};
pub use futures::TryStreamExt;
pub use growler_format::manifest::{
    ColumnMetrics, Content, DataFile, FileFormat, ManifestContent, ManifestFile,
};
pub use growler_format::properties::{Curve, IsolationLevel, RowLevelMode};
pub use growler_format::{
    Error, ErrorKind, Field, FormatVersion, Limits, PartitionField, PartitionSpec, PartitionTerm,
    PrimitiveType, RefKind, Remedy, Requirement, Result, Schema, Snapshot, SnapshotRef, SortOrder,
    TableMetadata, Transform, Type, Update, Value, View, ViewQuery, geometry, variant,
};
pub use growler_plan::{
    Action, Assignment, ColumnFilter, DeleteFile, ExplainedCondition, Explanation, FileTask,
    Filter, Finding, Literal, PartitionCondition, Predicate, ScanMetrics, col,
};
pub use index::Indexed;
pub use inspect::{Inspect, MetadataTable};
pub use io::{FileIo, StoredFile, Upload, finish_background_work, silence_caught_panics};
pub use layout::{Advice, Advise, Checkup, Layout};
pub use ledger::{LoadedFile, Loads, NewLoads, SourceFile, UnrecordedLoad};
pub use maintain::{
    Adopt, Adopted, Clean, Cleaned, Compact, Compacted, Copied, CopyTable, Deletions, Erase,
    Erased, Expire, Expired, FileTotals, Index, Maintain, Maintained, MaintainedTable,
    MaintenanceProgress, Purge, Purged, Relocate, Relocated, Stored,
};
pub use orc_avro::OrcAvroFile;
pub use parquet_file::{ParquetInput, RangeIndex, hive};
pub use read::{Batches, ReadMetrics};
pub use scan::{Changes, Plan, Scan, Tasks};
pub use table::{Catalog, DetachedTable, Table};
pub use write::{IntoBatches, Missing, ParquetOutput, Progress, WriteOptions};
pub use {arrow, object_store};

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
#[doc = include_str!("../docs/adopting.md")]
#[doc = include_str!("../docs/catalogs.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/maintenance.md")]
#[doc = include_str!("../docs/operations.md")]
#[doc = include_str!("../docs/own-catalog.md")]
#[doc = include_str!("../docs/plan-index.md")]
#[doc = include_str!("../docs/retention.md")]
#[doc = include_str!("../docs/stores.md")]
#[doc = include_str!("../docs/variant.md")]
struct ManualExamples;
