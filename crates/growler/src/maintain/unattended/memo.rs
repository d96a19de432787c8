//! The memo: a small file in which unattended maintenance notes what it has found out about a
//! table. With it, checking a healthy table takes just one small read.
//!
//! The memo is safe to delete. Without it, the next run examines the table in full.

use serde::{Deserialize, Serialize};

use crate::commit::TableOperations;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct Memo {
    /// The state of the table, from `state_of`, in which compaction was last found not to be
    /// worthwhile.
    pub(super) settled: Option<String>,
    pub(super) cleaned_ms: Option<i64>,
}

impl Memo {
    pub(super) async fn read(table: &TableOperations) -> Self {
        let bytes = table.storage().read(&location(table)).await.unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub(super) async fn write(&self, table: &TableOperations) {
        if let Err(error) =
            table.storage().write(&location(table), serde_json::json!(self).to_string()).await
        {
            tracing::warn!(%error, "could not note that the table was maintained");
        }
    }
}

fn location(table: &TableOperations) -> String {
    format!("{}/metadata/_growler/maintained.json", table.metadata().location())
}
