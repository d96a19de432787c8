use growler::{Alter, ErrorKind, Table};

use super::{COPY_ON_WRITE, WAYS, Way, create};
use crate::support::{Warehouse, assert_fails, batch, ids};

const FIRST_OF_MARCH: &str = "9, 2026-03-01T12:00:00";

/// Ids 1 and 2 on 1 March, 3 on 2 March and 4 in April, written by day before the spec changes.
async fn once_by_day(way: Way, spec: &str) -> (Warehouse, Table) {
    let (warehouse, table) = create(way, "id long, ts timestamp", "day(ts)").await;
    let rows =
        ["1, 2026-03-01T01:00:00", "2, 2026-03-01T12:30:00", "3, 2026-03-02", "4, 2026-04-01"];
    table.append(batch("id, ts", &rows)).await.unwrap();
    table.alter(Alter::new().partition_by(spec)).await.unwrap();
    (warehouse, table)
}

#[tokio::test]
async fn a_daily_overwrite_does_not_widen_with_the_spec() {
    for (way, spec) in
        WAYS.into_iter().zip(["", "month(ts)", "year(ts)", "bucket(1, id)", "month(ts)"])
    {
        for compacts in [false, true] {
            let (warehouse, table) = once_by_day(way, spec).await;
            if compacts {
                table.compact().await.unwrap();
            }
            let (day, files) = (batch("id, ts", &[FIRST_OF_MARCH]), warehouse.files().await);
            let words = ["`overwrite_by` with 'day(ts)'"];
            assert_fails(table.overwrite_partitions(&day).await, ErrorKind::InvalidInput, &words);
            assert_fails(
                table.overwrite_partitions(&day).dry_run().await,
                ErrorKind::InvalidInput,
                &words,
            );
            assert_eq!(warehouse.files().await, files);

            for replaced in [2, 1] {
                let commit = table.overwrite_by("day(ts)", &day).await.unwrap();
                assert_eq!(
                    (commit.deleted_rows(), ids(table.scan()).await),
                    (replaced, vec![3, 4, 9])
                );
            }
        }
    }
}

#[tokio::test]
async fn a_dynamic_overwrite_goes_on_where_no_earlier_spec_would_keep_more() {
    let (_, finer) = once_by_day(COPY_ON_WRITE, "hour(ts)").await;
    finer.overwrite_partitions(batch("id, ts", &[FIRST_OF_MARCH])).await.unwrap();
    assert_eq!(ids(finer.scan()).await, [1, 3, 4, 9]);

    let (_, coarser) = once_by_day(COPY_ON_WRITE, "month(ts)").await;
    let every_day = batch("id, ts", &[FIRST_OF_MARCH, "8, 2026-03-02"]);
    coarser.overwrite_partitions(every_day).await.unwrap();
    assert_eq!(ids(coarser.scan()).await, [4, 8, 9]);
    coarser.overwrite_by("month(ts)", batch("id, ts", &[FIRST_OF_MARCH])).await.unwrap();
    assert_eq!(ids(coarser.scan()).await, [4, 9]);
}

#[tokio::test]
async fn an_overwrite_refuses_new_rows_outside_its_filter() {
    let (warehouse, table) = once_by_day(COPY_ON_WRITE, "day(ts)").await;
    let files = warehouse.files().await;
    for (stray, value) in [("8, 2026-03-02", "ts = 2026-03-02T00:00:00"), ("8, null", "ts = null")]
    {
        let input =
            [batch("id, ts", &[FIRST_OF_MARCH]), batch("id, ts", &[FIRST_OF_MARCH, stray, stray])];
        let refused = table.overwrite("date(ts) = '2026-03-01'", input).await;
        assert_eq!(assert_fails(refused, ErrorKind::InvalidInput, &[value]).row(), Some(3));
    }
    assert_eq!(warehouse.files().await, files);
}

#[tokio::test]
async fn files_that_are_already_written_are_held_to_the_same_rules() {
    let (_, table) = once_by_day(COPY_ON_WRITE, "month(ts)").await;
    let mut writer = table.writer();
    writer.write(batch("id, ts", &[FIRST_OF_MARCH])).await.unwrap();
    let written = [writer.finish().await.unwrap()];

    let mut transaction = table.transaction();
    let refused = transaction.overwrite_with_files("id < 3", written.clone()).await;
    assert_fails(refused, ErrorKind::InvalidInput, &["id = 9"]);
    let refused = transaction.overwrite_partitions_with_files(written.clone()).await;
    assert_fails(refused, ErrorKind::InvalidInput, &["day(ts)"]);
    transaction.overwrite_by_with_files("day(ts)", written).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(ids(table.scan()).await, [3, 4, 9]);
}

#[tokio::test]
async fn a_dynamic_overwrite_needs_the_columns_of_its_grain() {
    let (_, table) = once_by_day(COPY_ON_WRITE, "day(ts)").await;
    table.append(batch("id, ts", &["5, null"])).await.unwrap();
    let lacking = table.overwrite_partitions(batch("id", &["9"])).await;
    assert_fails(lacking, ErrorKind::InvalidInput, &["`ts`", "lacks"]);
    table.overwrite_partitions(batch("id, ts", &["9, null"])).await.unwrap();
    assert_eq!(ids(table.scan()).await, [1, 2, 3, 4, 9]);
}
