use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray, StructArray};
use growler::{Alter, ErrorKind, Missing, WriteOptions};
use serde_json::json;

use super::{COPY_ON_WRITE, VECTORS, WAYS, create};
use crate::support::{assert_fails, batch, columns, rows};

fn missing(missing: Missing) -> WriteOptions {
    WriteOptions::new().missing(missing)
}

#[tokio::test]
async fn an_upsert_must_be_told_what_becomes_of_a_column_that_it_lacks() {
    for way in WAYS {
        let (_, table) = create(way, "id long, price long, note string", "").await;
        table
            .append(batch("id, price, note", &["1, 10, a", "2, 20, b", "3, 30, null"]))
            .await
            .unwrap();
        let prices = |rows: &[&str]| table.upsert(["id"], batch("id, price", rows));

        let words = ["`note`", "WriteOptions::missing"];
        assert_fails(prices(&["4, 40", "1, 11"]).await, ErrorKind::InvalidInput, &words);
        // These lose nothing: one is new, and the other has no note.
        prices(&["4, 40", "3, 31"]).await.unwrap();
        prices(&["5, 50", "1, 11"]).options(missing(Missing::Keep)).await.unwrap();
        prices(&["2, 21"]).options(missing(Missing::Null)).await.unwrap();
        let expected = ["1, 11, a", "2, 21, null", "3, 31, null", "4, 40, null", "5, 50, null"];
        assert_eq!(rows(table.scan()).await, expected);
    }
}

#[tokio::test]
async fn each_batch_keeps_only_what_it_lacks_itself() {
    let (_, table) = create(VECTORS, "id long, part string not null, note string", "part").await;
    table.alter(Alter::new().add_column("rank int default 7")).await.unwrap();
    table.append(batch("id, part, note, rank", &["1, x, a, 1", "2, y, b, null"])).await.unwrap();
    let row_ids = rows(table.scan().select(["id", "_row_id"])).await;

    let input = [batch("id, note", &["1, null"]), batch("id, part", &["2, z", "3, z"])];
    table.upsert(["id"], input).options(missing(Missing::Keep)).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, x, null, 1", "2, z, b, null", "3, z, null, 7"]);
    assert_eq!(rows(table.scan().filter("id < 3").select(["id", "_row_id"])).await, row_ids);

    let null_becomes_default = table.upsert(["id"], batch("id, part, note", &["2, z, b"])).await;
    assert_fails(
        null_becomes_default,
        ErrorKind::InvalidInput,
        &["`rank`", "WriteOptions::missing"],
    );
    let new_row = table.upsert(["id"], batch("id", &["1", "4"])).options(missing(Missing::Keep));
    assert_eq!(assert_fails(new_row.await, ErrorKind::InvalidInput, &["`part`"]).row(), Some(2));
}

#[tokio::test]
async fn a_struct_keeps_the_fields_that_the_input_lacks() {
    let schema = "id long, at struct<city string, zip string not null>, tags list<string>";
    let (_, table) = create(COPY_ON_WRITE, schema, "").await;
    let stored = json!({"id": 1, "at": {"city": "Oslo", "zip": "0150"}, "tags": ["a"]});
    table.append_rows([stored]).await.unwrap();
    let city: ArrayRef = Arc::new(StringArray::from(vec!["Bergen"]));
    let at = StructArray::try_from(vec![("city", city)]).unwrap();
    let input = columns([("id", &Int64Array::from(vec![1])), ("at", &at)]);

    assert_fails(
        table.upsert(["id"], &input).await,
        ErrorKind::InvalidInput,
        &["WriteOptions::missing"],
    );
    table.upsert(["id"], input).options(missing(Missing::Keep)).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, {Bergen, 0150}, [a]"]);
}

#[tokio::test]
async fn stored_twins_that_differ_cannot_be_kept() {
    let (_, table) = create(COPY_ON_WRITE, "id long, note string", "").await;
    table.append(batch("id, note", &["1, a", "1, a", "2, b", "2, c"])).await.unwrap();
    let keep = |id| table.upsert(["id"], batch("id", &[id])).options(missing(Missing::Keep));
    assert_fails(keep("2").await, ErrorKind::InvalidInput, &["`note`", "several rows"]);
    keep("1").await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, a", "2, b", "2, c"]);
}

#[tokio::test]
async fn values_are_kept_past_the_memory_budget() {
    let (_, table) = create(COPY_ON_WRITE, "id long, n long, note string", "bucket(3, id)").await;
    let line = |id: usize, n: usize| format!("{id}, {n}, {id:0100}");
    table
        .append(batch("id, n, note", &Vec::from_iter((0..6000).map(|id| line(id, 0)))))
        .await
        .unwrap();
    let mut changes = Vec::from_iter((0..6000).step_by(2).map(|id| format!("{id}, 1")));
    fastrand::Rng::with_seed(1).shuffle(&mut changes);
    let input = Vec::from_iter(changes.chunks(700).map(|rows| batch("id, n", rows)));

    table.upsert(["id"], input).options(missing(Missing::Keep).memory(1 << 19)).await.unwrap();
    let mut expected = Vec::from_iter((0..6000).map(|id| line(id, 1 - id % 2)));
    expected.sort();
    assert_eq!(rows(table.scan()).await, expected);
}
