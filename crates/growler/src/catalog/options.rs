//! How a table is reached.

use std::sync::Arc;

use growler_format::{Limits, Result};
use object_store::ObjectStore;

use crate::catalog::Backend;
use crate::io::properties::Properties;
use crate::io::runtime::Runtime;

/// Settings for opening or creating a table. None of them is stored in it.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(crate) moved: bool,
    pub(crate) threads: Option<usize>,
    pub(crate) limits: Limits,
    pub(crate) cache_bytes: Option<u64>,
    /// Stands in for the machine in the simulation.
    pub(crate) runtime: Option<Runtime>,
    pub(crate) stores: Vec<(String, Arc<dyn ObjectStore>)>,
    pub(crate) properties: Properties,
    pub(crate) command_arguments: Vec<String>,
    /// Where names are looked up.
    pub(crate) catalog: Option<Arc<dyn Backend>>,
}

// A store's own `Debug` can show its keys.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options")
            .field("moved", &self.moved)
            .field("threads", &self.threads)
            .field("limits", &self.limits)
            .field("stores", &Vec::from_iter(self.stores.iter().map(|(root, _)| root)))
            .field("properties", &self.properties)
            .finish_non_exhaustive()
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a copied or moved table's files from where it now is. Such a table is read-only.
    pub fn moved(self, moved: bool) -> Self {
        Self { moved, ..self }
    }

    /// Gives the table its own pool of this many threads, in place of the shared pool of all cores.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The memory in which the table keeps decoded manifest columns for later plans, in place of
    /// 16 MiB. One column of one file takes about 24 bytes. With 0 it keeps none.
    pub fn cache_size(self, bytes: u64) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// Changes the sizes past which input is refused.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The sizes past which input is refused.
    #[doc(hidden)]
    pub fn current_limits(&self) -> Limits {
        self.limits
    }

    /// Sets an option of a store or a catalog by Iceberg's name for it, such as `s3.endpoint`,
    /// `warehouse` or `token`. No value is ever shown by `Debug`.
    ///
    /// A key that is unknown fails the call that takes these options, before it makes a request.
    pub fn property(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.properties.set(key, value.to_string());
        self
    }

    /// Refuses a [property](Self::property) that is unknown, or that Growler cannot honour.
    ///
    /// Opening a table or a catalog does this too. Call it to fail sooner, as when a server starts.
    pub fn check(&self) -> Result<()> {
        self.properties.check_known()
    }

    /// What the commands in a [`Finding`](crate::Finding) need after the table's name to reach it,
    /// such as `["--catalog", "prod"]`.
    #[doc(hidden)]
    pub fn command_arguments(self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { command_arguments: arguments.into_iter().map(Into::into).collect(), ..self }
    }

    /// Reaches the files under `root`, such as `s3://bucket`, through `store`.
    pub fn store(mut self, root: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((root.into(), store));
        self
    }

    /// These, with the way to the catalog of `earlier` unless they have a catalog of their own.
    pub(crate) fn in_catalog_of(mut self, earlier: Self) -> Self {
        if self.catalog.is_none() && earlier.catalog.is_some() {
            let is_kept = |root: &String| self.stores.iter().all(|(own, _)| own != root);
            let kept: Vec<_> = earlier.stores.into_iter().filter(|it| is_kept(&it.0)).collect();
            self.stores.extend(kept);
            self.properties = earlier.properties.overridden_by(&self.properties);
            self.catalog = earlier.catalog;
        }
        self
    }
}
