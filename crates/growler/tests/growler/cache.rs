//! Planning again on one handle.

use growler::{Scan, ScanMetrics, Table};

use crate::support::{LOCATION, Verb, Warehouse, batch, ids};

async fn metrics(scan: Scan) -> ScanMetrics {
    let mut metrics = scan.plan().await.unwrap().metrics().clone();
    (metrics.total_planning_duration, metrics.metadata_bytes_read) = Default::default();
    metrics
}

/// Ten manifests of three files, whose ids interleave.
async fn table(warehouse: &Warehouse) -> Table {
    let schema = "id long, name string, price decimal(9,2), score double, shard int";
    let table = warehouse.create(schema).partition_by("shard").await.unwrap();
    for commit in 0..10 {
        let row = |shard: i32| match commit + shard * 10 {
            7 => format!("7, null, null, NaN, {shard}"),
            id => format!("{id}, n{id:02}, {id}.50, {id}.0, {shard}"),
        };
        table.append(batch("id, name, price, score, shard", &[0, 1, 2].map(row))).await.unwrap();
    }
    table
}

#[tokio::test]
async fn a_later_plan_reads_only_the_manifests_that_hold_a_match() {
    let warehouse = Warehouse::new();
    let table = table(&warehouse).await;
    assert_eq!(ids(table.scan().filter("id = 3")).await, [3]);

    table.append(batch("id, shard", &["99, 0"])).await.unwrap();
    warehouse.store.take_requests();
    assert_eq!(table.scan().filter("id = 15").plan().await.unwrap().tasks().len(), 1);
    // The manifest list, the manifest that holds 15, and the new one.
    assert_eq!(warehouse.store.take_counts(), [(Verb::Get, 3)]);
}

#[tokio::test]
async fn a_manifest_with_several_matches_is_kept_only_by_a_narrower_plan() {
    let warehouse = Warehouse::new();
    let table = table(&warehouse).await;
    assert_eq!(ids(table.scan().filter("id IN (3, 13, 24)")).await, [3, 13, 24]);
    for manifests in [1, 0] {
        warehouse.store.take_requests();
        assert!(table.scan().filter("id = 99").plan().await.unwrap().tasks().is_empty());
        assert_eq!(warehouse.store.take_counts(), [(Verb::Get, 1 + manifests)]);
    }
}

#[tokio::test]
async fn the_cache_changes_no_counter() {
    let warehouse = Warehouse::new();
    let (warm, options) = (table(&warehouse).await, warehouse.options().cache_size(0));
    let cold = Table::open_with(LOCATION, options).await.unwrap();
    let filters = [
        "id = 3",
        "id > 25",
        "id = 100",
        "id IN (4, 21)",
        "name LIKE 'n1%'",
        "name IS NULL",
        "name < 'n02'",
        "price = 12.5",
        "price > 28.5",
        "isnan(score)",
        "score != 3",
        "score < 1",
        "shard = 1 AND id = 3",
        "shard = 1 AND id = 13",
        "shard = 2 OR id = 3",
        "shard > 0 AND id > 100",
    ];
    for filter in filters.iter().chain(&filters) {
        assert_eq!(
            metrics(warm.scan().filter(*filter)).await,
            metrics(cold.scan().filter(*filter)).await,
            "{filter}"
        );
    }
}

#[tokio::test]
async fn a_cache_too_small_for_a_column_keeps_nothing() {
    let warehouse = Warehouse::new();
    table(&warehouse).await;
    let table = Table::open_with(LOCATION, warehouse.options().cache_size(100)).await.unwrap();
    table.scan().filter("id = 3").plan().await.unwrap();
    warehouse.store.take_requests();
    table.scan().filter("id = 4").plan().await.unwrap();
    assert_eq!(warehouse.store.take_counts(), [(Verb::Get, 11)]);
}

#[tokio::test]
async fn a_column_that_became_required_keeps_its_nulls_in_older_snapshots() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long, score long").await.unwrap();
    table.append(batch("id, score", &["1, null", "2, 5"])).await.unwrap();
    let snapshot = table.metadata().current_snapshot().unwrap().snapshot_id;
    let require = |metadata: &mut serde_json::Value| {
        let mut schema = metadata["schemas"][0].clone();
        (schema["schema-id"], metadata["current-schema-id"]) = (1.into(), 1.into());
        schema["fields"][1]["required"] = true.into();
        metadata["schemas"].as_array_mut().unwrap().push(schema);
    };
    warehouse.edit_metadata(require).await;

    let table = warehouse.open().await;
    assert!(table.scan().filter("score = 9").plan().await.unwrap().tasks().is_empty());
    assert_eq!(ids(table.scan().snapshot(snapshot).filter("score IS NULL")).await, [1]);
}
