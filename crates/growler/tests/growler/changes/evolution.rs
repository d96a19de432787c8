use growler::{Alter, ErrorKind, FormatVersion, Table, WriteOptions};
use serde_json::json;

use super::{COPY_ON_WRITE, VECTORS, create};
use crate::support::{assert_fails, batch, ids, numbered, rows};

fn spec(table: &Table) -> Vec<(i32, String)> {
    table
        .metadata()
        .spec()
        .fields
        .iter()
        .map(|it| (it.field_id, it.describe(&table.schema())))
        .collect()
}

#[tokio::test]
async fn columns_change_and_old_files_still_read() {
    let (warehouse, table) = create(
        COPY_ON_WRITE,
        "id int not null, a float, b string, price decimal(4,2)",
        "bucket(4, id)",
    )
    .await;
    table.append(batch("id, a, b, price", &["1, 0.5, old, 12.34"])).await.unwrap();
    let data_files = || async {
        Vec::from_iter(warehouse.files().await.into_iter().filter(|it| it.starts_with("data/")))
    };
    let before = data_files().await;

    let changes = Alter::new().drop_column("b").add_column("b string").rename_column("a", "score");
    let changes = changes
        .widen_column("id", "long")
        .widen_column("score", "double")
        .widen_column("price", "decimal(20,2)");
    table
        .alter(
            changes.move_column("price", None).move_column("id", Some("score")).make_optional("id"),
        )
        .await
        .unwrap();

    assert_eq!(table.schema().to_string(), "price decimal(20, 2), score double, id long, b string");
    assert_eq!(data_files().await, before);
    table.append(batch("id, b", &["5000000000, new"])).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["12.34, 0.5, 1, null", "null, null, 5000000000, new"]);
    assert_eq!(ids(table.scan().filter("id = 1")).await, [1]);
}

#[tokio::test]
async fn a_field_added_inside_structs_and_lists_reads_null() {
    let (_, table) =
        create(COPY_ON_WRITE, "s struct<a int, c int>, l list<struct<a int, c int>>", "").await;
    table.append_rows([json!({"s": {"a": 1, "c": 3}, "l": [{"a": 1, "c": 3}]})]).await.unwrap();
    let changes = Alter::new()
        .add_column("s.b int")
        .move_column("s.b", Some("a"))
        .add_column("l.element.b int");
    table
        .alter(
            changes
                .move_column("l.element.b", Some("l.element.a"))
                .add_column("m map<string, int>"),
        )
        .await
        .unwrap();
    assert_eq!(rows(table.scan()).await, ["{1, null, 3}, [{1, null, 3}], null"]);
}

#[tokio::test]
async fn defaults_fill_old_rows_and_new_ones() {
    let (_, table) = create(VECTORS, "id long", "").await;
    table.append(numbered([1])).await.unwrap();
    table.alter(Alter::new().add_column("rank int not null default 42")).await.unwrap();
    table.alter(Alter::new().set_default("rank", Some("-7"))).await.unwrap();
    table.append(numbered([2])).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, 42", "2, -7"]);
    assert_eq!(ids(table.scan().filter("rank = 42")).await, [1]);
}

#[tokio::test]
async fn changes_that_would_lose_or_misread_values_are_refused() {
    let schema = "id long, ts timestamp, sorted int, m map<int, int>";
    let (_, table) = create(COPY_ON_WRITE, schema, "day(ts)").await;
    table.alter(Alter::new().partition_by("").sort_by("sorted")).await.unwrap();
    let before = table.metadata();
    for (changes, words) in [
        (Alter::new().widen_column("id", "int"), "long cannot become int"),
        (Alter::new().drop_column("sorted"), "sorted by it"),
        (Alter::new().add_column("ID string"), "already"),
        (Alter::new().add_column("n int not null"), "optional or have a default"),
        (Alter::new().add_column("n int default 1"), "format version 3"),
        (Alter::new().add_column("n timestamp_ns"), "format version 3"),
        (Alter::new().rename_column("id", "ts"), "used twice"),
        (Alter::new().widen_column("m.key", "long"), "key of a map"),
        (Alter::new().format_version(FormatVersion::V1), "cannot go back"),
        (Alter::new().set_property("write.delete.mode", "both"), "write.delete.mode"),
    ] {
        assert_fails(
            table.alter(changes.set_property("partly", "done")).await,
            ErrorKind::InvalidInput,
            &[words],
        );
    }
    assert_eq!(table.metadata(), before);
}

#[tokio::test]
async fn one_filter_prunes_files_of_the_old_spec_and_the_new() {
    let (_, table) = create(COPY_ON_WRITE, "id long, ts timestamp", "month(ts)").await;
    table.alter(Alter::new().set_property("write.metadata.metrics.default", "none")).await.unwrap();
    table.append(batch("id, ts", &["1, 2026-02-10", "2, 2026-03-10"])).await.unwrap();
    table.alter(Alter::new().partition_by("day(ts), bucket(4, id)")).await.unwrap();
    table.append(batch("id, ts", &["3, 2026-03-10", "4, 2026-03-11"])).await.unwrap();

    let scan = table.scan().filter("ts >= '2026-03-10' AND ts < '2026-03-11'");
    assert_eq!(scan.plan().await.unwrap().metrics().skipped_data_files_by_partition, 2);
    assert_eq!(ids(scan).await, [2, 3]);
}

#[tokio::test]
async fn partition_fields_keep_their_ids_and_in_v1_their_places() {
    let (_, table) = create(COPY_ON_WRITE, "a int, b int", "a").await;
    table.alter(Alter::new().partition_by("b")).await.unwrap();
    assert_eq!(spec(&table), [(1001, "b".into())]);
    table.alter(Alter::new().partition_by("b, a")).await.unwrap();
    assert_eq!(spec(&table), [(1001, "b".into()), (1000, "a".into())]);
    table.alter(Alter::new().partition_by("a")).await.unwrap();
    assert_eq!(table.metadata().spec().spec_id, 0, "an equal spec is used again");

    let (warehouse, table) =
        create((FormatVersion::V1, "copy-on-write"), "a int, b int", "a").await;
    table.alter(Alter::new().partition_by("b")).await.unwrap();
    assert_eq!(spec(&table), [(1000, "void(a)".into()), (1001, "b".into())]);
    table.append(batch("a, b", &["1, 2"])).await.unwrap();
    assert_eq!(rows(table.scan().filter("a = 1")).await, ["1, 2"]);
    assert_eq!(warehouse.metadata().await["format-version"], 1);
}

#[tokio::test]
async fn an_append_can_add_its_new_columns_in_the_same_commit() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let wider = || batch("id, note", &["1, hello"]);
    assert_fails(table.append(wider()).await, ErrorKind::InvalidInput, &["`note`"]);
    table.append(wider()).options(WriteOptions::new().add_columns(true)).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, hello"]);
    assert_eq!(warehouse.hint().await, 2);
}

#[tokio::test]
async fn properties_follow_a_renamed_column() {
    let (_, table) = create(COPY_ON_WRITE, "a int, b int", "").await;
    let modes = Alter::new().set_property("write.metadata.metrics.column.a", "full");
    table.alter(modes.set_property("write.metadata.metrics.column.b", "none")).await.unwrap();
    table.alter(Alter::new().rename_column("a", "c").drop_column("b")).await.unwrap();
    let metadata = table.metadata();
    assert_eq!(
        Vec::from_iter(metadata.properties().keys().filter(|key| key.contains(".column."))),
        ["write.metadata.metrics.column.c"]
    );
}

#[tokio::test]
async fn two_schema_changes_conflict_but_an_append_passes_one() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id int, gone int", "").await;
    let (mut altering, mut writer) = (table.transaction(), table.writer());
    altering.alter(Alter::new().add_column("ours int")).await.unwrap();
    writer.write(batch("id, gone", &["1, 2"])).await.unwrap();
    warehouse
        .open()
        .await
        .alter(Alter::new().drop_column("gone").add_column("theirs int"))
        .await
        .unwrap();

    assert_fails(altering.commit().await, ErrorKind::Conflict, &["schema"]);
    writer.commit().await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, null"]);
}

#[tokio::test]
async fn the_names_of_metadata_columns_are_refused() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long, n long", "").await;
    for name in ["_row_id", "_last_updated_sequence_number", "_file", "_POS", "_deleted"] {
        let words = [name, "reserved"];
        let created = crate::support::Warehouse::new().create(format!("{name} long"));
        assert_fails(
            created.format_version(FormatVersion::V3).await,
            ErrorKind::InvalidInput,
            &words,
        );
        for change in
            [Alter::new().add_column(format!("{name} long")), Alter::new().rename_column("n", name)]
        {
            assert_fails(table.alter(change).await, ErrorKind::InvalidInput, &words);
        }
    }
    table.alter(Alter::new().add_column("s struct<_row_id long>")).await.unwrap();

    // A table that has such a column already is read, and can be mended.
    warehouse
        .edit_metadata(|json| json["schemas"][1]["fields"][1]["name"] = "_row_id".into())
        .await;
    let upgrade = || table.alter(Alter::new().format_version(FormatVersion::V3));
    assert_fails(upgrade().await, ErrorKind::InvalidInput, &["_row_id", "rename"]);
    table.append(batch("id, _row_id", &["1, 1", "2, 2"])).await.unwrap();
    let to_v3 = |json: &mut serde_json::Value| {
        (json["format-version"], json["next-row-id"]) = (3.into(), 0.into())
    };
    warehouse.edit_metadata(to_v3).await;
    assert_fails(table.delete("id = 1").await, ErrorKind::InvalidInput, &["_row_id", "rename"]);
    table.alter(Alter::new().rename_column("_row_id", "n")).await.unwrap();
    table.delete("id = 1").await.unwrap();
}

#[tokio::test]
async fn a_property_that_is_nearly_a_known_one_is_refused() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    for (typed, meant) in [
        ("write.delete.mod", "write.delete.mode"),
        ("GC.Enabled", "gc.enabled"),
        ("write.target_file_size_bytes", "write.target-file-size-bytes"),
        ("history.expire.max-snapshot-age", "history.expire.max-snapshot-age-ms"),
        ("write.metadata.metric.column.a.b", "write.metadata.metrics.column.a.b"),
    ] {
        let words = [&format!("did you mean `{meant}`")[..]];
        for change in [Alter::new().set_property(typed, "x"), Alter::new().unset_property(typed)] {
            assert_fails(table.alter(change).await, ErrorKind::InvalidInput, &words);
        }
        let created = crate::support::Warehouse::new().create("id long").property(typed, "x");
        assert_fails(created.await, ErrorKind::InvalidInput, &words);
    }
    for key in [
        "write.update.distribution-mode",
        "write.orc.compression-codec",
        "comment",
        "owner",
        "dbt.model",
    ] {
        table.alter(Alter::new().set_property(key, "x")).await.unwrap();
    }
    warehouse.edit_metadata(|json| json["properties"]["write.delete.mod"] = "x".into()).await;
    table.alter(Alter::new().set_property("comment", "y")).await.unwrap();
    table.alter(Alter::new().unset_property("write.delete.mod")).await.unwrap();
    assert!(!table.metadata().properties().contains_key("write.delete.mod"));
}
