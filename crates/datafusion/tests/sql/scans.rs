//! What a query reads, and what it does not.

use std::fs;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use growler_datafusion::IcebergTable;

use crate::support::Warehouse;

pub(crate) async fn assert_metrics(warehouse: &Warehouse, query: &str, expected: &[&str]) {
    let plan = warehouse.text(&format!("EXPLAIN ANALYZE {query}")).await;
    let scan =
        plan.lines().find(|line| line.contains("IcebergScanExec") && line.contains("events"));
    let parts = Vec::from_iter(scan.expect(&plan).split([' ', ',', '[', ']']));
    for metric in expected {
        assert!(parts.contains(metric), "{query} has no {metric}:\n{plan}");
    }
}

#[tokio::test]
async fn filters_prune_files_through_date_functions() {
    let warehouse = Warehouse::new().with_events().await;
    for (condition, files) in [
        ("ts >= '2026-03-09'", 2),
        ("ts::DATE = '2026-03-04'", 1),
        ("to_date(ts) IN ('2026-03-04', '2026-03-06')", 2),
        ("date_trunc('day', ts) < '2026-03-04'", 3),
        ("extract(day FROM ts) = 7", 1),
        ("date_part('year', ts) = 2025", 0),
        ("ts + INTERVAL '2 days' < '2026-03-04'", 1),
        ("ts BETWEEN DATE '2026-03-02' AND DATE '2026-03-02' + INTERVAL '36 hours'", 2),
    ] {
        let kept = format!("result_data_files={files}");
        assert_metrics(&warehouse, &format!("SELECT id FROM events WHERE {condition}"), &[&kept])
            .await;
    }
    let expected = ["skipped_data_files_by_partition=5", "skipped_data_files_by_bounds=4"];
    assert_metrics(
        &warehouse,
        "SELECT * FROM events WHERE ts < '2026-03-06' AND id = 7",
        &expected,
    )
    .await;
}

#[tokio::test]
async fn columns_and_limits_reach_the_planner() {
    let warehouse = Warehouse::new().with_events().await;
    let plan = warehouse.text("EXPLAIN SELECT kind FROM events LIMIT 15").await;
    assert!(plan.contains("columns=[kind], limit=15, tasks=2"), "{plan}");
    assert_eq!(warehouse.rows("SELECT kind FROM events LIMIT 15").await.len(), 15);
    let sparse = "SELECT id FROM events WHERE id % 10 = 0 AND id > 5 LIMIT 8";
    assert_eq!(warehouse.rows(sparse).await.len(), 8);
}

#[tokio::test]
async fn a_count_that_metadata_proves_opens_no_file() {
    let warehouse = Warehouse::new().with_events().await;
    fs::remove_dir_all(warehouse.path("events/data")).unwrap();
    assert_eq!(warehouse.text("SELECT count(*) FROM events").await, "100");
    assert_eq!(warehouse.text("SELECT count(*) FROM events WHERE ts >= '2026-03-08'").await, "30");
    warehouse.fails("SELECT count(*) FROM events WHERE id < 5", ".parquet").await;
}

#[tokio::test]
async fn aggregates_leave_out_deleted_rows() {
    for version in [2, 3] {
        let warehouse = Warehouse::new();
        let create = format!(
            "CREATE TABLE t TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', \
                'format-version' = {version}) AS SELECT nullif(value, 5) AS id FROM range(10)"
        );
        warehouse.rows(&create).await;
        warehouse.rows("DELETE FROM t WHERE id IN (0, 9)").await;
        assert_eq!(warehouse.text("SELECT count(*) FROM t$files WHERE content = 1").await, "1");
        for (aggregate, value) in
            [("count(*)", 8), ("count(id)", 7), ("min(id)", 1), ("max(id)", 8)]
        {
            let found = warehouse.text(&format!("SELECT {aggregate} FROM t")).await;
            assert_eq!(found, value.to_string(), "{aggregate} in v{version}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_builds_on_the_smaller_table_and_skips_files_by_its_keys() {
    let warehouse = Warehouse::new().with_events().await;
    warehouse.rows("CREATE TABLE wanted AS SELECT * FROM VALUES (42), (45) AS v(id)").await;
    for join in ["events JOIN wanted USING (id)", "wanted JOIN events USING (id)"] {
        let query = format!("SELECT id, kind FROM {join} ORDER BY id");
        assert_eq!(warehouse.rows(&query).await, ["42 kind 0", "45 kind 0"]);
        assert_metrics(&warehouse, &query, &["skipped_data_files_by_dynamic_filter=9"]).await;
    }
    let others = "SELECT count(*) FROM events WHERE id NOT IN (SELECT id FROM wanted)";
    assert_eq!(warehouse.text(others).await, "98");
    let outer = "SELECT count(kind), count(w.id) FROM wanted w RIGHT JOIN events USING (id)";
    assert_eq!(warehouse.text(outer).await, "100 2");
}

#[tokio::test]
async fn the_build_side_of_an_inner_join_waits_for_the_keys_of_an_outer_one() {
    let warehouse = Warehouse::new().with_events().await;
    warehouse.rows("SET datafusion.execution.target_partitions = 4").await;
    warehouse.rows("CREATE TABLE wanted AS SELECT * FROM VALUES (42), (45) AS v(key)").await;
    warehouse.rows("CREATE TABLE clicks AS SELECT value % 100 AS event FROM range(5000)").await;
    let query = "SELECT count(*) FROM events JOIN clicks ON event = id JOIN wanted ON key = id";
    assert_eq!(warehouse.text(query).await, "100");
    assert_metrics(&warehouse, query, &["skipped_data_files_by_dynamic_filter=9"]).await;
}

#[tokio::test]
async fn a_query_sees_one_snapshot_and_the_next_query_a_later_one() {
    let warehouse = Warehouse::new().with_events().await;
    let table = warehouse.table("events").await;
    let provider = Arc::new(IcebergTable::new(table.clone()).unwrap());
    let context = SessionContext::new();
    context.register_table("events", provider.clone()).unwrap();

    // A commit lands between the planning of a query's two scans, and before either is read.
    let state = context.state();
    let first = provider.scan(&state, None, &[], None).await.unwrap();
    table.delete("id < 35").await.unwrap();
    let second = provider.scan(&state, None, &[], None).await.unwrap();
    for scan in [first, second] {
        let batches = collect(scan, context.task_ctx()).await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 100);
    }
    assert_eq!(context.sql("SELECT * FROM events").await.unwrap().count().await.unwrap(), 65);
}

#[tokio::test]
async fn a_context_of_ones_own_takes_inserts_and_refuses_deletes() {
    let warehouse = Warehouse::new().with_events().await;
    let context = SessionContext::new();
    let provider = IcebergTable::new(warehouse.table("events").await).unwrap();
    context.register_table("events", Arc::new(provider)).unwrap();
    let run = async |sql| context.sql(sql).await?.collect().await;

    run("INSERT INTO events SELECT * FROM events WHERE id < 7").await.unwrap();
    let error = run("DELETE FROM events WHERE false").await.unwrap_err();
    assert!(error.to_string().contains("Session::sql"), "{error}");
    assert_eq!(warehouse.table("events").await.scan().count().await.unwrap(), 107);
}
