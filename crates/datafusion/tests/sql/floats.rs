//! Numbers such as `0.5` are decimals, and must not make decimals of the floats that they meet.

use crate::support::Warehouse;

async fn measurements() -> Warehouse {
    let warehouse = Warehouse::new();
    let rows =
        "(1, 1e-20), (2, 0.0), (3, 0.30000000000000004), (4, 0.3), (5, 1e300), (6, 'NaN'::double)";
    warehouse.rows(&format!("CREATE TABLE t AS SELECT * FROM (VALUES {rows}) v(id, x)")).await;
    warehouse
}

#[tokio::test]
async fn conditions_compare_as_floats() {
    let warehouse = measurements().await;
    for (condition, ids) in [
        ("x = 0.0", "2"),
        ("x > 0.0", "1 3 4 5 6"),
        ("x = 0.3", "4"),
        ("x = 0.30000000000000004", "3"),
        ("x BETWEEN 0.0 AND 0.3", "1 2 4"),
        ("x IN (0.0, 0.3, 0.5, 7.5)", "2 4"),
        ("x IN (SELECT 0.3)", "4"),
        ("x <= ALL (SELECT 0.0)", "2"),
        ("x = (SELECT 0.0)", "2"),
        ("coalesce(x, 0.5) = 0", "2"),
        ("CASE WHEN id > 0 THEN x ELSE 0.5 END = 0", "2"),
        ("CASE x WHEN 0.3 THEN true ELSE false END", "4"),
        ("x::float = 0.3", "3 4"),
        ("EXISTS (SELECT 1 FROM t u WHERE u.id = t.id AND u.x = 0.0)", "2"),
        ("id IN (SELECT id FROM t JOIN (SELECT 0.0 AS x) u USING (x))", "2"),
    ] {
        let found =
            warehouse.rows(&format!("SELECT id FROM t WHERE {condition} ORDER BY id")).await;
        assert_eq!(found.join(" "), ids, "{condition}");
    }
    assert!(
        warehouse.text("EXPLAIN SELECT id FROM t WHERE x > 5.5").await.contains("filter=x > 5.5")
    );
    assert_eq!(warehouse.text("DELETE FROM t WHERE x = 0.0").await, "1");
}

#[tokio::test]
async fn a_rollup_groups_by_such_a_condition() {
    let query = "SELECT x > 0.0, count(*) FROM t GROUP BY ROLLUP (x > 0.0) ORDER BY 1";
    assert_eq!(measurements().await.rows(query).await, ["false 1", "true 5", "null 6"]);
}

#[tokio::test]
async fn a_union_keeps_its_floats() {
    let warehouse = measurements().await;
    let union = "SELECT 0.5 AS x UNION ALL SELECT x FROM t WHERE id = 1";
    assert_eq!(warehouse.rows(&format!("{union} ORDER BY x")).await, ["1e-20", "0.5"]);
}

#[tokio::test]
async fn a_written_number_is_stored_as_the_nearest_double_or_exactly() {
    let warehouse = Warehouse::new();
    warehouse.rows("CREATE TABLE t (x double, exact decimal(38, 20))").await;
    let rows =
        "(0.9999999999999999, 1e2), (6.02214076e23, 19.99), (-1e300, 0.12345678901234567891)";
    warehouse.rows(&format!("INSERT INTO t VALUES {rows}")).await;
    assert_eq!(
        warehouse.rows("SELECT * FROM t ORDER BY x").await,
        [
            "-1e300 0.12345678901234567891",
            "0.9999999999999999 100.00000000000000000000",
            "6.02214076e23 19.99000000000000000000"
        ]
    );
}
