//! One table together with the catalog that holds its current version.

use std::path::Path;
use std::sync::Arc;

use growler_format::{Error, ErrorKind, Result, TableMetadata, Update};

use super::folder::{Folder, already_exists, may_have_hint, retire_hint};
use super::layout::catalog_file;
use super::{
    FullName, Namespace, Options, ServerPlanner, TableCatalog, TableCommit, TableContext,
    TableName, TableVersion,
};
use crate::io::Context;
use crate::io::storage::absolute;

/// A table and its catalog. The rest of the crate reaches every kind of catalog through this type.
#[derive(Clone)]
pub(crate) struct CatalogTable {
    pub(super) catalog: Arc<dyn TableCatalog>,
    pub(super) table: TableContext,
    /// Set only for a folder table, whose own folder acts as its catalog. It is then the same
    /// object as `catalog`.
    folder: Option<Arc<Folder>>,
}

impl CatalogTable {
    /// Finds the catalog for `table`, without making a request. `table` is a name if `options` has
    /// a catalog and the text does not look like a location. Otherwise `table` is the path of a
    /// folder or a metadata file.
    pub(crate) fn locate(table: &Path, options: &Options, io: Context) -> Result<Self> {
        let not_text = || Error::invalid("a table's location must be valid UTF-8");
        let text = table.to_str().ok_or_else(not_text)?;
        if let Some(catalog) = options.catalog.clone().filter(|_| !is_location(text)) {
            return Ok(Self::new(catalog, TableName::parse(text)?, options, io));
        }
        let folder = Arc::new(Folder::new(absolute(text)?, &io).moved(options.moved));
        Ok(Self { folder: Some(folder.clone()), ..Self::unnamed(folder, options, io) })
    }

    /// The table that has `name` in the catalog of `options`.
    pub(crate) fn named(name: &str, options: &Options) -> Result<Self> {
        let catalog =
            options.catalog.clone().ok_or_else(|| Error::invalid("no catalog was given"))?;
        Ok(Self::new(catalog, TableName::parse(name)?, options, options.context()?))
    }

    fn new(
        catalog: Arc<dyn TableCatalog>,
        name: TableName,
        options: &Options,
        io: Context,
    ) -> Self {
        let table = TableContext::new(name, io, options.connection.clone());
        Self { catalog, table, folder: None }
    }

    /// Returns the table of a catalog that holds just one table, and so uses no names.
    pub(crate) fn unnamed(catalog: Arc<dyn TableCatalog>, options: &Options, io: Context) -> Self {
        let name = TableName { namespace: Namespace::default(), name: String::new() };
        Self::new(catalog, name, options, io)
    }

    /// Whether the table has a name in a catalog. A table that was opened from a path, or built
    /// from metadata that the caller supplied, has none.
    pub(crate) fn is_named(&self) -> bool {
        !self.table.name().name.is_empty()
    }

    pub(super) async fn full_name(&self) -> Result<FullName> {
        Ok(FullName::new(self.catalog.identity().await?, self.table.name()))
    }

    /// Returns the I/O context. Once the table is open, the context includes any credentials that
    /// the catalog vended.
    pub(crate) fn context(&self) -> &Context {
        &self.table.io
    }

    pub(crate) async fn open(&mut self) -> Result<TableVersion> {
        self.catalog.open(&mut self.table).await
    }

    /// Loads the view that has this name, if there is one.
    pub(crate) async fn load_view(&self) -> Result<Option<growler_format::View>> {
        self.catalog.load_view(&self.table).await
    }

    /// Returns the location of a new table. It is empty if the catalog is to choose one.
    pub(crate) fn new_location(&self, requested: Option<&str>) -> Result<String> {
        match (&self.folder, requested.map(absolute).transpose()?) {
            (Some(_), Some(_)) => {
                Err(Error::invalid("only a table in a catalog can be given a location"))
            }
            (Some(folder), None) => Ok(folder.root.clone()),
            (None, location) => Ok(location.unwrap_or_default()),
        }
    }

    /// See [`TableCatalog::create`]. If the table has a name, the name is also stored in the
    /// table's properties.
    pub(crate) async fn create(
        &mut self,
        mut metadata: TableMetadata,
        staged: bool,
    ) -> Result<TableVersion> {
        if self.is_named() {
            let updates = self.full_name().await?.into_properties().into();
            metadata.apply(&Update::SetProperties { updates }, metadata.last_updated_ms())?;
        }
        self.catalog.create(&mut self.table, metadata, staged).await
    }

    /// Loads the current version. Fails if it belongs to a different table than `known` does, as
    /// after a drop and a new create.
    pub(crate) async fn reload(&self, known: &TableVersion) -> Result<TableVersion> {
        let current = self.catalog.load(&self.table, Some(known)).await?;
        if known.metadata.table_uuid().is_none() || current.is_same_table(known) {
            return Ok(current);
        }
        let replaced = "the table was replaced by another since it was opened";
        let error = match known.file {
            Some(_) => Error::new(ErrorKind::Conflict, replaced),
            None => already_exists(),
        };
        Err(error.in_file(known.metadata.location()))
    }

    /// See [`TableCatalog::commit`]. A REST catalog may apply `commit` to a later version than the
    /// commit's base. So use the returned version, not the metadata in `commit`.
    pub(crate) async fn commit(&self, commit: &TableCommit) -> Result<TableVersion> {
        let version = self.catalog.commit(&self.table, commit).await?;
        if self.is_named() && may_have_hint(commit.base()) {
            // Ignore a failure: the commit has landed, and an error would make the caller treat it
            // as failed.
            let _ = retire_hint(self.context().storage(), &version.metadata).await;
        }
        Ok(version)
    }

    /// Makes `metadata` the table's first or next version. `updates` must turn `base` into
    /// `metadata`, because some catalogs accept a commit only as a list of updates.
    pub(crate) async fn replace_metadata(
        &mut self,
        base: &TableVersion,
        metadata: TableMetadata,
        updates: Vec<Update>,
    ) -> Result<TableVersion> {
        if base.file.is_some() || !self.is_named() {
            return self.commit(&TableCommit::new(base.clone(), metadata.into(), updates)).await;
        }
        // Create the table by registering a metadata file. Updates cannot give a new table a
        // snapshot log, or choose the ids of its schemas and specs.
        let file = catalog_file(&metadata, None, self.context().runtime().uuid());
        self.context().storage().write(&file, metadata.to_bytes()?).await?;
        if let Err(error) = self.catalog.register(&self.table, &file).await {
            if error.kind() != ErrorKind::CommitUnknown {
                let _ = self.context().storage().delete(&file).await;
            }
            return Err(error);
        }
        self.open().await
    }

    /// Whether the catalog chooses the ids of new schemas, specs and sort orders itself.
    pub(crate) fn assigns_ids(&self) -> bool {
        self.catalog.reads_registered_files()
    }

    /// The folder in which the table was opened. `None` for a table that was opened by its name.
    pub(crate) fn folder(&self) -> Option<&str> {
        self.folder.as_ref().map(|folder| folder.root.as_str())
    }

    /// Stores `metadata` as the table's next version. The location in `metadata` must be the folder
    /// that the table was opened from.
    pub(crate) async fn commit_relocation(
        &self,
        base: &TableVersion,
        metadata: TableMetadata,
    ) -> Result<TableVersion> {
        let folder =
            self.folder.as_ref().ok_or_else(|| Error::invalid("give the table's folder"))?;
        folder.commit_relocation(&TableCommit::new(base.clone(), metadata.into(), Vec::new())).await
    }

    pub(crate) fn keeps_history(&self) -> bool {
        self.catalog.keeps_history()
    }

    pub(crate) fn deletes_own_files(&self) -> bool {
        self.catalog.deletes_own_files()
    }

    pub(crate) async fn purge(&self) -> Result<()> {
        self.catalog.purge_table(self.table.name()).await
    }

    pub(crate) async fn check_writable(&self, current: &TableVersion) -> Result<()> {
        self.catalog.check_writable(current).await
    }

    /// Lets a table be changed through its folder again, after it was registered in a catalog. This
    /// removes the table property that marks it as registered. Does nothing if the table was opened
    /// through a catalog.
    pub(crate) async fn reclaim(&self, current: &TableVersion) -> Result<()> {
        match &self.folder {
            Some(folder) => folder.reclaim(current).await,
            None => Ok(()),
        }
    }

    pub(crate) fn server_planner(&self) -> Option<&Arc<dyn ServerPlanner>> {
        self.table.planner.as_ref()
    }

    pub(crate) fn report_scan(&self, report: &dyn Fn() -> Option<serde_json::Value>) {
        self.catalog.report_scan(&self.table, report);
    }
}

/// Whether `text` is to be read as a folder or a metadata file, not as a table's name, even if a
/// catalog is in use.
pub(crate) fn is_location(text: &str) -> bool {
    Path::new(text).is_absolute()
        || text.starts_with('.')
        || text.contains(":/")
        || text.contains(".metadata.json")
}
