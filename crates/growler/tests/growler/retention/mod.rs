//! Expiring snapshots and removing orphans, and the files that must survive both.

mod clean;
mod expire;
mod old_versions;
mod ownership;
mod placement;
mod streaming;

use std::time::Duration;

use growler::Table;

use crate::support::{Warehouse, numbered};

const NOW: Duration = Duration::ZERO;

/// A table whose snapshots each replace the one row with the next number, from 1.
async fn overwritten(times: i64) -> (Warehouse, Table) {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    for id in 1..=times {
        table.overwrite("true", numbered([id])).await.unwrap();
    }
    (warehouse, table)
}

fn snapshot_ids(table: &Table) -> Vec<i64> {
    table.metadata().snapshots().iter().map(|it| it.snapshot_id).collect()
}

async fn files_with(warehouse: &Warehouse, text: &str) -> Vec<String> {
    warehouse.files().await.into_iter().filter(|file| file.contains(text)).collect()
}

async fn current_file(table: &Table) -> String {
    table.scan().plan().await.unwrap().tasks()[0].file().path.clone()
}
