//! The handle through which a table is read and changed.

mod access;
mod create;
mod detached;
mod manifests;
mod options;

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use arrow::datatypes::SchemaRef;
use growler_format::{Error, ErrorKind, Limits, Result, Schema, TableMetadata, Update};
use growler_plan::{Commands, ManifestCache};

pub(crate) use access::Access;
pub use create::{CreateTable, PartitionBy, TableSchema};
pub use detached::DetachedTable;
pub use options::Options;

use self::access::Address;
use crate::batch::arrow_schema;
use crate::catalog::{Entry, Opened, Pointer, Version, may_have_hint, retire_hint};
use crate::commit::ProvenAncestors;
use crate::runtime::Runtime;
use crate::storage::Storage;

const DEFAULT_CACHE_BYTES: u64 = 16 << 20;

/// An Iceberg table.
///
/// It shows the version that it last loaded or committed; [`Table::refresh`] finds the commits of
/// others. Clones are cheap and share that state.
#[derive(Clone)]
pub struct Table(Arc<Shared>);

struct Shared {
    /// As it was opened: a location, or a name in a catalog.
    name: String,
    commands: Commands,
    pointer: Box<dyn Pointer>,
    storage: Storage,
    runtime: Runtime,
    limits: Limits,
    cache: Option<Arc<ManifestCache>>,
    version: RwLock<Version>,
    proven_ancestors: RwLock<ProvenAncestors>,
    /// Held while the version is replaced, so that it never goes back, and so that commits through
    /// one handle queue up rather than race.
    turn: tokio::sync::Mutex<()>,
}

impl Access {
    pub(crate) fn into_table(
        self,
        name: &Path,
        Opened { pointer, storage, version }: Opened,
    ) -> Table {
        let arguments =
            [name.display().to_string()].into_iter().chain(self.options.command_arguments);
        let cache_bytes = self.options.cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES);
        Table(Arc::new(Shared {
            name: name.display().to_string(),
            commands: Commands::new(&arguments.collect::<Vec<_>>()),
            pointer,
            storage,
            runtime: self.runtime,
            limits: self.options.limits,
            cache: (cache_bytes > 0).then(|| Arc::new(ManifestCache::new(cache_bytes))),
            version: RwLock::new(version),
            proven_ancestors: RwLock::default(),
            turn: Default::default(),
        }))
    }
}

impl Table {
    /// Opens the table in a folder, which can be a URL such as `s3://bucket/orders`, or,
    /// read-only, the version in a `*.metadata.json` file. See [`Catalog`](crate::Catalog) for
    /// tables that have a name.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(location, Options::new()).await
    }

    /// Like [`Table::open`], with settings.
    pub async fn open_with(location: impl AsRef<Path>, options: Options) -> Result<Self> {
        let access = Access::new(&options)?;
        let opened = match access.resolve(location.as_ref())? {
            Address::Named(catalog, name) => catalog.open(&name, &access).await?,
            Address::Folder(folder) => {
                let version = folder.load(None).await?;
                access.in_folder(folder, version)
            }
        };
        tracing::debug!(file = opened.version.file, "opened a table");
        let table = access.into_table(location.as_ref(), opened);
        table.prove_ancestors(&table.metadata()).await;
        Ok(table)
    }

    /// Catches up with the commits of other handles and programs.
    pub async fn refresh(&self) -> Result<()> {
        self.take_turn().await.reload().await.map(drop)
    }

    /// The table's schemas, partition specs, properties and snapshots.
    pub fn metadata(&self) -> Arc<TableMetadata> {
        self.version().metadata
    }

    /// The file that holds [`Table::metadata`]; none until a staged table's first commit.
    pub fn metadata_location(&self) -> Option<String> {
        self.version().file
    }

    /// Describes the other names that catalogs have for this table, as far as its folder and its own
    /// catalog show them. While there is one, [`Table::expire`] and [`Table::clean`] refuse to run.
    pub async fn other_names(&self) -> Result<Vec<String>> {
        match self.entry() {
            Some(entry) => entry.other_names(&self.version()).await,
            None => Ok(Vec::new()),
        }
    }

    /// The current schema.
    pub fn schema(&self) -> Arc<Schema> {
        self.metadata().schema().clone()
    }

    /// The current schema, with the Arrow types in which scans return it.
    pub fn arrow_schema(&self) -> Result<SchemaRef> {
        arrow_schema(self.schema().fields())
    }

    /// Writes `growler` commands for the table, under the name by which it was opened.
    #[doc(hidden)]
    pub fn commands(&self) -> Commands {
        self.0.commands.clone()
    }

    /// Like [`Table::refresh`], but also for a table that its first commit has yet to create.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        if self.version().file.is_some() { self.refresh().await } else { Ok(()) }
    }

    pub(crate) fn version(&self) -> Version {
        self.0.version.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn entry(&self) -> Option<Entry<'_>> {
        self.0.pointer.entry()
    }

    pub(crate) fn proven_ancestors(&self) -> ProvenAncestors {
        self.0.proven_ancestors.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads what [`Table::checkpoint`] needs beyond `metadata`, which is seldom anything.
    async fn prove_ancestors(&self, metadata: &Arc<TableMetadata>) {
        let proven = ProvenAncestors::find(self, metadata).await;
        *self.0.proven_ancestors.write().unwrap_or_else(PoisonError::into_inner) = proven;
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.storage
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    pub(crate) fn cache(&self) -> Option<&Arc<ManifestCache>> {
        self.0.cache.as_ref()
    }

    pub(crate) fn limits(&self) -> Limits {
        self.0.limits
    }

    pub(crate) async fn check_writable(&self) -> Result<()> {
        self.0.pointer.check_writable(&self.version()).await
    }

    pub(crate) async fn reclaim(&self) -> Result<()> {
        self.0.pointer.reclaim(&self.version()).await?;
        self.refresh().await
    }

    pub(crate) fn report_scan(&self, report: &dyn Fn() -> Option<serde_json::Value>) {
        self.0.pointer.report_scan(report);
    }

    pub(crate) async fn take_turn(&self) -> Turn<'_> {
        Turn { table: self, _held: self.0.turn.lock().await }
    }
}

/// The right to replace a handle's version.
pub(crate) struct Turn<'a> {
    table: &'a Table,
    _held: tokio::sync::MutexGuard<'a, ()>,
}

impl Turn<'_> {
    pub(crate) async fn reload(&self) -> Result<Version> {
        let known = self.table.version();
        let current = self.table.0.pointer.load(Some(&known)).await?;
        if known
            .metadata
            .table_uuid()
            .is_some_and(|uuid| current.metadata.table_uuid() != Some(uuid))
        {
            let error = match known.file {
                Some(_) => Error::new(
                    ErrorKind::Conflict,
                    "the table was replaced by another since it was opened",
                ),
                None => create::already_exists(),
            };
            return Err(error.in_file(known.metadata.location()));
        }
        self.table.prove_ancestors(&current.metadata).await;
        Ok(self.adopt(current))
    }

    pub(crate) async fn swap(
        &self,
        base: &Version,
        next: TableMetadata,
        updates: &[Update],
    ) -> Result<Version> {
        let version = self.adopt(self.table.0.pointer.swap(base, next, updates).await?);
        if self.table.entry().is_some() && may_have_hint(base) {
            // The commit has landed, so this must not fail it.
            let _ = retire_hint(self.table.storage(), &version.metadata).await;
        }
        Ok(version)
    }

    fn adopt(&self, version: Version) -> Version {
        *self.table.0.version.write().unwrap_or_else(PoisonError::into_inner) = version.clone();
        version
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table")
            .field("location", &self.metadata().location())
            .finish_non_exhaustive()
    }
}
