//! The caller's settings for opening a table, such as credentials, stores, threads and limits.

use std::sync::Arc;

use growler_format::{Limits, Result};
use object_store::ObjectStore;

use super::TableCatalog;
use super::hive_table::HiveTables;
use crate::io::connection::ConnectionOptions;
use crate::io::runtime::Runtime;
use crate::io::storage::{SharedClients, Storage};
use crate::io::{Context, FileIo};

/// Settings for opening or creating a table. They are not stored in the table.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(crate) moved: bool,
    pub(crate) threads: Option<usize>,
    pub(crate) limits: Limits,
    pub(crate) cache_bytes: Option<u64>,
    pub(crate) ignores_index: bool,
    /// Replaces the real threads, clock and randomness in simulation tests.
    pub(crate) runtime: Option<Runtime>,
    pub(crate) stores: Vec<(String, Arc<dyn ObjectStore>)>,
    pub(crate) connection: ConnectionOptions,
    /// The catalog in which a table's name is looked up.
    pub(crate) catalog: Option<Arc<dyn TableCatalog>>,
    /// Set if `catalog` also holds Hive-style tables.
    pub(crate) hive_tables: Option<Arc<dyn HiveTables>>,
    /// The object store clients that all the tables of `catalog` share.
    pub(crate) clients: Option<Arc<SharedClients>>,
}

// Written by hand to show only each store's root, since a store's `Debug` can print its
// credentials.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options")
            .field("moved", &self.moved)
            .field("threads", &self.threads)
            .field("limits", &self.limits)
            .field("stores", &Vec::from_iter(self.stores.iter().map(|(root, _)| root)))
            .field("properties", &self.connection)
            .finish_non_exhaustive()
    }
}

impl Options {
    /// Returns the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a copied or moved table's files from its new location, instead of the location in its
    /// metadata. Such a table is read-only.
    pub fn moved(self, moved: bool) -> Self {
        Self { moved, ..self }
    }

    /// Gives the table its own pool of this many threads, in place of the shared pool of all cores.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets the size of the cache that holds statistics decoded from the table's manifests. The
    /// cache speeds up the planning of later scans.
    ///
    /// The default is 16 MiB, and 0 turns the cache off. The statistics for one column of one data
    /// file take about 24 bytes.
    pub fn cache_size(self, bytes: u64) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// Sets whether scan planning may use the plan index, a copy of the table's manifest entries
    /// that is faster to search. The default is true. Scans return the same rows either way.
    pub fn use_index(self, use_index: bool) -> Self {
        Self { ignores_index: !use_index, ..self }
    }

    /// Sets the size limits above which input is rejected.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets an option of a store or a catalog. `key` is Iceberg's name for the option, such as
    /// `s3.endpoint`, `warehouse` or `token`. `Debug` never shows the value.
    ///
    /// If a key is unknown, the call that takes these options fails before it makes any request.
    pub fn property(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.connection.set(key, value.to_string());
        self
    }

    /// Fails if a [property](Self::property) is unknown, or if Growler cannot honour it.
    ///
    /// Opening a table or a catalog runs the same check. Call this method to fail sooner, for
    /// example when a server starts.
    pub fn check(&self) -> Result<()> {
        self.connection.check_known()
    }

    /// Uses `store` for all files under `root`, such as `s3://bucket`.
    pub fn store(mut self, root: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((root.into(), store));
        self
    }

    /// Returns a handle for reading and writing files that belong to no table. The handle uses the
    /// stores and threads that these options set.
    pub fn file_io(&self) -> Result<FileIo> {
        self.context().map(FileIo)
    }

    /// Takes over the catalog of `earlier`, with its stores and connection options. Does nothing if
    /// `self` already has a catalog.
    pub(crate) fn inherit_catalog(mut self, earlier: Self) -> Self {
        if self.catalog.is_some() || earlier.catalog.is_none() {
            return self;
        }
        let mut inherited = earlier.stores;
        inherited.retain(|(root, _)| self.stores.iter().all(|(own, _)| own != root));
        self.stores.extend(inherited);
        let connection = earlier.connection.overridden_by(&self.connection);
        let Self { catalog, hive_tables, clients, .. } = earlier;
        Self { connection, catalog, hive_tables, clients, ..self }
    }

    /// Checks the options, and builds the storage, runtime and limits for one table.
    pub(crate) fn context(&self) -> Result<Context> {
        self.check()?;
        let storage = Storage::new(&self.stores, &self.connection, self.clients.clone());
        let runtime = self.runtime.clone().map_or_else(|| Runtime::new(self.threads), Ok)?;
        Ok(Context::new(storage, runtime, self.limits))
    }
}
