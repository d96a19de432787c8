//! The types of the [Apache Iceberg](https://iceberg.apache.org/spec/) table format, versions 1 to
//! 3, with their encoding and decoding.
//!
//! This crate does no I/O, starts no thread and reads no clock or random source. Most programs
//! want the `growler` crate, which adds storage, Arrow and Parquet.
//!
//! ```
//! use growler_format::{PartitionSpec, Schema, Value};
//!
//! let schema: Schema = "id long not null, ts timestamptz".parse()?;
//! let spec = PartitionSpec::parse("bucket(16, id)", &schema)?;
//! let bucket = spec.fields[0].transform.apply(&"long".parse()?, Value::Integer(34).as_ref())?;
//! assert_eq!(bucket, Some(Value::Integer(3)));
//! # Ok::<(), growler_format::Error>(())
//! ```

mod avro;
pub mod calendar;
mod error;
mod inflate;
mod limits;
pub mod manifest;
mod metadata;
mod name_mapping;
mod partition;
pub mod properties;
pub mod puffin;
mod schema;
mod sort;
mod syntax;
mod transform;
mod types;
mod value;
mod version;
mod view;
pub mod words;

pub use avro::AvroBlocks;
pub use error::{Error, ErrorKind, Remedy, Result};
pub use limits::Limits;
pub use metadata::{
    HistoryEntry, MAIN_BRANCH, MetadataLogEntry, Operation, RefKind, Requirement, Snapshot,
    SnapshotRef, SpecUsage, StatisticsFile, TableMetadata, Update,
};
pub use name_mapping::{MappedField, NameMapping};
pub use partition::{Partition, PartitionField, PartitionSpec, PartitionTerm};
pub use schema::{Column, ColumnChange, FieldPath, Schema, reserved};
pub use sort::{NullOrder, SortDirection, SortField, SortOrder};
pub use transform::Transform;
pub use types::{EdgeAlgorithm, Field, PrimitiveType, Type};
pub use value::{Decimal, Value, ValueRef, geometry, variant};
pub use version::FormatVersion;
pub use view::{View, ViewQuery};
