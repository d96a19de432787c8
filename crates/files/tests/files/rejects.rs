//! Setting bad rows aside.

use growler::TryStreamExt;
use growler::object_store::ObjectStoreExt;
use growler_files::ReadOptions;
use serde_json::{Value as Json, json};

use crate::support::{Place, assert_fails, batches, parquet, rows};

const COLUMNS: &str = "id int not null, tags list<struct<n int>>, note string";

fn rejecting(place: &Place, file: &str) -> ReadOptions {
    ReadOptions { rejects: Some(place.path(file)), ..place.options() }
}

/// The line, column, value and text of each bad row.
fn saved(text: &str) -> Vec<Json> {
    let rows = text.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
    rows.map(|it| json!([it["line"], it["column"], it["value"], it["row"]])).collect()
}

#[tokio::test]
async fn each_bad_row_is_saved_as_the_file_has_it_and_the_others_commit() {
    let place = Place::new();
    let csv = [
        "id,tags,note",
        "1,\"[{\"\"n\"\":1}]\",a",
        "2,\"[{\"\"n\"\":2},{\"\"n\"\":0.5}]\",\"two\nlines\"",
        "x,,b",
        ",,c",
        "3,,d,extra",
        "4,,\"e\" f",
        "5,\"[{\"\"n\"\":5}]\",g",
    ];
    place.write("in/a.csv", csv.join("\r\n")).await;
    let json = [
        r#"{"id": 6}"#,
        r#"{"id": 7, "stray": "#,
        "junk",
        r#"{"note": "h"}"#,
        r#"{"id": 8, "tags": []}"#,
    ];
    place.write("in/b.jsonl", json.join("\n")).await;
    let wide = place.table("id long").await;
    wide.append([9, 1_i64 << 40, 10].map(|id| json!({"id": id}))).await.unwrap();
    place.write("in/c.parquet", parquet(&batches(&wide).await[0], 2)).await;

    let table = place.table(COLUMNS).await;
    assert_fails(place.append(&table, "in", place.options()).await, &["a.csv", "line 3", "`0.5`"]);
    let loaded = place.append(&table, "in", rejecting(&place, "bad.jsonl")).await.unwrap();
    assert_eq!((loaded.commit.added_rows(), loaded.rejected_rows), (6, 9));
    assert_eq!(
        rows(&table).await,
        [r#"1,"[{""n"":1}]",a"#, "10,,", r#"5,"[{""n"":5}]",g"#, "6,,", "8,[],", "9,,"]
    );
    let expected = [
        json!([3, "tags.element.n", "0.5", csv[2]]),
        json!([5, "id", "x", csv[3]]),
        json!([6, "id", "null", csv[4]]),
        json!([7, null, null, csv[5]]),
        json!([8, null, null, csv[6]]),
        json!([2, null, null, json[1]]),
        json!([3, null, null, json[2]]),
        json!([4, "id", "null", json[3]]),
        json!([2, "id", "1099511627776", r#"{"id":1099511627776}"#]),
    ];
    assert_eq!(saved(&place.read("bad.jsonl")), expected);
}

#[tokio::test]
async fn too_many_bad_rows_and_faults_of_a_whole_file_refuse_the_load() {
    let place = Place::new();
    let table = place.table("id int, day date").await;
    place.write("a.csv", "id,day\nx,\n1,\ny,\n").await;
    let at_most = |most| ReadOptions { max_rejects: Some(most), ..rejecting(&place, "bad.csv") };
    assert_fails(
        place.append(&table, "a.csv", at_most(1)).await,
        &["a.csv", "line 4", "1 bad row that `max_rejects`"],
    );
    for (name, text, cause) in [
        ("b.csv", "id,day\n1,03/04/2025\n", "ambiguous"),
        ("c.csv", "id,day\n1,\"\n2,\n", "never closed"),
        ("d.csv", "id,day\n1,\"\n2,\n3,\"x\"\n", "follows a closing"),
        ("e.jsonl", "{\"id\": 1, \"other\": 2}", "no such column"),
        ("f.json", "[\n{\"id\": 1}\n]", "one whole object"),
    ] {
        place.write(name, text).await;
        assert_fails(place.append(&table, name, at_most(9)).await, &[name, cause]);
    }
    assert!(!place.path("bad.csv").exists() && table.metadata().snapshots().is_empty());
    assert_eq!(place.append(&table, "a.csv", at_most(2)).await.unwrap().rejected_rows, 2);
}

#[tokio::test]
async fn the_file_keeps_earlier_loads_rows_and_gets_none_from_a_failed_one() {
    let place = Place::new();
    let table = place.table("id int, n int").await;
    for (name, bad) in [("a.csv", "=1+1"), ("b.csv", "x")] {
        place.write(name, format!("id,n\n1,1\n1,2\n{bad},3\n")).await;
        let input = place.input(name, rejecting(&place, "bad.csv")).await.unwrap();
        assert_fails(input.load().upsert(&table, ["id"], None).await, &["same key"]);
        input.load().dry_run(true).append(&table).await.unwrap();
        input.load().append(&table).await.unwrap();
    }
    let text = place.read("bad.csv").replace(place.path("").to_str().unwrap(), "");
    let expected = "\u{feff}file,line,column,value,reason,row\n\
        a.csv,4,id,'=1+1,`=1+1` is not a valid int,\"'=1+1,3\"\n\
        b.csv,4,id,x,`x` is not a valid int,\"x,3\"\n";
    assert_eq!(text, expected);
}

#[tokio::test]
async fn a_file_that_is_not_for_bad_rows_is_left_alone() {
    let place = Place::new();
    let table = place.table("id int").await;
    place.write("in/a.csv", "id\n1\nx\n").await;
    place.write("mine.csv", "id\n2\n").await;
    for (file, cause) in [
        ("mine.csv", "not a file of bad rows"),
        ("in/bad.csv", "among the input"),
        ("bad.parquet", ".jsonl"),
        ("no/bad.csv", "folder"),
    ] {
        assert_fails(place.append(&table, "in", rejecting(&place, file)).await, &[file, cause]);
    }
    assert_eq!(place.read("mine.csv"), "id\n2\n");
}

#[tokio::test]
async fn in_a_store_each_load_gets_a_file_of_its_own() {
    let place = Place::new();
    let table = place.table("id int").await;
    place.write("a.csv", "id\n1\nx\n").await;
    for _ in 0..2 {
        place.append(&table, "a.csv", rejecting(&place, "mem://b/bad.jsonl")).await.unwrap();
    }
    let files: Vec<_> = place.store.list(None).try_collect().await.unwrap();
    assert_eq!(files.len(), 2);
    let bytes = place.store.get(&files[0].location).await.unwrap().bytes().await.unwrap();
    assert_eq!(saved(std::str::from_utf8(&bytes).unwrap()), [json!([3, "id", "x", "x"])]);
}

#[tokio::test]
async fn an_overwrite_whose_rows_are_all_bad_removes_nothing() {
    let place = Place::new();
    let table = place.table("id int").await;
    table.append([json!({"id": 1})]).await.unwrap();
    place.write("a.csv", "id\nx\n").await;
    let input = place.input("a.csv", rejecting(&place, "bad.csv")).await.unwrap();
    assert_fails(input.load().overwrite(&table, "true").await, &["every row is bad"]);
    assert_eq!(rows(&table).await, ["1"]);
}

#[tokio::test]
async fn a_json_key_may_vary_in_case_or_come_from_the_folder_but_an_upserts_key_must_be_there() {
    let place = Place::new();
    let table = place.table("id int, shop int").await;
    let lines =
        [r#"{"shop": 7}"#, r#"{"id": 1}"#, r#"{"ID": 2, "shop": 7}"#, r#"{"id": 3, "Id": 4}"#];
    place.write("in/shop=7/a.jsonl", lines.join("\n")).await;
    for missing in [None, Some(growler::Missing::Null)] {
        let input = place.input("in", rejecting(&place, "bad.jsonl")).await.unwrap();
        assert_eq!(input.load().upsert(&table, ["id"], missing).await.unwrap().rejected_rows, 2);
        assert_eq!(rows(&table).await, ["1,7", "2,7"]);
    }
    assert_eq!(saved(&place.read("bad.jsonl"))[0], json!([1, "id", null, lines[0]]));
}
