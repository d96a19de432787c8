//! The trait that every catalog implements.

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata};

use super::layout::check_in_place;
use super::{FullName, Namespace, TableCommit, TableContext, TableName, TableVersion};
use crate::io::storage::if_found;

/// A catalog: it knows each table's current version by name, and applies commits atomically.
///
/// Three methods are required. The others have defaults that suit most catalogs, or fail as
/// [`Unsupported`](ErrorKind::Unsupported). [`Catalog::new`](crate::Catalog::new) takes an
/// implementation, and [`Metastore`](crate::Metastore) provides most of one.
///
/// A table or namespace that is missing is [`NotFound`](ErrorKind::NotFound), and a name that is
/// taken is [`AlreadyExists`](ErrorKind::AlreadyExists). [`TableName`] and [`Namespace`] make these
/// errors.
#[async_trait]
pub trait TableCatalog: Send + Sync {
    /// Returns text that uniquely identifies this catalog. Growler records it in tables' folders.
    ///
    /// The text must hold no secret, and should not depend on how the catalog is reached.
    async fn identity(&self) -> Result<String>;

    /// Returns the table's current version. If that is still `known`, it need not be read again.
    async fn load(
        &self,
        table: &TableContext,
        known: Option<&TableVersion>,
    ) -> Result<TableVersion>;

    /// Applies `commit` atomically, and returns the version that results.
    ///
    /// If another commit rules this one out, fail with [`Conflict`](ErrorKind::Conflict), and
    /// Growler tries again on the latest version.
    ///
    /// If the commit may have landed, as after a time-out, the error must be
    /// [`CommitUnknown`](ErrorKind::CommitUnknown). **After any other error Growler deletes the
    /// commit's data files.**
    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion>;

    /// Loads a table for a new handle. A catalog that vends credentials sets them on `table` here.
    async fn open(&self, table: &mut TableContext) -> Result<TableVersion> {
        self.load(table, None).await
    }

    /// Starts a new table, and returns the base for its first commit.
    ///
    /// The location in `metadata` is empty if the catalog is to choose one. The default chooses a
    /// folder under the option `warehouse`, and leaves it to the first commit to create the table
    /// and its namespace. Unless the table is `staged`, a catalog may create it at once.
    async fn create(
        &self,
        table: &mut TableContext,
        metadata: TableMetadata,
        staged: bool,
    ) -> Result<TableVersion> {
        let _ = staged;
        match if_found(self.load(table, None).await)? {
            Some(_) => Err(table.name().already_exists()),
            None => table.place(metadata, None).await,
        }
    }

    /// Gives the table's name to the existing metadata file `file`.
    async fn register(&self, _table: &TableContext, _file: &str) -> Result<()> {
        Err(cannot("register a table"))
    }

    /// Renames a table, into a namespace that must exist.
    async fn rename_table(&self, _from: &TableName, _to: &TableName) -> Result<()> {
        Err(cannot("rename a table"))
    }

    /// Removes a table's name, and none of its files.
    async fn drop_table(&self, _name: &TableName) -> Result<()> {
        Err(cannot("drop a table"))
    }

    /// Lists the tables directly in a namespace, in any order.
    async fn list_tables(&self, _namespace: &Namespace) -> Result<Vec<TableName>> {
        Err(cannot("list tables"))
    }

    /// Lists the namespaces directly in `parent`, in any order.
    async fn list_namespaces(&self, _parent: &Namespace) -> Result<Vec<Namespace>> {
        Err(cannot("list namespaces"))
    }

    /// Creates an empty namespace.
    async fn create_namespace(&self, _namespace: &Namespace) -> Result<()> {
        Err(cannot("create a namespace"))
    }

    /// Removes a namespace, which must be empty.
    async fn drop_namespace(&self, _namespace: &Namespace) -> Result<()> {
        Err(cannot("drop a namespace"))
    }

    /// Returns a likely reason why the catalog seems to have no tables, to show to a person.
    async fn why_empty(&self) -> Option<String> {
        None
    }

    /// Fails with [`ReadOnly`](ErrorKind::ReadOnly) if the table must not be changed through this
    /// catalog. The default refuses a copied table, whose commits would go to the original's folder.
    async fn check_writable(&self, current: &TableVersion) -> Result<()> {
        check_in_place(current)
    }

    /// Finds the names under which this catalog has the table of `version`. Growler deletes no file
    /// of a table that has two.
    ///
    /// The default looks only at the `recorded` names, which the table's folder lists. A catalog
    /// that can search also finds the names that other programs gave.
    async fn names_of(
        &self,
        table: &TableContext,
        version: &TableVersion,
        recorded: &[FullName],
    ) -> Result<Vec<FullName>> {
        let mut names = Vec::new();
        for name in recorded {
            match self.load(&table.with_name(TableName::parse(&name.table)?), None).await {
                Ok(found) if found.is_same_table(version) => names.push(name.clone()),
                Ok(_) => {}
                // Some servers deny access to a name that does not exist.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AccessDenied) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(names)
    }

    /// Whether [`register`](Self::register) refuses a table that already has a name here.
    fn refuses_second_names(&self) -> bool {
        false
    }

    /// Whether a server reads the file that is registered, so that its clients need not be able to.
    fn reads_registered_files(&self) -> bool {
        false
    }

    /// Called for each planned scan, and must not block. `report` builds the REST protocol's
    /// `ScanReport`.
    fn report_scan(&self, _table: &TableContext, _report: &dyn Fn() -> Option<serde_json::Value>) {}
}

fn cannot(action: &str) -> Error {
    Error::unsupported(format!("this catalog cannot {action}"))
}

/// Adds the reason from [`TableCatalog::why_empty`] to the error for a missing name.
pub(super) async fn explain_missing(catalog: &(impl TableCatalog + ?Sized), error: Error) -> Error {
    match catalog.why_empty().await {
        Some(reason) => error.map_message(|cause| format!("{cause}; {reason}")),
        None => error,
    }
}
