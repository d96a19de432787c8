//! The plan index. `random::index` compares its plans with those made without it.

mod damage;
mod plans;
mod upkeep;

use growler::{ColumnMetrics, DataFile, ScanMetrics, Table};

use crate::support::{Warehouse, assert_same_plans, numbered};

const FOLDER: &str = "metadata/_growler/index/";
const MIN_BYTES: &str = "growler.index.min-manifest-bytes";

/// Creates a table that counts as large enough for an index.
async fn create(warehouse: &Warehouse) -> Table {
    warehouse.create("id long").property(MIN_BYTES, 0).await.unwrap()
}

/// Appends each id in a commit of its own.
async fn append_each(table: &Table, ids: std::ops::Range<i64>) {
    for id in ids {
        table.append(numbered([id])).await.unwrap();
    }
}

/// Entries for files that do not exist, each of which has one of `ids`.
fn files(ids: std::ops::Range<i64>) -> Vec<DataFile> {
    let file = |id: i64| {
        let mut column = ColumnMetrics::new(1);
        column.lower_bound = Some(id.to_le_bytes().into());
        column.upper_bound = column.lower_bound.clone();
        let mut file = DataFile::default();
        file.path = format!("data/{:032x}.parquet", fastrand::Rng::with_seed(id as u64).u128(..));
        file.record_count = 1;
        file.file_size = 100;
        file.columns = vec![column];
        file
    };
    ids.map(file).collect()
}

async fn parts(warehouse: &Warehouse) -> Vec<String> {
    let mut files = warehouse.files().await;
    files.retain(|file| file.starts_with(FOLDER));
    files
}

/// Plans `filter` on a new handle, and checks the plan against one from the manifests.
async fn checked_plan(warehouse: &Warehouse, filter: &str) -> ScanMetrics {
    let tables = [warehouse.open().await, warehouse.open_without_index().await];
    let [indexed, plain] = tables.map(|table| table.scan().filter(filter).with_column_metrics());
    assert_same_plans(indexed, plain, filter).await
}

/// How many manifests the index answers for, and how many the table has.
async fn coverage(warehouse: &Warehouse) -> (u64, u64) {
    let metrics = checked_plan(warehouse, "id = 3").await;
    (metrics.indexed_manifests, metrics.scanned_data_manifests)
}
