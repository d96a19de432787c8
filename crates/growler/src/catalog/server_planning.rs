//! The trait through which a catalog's server, instead of the client, plans a table's scans.

use futures::stream::BoxStream;
use growler_format::Result;
use serde_json::Value as Json;

use crate::io::storage::Storage;

pub(crate) trait ServerPlanner: Send + Sync {
    /// Sends the REST protocol's `PlanTableScanRequest`, and returns the `ScanTasks` that result.
    /// `storage` gets any credentials that come with them.
    fn plan(&self, request: Json, storage: Storage) -> BoxStream<'static, Result<Json>>;
}
