use growler::{Alter, Content, ErrorKind, Value, WriteOptions};
use growler_format::manifest::Status;
use growler_format::puffin::{Footer, read_deletion_vector};
use parquet::file::properties::WriterProperties;

use super::{COPY_ON_WRITE, POSITION_DELETES, VECTORS, WAYS, create, head, live_deletes, summary};
use crate::support::{Verb, assert_fails, batch, ids, manifests, numbered, rows};

#[tokio::test]
async fn a_delete_spares_the_rows_of_which_its_filter_is_unknown() {
    for way in WAYS {
        for (given, filter, left) in [
            (&["1", "2", "null"][..], "x = 2", ["1", "null"]),
            (&["null", "5"], "x != 5", ["5", "null"]),
            (&["null", "5"], "x NOT IN (5, 6)", ["5", "null"]),
        ] {
            let (_, table) = create(way, "x int", "").await;
            table.append(batch("x", given)).await.unwrap();
            let commit = table.delete(filter).await.unwrap();
            assert_eq!(rows(table.scan()).await, left, "{way:?} {filter}");
            assert_eq!(commit.deleted_rows() as usize, given.len() - left.len());
            assert_eq!(commit.snapshot().is_some(), given.len() > left.len());
        }
    }
}

#[tokio::test]
async fn a_wholly_matched_file_is_dropped_unread() {
    for way in WAYS {
        let (warehouse, table) = create(way, "id long, ts timestamp", "day(ts)").await;
        table
            .append(batch(
                "id, ts",
                &["1, 2026-03-01T10:00", "2, 2026-03-02T10:00", "7, 2026-03-03T10:00"],
            ))
            .await
            .unwrap();
        warehouse.store.take_requests();
        let commit = table.delete("ts < '2026-03-02' OR id > 5").await.unwrap();

        assert!(warehouse.store.take_requests().iter().all(|(_, path)| !path.contains("/data/")));
        assert_eq!(
            (commit.deleted_files(), commit.added_files(), commit.added_delete_files()),
            (2, 0, 0)
        );
        assert_eq!(ids(table.scan()).await, [2]);
        let keys = ["operation", "deleted-records", "total-records", "total-data-files"];
        assert_eq!(keys.map(|key| summary(&table, key).unwrap()), ["delete", "2", "1", "1"]);
    }
}

#[tokio::test]
async fn bounds_without_a_null_count_do_not_prove_a_whole_file() {
    let (warehouse, _) = create(COPY_ON_WRITE, "id long", "").await;
    let values = arrow::array::Int64Array::from(vec![Some(1), Some(2), None]);
    let mut file = warehouse
        .parquet(crate::support::columns([("id", &values)]), &[1], WriterProperties::builder())
        .await;
    let mut bounds = growler::ColumnMetrics::new(1);
    [bounds.lower_bound, bounds.upper_bound] =
        [1_i64, 2].map(|bound| Some(bound.to_le_bytes().into()));
    file.columns = vec![bounds];
    let table = warehouse.commit([file]).await;

    table.delete("id > 0").await.unwrap();
    assert_eq!(rows(table.scan()).await, ["null"]);
}

#[tokio::test]
async fn a_rewritten_manifest_keeps_its_other_files_ages() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "id").await;
    table.append(numbered([1, 2, 3])).await.unwrap();
    let first = head(&table);
    table.delete("id = 1").await.unwrap();
    table.delete("id = 2").await.unwrap();

    let [manifest] = &manifests(&table).await[..] else { panic!("expected one manifest") };
    let entries = warehouse.entries(&table, manifest).await;
    let seen: Vec<_> =
        entries.iter().map(|it| (it.status, it.sequence_number, it.snapshot_id)).collect();
    assert_eq!(
        seen,
        [(Status::Deleted, Some(1), Some(head(&table))), (Status::Existing, Some(1), Some(first))]
    );
    assert_eq!(
        (manifest.min_sequence_number, manifest.files.existing, manifest.files.deleted),
        (1, Some(1), Some(1))
    );
}

#[tokio::test]
async fn positions_count_from_the_start_of_the_file() {
    let (warehouse, _) = create(POSITION_DELETES, "id long", "").await;
    let in_threes = WriterProperties::builder().set_max_row_group_row_count(Some(3));
    let table = warehouse.commit([warehouse.parquet(numbered(0..6), &[1], in_threes).await]).await;
    table.delete("id = 4").await.unwrap();
    table.delete("id = 5").await.unwrap();

    assert_eq!(rows(table.scan().select(["id", "_pos"])).await, ["0, 0", "1, 1", "2, 2", "3, 3"]);
    assert_eq!(live_deletes(&warehouse, &table).await.len(), 2);
}

#[tokio::test]
async fn a_file_has_one_vector_with_all_its_earlier_deletes() {
    let (warehouse, table) = create(POSITION_DELETES, "id long", "").await;
    table.append(numbered(0..6)).await.unwrap();
    table.delete("id = 0").await.unwrap();
    table.alter(Alter::new().format_version(VECTORS.0)).await.unwrap();
    table.delete("id = 2").await.unwrap();
    table.delete("id = 3").await.unwrap();

    let [vector] = &live_deletes(&warehouse, &table).await[..] else {
        panic!("expected one vector")
    };
    let file = warehouse.read(&vector.path).await;
    let blob = Footer::read(&file, &Default::default()).unwrap().blobs.remove(0);
    assert!(file.starts_with(b"PFA1") && file.ends_with(b"PFA1"));
    assert_eq!(
        (Some(blob.offset as i64), Some(blob.length as i64)),
        (vector.content_offset, vector.content_size)
    );
    assert_eq!(file[blob.offset..][..4], (blob.length as u32 - 8).to_be_bytes());
    assert_eq!(
        Vec::from_iter(read_deletion_vector(&file[blob.offset..][..blob.length]).unwrap()),
        [0, 2, 3]
    );
    assert_eq!(ids(table.scan()).await, [1, 4, 5]);
    let keys = [
        "total-delete-files",
        "total-position-deletes",
        "added-dvs",
        "removed-dvs",
        "total-records",
    ];
    assert_eq!(keys.map(|key| summary(&table, key).unwrap()), ["1", "3", "1", "1", "6"]);
}

#[tokio::test]
async fn vectors_that_share_a_file_are_replaced_one_by_one() {
    let (warehouse, table) = create(VECTORS, "id long", "truncate(10, id)").await;
    table.append(numbered([1, 2, 3, 11, 12, 13])).await.unwrap();
    table.delete("id IN (1, 11)").await.unwrap();
    table.delete("id = 2").await.unwrap();
    assert_eq!(ids(table.scan()).await, [3, 12, 13]);

    table.delete("id = 3").await.unwrap();
    assert_eq!(
        live_deletes(&warehouse, &table).await.len(),
        1,
        "a dropped file takes its vector with it"
    );
    assert_eq!(ids(table.scan()).await, [12, 13]);
}

#[tokio::test]
async fn a_rewrite_does_not_revive_rows_deleted_outside_its_filter() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered(1..=4)).await.unwrap();
    let mut keys = warehouse.parquet(numbered([1]), &[1], WriterProperties::builder()).await;
    let mut bounds = growler::ColumnMetrics::new(1);
    (bounds.lower_bound, bounds.null_count) = (Some(1_i64.to_le_bytes().into()), Some(0));
    bounds.upper_bound = bounds.lower_bound.clone();
    (keys.content, keys.equality_ids, keys.columns) =
        (Content::EqualityDeletes, [1].into(), vec![bounds]);
    let table = warehouse.commit([keys]).await;

    table.delete("id = 4").await.unwrap();
    assert_eq!(ids(table.scan()).await, [2, 3]);
}

#[tokio::test]
async fn a_delete_of_an_old_row_is_filed_under_the_old_spec() {
    for way in [POSITION_DELETES, VECTORS] {
        let (warehouse, table) = create(way, "id long, ts timestamp", "day(ts)").await;
        table
            .append(batch("id, ts", &["1, 1970-01-03T10:00", "2, 1970-01-03T11:00"]))
            .await
            .unwrap();
        table.alter(Alter::new().partition_by("hour(ts)")).await.unwrap();
        table.delete("id = 1").await.unwrap();

        let delete = live_deletes(&warehouse, &table).await.remove(0);
        assert_eq!((delete.spec_id, delete.partition), (0, vec![Some(Value::Integer(2))]));
        assert_eq!(ids(table.scan().filter("ts > '1970-01-03'")).await, [2]);
    }
}

#[tokio::test]
async fn an_overwrite_replaces_the_matching_rows() {
    for way in WAYS {
        let (_, table) = create(way, "id long", "truncate(10, id)").await;
        table.append(numbered([1, 2, 11, 12, 21])).await.unwrap();
        let commit = table.overwrite("id BETWEEN 2 AND 19", numbered([5, 15])).await.unwrap();
        assert_eq!(ids(table.scan()).await, [1, 5, 15, 21]);
        assert_eq!((commit.deleted_rows(), commit.added_rows()), (3, 2));
        assert_eq!(summary(&table, "operation").unwrap(), "overwrite");
    }
}

#[tokio::test]
async fn a_dynamic_overwrite_replaces_partitions_under_any_transform_and_spec() {
    // Under bucket[16], 34 goes to 3 and 2 to 4.
    let given =
        ["2, 2026-03-01T10:00, ab", "34, 2026-03-02T10:00, ac", "null, 2026-04-01T00:00, null"];
    for (spec, new, left) in [
        ("bucket(16, id)", "34, null, new", vec!["ab", "new", "null"]),
        ("month(ts)", "0, 2026-03-31T23:59, new", vec!["new", "null"]),
        ("hour(ts)", "0, 2026-03-02T10:59, new", vec!["ab", "new", "null"]),
        ("truncate(1, name)", "0, null, a", vec!["a", "null"]),
        ("id", "null, null, new", vec!["ab", "ac", "new"]),
        ("", "0, null, new", vec!["new"]),
    ] {
        for (way, first_spec) in [(COPY_ON_WRITE, spec), (COPY_ON_WRITE, "year(ts)"), (VECTORS, "")]
        {
            let (_, table) = create(way, "id long, ts timestamp, name string", first_spec).await;
            table.append(batch("id, ts, name", &given)).await.unwrap();
            table.alter(Alter::new().partition_by(spec)).await.unwrap();
            let new = batch("id, ts, name", &[new]);
            match first_spec {
                "year(ts)" => table.overwrite_by(spec, new).await.unwrap(),
                _ => table.overwrite_partitions(new).await.unwrap(),
            };
            assert_eq!(rows(table.scan().select(["name"])).await, left, "{first_spec} then {spec}");
            assert_eq!(summary(&table, "replace-partitions").unwrap(), "true");
        }
    }
}

#[tokio::test]
async fn an_upsert_replaces_by_key_also_across_partitions() {
    for way in WAYS {
        let (_, table) =
            create(way, "shop string, sku int, price int", "truncate(100, price)").await;
        table
            .append(batch("shop, sku, price", &["a, 1, 10", "a, 2, 20", "b, 1, 30", "null, 1, 40"]))
            .await
            .unwrap();
        let new = batch("shop, sku, price", &["a, 1, 110", "b, 2, 50", "null, 1, 60"]);
        let commit = table.upsert(["shop", "sku"], new).await.unwrap();
        assert_eq!(
            rows(table.scan()).await,
            ["a, 1, 110", "a, 2, 20", "b, 1, 30", "b, 2, 50", "null, 1, 60"]
        );
        assert_eq!((commit.added_rows(), commit.deleted_rows()), (3, 2));
    }
}

#[tokio::test]
async fn an_upsert_opens_only_the_files_that_may_hold_its_keys() {
    let (warehouse, table) = create(POSITION_DELETES, "id long", "truncate(10, id)").await;
    table.append(numbered((0..100).step_by(2))).await.unwrap();
    warehouse.store.take_requests();
    table.upsert(["id"], numbered([14, 89])).await.unwrap();

    let read = warehouse
        .store
        .take_requests()
        .into_iter()
        .filter(|(verb, path)| *verb == Verb::Get && path.contains("/data/"));
    let folders: std::collections::BTreeSet<String> =
        read.map(|(_, path)| path.rsplit('/').nth(1).unwrap().to_owned()).collect();
    assert_eq!(Vec::from_iter(folders), ["id_trunc=10"]);
}

#[tokio::test]
async fn an_upsert_larger_than_its_budget_works_in_passes() {
    let (_, table) = create(VECTORS, "id long", "bucket(2, id)").await;
    table.append(numbered(0..1500)).await.unwrap();
    let (small, input) = (
        WriteOptions::new().memory(4096),
        (1000..2000).step_by(100).map(|from| numbered(from..from + 100)),
    );
    let commit = table.upsert(["id"], Vec::from_iter(input)).options(small.clone()).await.unwrap();
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..2000));
    assert_eq!(commit.deleted_rows(), 500);

    let twice = table.upsert(["id"], [numbered(0..1000), numbered([777])]).options(small).await;
    assert_fails(twice, ErrorKind::InvalidInput, &["rows 778 and 1001", "id = 777"]);
}

#[tokio::test]
async fn a_refused_or_dry_change_leaves_every_file_as_it_was() {
    for way in WAYS {
        let (warehouse, table) = create(way, "id long, x double", "").await;
        table.append(numbered(1..=3)).await.unwrap();
        let before = warehouse.files().await;

        assert_fails(
            table.upsert(["id"], numbered([1, 1])).await,
            ErrorKind::InvalidInput,
            &["id = 1"],
        );
        assert_fails(
            table.upsert(["id"], batch("x", &["1"])).await,
            ErrorKind::InvalidInput,
            &["`id`", "lacks"],
        );
        assert_fails(
            table.delete("id = 1").checkpoint("queue", Some("7"), 8).dry_run().await,
            ErrorKind::PreconditionFailed,
            &["queue"],
        );
        assert_fails(
            table.upsert(["x"], numbered([1])).await,
            ErrorKind::InvalidInput,
            &["`x`", "key"],
        );
        assert_fails(
            table.overwrite("idd = 1", numbered([1])).await,
            ErrorKind::InvalidInput,
            &["did you mean `id`"],
        );
        warehouse.store.take_requests();
        let would = table.upsert(["id"], numbered([3, 4])).dry_run().await.unwrap();
        assert!(
            warehouse
                .store
                .take_requests()
                .iter()
                .all(|(verb, _)| matches!(verb, Verb::Get | Verb::Head | Verb::List))
        );
        assert_eq!((would.added_rows(), would.deleted_rows(), would.added_files()), (2, 1, 1));
        assert_eq!(warehouse.files().await, before);
    }
}

#[tokio::test]
async fn an_upsert_needs_a_nested_key_itself_and_not_just_its_struct() {
    let (_warehouse, table) = create(super::COPY_ON_WRITE, "a struct<id int, v long>", "").await;
    table.append_rows([serde_json::json!({"a": {"v": 1}})]).await.unwrap();
    let only_v = arrow::array::StructArray::from(batch("v", &["2"]));
    let input = [("a", std::sync::Arc::new(only_v) as arrow::array::ArrayRef)];

    let refused = table.upsert(["a.id"], arrow::array::RecordBatch::try_from_iter(input).unwrap());
    assert_fails(refused.await, ErrorKind::InvalidInput, &["a.id", "lacks"]);
}
