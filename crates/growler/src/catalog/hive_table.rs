//! A Hive-style (non-Iceberg) table, as described by Glue or a Hive metastore.

use std::collections::BTreeMap;

use async_trait::async_trait;
use growler_format::Result;

use super::TableName;

/// A catalog that also holds Hive-style tables.
#[async_trait]
pub(crate) trait HiveTables: Send + Sync {
    async fn hive_table(&self, name: &TableName) -> Result<HiveTable>;
}

#[derive(Debug, Default)]
pub(crate) struct HiveTable {
    pub(crate) files: HiveFiles,
    pub(crate) columns: Vec<HiveColumn>,
    pub(crate) partition_keys: Vec<HiveColumn>,
    pub(crate) partitions: Vec<HivePartition>,
    pub(crate) parameters: BTreeMap<String, String>,
}

/// Where the files of a table or a partition are, and how they are read.
#[derive(Debug, Default)]
pub(crate) struct HiveFiles {
    pub(crate) location: String,
    /// The name of a Java class, such as `….MapredParquetInputFormat`.
    pub(crate) input_format: String,
}

#[derive(Debug)]
pub(crate) struct HiveColumn {
    pub(crate) name: String,
    /// The type in Hive's spelling, such as `array<bigint>`.
    pub(crate) ty: String,
}

#[derive(Debug)]
pub(crate) struct HivePartition {
    /// One value for each partition key.
    pub(crate) values: Vec<String>,
    pub(crate) files: HiveFiles,
}
