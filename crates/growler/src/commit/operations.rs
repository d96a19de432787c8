//! The version of a table that a handle shows, and the right to replace it.

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use growler_format::{Error, ErrorKind, Limits, Result, Schema, TableMetadata, Update};
use growler_plan::{Commands, ManifestCache};

use super::ProvenAncestors;
use crate::catalog::{
    Access, Address, Entry, Opened, Options, Pointer, TableCommit, Version, already_exists,
    may_have_hint, retire_hint,
};
use crate::io::Context;
use crate::io::runtime::Runtime;
use crate::io::storage::Storage;
use crate::ledger::Adoptions;
use crate::read::Source;

const DEFAULT_CACHE_BYTES: u64 = 16 << 20;

/// A table's current version, its catalog entry and its [`Context`], as Java's type of this name.
/// Scans and changes work through it. Clones are cheap and share the version.
#[derive(Clone)]
pub(crate) struct TableOperations(Arc<Shared>);

struct Shared {
    /// As it was opened: a location, or a name in a catalog.
    name: String,
    commands: Commands,
    pointer: Box<dyn Pointer>,
    context: Context,
    cache: Option<Arc<ManifestCache>>,
    version: RwLock<Version>,
    proven_ancestors: RwLock<ProvenAncestors>,
    /// Held while the version is replaced, so that it never goes back, and so that commits through
    /// one handle queue up rather than race.
    turn: tokio::sync::Mutex<()>,
}

impl TableOperations {
    /// `name` is the location or the name by which the table was opened.
    pub(crate) fn new(access: Access, name: &Path, opened: Opened) -> Self {
        let Opened { pointer, storage, version } = opened;
        let arguments =
            [name.display().to_string()].into_iter().chain(access.options.command_arguments);
        let cache_bytes = access.options.cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES);
        Self(Arc::new(Shared {
            name: name.display().to_string(),
            commands: Commands::new(&arguments.collect::<Vec<_>>()),
            pointer,
            context: Context::new(storage, access.runtime, access.options.limits),
            cache: (cache_bytes > 0).then(|| Arc::new(ManifestCache::new(cache_bytes))),
            version: RwLock::new(version),
            proven_ancestors: RwLock::default(),
            turn: Default::default(),
        }))
    }

    pub(crate) async fn open(location: &Path, options: Options) -> Result<Self> {
        let access = Access::new(&options)?;
        let opened = match access.resolve(location)? {
            Address::Named(catalog, name) => catalog.open(&name, &access).await?,
            Address::Folder(folder) => {
                let version = folder.load(None).await?;
                access.in_folder(folder, version)
            }
        };
        tracing::debug!(file = opened.version.file, "opened a table");
        let table = Self::new(access, location, opened);
        table.prove_ancestors(&table.metadata()).await;
        Ok(table)
    }

    pub(crate) async fn refresh(&self) -> Result<()> {
        self.take_turn().await.reload().await.map(drop)
    }

    pub(crate) fn metadata(&self) -> Arc<TableMetadata> {
        self.version().metadata
    }

    pub(crate) async fn other_names(&self) -> Result<Vec<String>> {
        match self.entry() {
            Some(entry) => entry.other_names(&self.version()).await,
            None => Ok(Vec::new()),
        }
    }

    pub(crate) fn schema(&self) -> Arc<Schema> {
        self.metadata().schema().clone()
    }

    pub(crate) fn commands(&self) -> Commands {
        self.0.commands.clone()
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    /// The ledgers of the files that the current version has adopted.
    pub(crate) fn adoptions(&self) -> Adoptions {
        let Version { metadata, file, .. } = self.version();
        Adoptions::new(metadata, file, |name| self.checkpoint(name).ok().flatten())
    }

    pub(crate) fn read_source(&self) -> Source {
        Source { context: self.context().clone(), adoptions: self.adoptions() }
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
        self.0.context.storage()
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        self.0.context.runtime()
    }

    pub(crate) fn cache(&self) -> Option<&Arc<ManifestCache>> {
        self.0.cache.as_ref()
    }

    pub(crate) fn limits(&self) -> Limits {
        self.0.context.limits()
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
    table: &'a TableOperations,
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
                None => already_exists(),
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
        self.commit(&TableCommit::new(base.clone(), next.into(), updates.to_vec())).await
    }

    /// Sends `commit` to the table's catalog once, and makes the result the handle's version.
    pub(crate) async fn commit(&self, commit: &TableCommit) -> Result<Version> {
        let base = commit.base();
        let next = TableMetadata::clone(commit.metadata());
        let version = self.adopt(self.table.0.pointer.swap(base, next, commit.updates()).await?);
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

impl std::fmt::Debug for TableOperations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table")
            .field("location", &self.metadata().location())
            .finish_non_exhaustive()
    }
}
