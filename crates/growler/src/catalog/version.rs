//! One version of a table, as a catalog gives it.

use std::sync::Arc;

use growler_format::TableMetadata;

use crate::io::storage::Tag;

/// One version of a table: its metadata, and the file that holds it.
#[derive(Clone, Debug)]
pub struct TableVersion {
    /// The table's schemas, partition specs, properties and snapshots.
    pub metadata: Arc<TableMetadata>,
    /// The metadata file; none for a table that its first commit will create.
    pub file: Option<String>,
    /// Tells the file from an earlier one of the same name, which only a folder table can have.
    pub(crate) tag: Tag,
}

impl TableVersion {
    /// Describes the version that `file` holds.
    pub fn new(metadata: impl Into<Arc<TableMetadata>>, file: Option<String>) -> Self {
        Self { metadata: metadata.into(), file, tag: None }
    }
}
