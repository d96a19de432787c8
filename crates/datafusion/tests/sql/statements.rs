//! Making, changing and looking into tables.

use growler::{Alter, Catalog, Options, Table};
use growler_datafusion::{IcebergCatalog, Session};

use crate::support::{Warehouse, events};

#[tokio::test]
async fn create_table_takes_partitioning_order_and_properties() {
    let warehouse = Warehouse::new();
    let create = "CREATE TABLE Orders (id BIGINT NOT NULL, \"Placed At\" TIMESTAMP WITH TIME ZONE, \
        total DECIMAL(20, 2), note VARCHAR(20), tags list<string>) USING iceberg \
        PARTITIONED BY (day(\"Placed At\"), bucket(4, id)) SORTED BY (id DESC) \
        TBLPROPERTIES ('format-version' = 3, 'owner' = 'sales')";
    warehouse.rows(create).await;
    let metadata = warehouse.table("orders").await.metadata();
    let transforms = metadata.spec().fields.iter().map(|it| it.transform.to_string());
    assert_eq!(Vec::from_iter(transforms), ["day", "bucket[4]"]);
    assert_eq!(metadata.format_version(), growler::FormatVersion::V3);
    assert_eq!(metadata.properties()["owner"], "sales");

    let row = "(1, '2026-03-14 09:30:00+01:00', 123456789012345678.91, 'a', ['x'])";
    assert_eq!(warehouse.text(&format!("INSERT INTO orders VALUES {row}")).await, "1");
    warehouse.rows("INSERT INTO orders (note, id) VALUES ('b', 2)").await;
    assert_eq!(
        warehouse.rows("SELECT * FROM orders ORDER BY id").await,
        ["1 2026-03-14T08:30:00Z 123456789012345678.91 a [x]", "2 null null b null"]
    );
    warehouse.fails(create, "already").await;
    warehouse.rows("CREATE TABLE IF NOT EXISTS orders (x int)").await;
    warehouse.fails("INSERT INTO orders (note) VALUES ('c')", "id").await;
    assert_eq!(warehouse.text("SELECT count(*) FROM orders").await, "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_statement_that_fails_leaves_nothing() {
    let warehouse = Warehouse::new().with_events().await;
    let broken =
        format!("SELECT id / (id - 19999) AS id, ts, kind FROM ({})", events(20_000, 5000));
    warehouse.fails(&format!("CREATE TABLE copy AS {broken}"), "zero").await;
    assert!(Table::open(warehouse.path("copy")).await.is_err());
    warehouse.fails(&format!("INSERT OVERWRITE events {broken}"), "zero").await;
    assert_eq!(warehouse.table("events").await.metadata().snapshots().len(), 1);
}

#[tokio::test]
async fn insert_overwrite_replaces_the_table_or_only_the_partitions_written() {
    let warehouse = Warehouse::new().with_events().await;
    warehouse.rows("SET growler.overwrite_partitions = true").await;
    warehouse.rows("INSERT OVERWRITE events SELECT * FROM events WHERE id IN (3, 14)").await;
    assert_eq!(warehouse.text("SELECT count(*), min(id) FROM events").await, "82 3");
    warehouse.rows("SET growler.overwrite_partitions = false").await;
    warehouse.rows("INSERT OVERWRITE events SELECT * FROM events WHERE id > 97").await;
    assert_eq!(warehouse.rows("SELECT id FROM events ORDER BY id").await, ["98", "99"]);
}

#[tokio::test]
async fn an_overwrite_does_not_lose_rows_that_came_after_it_was_planned() {
    let warehouse = Warehouse::new().with_events().await;
    let overwrite = warehouse.session.sql("INSERT OVERWRITE events SELECT * FROM events").await;
    let planned = overwrite.unwrap().create_physical_plan().await.unwrap();
    warehouse.rows("INSERT INTO events VALUES (100, '2026-03-01', 'late')").await;
    let task = warehouse.session.context().task_ctx();
    let error = datafusion::physical_plan::collect(planned, task).await.unwrap_err();
    assert!(error.to_string().contains("another writer's append"), "{error}");
    assert_eq!(warehouse.text("SELECT count(*) FROM events").await, "101");
}

#[tokio::test]
async fn delete_takes_any_condition() {
    let warehouse = Warehouse::new().with_events().await;
    warehouse.rows("CREATE TABLE banned AS SELECT * FROM VALUES (50), (61) AS v(id)").await;
    let mut left = 100;
    for (condition, count) in [
        ("false", 0),
        ("id = NULL", 0),
        ("ts < '2026-03-03'", 20),
        ("id IN (SELECT id FROM banned)", 2),
        ("EXISTS (SELECT 1 FROM banned WHERE banned.id + 1 = events.id)", 2),
        ("id = (SELECT max(id) FROM events)", 1),
        ("id % 10 = 5", 8),
    ] {
        let deleted = warehouse.text(&format!("DELETE FROM events WHERE {condition}")).await;
        left -= count;
        let found = warehouse.rows("SELECT id FROM events").await.len();
        assert_eq!((deleted, found), (count.to_string(), left), "{condition}");
    }
    let aliased = "DELETE FROM events AS e WHERE e.id % 50 = 20 \
        AND EXISTS (SELECT 1 FROM events WHERE events.id = e.id + 1)";
    assert!(warehouse.text(&format!("EXPLAIN {aliased}")).await.contains("LeftSemi"));
    assert_eq!(warehouse.text(aliased).await, "2");
    warehouse.text("EXPLAIN ANALYZE DELETE FROM events e WHERE e.id = 21").await;
    assert_eq!(warehouse.text("TRUNCATE TABLE events").await, (left - 3).to_string());
    assert_eq!(warehouse.text("SELECT count(*) FROM events").await, "0");
}

#[tokio::test]
async fn a_clause_that_datafusion_would_ignore_is_refused() {
    let warehouse = Warehouse::new().with_events().await;
    for (statement, cause) in [
        ("DELETE FROM events PARTITION (p0)", "PARTITION"),
        ("DELETE FROM events TABLESAMPLE (0 PERCENT)", "TABLESAMPLE"),
        ("DELETE FROM events AS e(ts, id) WHERE e.id IS NOT NULL", "new names"),
        ("DELETE FROM events(1)", "one table"),
        ("DELETE FROM events, events WHERE id = 3", "one table"),
        ("DELETE FROM events WHERE id IN (SELECT id FROM events PREWHERE id = 1)", "PREWHERE"),
        ("EXPLAIN ANALYZE DELETE FROM events PARTITION (p0)", "PARTITION"),
        ("INSERT OVERWRITE events SELECT * FROM events TABLESAMPLE (1 PERCENT)", "TABLESAMPLE"),
        ("CREATE TABLE few AS SELECT * FROM (SELECT 1) TABLESAMPLE (1 PERCENT)", "TABLESAMPLE"),
        ("SELECT id FROM events START WITH id = 1 CONNECT BY id = 2", "CONNECT BY"),
    ] {
        warehouse.fails(statement, cause).await;
    }
    assert_eq!(warehouse.text("SELECT count(*) FROM events").await, "100");
}

#[tokio::test]
async fn a_query_travels_by_snapshot_ref_and_time() {
    let warehouse = Warehouse::new().with_events().await;
    let table = warehouse.table("events").await;
    let first = table.metadata().current_snapshot().unwrap().clone();
    table.create_tag("launch", None).await.unwrap();
    table.create_tag("march.csv", None).await.unwrap();
    std::thread::sleep(std::time::Duration::from_millis(5));
    table.alter(Alter::new().rename_column("kind", "sort")).await.unwrap();
    warehouse.rows("DELETE FROM events WHERE id >= 10").await;

    for clause in [
        format!("FOR VERSION AS OF {}", first.snapshot_id),
        "VERSION AS OF 'launch'".to_owned(),
        "VERSION AS OF 'march.csv'".to_owned(),
        format!("FOR TIMESTAMP AS OF to_timestamp_millis({})", first.timestamp_ms),
    ] {
        let query = format!("SELECT count(events.kind) FROM events {clause}");
        assert_eq!(warehouse.text(&query).await, "100", "{clause}");
    }
    let gone = "SELECT count(*) FROM events VERSION AS OF 'launch' old \
        LEFT JOIN events now USING (id) WHERE now.sort IS NULL";
    assert_eq!(warehouse.text(gone).await, "90");
    assert_eq!(warehouse.text("SELECT count(*) FROM events TIMESTAMP AS OF now()").await, "10");
    warehouse.fails("SELECT * FROM events TIMESTAMP AS OF '2001-01-01'", "2001").await;
    warehouse.fails("SELECT * FROM events e VERSION AS OF 'launch'", "before any alias").await;
    warehouse.fails("DELETE FROM events VERSION AS OF 'launch'", "current version").await;
}

#[tokio::test]
async fn metadata_are_tables() {
    let warehouse = Warehouse::new().with_events().await;
    warehouse.rows("DELETE FROM events WHERE id >= 20").await;
    for (query, expected) in [
        (
            "SELECT operation, summary['total-records'] FROM events$snapshots ORDER BY 2",
            "append 100\ndelete 20",
        ),
        ("SELECT count(*) FROM events$history WHERE is_current_ancestor", "2"),
        ("SELECT name, type FROM events$refs", "main BRANCH"),
        ("SELECT existing_data_files_count, deleted_data_files_count FROM events$manifests", "2 8"),
        ("SELECT count(DISTINCT file_path), sum(record_count) FROM events$files", "2 20"),
        (
            "SELECT partition['ts_day'], record_count, file_count FROM events$partitions",
            "2026-03-01 10 1\n2026-03-02 10 1",
        ),
    ] {
        assert_eq!(warehouse.text(query).await, expected, "{query}");
    }
}

#[tokio::test]
async fn a_catalog_has_namespaces_and_tables() {
    let mut warehouse = Warehouse::new();
    let options = Options::new().property("warehouse", warehouse.path("lake").to_str().unwrap());
    let uri = format!("sqlite:{}", warehouse.path("catalog.db").display());
    let catalog = Catalog::connect(&uri, options).await.unwrap();
    warehouse.session = Session::new(IcebergCatalog::new(catalog.clone()));

    warehouse.rows("CREATE SCHEMA sales").await;
    warehouse.rows("CREATE TABLE sales.orders AS SELECT 7 AS id").await;
    assert_eq!(catalog.list_tables("sales").await.unwrap(), ["sales.orders"]);
    assert!(warehouse.text("SHOW TABLES").await.contains("sales orders"));
    assert_eq!(warehouse.text("SELECT id FROM sales.orders").await, "7");

    warehouse.rows("DROP TABLE sales.orders").await;
    warehouse.fails("SELECT id FROM sales.orders", "not found").await;
    warehouse.rows("CREATE TABLE sales.orders AS SELECT 'new' AS name").await;
    assert_eq!(warehouse.text("SELECT * FROM sales.orders").await, "new");
}

#[tokio::test]
async fn a_daily_insert_overwrite_does_not_widen_with_the_spec() {
    let warehouse = Warehouse::new().with_events().await;
    warehouse.table("events").await.alter(Alter::new().partition_by("month(ts)")).await.unwrap();
    let daily = "INSERT OVERWRITE events SELECT * FROM events WHERE id = 3";
    warehouse.rows("SET growler.overwrite_partitions = true").await;
    warehouse.fails(daily, "overwrite_by").await;
    warehouse.rows("SET growler.overwrite_by = 'day(ts)'").await;
    warehouse.rows(daily).await;
    assert_eq!(warehouse.text("SELECT count(*), min(id) FROM events").await, "91 3");
}

#[tokio::test]
async fn a_delete_that_lost_only_to_a_compaction_runs_again() {
    for condition in ["id = 7", "abs(id - 7) < 1"] {
        let warehouse = Warehouse::new().with_events().await;
        let delete =
            warehouse.session.sql(&format!("DELETE FROM events WHERE {condition}")).await.unwrap();
        let (task, planned) = (delete.task_ctx(), delete.create_physical_plan().await.unwrap());
        warehouse.table("events").await.compact().all().await.unwrap();
        datafusion::physical_plan::collect(planned, task.into()).await.unwrap();
        assert_eq!(warehouse.text("SELECT count(*), sum(id) FROM events").await, "99 4943");
    }
}
