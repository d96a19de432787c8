use crate::support::Warehouse;

#[tokio::test]
async fn statements_carry_variants_and_functions_look_into_them() {
    let warehouse = Warehouse::new();
    for statement in [
        "CREATE TABLE t (id long, v variant) TBLPROPERTIES ('format-version' = '3', 'growler.shred.column.v' = 'a.b long')",
        r#"INSERT INTO t VALUES (1, parse_json('{"a":{"b":7}}')), (2, parse_json('{"a":{"b":"7"}}')), (3, NULL)"#,
        "INSERT INTO t SELECT id + 10, variant_get(v, 'a') FROM t WHERE id = 1",
        "UPDATE t SET id = 4, v = parse_json('[1.10]') WHERE id = 3",
        "MERGE INTO t USING (SELECT 2 AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET id = 20 WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)",
        "CREATE TABLE u TBLPROPERTIES ('format-version' = '3') AS SELECT * FROM t",
    ] {
        warehouse.rows(statement).await;
    }
    assert_eq!(warehouse.table("u").await.schema().to_string(), "id long, v variant");
    assert_eq!(
        warehouse.rows("SELECT id, to_json(v), variant_text(v, '$.a.b') FROM u ORDER BY id").await,
        [r#"1 {"a":{"b":7}} 7"#, "4 [1.10] null", r#"11 {"b":7} null"#, r#"20 {"a":{"b":"7"}} 7"#]
    );
    for query in [
        "SELECT DISTINCT * FROM t",
        "SELECT count(*) FROM t GROUP BY v",
        "SELECT count(DISTINCT v) FROM t",
        "SELECT id FROM t ORDER BY v",
        "SELECT t.id FROM t JOIN u USING (v)",
        "SELECT v FROM t EXCEPT ALL SELECT v FROM u",
        "DELETE FROM t WHERE v = parse_json('[1.1]')",
    ] {
        warehouse.fails(query, "cannot be compared").await;
    }
    warehouse.fails("SELECT parse_json('{')", "not valid JSON").await;
}
