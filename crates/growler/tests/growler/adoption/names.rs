use growler::{ErrorKind, Table};

use super::{Lake, describe, planned};
use crate::support::{LOCATION, assert_fails, batch, ids, numbered, rows};

#[tokio::test]
async fn a_partition_column_gets_the_narrowest_type_that_loses_no_spelling() {
    for (values, ty, read) in [
        (["7", "-12"], "int", ["7", "-12"]),
        (["7", "3000000000"], "long", ["7", "3000000000"]),
        (["10001", "00501"], "string", ["10001", "00501"]),
        (["1", "1e3"], "string", ["1", "1e3"]),
        (["1.10", "1.1"], "string", ["1.10", "1.1"]),
        (["2026-03-14", "__HIVE_DEFAULT_PARTITION__"], "date", ["2026-03-14", "null"]),
        (["2026-03-14", "2026-02-30"], "string", ["2026-03-14", "2026-02-30"]),
        (["true", "false"], "boolean", ["true", "false"]),
        (["a%2Fb%3Dc+d%25", "caf%C3%A9 100%"], "string", ["a/b=c+d%", "café 100%"]),
        (["", "null"], "string", ["", "null"]),
        (
            ["2026-03-14 09%3A30%3A00", "2026-03-14 10%3A00%3A00.000000"],
            "timestamp",
            ["2026-03-14T09:30:00", "2026-03-14T10:00:00"],
        ),
    ] {
        let paths = values.map(|value| format!("p={value}/a.parquet"));
        let table = Lake::of(&[&paths[0], &paths[1]]).await.table().await;
        assert_eq!(describe(&table), format!("id long, p {ty}"));
        assert_eq!(
            rows(table.scan()).await,
            [format!("1, {}", read[0]), format!("2, {}", read[1])]
        );
    }
}

#[tokio::test]
async fn types_can_be_given_and_later_values_must_fit() {
    let lake = Lake::of(&["m=03/zip=10001/n=1/a.parquet"]).await;
    let wrong = lake.adopt().partition_types("month int").await;
    assert_fails(wrong, ErrorKind::InvalidInput, &["month", "m, zip, n"]);
    let table = lake.adopt().partition_types("m int, zip string").await.unwrap().table().unwrap();
    assert_eq!(describe(&table), "id long, m int, zip string, n int");

    lake.put("m=04/zip=00501/n=3000000000/a.parquet", numbered([2])).await;

    let as_text = lake.adopt().partition_types("m string").await;
    assert_fails(as_text, ErrorKind::InvalidInput, &["`m`", "new table"]);
    let table = lake.adopt().await.unwrap().table().unwrap();
    assert_eq!(rows(table.scan()).await, ["1, 3, 10001, 1", "2, 4, 00501, 3000000000"]);
    assert_eq!((planned(&table, "n = 1").await, planned(&table, "m = 4").await), (1, 1));
    lake.put("m=05/zip=1/n=07/a.parquet", numbered([3])).await;
    assert_fails(
        lake.adopt().await,
        ErrorKind::InvalidInput,
        &["`07`", r#"partition_types("n long")"#, "new table"],
    );
    lake.adopt().partition_types("n long").await.unwrap();
    lake.put("m=06/zip=1/n=08/a.parquet", numbered([4])).await;
    assert_eq!(lake.adopt().await.unwrap().added_files, 1);
    lake.put("m=may/zip=1/n=1/a.parquet", numbered([3])).await;
    assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &["m=may", "`m`", "new table"]);
}

#[tokio::test]
async fn side_files_are_ignored_and_a_file_needs_no_suffix() {
    let hidden = ["_temporary/0/a.parquet", ".staging/a.parquet", "_metadata", "a.parquet.tmp"];
    let lake = Lake::of(&[&["2026/03/000000_0", "a.PARQUET"], &hidden[..]].concat()).await;
    for (path, bytes) in [("_SUCCESS", ""), ("x=1_$folder$", ""), ("README.md", "ORC and Parquet")]
    {
        lake.put_bytes(path, bytes).await;
    }
    lake.put("empty.parquet", numbered([])).await;
    let adopted = lake.adopt().await.unwrap();
    assert_eq!((adopted.added_files, adopted.ignored_files), (2, 7));
    assert_eq!(adopted.notes, ["ignored README.md, which is not Parquet or ORC"]);
    assert_eq!(ids(adopted.table().unwrap().scan()).await, [1, 2]);

    lake.put_bytes("half.parquet", "PAR1 and then the writer died").await;
    assert_fails(lake.adopt().await, ErrorKind::Corrupt, &["half.parquet"]);
}

#[tokio::test]
async fn rows_in_another_format_are_not_passed_over() {
    for (path, bytes) in [("p=2/000000_0", "PARE\x11"), ("p=2/b.csv", "id\n2\n"), ("b", "Obj\x01")]
    {
        let lake = Lake::of(&["p=1/a.parquet"]).await;
        lake.put_bytes(path, bytes).await;
        assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &[path, "not plain Parquet"]);
    }
}

#[tokio::test]
async fn a_folder_that_is_no_plain_data_set_is_refused_and_no_table_is_made() {
    for (paths, words) in [
        (&["a=1/x.parquet", "b=1/x.parquet"][..], &["a=1/x.parquet", "b=1/x.parquet"][..]),
        (&["a=1/x.parquet", "x.parquet"], &["partition keys"]),
        (&["x.parquet", "_delta_log/0.json"], &["Delta Lake"]),
        (&["data/x.parquet", "metadata/v1.metadata.json"], &["Iceberg"]),
    ] {
        let lake = Lake::of(paths).await;
        assert_fails(lake.adopt().await, ErrorKind::InvalidInput, words);
        assert_eq!(lake.warehouse.files().await, [""; 0]);
    }
    assert_fails(Lake::default().adopt().await, ErrorKind::NotFound, &["memory://lake/folder"]);
}

#[tokio::test]
async fn a_table_has_one_folder_and_never_writes_in_it() {
    let lake = Lake::of(&["a=1/x.parquet"]).await;
    for table in ["memory://lake/folder", "memory://lake/folder/_table"] {
        let inside = Table::adopt("memory://lake/folder/", table).options(lake.options());
        assert_fails(inside.await, ErrorKind::InvalidInput, &["somewhere else"]);
    }
    lake.table().await;
    let other = Table::adopt("memory://lake/folder/a=1", LOCATION).options(lake.options());
    assert_fails(other.await, ErrorKind::InvalidInput, &["only one folder"]);
}

#[tokio::test]
async fn a_partition_column_in_the_file_must_agree_with_the_folder() {
    let lake = Lake::default();
    lake.put("p=1/a.parquet", batch("id, p", &["a, 1"])).await;
    lake.put("p=2/a.parquet", batch("id", &["b"])).await;
    let table = lake.table().await;
    assert_eq!(describe(&table), "id string, p string");
    assert_eq!(rows(table.scan()).await, ["a, 1", "b, 2"]);
    for other in ["d, 4", "d, null"] {
        lake.put("p=3/a.parquet", batch("id, p", &["c, 3", other])).await;
        assert_fails(
            lake.adopt().await,
            ErrorKind::InvalidInput,
            &["p=3/a.parquet", "other values"],
        );
    }
}
