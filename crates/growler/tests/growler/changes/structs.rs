//! Structs go wherever batches go.

use std::rc::Rc;

use growler::{ErrorKind, Missing, WriteOptions};
use serde::Serialize;
use serde_json::json;

use super::{COPY_ON_WRITE, create};
use crate::support::{assert_fails, ids, rows};

#[derive(Serialize)]
struct Stock<'a> {
    id: i64,
    name: &'a str,
}

fn stock(id: i64, name: &str) -> Stock<'_> {
    Stock { id, name }
}

#[tokio::test]
async fn every_change_takes_structs_with_a_branch_options_and_a_checkpoint() {
    let (_, table) = create(COPY_ON_WRITE, "id long, name string", "truncate(10, id)").await;
    let first = vec![stock(1, "a"), stock(2, "b"), stock(11, "c"), stock(21, "d")];
    table.append(&first).checkpoint("feed", None, 1).await.unwrap();
    table.create_branch("work", None).await.unwrap();

    table.upsert(["id"], [stock(2, "B")]).branch("work").await.unwrap();
    table.overwrite("id = 11", [stock(11, "C")]).branch("work").await.unwrap();
    let mut transaction = table.transaction().branch("work");
    transaction.overwrite_partitions([stock(22, "D")]).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(rows(table.scan().reference("work")).await, ["1, a", "11, C", "2, B", "22, D"]);
    assert_eq!(ids(table.scan()).await, [1, 2, 11, 21]);
    assert_eq!(table.checkpoint("feed").unwrap().unwrap(), "1");

    let widening = WriteOptions::new().add_columns(true);
    table.append([json!({"id": 3, "size": 9})]).options(widening).await.unwrap();
    assert_eq!(rows(table.scan().filter("size = 9")).await, ["3, null, 9"]);
}

#[tokio::test]
async fn an_upsert_tells_for_each_row_which_fields_it_lacks() {
    let (_, table) = create(COPY_ON_WRITE, "id long, a long, s struct<x: long, y: long>", "").await;
    let full = |id: i64| json!({"id": id, "a": 1, "s": {"x": 1, "y": 1}});
    table.append((1..=3).map(full)).await.unwrap();
    let patches = [
        json!({"id": 1, "a": null, "s": {"x": 2, "y": 2}}),
        json!({"id": 2, "a": 2, "s": {"x": 2}}),
        json!({"id": 3, "s": {"x": 2, "y": null}}),
    ];
    assert_fails(table.upsert(["id"], &patches).await, ErrorKind::InvalidInput, &["lacks"]);
    let keeping = WriteOptions::new().missing(Missing::Keep);
    table.upsert(["id"], &patches).options(keeping).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, null, {2, 2}", "2, 2, {2, 1}", "3, 1, {2, null}"]);
}

#[tokio::test]
async fn a_bad_row_is_numbered_through_the_whole_input() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    let row = |n: i64| if n == 5000 { json!({"id": "x"}) } else { json!({"id": n}) };
    let errors = [
        table.append((1..6000).map(row)).await.unwrap_err(),
        table.append_rows((1..6000).map(row)).await.unwrap_err(),
        table.upsert(["id"], (1..6000).map(row)).await.unwrap_err(),
    ];
    for error in errors {
        assert_eq!(
            (error.row(), error.column(), error.value()),
            (Some(5000), Some("id"), Some("x"))
        );
    }
    assert!(table.metadata().snapshots().is_empty());
}

#[tokio::test]
async fn borrowed_iterators_work_in_a_spawned_task_and_local_ones_outside() {
    let (_, table) = create(COPY_ON_WRITE, "id long, name string", "").await;
    let shared = table.clone();
    let task = tokio::spawn(async move {
        let names = ["a".to_owned(), "bb".to_owned()];
        shared.append_rows(names.iter().map(|name| stock(name.len() as i64, name))).await?;
        shared.upsert(["id"], names.iter().map(|name| stock(name.len() as i64 + 1, name))).await?;
        let mut transaction = shared.transaction();
        transaction.append(names.iter().take(1).map(|name| stock(4, name))).await?;
        transaction.commit().await
    });
    task.await.unwrap().unwrap();
    let local = Rc::new(5);
    table.append_rows([()].iter().map(|()| stock(*local, "c"))).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, a", "2, a", "3, bb", "4, a", "5, c"]);
}
