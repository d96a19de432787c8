//! One query, one version of each table.

use std::sync::{Arc, Mutex, Weak};

use datafusion::catalog::Session;
use datafusion::common::alias::AliasGenerator;
use datafusion::error::Result;
use growler::{Scan, Table};
use tokio::sync::OnceCell;

use super::locked;
use crate::error::External;

/// DataFusion gives a query no id, but it does give each its own alias generator.
type Query = Weak<AliasGenerator>;

/// A table, and the version of it that each live query sees.
#[derive(Debug)]
pub(super) struct Versions {
    pub(super) table: Table,
    seen: Mutex<Vec<(Query, Arc<OnceCell<Scan>>)>>,
}

impl Versions {
    pub(super) fn new(table: Table) -> Self {
        Self { table, seen: Mutex::default() }
    }

    /// A scan of the version that was the latest when this query first asked.
    pub(super) async fn scan(&self, state: &dyn Session) -> Result<Scan> {
        let first = async || {
            // A table that its first commit will create has nothing to catch up with.
            if self.table.metadata_location().is_some() {
                self.table.refresh().await.external()?;
            }
            Ok(self.table.scan())
        };
        let query = Arc::downgrade(&state.execution_props().alias_generator);
        self.slot(query).get_or_try_init(first).await.cloned()
    }

    fn slot(&self, query: Query) -> Arc<OnceCell<Scan>> {
        let mut seen = locked(&self.seen);
        seen.retain(|(query, _)| query.strong_count() > 0);
        if let Some((_, slot)) = seen.iter().find(|(known, _)| known.ptr_eq(&query)) {
            return slot.clone();
        }
        seen.push_mut((query, Arc::default())).1.clone()
    }
}
