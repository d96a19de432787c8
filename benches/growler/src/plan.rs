//! Planning with Growler.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use growler::object_store::throttle::{ThrottleConfig, ThrottledStore};
use growler::{Options, Table, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Handle, Result, metadata_in_memory};

#[derive(Deserialize)]
pub(crate) struct Query {
    table: PathBuf,
    filter: String,
    #[serde(default)]
    no_index: bool,
}

impl Query {
    fn options(&self) -> Options {
        Options::new().use_index(!self.no_index)
    }

    pub(crate) async fn plan_afresh(&self) -> Result<Value> {
        let start = Instant::now();
        self.plan(&Table::open_with(&self.table, self.options()).await?, start).await
    }

    pub(crate) async fn plan_again(&self, handle: &mut Handle) -> Result<Value> {
        let table = handle.table(&self.table, self.options()).await?;
        self.plan(table, Instant::now()).await
    }

    /// Takes up to `limit` tasks and keeps none. Each file of these tables is one task.
    pub(crate) async fn stream(&self, limit: usize) -> Result<Value> {
        let start = Instant::now();
        let mut tasks = Table::open_with(&self.table, self.options())
            .await?
            .scan()
            .filter(&*self.filter)
            .tasks();
        let mut files = 0;
        while files < limit && tasks.try_next().await?.is_some() {
            files += 1;
        }
        let seconds = start.elapsed().as_secs_f64();
        Ok(json!({"seconds": seconds, "answer": {"files": files}}))
    }

    async fn plan(&self, table: &Table, start: Instant) -> Result<Value> {
        let plan = table.scan().filter(&*self.filter).plan().await?;
        let seconds = start.elapsed().as_secs_f64();

        let mut paths = HashSet::new();
        let (mut rows, mut deletes) = (0, 0);
        for task in plan.tasks().iter().filter(|task| paths.insert(&task.file().path)) {
            rows += task.file().record_count;
            deletes += task.deletes().len();
        }
        let answer = json!({
            "files": paths.len(),
            "rows": rows,
            "deletes": deletes,
            "manifests": plan.metrics().scanned_data_manifests,
        });
        let bytes = plan.metrics().metadata_bytes_read;
        Ok(json!({"seconds": seconds, "answer": answer, "metadata_bytes": bytes}))
    }
}

/// A query of a table whose store delays every request.
#[derive(Deserialize)]
pub(crate) struct Remote {
    #[serde(flatten)]
    query: Query,
    delay_ms: u64,
}

impl Remote {
    pub(crate) async fn plan(&self) -> Result<Value> {
        // `ThrottledStore` cannot wrap the local file system.
        let (folder, memory) = (&self.query.table, metadata_in_memory(&self.query.table).await?);
        let delay = Duration::from_millis(self.delay_ms);
        let delays = ThrottleConfig {
            wait_delete_per_call: delay,
            wait_get_per_call: delay,
            wait_list_per_call: delay,
            wait_list_with_delimiter_per_call: delay,
            wait_put_per_call: delay,
            ..ThrottleConfig::default()
        };
        let store = Arc::new(ThrottledStore::new(memory, delays));
        let options = self.query.options().store(folder.to_string_lossy(), store);

        let start = Instant::now();
        self.query.plan(&Table::open_with(folder, options).await?, start).await
    }
}
