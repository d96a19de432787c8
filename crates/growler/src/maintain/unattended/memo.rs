//! What unattended maintenance remembers of a table, so that a healthy one costs a single small read.
//!
//! The memo is disposable: without it, the table is only looked at more closely.

use serde::{Deserialize, Serialize};

use crate::commit::TableOperations;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct Memo {
    /// The snapshot and the layout for which no compaction was found to pay.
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
