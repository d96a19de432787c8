//! How a plan node reaches its table, on the client or on an executor.

use std::fmt;

use async_trait::async_trait;
use datafusion::error::Result;
use growler::{Scan, Table};

#[cfg(feature = "ballista")]
use crate::error::External;

/// A table that is already open, or one that an executor opens when its task starts.
#[async_trait]
pub(crate) trait TableHandle: fmt::Debug + Send + Sync {
    async fn open(&self) -> Result<Table>;

    async fn scan(&self) -> Result<Scan> {
        Ok(self.open().await?.scan())
    }

    #[cfg(feature = "ballista")]
    fn detach(&self) -> Result<growler::DetachedTable>;
}

#[async_trait]
impl TableHandle for Table {
    async fn open(&self) -> Result<Table> {
        Ok(self.clone())
    }

    #[cfg(feature = "ballista")]
    fn detach(&self) -> Result<growler::DetachedTable> {
        Table::detach(self).external()
    }
}

/// A table pinned to the version that `scan` reads. When it is sent to an executor, that version's
/// snapshots go with it, so that the executor can read changes.
#[derive(Debug)]
pub(crate) struct PinnedTable {
    pub(crate) table: Table,
    pub(crate) scan: Scan,
}

#[async_trait]
impl TableHandle for PinnedTable {
    async fn open(&self) -> Result<Table> {
        Ok(self.table.clone())
    }

    async fn scan(&self) -> Result<Scan> {
        Ok(self.scan.clone())
    }

    #[cfg(feature = "ballista")]
    fn detach(&self) -> Result<growler::DetachedTable> {
        self.table.detach_with_snapshots(&self.scan).external()
    }
}
