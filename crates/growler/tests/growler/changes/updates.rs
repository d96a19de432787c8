use growler::{Assignment, ErrorKind, Table};
use serde_json::json;

use super::{COPY_ON_WRITE, WAYS, create};
use crate::support::{Verb, assert_fails, batch, rows};

#[tokio::test]
async fn an_update_moves_a_row_keeps_its_id_and_reads_only_files_that_can_match() {
    for way in WAYS {
        let (warehouse, table) = create(way, "id long, shop string, total long", "shop").await;
        table
            .append(batch("id, shop, total", &["1, a, 10", "2, a, 20", "3, far, 30"]))
            .await
            .unwrap();
        let row_ids = rows(table.scan().select(["id", "_row_id"])).await;
        warehouse.store.take_requests();
        let commit = table
            .update("id = 2", ["shop = upper(shop) || '!'", "total = id, id = total / 10"])
            .await
            .unwrap();
        let requests = warehouse.store.take_requests();
        let reads =
            |shop| requests.iter().any(|(verb, path)| *verb == Verb::Get && path.contains(shop));
        assert_eq!((commit.updated_rows(), reads("shop=a"), reads("shop=far")), (1, true, false));
        assert_eq!(rows(table.scan()).await, ["1, a, 10", "2, A!, 2", "3, far, 30"]);
        assert_eq!(rows(table.scan().filter("shop = 'A!'")).await, ["2, A!, 2"]);
        assert_eq!(rows(table.scan().select(["id", "_row_id"])).await, row_ids);
        if table.metadata().next_row_id().is_some() {
            let numbers = table.scan().select(["id", "_last_updated_sequence_number"]);
            assert_eq!(rows(numbers).await, ["1, 1", "2, 2", "3, 1"]);
        }
    }
}

async fn one_row() -> Table {
    let columns = "n int not null, price decimal(5,2), x float, s string, day date, at timestamptz, \
        flag boolean, key uuid, home struct<city string, zip string>";
    let (_, table) = create(COPY_ON_WRITE, columns, "").await;
    let row = json!({"n": 7, "price": "19.99", "x": 0.5, "s": "abc", "at": "2026-03-14T09:30:00Z"});
    table.append([row]).await.unwrap();
    table
}

#[tokio::test]
async fn a_value_is_converted_to_its_column_without_loss() {
    for (column, value, expected) in [
        ("price", "round(price * 1.25, 2)", "24.99"),
        ("price", "round(-price / 3, 2)", "-6.66"),
        ("price", "n / 2", "3.50"),
        ("n", "round(price)", "20"),
        ("x", "x * 0.2", "0.1"),
        ("x", "1e30", "1e30"),
        ("s", "NULL", "null"),
        ("s", "'it''s'", "it's"),
        ("day", "date(at) + 1", "2026-03-15"),
        ("day", "coalesce(day, '2000-01-01')", "2000-01-01"),
        ("at", "at + INTERVAL '1 hour'", "2026-03-14T10:30:00"),
        ("flag", "n > 5 AND s LIKE 'a%'", "true"),
        ("flag", "NOT flag", "null"),
        ("home.zip", "s", "abc"),
    ] {
        let table = one_row().await;
        table.update(true, [format!("{column} = {value}")]).await.unwrap();
        assert_eq!(rows(table.scan().select([column])).await, [expected], "{value}");
    }
    let table = one_row().await;
    let key = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    table
        .update(true, [Assignment::value("s", "n, x = 1"), Assignment::value("key", key)])
        .await
        .unwrap();
    assert_eq!(
        table.scan().filter(format!("s = 'n, x = 1' AND key = '{key}'")).count().await.unwrap(),
        1
    );
}

#[tokio::test]
async fn an_update_that_would_lose_or_invent_a_value_is_refused() {
    let table = one_row().await;
    for (assignment, words) in [
        ("price = price * 1.25", ["`price`", "round(…, 2)"]),
        ("price = price * 100", ["`price`", "outside the range"]),
        ("n = n * 1000000000", ["`n`", "outside the range"]),
        ("n = NULL", ["`n`", "requires a value"]),
        ("x = x / (n - 7)", ["`x`", "divides by zero"]),
        ("x = CAST(s AS DOUBLE)", ["`x`", "not a number"]),
        ("day = at", ["`day`", "date(…)"]),
        ("s = n", ["`s`", "a string"]),
        ("s = paid", ["'paid'", "single quotes"]),
        ("home = 'x'", ["`home`", "only to NULL"]),
        ("home = NULL, home.zip = 'x'", ["`home.zip`", "twice"]),
        ("pirce = 1", ["pirce", "price"]),
        ("n = 1 WHERE n = 2", ["WHERE", "the end"]),
    ] {
        assert_fails(table.update(true, [assignment]).await, ErrorKind::InvalidInput, &words);
    }
    assert_eq!(table.metadata().snapshots().len(), 1);
}
