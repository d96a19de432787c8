//! The state behind an open table: the version of its metadata that was last loaded or committed,
//! and the lock that guards replacing that version.

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use growler_format::{Limits, Result, Schema, TableMetadata};
use growler_plan::ManifestCache;

use super::ProvenAncestors;
use crate::catalog::{CatalogTable, Options, TableCommit, TableVersion};
use crate::index::{OpenParts, PlanIndex};
use crate::io::Context;
use crate::io::runtime::Runtime;
use crate::io::storage::Storage;
use crate::ledger::Adoptions;
use crate::read::Source;

const DEFAULT_CACHE_BYTES: u64 = 16 << 20;

/// A table's current version, its catalog and its [`Context`], like `TableOperations` in Iceberg
/// Java. Scans and commits work through it. Clones are cheap and share the version.
#[derive(Clone)]
pub(crate) struct TableOperations(Arc<Shared>);

struct Shared {
    /// The location or the name by which the table was opened.
    name: String,
    catalog: CatalogTable,
    cache: Option<Arc<ManifestCache>>,
    index_parts: Arc<OpenParts>,
    plans_with_index: bool,
    version: RwLock<TableVersion>,
    proven_ancestors: RwLock<ProvenAncestors>,
    /// Held while `version` is replaced, so that an older version never overwrites a newer one. It
    /// also makes commits through the same open table queue up rather than race.
    version_lock: tokio::sync::Mutex<()>,
}

impl TableOperations {
    /// `name` is the location or the name by which the table was opened.
    pub(crate) async fn new(
        name: &Path,
        options: &Options,
        catalog: CatalogTable,
        version: TableVersion,
    ) -> Self {
        let cache_bytes = options.cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES);
        let table = Self(Arc::new(Shared {
            name: name.display().to_string(),
            catalog,
            cache: (cache_bytes > 0).then(|| Arc::new(ManifestCache::new(cache_bytes))),
            index_parts: Arc::default(),
            plans_with_index: !options.ignores_index,
            version: RwLock::new(version),
            proven_ancestors: RwLock::default(),
            version_lock: Default::default(),
        }));
        table.prove_ancestors(&table.metadata()).await;
        table
    }

    pub(crate) async fn open(location: &Path, options: Options) -> Result<Self> {
        let mut catalog = CatalogTable::locate(location, &options, options.context()?)?;
        let version = catalog.open().await?;
        tracing::debug!(file = version.file, "opened a table");
        Ok(Self::new(location, &options, catalog, version).await)
    }

    /// Opens the table called `name` in the catalog of `options`, even if `name` looks like a path.
    pub(crate) async fn open_named(name: &str, options: &Options) -> Result<Self> {
        let mut catalog = CatalogTable::named(name, options)?;
        let version = catalog.open().await?;
        Ok(Self::new(name.as_ref(), options, catalog, version).await)
    }

    pub(crate) fn catalog(&self) -> &CatalogTable {
        &self.0.catalog
    }

    pub(crate) async fn refresh(&self) -> Result<()> {
        self.lock_version().await.reload().await.map(drop)
    }

    pub(crate) fn metadata(&self) -> Arc<TableMetadata> {
        self.version().metadata
    }

    pub(crate) async fn other_names(&self) -> Result<Vec<String>> {
        self.0.catalog.other_names(&self.version()).await
    }

    pub(crate) fn schema(&self) -> Arc<Schema> {
        self.metadata().schema().clone()
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn context(&self) -> &Context {
        self.0.catalog.context()
    }

    /// Returns the table's ledgers. A ledger records the files that the table has adopted, that is,
    /// taken in from an existing folder of data files.
    pub(crate) fn adoptions(&self) -> Adoptions {
        let TableVersion { metadata, file, .. } = self.version();
        Adoptions::new(metadata, file, |name| self.checkpoint(name).ok().flatten())
    }

    pub(crate) fn read_source(&self) -> Source {
        Source { context: self.context().clone(), adoptions: self.adoptions() }
    }

    /// Like [`Self::refresh`], but does nothing if the table does not exist yet because its first
    /// commit is still to come.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        if self.version().file.is_some() { self.refresh().await } else { Ok(()) }
    }

    pub(crate) fn version(&self) -> TableVersion {
        self.0.version.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn proven_ancestors(&self) -> ProvenAncestors {
        self.0.proven_ancestors.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Updates the [`ProvenAncestors`]: expired snapshots that are known to be ancestors of a
    /// branch's head. They are needed to recover checkpoints (named values, such as queue offsets)
    /// after another engine has expired snapshots. This rarely has to read a file.
    async fn prove_ancestors(&self, metadata: &Arc<TableMetadata>) {
        let proven = ProvenAncestors::find(self, metadata).await;
        *self.0.proven_ancestors.write().unwrap_or_else(PoisonError::into_inner) = proven;
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.context().storage()
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        self.context().runtime()
    }

    pub(crate) fn cache(&self) -> Option<&Arc<ManifestCache>> {
        self.0.cache.as_ref()
    }

    pub(crate) fn index(&self, metadata: Arc<TableMetadata>) -> PlanIndex {
        PlanIndex::new(self.context(), metadata, &self.0.index_parts)
    }

    pub(crate) fn plans_with_index(&self) -> bool {
        self.0.plans_with_index
    }

    pub(crate) fn limits(&self) -> Limits {
        self.context().limits()
    }

    pub(crate) async fn check_writable(&self) -> Result<()> {
        self.0.catalog.check_writable(&self.version()).await
    }

    /// Removes the mark that says this table was registered in a catalog, and reloads the table. A
    /// writer that opens the table by its folder can then change it again.
    pub(crate) async fn reclaim(&self) -> Result<()> {
        self.0.catalog.reclaim(&self.version()).await?;
        self.refresh().await
    }

    pub(crate) fn server_planner(&self) -> Option<&Arc<dyn crate::catalog::ServerPlanner>> {
        self.0.catalog.server_planner()
    }

    pub(crate) fn report_scan(&self, report: &dyn Fn() -> Option<serde_json::Value>) {
        self.0.catalog.report_scan(report);
    }

    pub(crate) async fn lock_version(&self) -> VersionLock<'_> {
        VersionLock { table: self, _held: self.0.version_lock.lock().await }
    }
}

/// The lock on an open table's current version. Only the lock's holder may replace the version.
pub(crate) struct VersionLock<'a> {
    table: &'a TableOperations,
    _held: tokio::sync::MutexGuard<'a, ()>,
}

impl VersionLock<'_> {
    /// Loads the latest version from the catalog, and makes it the open table's current version.
    pub(crate) async fn reload(&self) -> Result<TableVersion> {
        let current = self.table.0.catalog.reload(&self.table.version()).await?;
        self.table.prove_ancestors(&current.metadata).await;
        Ok(self.show(current))
    }

    /// Sends `commit` to the catalog once, and makes the result the open table's current version.
    pub(crate) async fn commit(&self, commit: &TableCommit) -> Result<TableVersion> {
        Ok(self.show(self.table.0.catalog.commit(commit).await?))
    }

    fn show(&self, version: TableVersion) -> TableVersion {
        *self.table.0.version.write().unwrap_or_else(PoisonError::into_inner) = version.clone();
        version
    }
}

impl std::fmt::Debug for TableOperations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table")
            .field("location", &self.metadata().location())
            .finish_non_exhaustive()
    }
}
