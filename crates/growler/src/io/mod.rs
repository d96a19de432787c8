//! Everything that touches the world outside: storage, threads, the clock and randomness.

pub(crate) mod background;
pub(crate) mod connection;
pub(crate) mod failure;
mod file_io;
mod manifests;
pub(crate) mod runtime;
pub(crate) mod storage;

use std::sync::Arc;

use growler_format::Limits;

pub use background::finish_background_work;
pub use failure::silence_caught_panics;
pub use file_io::{FileIo, StoredFile};
use runtime::Runtime;
use storage::Storage;
pub use storage::Upload;

/// The storage, thread pool and limits that operations on one table use. Clones are cheap.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    storage: Arc<Storage>,
    runtime: Runtime,
    limits: Limits,
}

impl Context {
    pub(crate) fn new(storage: Storage, runtime: Runtime, limits: Limits) -> Self {
        Self { storage: Arc::new(storage), runtime, limits }
    }

    pub(crate) fn with_storage(&self, storage: Storage) -> Self {
        Self::new(storage, self.runtime().clone(), self.limits())
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }
}
