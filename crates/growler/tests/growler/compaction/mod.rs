//! Compaction and clustering: which files are rewritten, and that no row changes.

mod clustering;
mod deletes;
mod files;
mod manifests;
mod rivals;
mod turns;

use std::ops::Range;

use arrow::array::{Int64Array, RecordBatch};
use growler::{Compact, DataFile, Table};

use crate::support::columns;

async fn data_files(table: &Table) -> Vec<DataFile> {
    let plan = table.scan().split_size(u64::MAX).with_column_metrics().plan().await.unwrap();
    plan.tasks().iter().map(|task| task.file().clone()).collect()
}

/// Rows whose `key` does not compress, so that each takes some 8 bytes in a file.
fn noise(ids: Range<i64>) -> RecordBatch {
    let mut rng = fastrand::Rng::with_seed(ids.start as u64);
    let keys = Int64Array::from_iter_values(ids.clone().map(|_| rng.i64(..)));
    columns([("id", &Int64Array::from_iter_values(ids)), ("key", &keys)])
}

async fn assert_settled(table: &Table, again: Compact) {
    let before = table.metadata();
    let outcome = again.await.unwrap();
    assert_eq!((&outcome.snapshot_ids, outcome.before), (&Vec::new(), outcome.after));
    assert!(std::sync::Arc::ptr_eq(&before, &table.metadata()), "the second run committed");
}
