use std::time::Duration;

use growler::{Changes, ErrorKind, Result, TryStreamExt, WriteOptions};
use serde_json::json;

use super::{COPY_ON_WRITE, POSITION_DELETES, VECTORS, WAYS, create, head};
use crate::support::{Verb, assert_fails, batch, lines};

/// The changes in their order, without their snapshot ids.
async fn read(changes: Changes) -> Result<Vec<String>> {
    let batches: Vec<_> = changes.read().try_collect().await?;
    Ok(lines(&batches).iter().map(|line| line.rsplit_once(", ").unwrap().0.to_owned()).collect())
}

#[tokio::test]
async fn row_ids_pair_an_update_even_if_it_changes_the_key() {
    for way in WAYS {
        let (_, table) = create(way, "id long, tags map<string, int>", "").await;
        table.append([1, 2].map(|id| json!({"id": id, "tags": {"a": id}}))).await.unwrap();
        let since = head(&table);
        table.update("id = 2", ["id = 3"]).await.unwrap();
        table.compact().all().await.unwrap();
        table.delete("id = 1").await.unwrap();
        let changes = table.scan().select(["id"]).changes(since);
        let expected = match table.metadata().next_row_id() {
            Some(_) => ["2, UPDATE_BEFORE, 0", "3, UPDATE_AFTER, 0", "1, DELETE, 1"],
            None => ["2, DELETE, 0", "3, INSERT, 0", "1, DELETE, 1"],
        };
        assert_eq!(read(changes.clone()).await.unwrap(), expected);
        // Without the old row, a follower could not tell which key went.
        let unpaired = ["2, DELETE, 0", "3, INSERT, 0", "1, DELETE, 1"];
        assert_eq!(read(changes.without_update_before()).await.unwrap(), unpaired);
        assert_eq!(
            read(table.scan().select(["id"]).changes(None)).await.unwrap(),
            ["3, INSERT, 0"]
        );
    }
}

#[tokio::test]
async fn a_start_that_was_rolled_back_or_has_expired_is_an_error() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    let mut ids = Vec::new();
    for id in ["1", "2", "3"] {
        table.append(batch("id", &[id])).await.unwrap();
        ids.push(head(&table));
    }
    table.rollback_to(ids[1]).await.unwrap();
    assert_fails(
        read(table.scan().changes(ids[2])).await,
        ErrorKind::InvalidInput,
        &["rolled back"],
    );
    table.expire().older_than(Duration::ZERO).await.unwrap();
    assert_fails(read(table.scan().changes(ids[0])).await, ErrorKind::NotFound, &["expired"]);
    assert!(read(table.scan().changes(ids[1])).await.unwrap().is_empty());
}

#[tokio::test]
async fn one_commits_changes_take_the_same_requests_on_a_table_ten_times_as_large() {
    for way in [COPY_ON_WRITE, POSITION_DELETES, VECTORS] {
        let mut requests = Vec::new();
        for shops in [3, 30] {
            let (warehouse, table) = create(way, "id long, shop string", "shop").await;
            for shop in 0..shops {
                table
                    .append((0..3).map(|id| json!({"id": id, "shop": format!("s{shop}")})))
                    .await
                    .unwrap();
                table.delete(format!("shop = 's{shop}' AND id = 0")).await.unwrap();
            }
            let since = head(&table);
            table.update("shop = 's1' AND id = 1", ["id = 9"]).await.unwrap();
            warehouse.store.take_requests();
            assert_eq!(read(table.scan().changes(since)).await.unwrap().len(), 2);
            requests.push(
                warehouse
                    .store
                    .take_requests()
                    .iter()
                    .filter(|(verb, _)| *verb == Verb::Get)
                    .count(),
            );
        }
        assert_eq!(requests[0], requests[1]);
    }
}

#[tokio::test]
async fn rows_beyond_the_memory_budget_are_compared_on_disk() {
    let (_, table) = create(COPY_ON_WRITE, "id long, n long", "").await;
    table.append((0..30_000).map(|id| json!({"id": id, "n": 0}))).await.unwrap();
    let since = head(&table);
    table.update("id % 2 = 0", ["n = 1"]).await.unwrap();
    let changes =
        table.scan().changes(since).on(["id"]).options(WriteOptions::new().memory(1 << 20));
    let sides = ["0, UPDATE_BEFORE", "1, UPDATE_AFTER"].into_iter();
    let expected =
        sides.flat_map(|side| (0..30_000).step_by(2).map(move |id| format!("{id}, {side}, 0")));
    assert!(read(changes).await.unwrap().into_iter().eq(expected));
}
