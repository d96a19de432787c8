use growler::{Alter, ChangeFeed, ErrorKind, Missing, Table, WriteOptions};
use serde_json::{Value as Json, json};

use super::{COPY_ON_WRITE, VECTORS, create};
use crate::support::{assert_fails, batch, rows};

fn feed() -> ChangeFeed {
    ChangeFeed::new().on(["id"]).latest_by("lsn").delete_when("op = 'd'")
}

async fn keep(table: &Table, feed: ChangeFeed, rows: &[Json]) -> growler::Result<growler::Commit> {
    table.apply_feed(feed, rows).options(WriteOptions::new().missing(Missing::Keep)).await
}

#[tokio::test]
async fn a_tombstone_outranks_an_older_update_in_a_later_batch() {
    let columns = "id long, lsn long, shop string not null, note string, gone boolean";
    let (_, table) = create(VECTORS, columns, "shop").await;
    let apply = async |row: Json| keep(&table, feed().tombstone("gone"), &[row]).await.unwrap();
    apply(json!({"op": "c", "id": 1, "lsn": 1, "shop": "a", "note": "private"})).await;
    apply(json!({"op": "d", "id": 1, "lsn": 5})).await;
    let late = apply(json!({"op": "u", "id": 1, "lsn": 3, "note": "late"})).await;
    assert_eq!((late.skipped_rows(), late.snapshot().is_none()), (1, true));
    assert_eq!(rows(table.scan()).await, ["1, 5, a, null, true"]);
    apply(json!({"op": "c", "id": 1, "lsn": 6, "shop": "b"})).await;
    assert_eq!(rows(table.scan()).await, ["1, 6, b, null, false"]);
}

#[tokio::test]
async fn each_partial_row_changes_only_its_own_fields_of_a_struct() {
    let (_, table) =
        create(COPY_ON_WRITE, "id long, lsn long, at struct<x int, y int, z int>", "").await;
    table
        .append([1, 2].map(|id| json!({"id": id, "lsn": 1, "at": {"x": 1, "y": 1, "z": 1}})))
        .await
        .unwrap();
    let events = [
        json!({"id": 1, "lsn": 4}),
        json!({"id": 1, "lsn": 3, "at": {"y": 3}}),
        json!({"id": 1, "lsn": 2, "at": {"x": 2, "y": 2}}),
        json!({"id": 1, "lsn": 0, "at": {"z": 0}}),
        json!({"id": 2, "lsn": 3, "at": {"y": 3}}),
        json!({"id": 2, "lsn": 2, "at": null}),
    ];
    keep(&table, feed().ignore_columns(["op"]), &events).await.unwrap();
    let scan = table.scan().select(["id", "lsn", "at.x", "at.y", "at.z"]);
    assert_eq!(rows(scan).await, ["1, 4, 2, 3, 1", "2, 3, null, 3, null"]);
}

#[tokio::test]
async fn a_feed_whose_meaning_is_in_doubt_is_refused() {
    let (_, table) = create(COPY_ON_WRITE, "id long, lsn string, n long", "").await;
    let event = |op: &str, lsn: Json, n: i32| json!({"op": op, "id": 1, "lsn": lsn, "n": n});
    for (events, words) in [
        ([event("u", json!("5"), 1), event("u", json!("5"), 2)], ["rows 1 and 2", "they differ"]),
        ([event("u", json!("5"), 1), event("d", json!("5"), 1)], ["rows 1 and 2", "they differ"]),
        ([event("u", json!("5"), 1), event("u", json!(null), 1)], ["row 2", "orders the rows"]),
        ([event("u", json!("9"), 1), event("u", json!("10"), 1)], ["`lsn`", "differ in length"]),
    ] {
        assert_fails(keep(&table, feed(), &events).await, ErrorKind::InvalidInput, &words);
    }
    let row = [json!({"id": 1, "lsn": "1", "n": 1})];
    assert_fails(keep(&table, feed(), &row).await, ErrorKind::InvalidInput, &["`op`", "neither"]);
    assert_fails(
        keep(&table, feed().latest_by("seq"), &row).await,
        ErrorKind::InvalidInput,
        &["seq", "must store"],
    );
    assert_fails(
        keep(&table, ChangeFeed::new(), &row).await,
        ErrorKind::InvalidInput,
        &["identifier fields"],
    );
}

#[tokio::test]
async fn identifier_fields_are_the_default_key_and_may_have_no_null() {
    let (_, table) = create(COPY_ON_WRITE, "id long, name string", "").await;
    table.append(batch("id, name", &["1, null"])).await.unwrap();
    let identify = |name| table.alter(Alter::new().identifier_fields([name]));
    assert_fails(identify("name").await, ErrorKind::InvalidInput, &["`name`", "null"]);

    let mut late = table.transaction();
    late.append(batch("id, name", &["null, late"])).await.unwrap();
    identify("id").await.unwrap();
    assert_fails(late.commit().await, ErrorKind::Conflict, &["identifier field"]);
    assert!(table.schema().fields()[0].required);
    table.apply_feed(ChangeFeed::new(), batch("id, name", &["1, a"])).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, a"]);
}

#[tokio::test]
async fn a_feed_far_beyond_the_memory_budget_gives_the_same_rows_in_the_inputs_order() {
    let (_, table) = create(VECTORS, "id long, lsn long, n long", "").await;
    table.append((0..20_000).map(|id| json!({"id": id, "lsn": 1, "n": id}))).await.unwrap();
    let events = (0..3).flat_map(|lsn| {
        (5_000..25_000).map(
            move |id| json!({"id": id, "lsn": lsn, "op": if id % 4 == lsn { "d" } else { "u" }}),
        )
    });
    let options = WriteOptions::new().missing(Missing::Keep).memory(1 << 20);
    let commit = table.apply_feed(feed(), events).options(options).await.unwrap();
    assert_eq!((commit.updated_rows(), commit.skipped_rows()), (11_250, 30_000));
    let new: Vec<Json> =
        growler::TryStreamExt::try_collect(table.scan().filter("lsn = 2").rows()).await.unwrap();
    let expected = (5_000..25_000).filter(|id| id % 4 != 2);
    let expected = expected.map(|id| json!({"id": id, "lsn": 2, "n": (id < 20_000).then_some(id)}));
    assert!(new.into_iter().eq(expected));
    assert_eq!(table.scan().count().await.unwrap(), 20_000);
}
