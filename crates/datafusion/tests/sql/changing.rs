//! `UPDATE`, `MERGE INTO`, `ALTER TABLE`, `changes` and uuids. The conformance suite compares more
//! statements with Spark.

use growler::TryStreamExt;
use serde_json::Value as Json;

use crate::support::{Warehouse, growler_sql, stdout_of};

const KEY: &str = "f79c3e09-677c-4bbd-a479-3f349cb785e7";

async fn stock(version: u8, mode: &str) -> Warehouse {
    let warehouse = Warehouse::new();
    let create = format!(
        "CREATE TABLE t (id bigint NOT NULL, shop string, n int) PARTITIONED BY (shop) TBLPROPERTIES \
         ('format-version' = '{version}', 'write.merge.mode' = '{mode}', 'write.update.mode' = '{mode}')"
    );
    warehouse.rows(&create).await;
    warehouse.rows("INSERT INTO t VALUES (1, 'a', 10), (2, 'a', 20), (3, 'a', 30), (4, 'b', 40), (5, 'b', 0)").await;
    warehouse
}

async fn row_ids(warehouse: &Warehouse) -> Vec<Json> {
    let scan =
        warehouse.table("t").await.scan().filter("id < 5 AND id != 2").select(["id", "_row_id"]);
    let mut rows: Vec<Json> = scan.rows().try_collect().await.unwrap();
    rows.sort_by_key(|row| row["id"].as_i64());
    rows
}

#[tokio::test]
async fn each_row_takes_the_first_clause_that_applies_and_keeps_its_id() {
    for (version, mode) in
        [(2, "copy-on-write"), (2, "merge-on-read"), (3, "copy-on-write"), (3, "merge-on-read")]
    {
        let warehouse = stock(version, mode).await;
        let ids = row_ids(&warehouse).await;
        let merge = "MERGE INTO t USING (VALUES (1, 5), (2, 0), (3, -1), (6, 60), (7, -1)) AS s(id, n) ON t.id = s.id
            WHEN MATCHED AND s.n = 0 THEN DELETE
            WHEN MATCHED AND s.n > 0 THEN UPDATE SET t.n = t.n / s.n, shop = 'c'
            WHEN NOT MATCHED AND n > 0 THEN INSERT (id, n) VALUES (id, n)
            WHEN NOT MATCHED BY SOURCE AND n = 0 THEN DELETE
            WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = n + 1";
        assert_eq!(warehouse.text(merge).await, "5");
        let deletes = warehouse.text("SELECT count(*) > 0 FROM t$files WHERE content > 0").await;
        assert_eq!(deletes == "true", mode == "merge-on-read");
        assert_eq!(
            warehouse.text("UPDATE t SET n = -n WHERE id IN (SELECT min(id) + 2 FROM t)").await,
            "1"
        );
        let expected = ["1 c 2", "3 a -30", "4 b 41", "6 null 60"];
        assert_eq!(warehouse.rows("SELECT * FROM t ORDER BY id").await, expected);
        assert_eq!(row_ids(&warehouse).await, ids);
    }
}

#[tokio::test]
async fn an_unclear_or_impossible_change_is_refused_and_changes_nothing() {
    let warehouse = stock(2, "copy-on-write").await;
    warehouse.rows("CREATE VIEW v AS SELECT * FROM t").await;
    let twice = "MERGE INTO t USING (VALUES (1, 5), (1, 6)) AS s(id, n) ON t.id = s.id";
    for (statement, cause) in [
        (format!("{twice} WHEN MATCHED THEN UPDATE SET n = s.n"), "two source rows"),
        (format!("{twice} WHEN MATCHED AND s.n = 5 THEN DELETE"), "two source rows"),
        (format!("{twice} WHEN MATCHED THEN UPDATE SET *"), "lacks `shop`"),
        (format!("{twice} WHEN NOT MATCHED THEN INSERT VALUES (1)"), "1 values for 3 columns"),
        ("UPDATE t SET n = s.n FROM (VALUES (5), (6)) AS s(n)".into(), "two source rows"),
        ("UPDATE t SET id = NULL".into(), "requires a value"),
        ("UPDATE t SET n = 1, n = 2".into(), "set twice"),
        ("UPDATE t SET m = 1".into(), "no column `m`"),
        ("UPDATE t SET n = sum(n)".into(), "subquery"),
        ("UPDATE t SET n = 1 LIMIT 1".into(), "LIMIT"),
        ("UPDATE t SET n = n * CAST(2000000000 AS int)".into(), "verflow"),
        ("INSERT INTO t (id) SELECT id + 9223372036854775807 FROM t".into(), "verflow"),
        ("UPDATE t SET id = -(id - id - 9223372036854775807 - 1)".into(), "verflow"),
        ("UPDATE v SET n = 1".into(), "not a view"),
    ] {
        warehouse.fails(&statement, cause).await;
    }
    assert!(
        warehouse.text("EXPLAIN UPDATE t SET n = 1 WHERE shop = 'b'").await.contains("tasks=1")
    );
    assert_eq!(warehouse.text("SELECT count(*) FROM t$snapshots").await, "1");
    assert_eq!(warehouse.text(&format!("{twice} WHEN MATCHED THEN DELETE")).await, "1");
}

#[tokio::test]
async fn a_sum_that_is_stored_is_exact_or_refused() {
    let warehouse = Warehouse::new();
    let most = i64::MAX;
    let nines = "9".repeat(38);
    warehouse.text("CREATE TABLE parts (k int, n bigint, d decimal(38,0))").await;
    warehouse.text("CREATE TABLE sums (k int, n bigint, d decimal(38,0))").await;
    let rows = [(1, most), (1, 5), (1, -10), (2, most), (2, 1), (2, 2)];
    let rows = rows.map(|(k, n)| format!("({k}, {n}, '{nines}')")).join(", ");
    warehouse.text(&format!("INSERT INTO parts VALUES {rows}")).await;
    for (columns, query) in [
        ("n", "SELECT sum(n) FROM parts GROUP BY k"),
        ("n", "SELECT sum(DISTINCT n) FROM parts WHERE k = 2"),
        ("n", "SELECT sum(n) OVER (PARTITION BY k) FROM parts"),
        ("n", "SELECT (SELECT sum(n) FROM parts WHERE k = p.k) FROM parts p"),
        ("d", "SELECT sum(d) FROM parts GROUP BY k"),
    ] {
        warehouse.fails(&format!("INSERT INTO sums ({columns}) {query}"), "Cast").await;
    }

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sums.csv").display().to_string();
    warehouse
        .fails(&format!("COPY (SELECT sum(n) FROM parts WHERE k = 2) TO '{file}'"), "Cast")
        .await;
    let sliding = "SELECT sum(DISTINCT k) OVER (ORDER BY k ROWS 1 PRECEDING) FROM parts";
    warehouse.text(&format!("INSERT INTO sums (n) {sliding}")).await;
    assert_eq!(warehouse.text("SELECT sum(n) FROM sums").await, "10");

    let negative = "SELECT k FROM parts p WHERE 0 > (SELECT sum(n) FROM parts WHERE k = p.k)";
    assert_eq!(warehouse.text(&format!("INSERT INTO sums (k) {negative}")).await, "0");

    let of_first = "FROM parts WHERE k = 1";
    for query in [
        format!("SELECT k, sum(n) {of_first} GROUP BY ROLLUP (k) HAVING sum(n) > 0 AND k > 0"),
        format!("SELECT DISTINCT k, sum(n) OVER (PARTITION BY k) {of_first}"),
        format!("SELECT k, sum(n) FILTER (WHERE k = 1) + 0 {of_first} GROUP BY k"),
    ] {
        warehouse.text(&format!("INSERT OVERWRITE sums (k, n) {query}")).await;
        assert_eq!(warehouse.text("SELECT n FROM sums").await, (most - 5).to_string(), "{query}");
    }
}

#[tokio::test]
async fn a_tables_changes_can_be_merged_into_another() {
    let warehouse = stock(2, "merge-on-read").await;
    let since = warehouse.text("SELECT snapshot_id FROM t$snapshots").await;
    warehouse.rows("CREATE TABLE copy AS SELECT id, shop, n FROM changes(t)").await;
    for statement in [
        "UPDATE t SET n = 1 WHERE id < 3",
        "DELETE FROM t WHERE id = 2",
        "INSERT INTO t VALUES (9, 'z', 9)",
    ] {
        warehouse.rows(statement).await;
    }
    let kinds = format!(
        "SELECT _change_type, count(*) FROM changes('t', {since}, on => 'id') GROUP BY 1 ORDER BY 1"
    );
    assert_eq!(
        warehouse.rows(&kinds).await,
        ["DELETE 1", "INSERT 1", "UPDATE_AFTER 2", "UPDATE_BEFORE 2"]
    );
    let merge = format!(
        "MERGE INTO copy USING (SELECT * FROM changes(t, since => {since}, on => 'id', net => true)
           WHERE _change_type <> 'UPDATE_BEFORE') c ON copy.id = c.id
         WHEN MATCHED AND _change_type = 'DELETE' THEN DELETE
         WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    );
    assert_eq!(warehouse.text(&merge).await, "3");
    assert_eq!(
        warehouse.rows("SELECT * FROM copy ORDER BY id").await,
        warehouse.rows("SELECT * FROM t ORDER BY id").await
    );
    warehouse.fails("SELECT * FROM changes(t, 7)", "expired").await;
    warehouse.fails("SELECT * FROM changes(t, by => 'id')", "changes takes").await;
}

#[tokio::test]
async fn alter_table_changes_columns_partitioning_and_properties() {
    let warehouse = stock(3, "copy-on-write").await;
    for change in [
        "ADD COLUMNS (home struct<city string, zip int>, price decimal(9, 2), old int FIRST)",
        "ADD COLUMN IF NOT EXISTS price int",
        "ADD COLUMN home.street string AFTER city",
        "DROP COLUMN old",
        "RENAME COLUMN n TO amount",
        "ALTER COLUMN amount TYPE bigint",
        "ALTER COLUMN price SET DEFAULT 1.5",
        "ALTER COLUMN amount AFTER id",
        "ADD PARTITION FIELD bucket(4, id)",
        "REPLACE PARTITION FIELD shop WITH truncate(1, shop)",
        "DROP PARTITION FIELD bucket(4, id)",
        "WRITE ORDERED BY id DESC, amount",
        "SET IDENTIFIER FIELDS id",
        "SET TBLPROPERTIES ('a' = 'b', 'c' = 1)",
        "UNSET TBLPROPERTIES ('a');",
    ] {
        warehouse.rows(&format!("ALTER TABLE t {change}")).await;
    }
    warehouse
        .rows("UPDATE t SET home.street = 'x', home.zip = id, price = DEFAULT WHERE id = 1")
        .await;
    let row = warehouse
        .text("SELECT * EXCEPT (home), home.city, home.street, home.zip FROM t WHERE id = 1")
        .await;
    assert_eq!(row, "1 10 a 1.50 null x 1");
    let metadata = warehouse.table("t").await.metadata();
    assert_eq!(metadata.spec().describe(metadata.schema()), "truncate(1, shop)");
    assert_eq!(
        (metadata.sort_order().fields.len(), metadata.schema().identifier_field_ids()),
        (2, &[1][..])
    );
    assert_eq!(
        ["a", "c"].map(|key| metadata.properties().get(key).cloned()),
        [None, Some("1".into())]
    );
    warehouse
        .fails("ALTER TABLE t DROP PARTITION FIELD id", "not among the partition fields")
        .await;
    warehouse
        .fails("ALTER TABLE t ALTER COLUMN id FIRST, DROP COLUMN shop", "expected the end")
        .await;
}

#[tokio::test]
async fn a_uuid_is_written_compared_and_shown_as_text() {
    let warehouse = Warehouse::new();
    warehouse.rows("CREATE TABLE t (n int, key uuid) PARTITIONED BY (bucket(4, key))").await;
    let bytes = KEY.replace('-', "");
    for rows in [
        format!("VALUES (1, '{KEY}'), (2, NULL)"),
        format!("VALUES (3, X'{bytes}')"),
        format!("(key, n) SELECT upper('{KEY}'), 4"),
        format!("SELECT 5, '{KEY}'::uuid"),
    ] {
        warehouse.rows(&format!("INSERT INTO t {rows}")).await;
    }
    warehouse.rows(&format!("UPDATE t SET key = '{KEY}' WHERE key IS NULL")).await;
    for test in [
        format!("= '{KEY}'"),
        format!("IN ('{KEY}')"),
        format!("= X'{bytes}'"),
        "LIKE 'f79c%'".into(),
    ] {
        assert_eq!(
            warehouse.text(&format!("SELECT count(*) FROM t WHERE key {test}")).await,
            "5",
            "{test}"
        );
    }
    let other = "EXPLAIN SELECT * FROM t WHERE key = '00000000-0000-0000-0000-000000000000'";
    assert!(warehouse.text(other).await.contains("tasks=0"));
    let texts = format!("SELECT key::varchar, key || '', key = '{KEY}' FROM t LIMIT 1");
    assert_eq!(warehouse.text(&texts).await, format!("{KEY} {KEY} true"));
    warehouse.fails("INSERT INTO t VALUES (6, 'sixteen letters!')", "not a valid uuid").await;
    for format in [&[][..], &["--json"], &["--csv"]] {
        let mut command = growler_sql();
        command.current_dir(warehouse.path("")).args(format).arg("SELECT key FROM t GROUP BY key");
        assert!(stdout_of(command.output().unwrap()).contains(KEY), "{format:?}");
    }
}
