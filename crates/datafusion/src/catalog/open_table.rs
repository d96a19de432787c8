//! Making each query see one version of a table, however often it names the table.

use std::sync::{Arc, Mutex, Weak};

use datafusion::catalog::Session;
use datafusion::common::alias::AliasGenerator;
use datafusion::error::Result;
use growler::{Scan, Table};
use tokio::sync::OnceCell;

use super::locked;
use crate::error::External;

/// Identifies a query. DataFusion has no query ids, but each query has its own alias generator, so
/// a pointer to the generator serves as an id.
type Query = Weak<AliasGenerator>;

/// A table, and the version of it that each live query sees.
#[derive(Debug)]
pub(super) struct OpenTable {
    pub(super) table: Table,
    version_by_query: Mutex<Vec<(Query, Arc<OnceCell<Scan>>)>>,
}

impl OpenTable {
    pub(super) fn new(table: Table) -> Self {
        Self { table, version_by_query: Mutex::default() }
    }

    /// Returns a scan of the version that the query in `state` sees. A query's first call loads the
    /// latest version, and its later calls reuse that version.
    pub(super) async fn scan(&self, state: &dyn Session) -> Result<Scan> {
        let first = async || {
            // A table that is still being created has no metadata file until its first commit, so
            // it cannot be refreshed.
            if self.table.metadata_location().is_some() {
                self.table.refresh().await.external()?;
            }
            Ok(self.table.scan())
        };
        let query = Arc::downgrade(&state.execution_props().alias_generator);
        self.slot(query).get_or_try_init(first).await.cloned()
    }

    fn slot(&self, query: Query) -> Arc<OnceCell<Scan>> {
        let mut versions = locked(&self.version_by_query);
        versions.retain(|(query, _)| query.strong_count() > 0);
        if let Some((_, slot)) = versions.iter().find(|(known, _)| known.ptr_eq(&query)) {
            return slot.clone();
        }
        let (_, slot) = versions.push_mut((query, Arc::default()));
        slot.clone()
    }
}
