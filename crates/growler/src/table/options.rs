//! How a table is reached.

use std::sync::Arc;

use growler_format::Limits;
use object_store::ObjectStore;

use crate::runtime::Runtime;

/// Settings for opening or creating a table. None of them is stored in it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) moved: bool,
    pub(super) threads: Option<usize>,
    pub(super) limits: Limits,
    pub(super) cache_bytes: Option<u64>,
    /// Stands in for the machine in the simulation.
    pub(crate) runtime: Option<Runtime>,
    pub(super) stores: Vec<(String, Arc<dyn ObjectStore>)>,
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

    /// Reaches the files under `root`, such as `s3://bucket`, through `store`.
    pub fn store(mut self, root: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((root.into(), store));
        self
    }
}
