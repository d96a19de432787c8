//! Where a table's current metadata is found, and how it is swapped for the next.

mod folder;

use std::sync::Arc;

use futures::future::BoxFuture;
use growler_format::{Result, TableMetadata};

pub(crate) use folder::{Folder, is_metadata_file};

/// One version of a table.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub(crate) metadata: Arc<TableMetadata>,
    /// The metadata file; none for a table that its first commit will create.
    pub(crate) file: Option<String>,
    pub(crate) tag: crate::storage::Tag,
}

/// The pointer to one table's current metadata.
pub(crate) trait Catalog: std::fmt::Debug + Send + Sync {
    /// The current version. If that is still `known`, it need not be read again.
    fn load<'a>(&'a self, known: Option<&'a Version>) -> BoxFuture<'a, Result<Version>>;

    /// Fails with [`ErrorKind::ReadOnly`](growler_format::ErrorKind::ReadOnly), and the reason, if
    /// commits do not belong here.
    fn check_writable<'a>(&'a self, current: &'a Version) -> BoxFuture<'a, Result<()>>;

    /// Makes `next` current, if `base` still is.
    ///
    /// A lost race is `Conflict`. After any error but `CommitUnknown`, the table is unchanged.
    fn swap<'a>(&'a self, base: &'a Version, next: TableMetadata)
    -> BoxFuture<'a, Result<Version>>;
}
