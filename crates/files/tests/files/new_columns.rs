//! Giving some new columns their types, and adding columns and fields to a table.

use growler_files::{Epoch, ReadOptions};

use crate::support::{Place, assert_fails, batches, parquet, rows};

#[tokio::test]
async fn new_fields_are_added_from_json_at_any_depth_and_from_any_file() {
    let place = Place::new();
    let columns =
        "id long, p struct<x int>, all list<struct<x int>>, by map<string, struct<x int>>";
    place.write("in/1.jsonl", r#"{"id": 1}"#).await;
    place.write("in/2.jsonl", r#"{"id": 2, "p": {"x": 1, "q": {"z": true}}, "all": [{"y": 0.5}], "by": {"k": {"w": "a"}}}"#).await;
    place.write("in/3.csv", "id,P,day\n3,\"{\"\"n\"\": 7}\",2026-03-14\n").await;
    let other = place.table("id long, late string").await;
    other.append([serde_json::json!({"id": 4, "late": "b"})]).await.unwrap();
    place.write("in/4.parquet", parquet(&batches(&other).await[0], 10)).await;

    let table = place.table(columns).await;
    assert_fails(
        place.append(&table, "in/2.jsonl", place.options()).await,
        &["2.jsonl", "`p.q`", "`add_columns`"],
    );
    place.append(&table, "in", ReadOptions { add_columns: true, ..place.options() }).await.unwrap();
    assert_eq!(
        table.schema().to_string(),
        "id long, p struct<x int, q struct<z boolean>, n long>, all list<struct<x int, y double>>, \
         by map<string, struct<x int, w string>>, day date, late string"
    );
    let expected = [
        "1,,,,,",
        r#"2,"{""x"":1,""q"":{""z"":true},""n"":null}","[{""x"":null,""y"":0.5}]","{""k"":{""x"":null,""w"":""a""}}",,"#,
        r#"3,"{""x"":null,""q"":null,""n"":7}",,,2026-03-14,"#,
        "4,,,,,b",
    ];
    assert_eq!(rows(&table).await, expected);
}

#[tokio::test]
async fn given_types_replace_inferred_ones() {
    let place = Place::new();
    place.write("a.csv", "zip,at,n\n501,1773480600,2\n").await;
    let with_types = |types: &str| ReadOptions {
        types: Some(types.into()),
        epoch: Some(Epoch::S),
        ..place.options()
    };
    let table = place.create("a.csv", with_types("ZIP string, at timestamptz")).await.unwrap();
    assert_eq!(table.schema().to_string(), "zip string, at timestamptz, n long");
    assert_eq!(
        (rows(&table).await, place.notes()),
        (vec!["501,2026-03-14T09:30:00+00:00,2".to_owned()], String::new())
    );
    assert_fails(place.create("a.csv", with_types("zap string")).await, &["`zap`", "lacks it"]);
}
