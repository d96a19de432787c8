use growler::Table;

use super::files_with;
use crate::support::{Warehouse, ids, numbered};

/// The number and size of the metadata files, and the requests of the last commit.
async fn stream(
    warehouse: &Warehouse,
    writer: &Table,
    offsets: std::ops::Range<i64>,
) -> [usize; 3] {
    let maintainer = warehouse.open().await;
    let mut requests = 0;
    for offset in offsets {
        let last = writer.checkpoint("offset").unwrap();
        warehouse.store.take_requests();
        writer
            .append(numbered([offset]))
            .checkpoint("offset", last.as_deref(), offset)
            .await
            .unwrap();
        // Only some appends look for a claim.
        requests =
            warehouse.store.take_requests().iter().filter(|it| !it.1.ends_with("claim")).count();
        if offset % 10 == 9 {
            maintainer.compact().await.unwrap();
            maintainer.expire().await.unwrap();
        }
    }
    let files = files_with(warehouse, "metadata/").await;
    let mut bytes = 0;
    for file in &files {
        bytes += warehouse.read(file).await.len();
    }
    [files.len(), bytes, requests]
}

#[tokio::test]
async fn with_the_streaming_settings_metadata_levels_off() {
    let warehouse = Warehouse::new();
    let table = (warehouse.create("id long"))
        .property("write.metadata.delete-after-commit.enabled", true)
        .property("write.metadata.previous-versions-max", 5)
        .property("history.expire.max-snapshot-age-ms", 0)
        .property("history.expire.min-snapshots-to-keep", 5)
        .await
        .unwrap();
    let [files, bytes, requests] = stream(&warehouse, &table, 0..30).await;
    let [later_files, later_bytes, later_requests] = stream(&warehouse, &table, 30..120).await;
    assert_eq!((later_files, later_requests), (files, requests));
    // The size may grow a little, since numbers get more digits.
    assert!(later_bytes < bytes + bytes / 20, "{bytes} grew to {later_bytes}");

    table.refresh().await.unwrap();
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..120));
    assert_eq!(table.checkpoint("offset").unwrap().as_deref(), Some("119"));
    assert_eq!(table.clean().older_than(super::NOW).await.unwrap().deleted.files(), 0);
}
