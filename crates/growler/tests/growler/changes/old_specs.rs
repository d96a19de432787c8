//! Changing the columns that earlier partition specs name.

use std::time::Duration;

use growler::{Alter, ErrorKind};

use super::{COPY_ON_WRITE, create, head};
use crate::support::{assert_fails, batch, rows};

#[tokio::test]
async fn a_former_partition_source_can_be_dropped_once_no_live_file_has_its_spec() {
    let (_, table) = create(COPY_ON_WRITE, "id long, shop string", "shop").await;
    table.append(batch("id, shop", &["1, a", "2, b"])).await.unwrap();
    let first = head(&table);
    let mut late = table.transaction();
    late.append(batch("id, shop", &["3, c"])).await.unwrap();
    let drop = || table.alter(Alter::new().drop_column("shop"));
    assert_fails(drop().await, ErrorKind::InvalidInput, &["change the partitioning first"]);
    table.alter(Alter::new().partition_by("")).await.unwrap();
    table.create_tag("old", None).await.unwrap();
    table.compact().await.unwrap();
    assert_fails(drop().await, ErrorKind::InvalidInput, &["branch or tag", "Table::compact"]);
    table.drop_ref("old").await.unwrap();
    drop().await.unwrap();

    assert_fails(late.commit().await, ErrorKind::Conflict, &["dropped a column"]);
    table.append(batch("id", &["4"])).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1", "2", "4"]);
    assert_eq!(rows(table.scan().snapshot(first).filter("shop = 'b'")).await, ["2, b"]);
}

#[tokio::test]
async fn a_renamed_sources_old_name_is_free_once_its_spec_is_unused() {
    let (_, table) = create(COPY_ON_WRITE, "id long, shop string", "shop").await;
    table.append(batch("id, shop", &["1, a"])).await.unwrap();
    table.alter(Alter::new().rename_column("shop", "store")).await.unwrap();
    let reuse = || table.alter(Alter::new().add_column("shop int"));
    assert_fails(reuse().await, ErrorKind::InvalidInput, &["Spark", "'store as partition_1000'"]);
    table.alter(Alter::new().partition_by("store as partition_1000")).await.unwrap();
    assert_fails(reuse().await, ErrorKind::InvalidInput, &["an earlier", "Table::expire"]);

    table.compact().await.unwrap();
    table.append(batch("id, store", &["2, b"])).await.unwrap();
    table.expire().older_than(Duration::ZERO).await.unwrap();
    reuse().await.unwrap();
    assert_eq!(table.metadata().specs().len(), 1);
    assert_eq!(rows(table.scan()).await, ["1, a, null", "2, b, null"]);
}
