#![doc = include_str!("../README.md")]

mod batch;
mod catalog;
mod change;
mod commit;
mod failure;
mod footer;
mod read;
mod runtime;
mod scan;
#[cfg(test)]
mod simulation;
mod storage;
mod table;
mod write;

pub use batch::transform_array;
pub use change::{Alter, Transaction, Write, Writer, WrittenFiles};
pub use commit::Commit;
pub use futures::TryStreamExt;
pub use growler_format::manifest::{
    ColumnMetrics, Content, DataFile, FileFormat, ManifestContent, ManifestFile,
};
pub use growler_format::{
    Error, ErrorKind, Field, FormatVersion, Limits, PartitionField, PartitionSpec, PartitionTerm,
    PrimitiveType, RefKind, Result, Schema, Snapshot, SnapshotRef, SortOrder, TableMetadata,
    Transform, Type, Value,
};
pub use growler_plan::{
    ColumnFilter, DeleteFile, FileTask, Filter, Literal, Predicate, ScanMetrics, col,
};
pub use read::{Batches, ReadMetrics};
pub use scan::{Plan, Scan, Tasks};
pub use table::{CreateTable, Options, PartitionBy, Table, TableSchema};
pub use write::{IntoBatches, Progress, WriteOptions};
pub use {arrow, object_store};
