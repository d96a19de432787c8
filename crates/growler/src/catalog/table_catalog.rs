//! The trait that every catalog implements.

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata, View};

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
    /// Returns text that uniquely identifies this catalog. Growler writes the text into a table's
    /// folder, to record which catalogs have the table.
    ///
    /// The text must hold no secret, and should not depend on how the catalog is reached.
    async fn identity(&self) -> Result<String>;

    /// Returns the table's current version. If `known` is still current, an implementation can
    /// return it without reading the metadata again.
    async fn load(
        &self,
        table: &TableContext,
        known: Option<&TableVersion>,
    ) -> Result<TableVersion>;

    /// Applies `commit` atomically, and returns the version that results.
    ///
    /// If another writer's commit conflicts with this one, fail with
    /// [`Conflict`](ErrorKind::Conflict). Growler then tries again on the latest version.
    ///
    /// If the commit may have landed, as after a time-out, the error must be
    /// [`CommitUnknown`](ErrorKind::CommitUnknown). **After any other error Growler deletes the
    /// commit's data files.**
    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion>;

    /// Loads a table when it is first opened. A catalog that vends credentials should set them on
    /// `table` in this method.
    async fn open(&self, table: &mut TableContext) -> Result<TableVersion> {
        self.load(table, None).await
    }

    /// Starts a new table, and returns the version that its first commit will build on.
    ///
    /// The location in `metadata` is empty if the catalog is to choose one. If `staged` is true,
    /// the table must not exist until its first commit. Otherwise the catalog may create it at
    /// once. A catalog that cannot stage a table fails with
    /// [`Unsupported`](ErrorKind::Unsupported), and is then asked again with `staged` false.
    ///
    /// The default implementation chooses a folder under the option `warehouse`. It leaves creating
    /// the table and its namespace to the first commit.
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

    /// Adds the table to the catalog, with the existing metadata file `file` as its current
    /// version.
    async fn register(&self, _table: &TableContext, _file: &str) -> Result<()> {
        Err(cannot("register a table"))
    }

    /// Renames a table. The namespace of the new name must exist.
    async fn rename_table(&self, _from: &TableName, _to: &TableName) -> Result<()> {
        Err(cannot("rename a table"))
    }

    /// Removes a table from the catalog, without deleting any of its files.
    async fn drop_table(&self, _name: &TableName) -> Result<()> {
        Err(cannot("drop a table"))
    }

    /// Whether this catalog keeps a table's earlier snapshots, branches and tags.
    fn keeps_history(&self) -> bool {
        true
    }

    /// Whether the catalog itself deletes a table's files, so that a purge must go through
    /// [`purge_table`](Self::purge_table).
    fn deletes_own_files(&self) -> bool {
        false
    }

    /// Removes a table from the catalog, and has the catalog delete its files.
    async fn purge_table(&self, _name: &TableName) -> Result<()> {
        Err(cannot("purge a table"))
    }

    /// Lists the tables directly in a namespace, in any order.
    async fn list_tables(&self, _namespace: &Namespace) -> Result<Vec<TableName>> {
        Err(cannot("list tables"))
    }

    /// Lists the views directly in a namespace, in any order.
    async fn list_views(&self, _namespace: &Namespace) -> Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    /// Returns the current version of the view that `view` names, or `None` if there is no such
    /// view.
    async fn load_view(&self, _view: &TableContext) -> Result<Option<View>> {
        Ok(None)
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
    /// catalog. The default refuses a table that is a copy of another table's folder, since its
    /// commits would write to the original folder.
    async fn check_writable(&self, current: &TableVersion) -> Result<()> {
        check_in_place(current)
    }

    /// Returns every name under which this catalog has the table that `version` belongs to. If a
    /// table has two names, Growler deletes none of its files, since the other name may still need
    /// them.
    ///
    /// The default checks only the `recorded` names, which are those that Growler has noted in the
    /// table's folder. A catalog that can search should also find names that other programs added.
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
                // For a name that does not exist, some servers answer "access denied" rather than
                // "not found", so treat both as missing.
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

    /// Whether the catalog's server itself reads the metadata file of a table that is being
    /// registered. If so, the client needs no access to that file.
    fn reads_registered_files(&self) -> bool {
        false
    }

    /// Called after each scan is planned. It must not block. Calling `report` builds the REST
    /// protocol's `ScanReport`.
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
