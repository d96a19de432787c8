//! Changing a table: rows, columns, refs and checkpoints, alone and beside other writers.

mod changelog;
mod checkpoints;
mod conflicts;
mod evolution;
mod feeds;
mod histories;
mod interrupted;
mod lineage;
mod missing_columns;
mod old_specs;
mod overwrites;
mod prepared;
mod publishing;
mod refs;
mod reverts;
mod row_delta;
mod rows;
mod structs;
mod transactions;
mod updates;

use growler::{DataFile, FormatVersion, Table};

use crate::support::{Warehouse, manifests};

/// Each way in which rows are removed: the format version, and the mode.
pub(crate) const COPY_ON_WRITE: Way = (FormatVersion::V2, "copy-on-write");
pub(crate) const POSITION_DELETES: Way = (FormatVersion::V2, "merge-on-read");
pub(crate) const VECTORS: Way = (FormatVersion::V3, "merge-on-read");
pub(crate) const WAYS: [Way; 5] = [
    (FormatVersion::V1, "merge-on-read"),
    COPY_ON_WRITE,
    POSITION_DELETES,
    (FormatVersion::V3, "copy-on-write"),
    VECTORS,
];

pub(crate) type Way = (FormatVersion, &'static str);

pub(crate) async fn create(way: Way, schema: &str, spec: &str) -> (Warehouse, Table) {
    let (warehouse, (version, mode)) = (Warehouse::new(), way);
    let create = warehouse.create(schema).partition_by(spec).format_version(version);
    let table = create
        .property("write.delete.mode", mode)
        .property("write.merge.mode", mode)
        .property("write.update.mode", mode)
        .await
        .unwrap();
    (warehouse, table)
}

pub(crate) fn head(table: &Table) -> i64 {
    table.metadata().current_snapshot().unwrap().snapshot_id
}

pub(crate) fn summary(table: &Table, key: &str) -> Option<String> {
    table.metadata().current_snapshot().unwrap().summary.get(key).cloned()
}

pub(crate) async fn live_deletes(warehouse: &Warehouse, table: &Table) -> Vec<DataFile> {
    let mut files = Vec::new();
    for manifest in manifests(table).await {
        let entries = warehouse.entries(table, &manifest).await.into_iter();
        let live =
            entries.filter(|entry| entry.status != growler_format::manifest::Status::Deleted);
        files.extend(
            live.map(|entry| entry.file).filter(|file| file.content != growler::Content::Data),
        );
    }
    files
}
