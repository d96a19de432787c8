//! What a write records about its files, and how it arranges them in manifests.

use arrow::array::{Float64Array, RecordBatch, TimestampSecondArray};
use growler::{ColumnMetrics, DataFile, ErrorKind, ManifestFile, Table};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::printer::print_schema;
use serde_json::{Value as Json, json};

use crate::support::{Warehouse, assert_fails, batch, columns, ids, manifests, numbered};

async fn only_file(table: &Table) -> DataFile {
    let plan = table.scan().with_column_metrics().plan().await.unwrap();
    let [task] = plan.tasks() else { panic!("{} tasks", plan.tasks().len()) };
    task.file().clone()
}

/// The metrics of a column that holds `values`, if it has any under `mode`.
async fn metrics(ty: &str, mode: &str, values: &[&str]) -> Option<ColumnMetrics> {
    let creating = Warehouse::new().create(format!("x {ty}").as_str());
    let creating = creating.property("write.parquet.row-group-size-bytes", 1);
    let table = creating.property("write.metadata.metrics.default", mode).await.unwrap();
    table.append(batch("x", values)).await.unwrap();
    only_file(&table).await.columns.pop()
}

async fn bounds(ty: &str, mode: &str, values: &[&str]) -> [Option<Vec<u8>>; 2] {
    let metrics = metrics(ty, mode, values).await.unwrap();
    [metrics.lower_bound, metrics.upper_bound]
}

fn both(lower: impl AsRef<[u8]>, upper: impl AsRef<[u8]>) -> [Option<Vec<u8>>; 2] {
    [Some(lower.as_ref().to_vec()), Some(upper.as_ref().to_vec())]
}

fn doubles(lower: f64, upper: f64) -> [Option<Vec<u8>>; 2] {
    both(lower.to_le_bytes(), upper.to_le_bytes())
}

#[tokio::test]
async fn files_have_field_ids_and_the_parquet_types_of_the_spec() {
    let warehouse = Warehouse::new();
    let schema = "id long not null, u uuid, d decimal(9,2), e decimal(20,2), ts timestamptz, \
                  l list<int>, m map<string, double>";
    let table = warehouse.create(schema).await.unwrap();
    table.append(numbered([1])).await.unwrap();
    let bytes = warehouse.read(&only_file(&table).await.path).await;
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
    let mut printed = Vec::new();
    print_schema(&mut printed, footer.file_metadata().schema());
    let printed = String::from_utf8(printed).unwrap();
    for line in [
        "REQUIRED INT64 id [1];",
        "OPTIONAL FIXED_LEN_BYTE_ARRAY (16) u [2] (UUID);",
        "OPTIONAL INT32 d [3] (DECIMAL(9,2));",
        "OPTIONAL FIXED_LEN_BYTE_ARRAY (9) e [4] (DECIMAL(20,2));",
        "OPTIONAL INT64 ts [5] (TIMESTAMP(MICROS,true));",
        "OPTIONAL group l [6] (LIST)",
        "OPTIONAL INT32 element [8];",
        "OPTIONAL group m [7] (MAP)",
        "REQUIRED BYTE_ARRAY key [9] (STRING);",
        "OPTIONAL DOUBLE value [10];",
    ] {
        assert!(printed.contains(line), "{line} is not in\n{printed}");
    }
}

#[tokio::test]
async fn bounds_have_the_binary_form_of_their_type() {
    assert_eq!(bounds("int", "full", &["1", "null", "-1"]).await, both([0xff; 4], [1, 0, 0, 0]));
    assert_eq!(bounds("date", "full", &["1969-12-31"]).await, both([0xff; 4], [0xff; 4]));
    assert_eq!(bounds("boolean", "full", &["true", "false"]).await, both([0], [1]));
    assert_eq!(bounds("fixed[1]", "full", &["80", "7f"]).await, both([0x7f], [0x80]));
    for ty in ["decimal(9,2)", "decimal(18,2)", "decimal(38,2)"] {
        assert_eq!(bounds(ty, "full", &["1.28", "-1.28"]).await, both([0x80], [0, 0x80]), "{ty}");
    }
    assert_eq!(bounds("long", "full", &["null"]).await, [None, None]);
}

#[tokio::test]
async fn nans_are_counted_and_kept_out_of_bounds() {
    // Whole row groups of NaNs and of nulls, and then one number.
    let values = [vec!["NaN"; 100], vec!["null"; 100], vec!["1.0", "NaN"]].concat();
    let found = metrics("double", "full", &values).await.unwrap();
    assert_eq!([found.value_count, found.null_count, found.nan_count], [202, 100, 101].map(Some));
    assert_eq!([found.lower_bound, found.upper_bound], doubles(1.0, 1.0));
    assert_eq!(bounds("double", "full", &["NaN"]).await, [None, None]);
    assert_eq!(bounds("double", "full", &["0.0", "-0.0"]).await, doubles(-0.0, 0.0));
}

#[tokio::test]
async fn cut_bounds_still_enclose_their_values() {
    const MODE: &str = "truncate(2)";
    assert_eq!(bounds("string", MODE, &["abc"]).await, both("ab", "ac"));
    assert_eq!(bounds("string", MODE, &["ab"]).await, both("ab", "ab"));
    assert_eq!(bounds("string", MODE, &["a\u{D7FF}z"]).await, both("a\u{D7FF}", "a\u{E000}"));
    assert_eq!(bounds("string", MODE, &[&"\u{10FFFF}".repeat(3)]).await[1], None);
    assert_eq!(bounds("binary", MODE, &["01ff07"]).await, both([1, 0xff], [2]));
    assert_eq!(bounds("binary", MODE, &["ffff07"]).await, [Some(vec![0xff, 0xff]), None]);
    let long = "💰".repeat(100);
    assert_eq!(bounds("string", "full", &[&long]).await, both(&long, &long));
    let cut = both("💰".repeat(16), "💰".repeat(15) + "💱");
    assert_eq!(bounds("string", "truncate(16)", &[&long]).await, cut);
}

#[tokio::test]
async fn metrics_modes_apply_by_column_and_sort_keys_keep_their_bounds() {
    assert_eq!(metrics("int", "none", &["1"]).await, None);
    let table = (Warehouse::new().create("a int, b int, c int, d int").sort_by("c"))
        .property("write.metadata.metrics.default", "counts")
        .property("write.metadata.metrics.column.b", "full")
        .property("write.metadata.metrics.column.d", "none");
    let table = table.await.unwrap();
    table.append(batch("a, b, c, d", &["1, 1, 1, 1"])).await.unwrap();
    let columns = only_file(&table).await.columns;
    let found = columns.iter().map(|it| (it.field_id, it.value_count, it.lower_bound.is_some()));
    assert_eq!(
        Vec::from_iter(found),
        [(1, Some(1), false), (2, Some(1), true), (3, Some(1), true)]
    );

    let mistaken =
        Warehouse::new().create("a int").property("write.metadata.metrics.default", "all");
    assert_fails(mistaken.await, ErrorKind::InvalidInput, &["write.metadata.metrics.default"]);
}

#[tokio::test]
async fn the_two_zeros_are_two_partitions_and_all_nans_are_one() {
    let table = Warehouse::new().create("x double").partition_by("x").await.unwrap();
    let values = Float64Array::from(vec![0.0, -0.0, f64::NAN, -f64::NAN, f64::from_bits(!0)]);
    assert_eq!(table.append(columns([("x", &values)])).await.unwrap().added_files(), 3);
    assert_eq!(table.scan().filter("x = 0.0").count().await.unwrap(), 2);
    assert_eq!(table.scan().filter("isnan(x)").count().await.unwrap(), 3);
}

#[tokio::test]
async fn partition_summaries_tell_of_nulls_nans_and_ranges() {
    let cases: [(&str, &str, &[&str], _); 4] = [
        ("x double", "x", &["null"], (true, false, [None, None])),
        ("x double", "x", &["NaN", "1.0"], (false, true, doubles(1.0, 1.0))),
        ("x int", "bucket(16, x)", &["34", "2"], (false, false, both([3, 0, 0, 0], [4, 0, 0, 0]))),
        ("x timestamp", "day(x)", &["1969-12-31", "null"], (true, false, both([255; 4], [255; 4]))),
    ];
    for (schema, spec, values, expected) in cases {
        let table = Warehouse::new().create(schema).partition_by(spec).await.unwrap();
        table.append(batch("x", values)).await.unwrap();
        let it = manifests(&table).await.remove(0).partitions.unwrap().remove(0);
        let found = (it.contains_null, it.contains_nan.unwrap(), [it.lower_bound, it.upper_bound]);
        assert_eq!(found, expected, "{spec} of {values:?}");
    }
}

/// The lowest and highest value of a partition field of four bytes.
fn range(manifest: &ManifestFile, field: usize) -> [i32; 2] {
    let summary = &manifest.partitions.as_ref().unwrap()[field];
    [&summary.lower_bound, &summary.upper_bound]
        .map(|bound| i32::from_le_bytes(bound.clone().unwrap().try_into().unwrap()))
}

fn on_days(days: impl IntoIterator<Item = i64>) -> RecordBatch {
    let times = TimestampSecondArray::from_iter_values(days.into_iter().map(|day| day * 86_400));
    columns([("id", numbered(0..times.len() as i64).column(0)), ("ts", &times)])
}

#[tokio::test]
async fn a_large_commit_is_cut_into_ordered_manifests_with_narrow_times() {
    let warehouse = Warehouse::new();
    let creating = warehouse.create("id long, ts timestamp").partition_by("bucket(2, id), day(ts)");
    let table = creating.property("commit.manifest.target-size-bytes", 2000).await.unwrap();
    let commit = table.append(on_days((0..600).map(|row| row * 7 % 59))).await.unwrap();

    let (mut manifests, mut files) = (manifests(&table).await, 0);
    assert!(manifests.len() >= 4);
    for manifest in &manifests {
        let entries = warehouse.entries(&table, manifest).await;
        assert!(entries.is_sorted_by_key(|entry| &entry.file.partition));
        files += entries.len() as u64;
    }
    assert_eq!(files, commit.added_files());
    manifests.sort_by_key(|manifest| range(manifest, 1));
    assert!(manifests.windows(2).all(|pair| range(&pair[0], 1)[1] <= range(&pair[1], 1)[0]));
}

#[tokio::test]
async fn manifests_merge_as_the_properties_say() {
    for (enabled, expected) in [(true, [1, 2, 3, 2, 3, 2]), (false, [1, 2, 3, 4, 5, 6])] {
        let creating = (Warehouse::new().create("id long"))
            .property("commit.manifest.min-count-to-merge", 4)
            .property("commit.manifest-merge.enabled", enabled);
        let (table, mut counts) = (creating.await.unwrap(), Vec::new());
        for id in 0..6 {
            table.append(numbered([id])).await.unwrap();
            counts.push(manifests(&table).await.len());
        }
        assert_eq!(counts, expected);
        assert_eq!(ids(table.scan()).await, Vec::from_iter(0..6));
        let second = table.metadata().history()[1].snapshot_id;
        assert_eq!(ids(table.scan().appended_since(second)).await, [2, 3, 4, 5]);
    }
}

#[tokio::test]
async fn a_merge_keeps_far_apart_times_apart() {
    let creating = Warehouse::new().create("id long, ts timestamp").partition_by("day(ts)");
    let table = creating.property("commit.manifest.min-count-to-merge", 7).await.unwrap();
    for day in [0, 1000, 1, 1001, 2, 1002, 1003] {
        table.append(on_days([day])).await.unwrap();
    }
    let mut ranges = Vec::from_iter(manifests(&table).await.iter().map(|it| range(it, 0)));
    ranges.sort_unstable();
    assert_eq!(ranges, [[0, 2], [1000, 1002], [1003, 1003]]);
}

#[tokio::test]
async fn a_thousand_appends_leave_at_most_a_hundred_manifests() {
    let warehouse = Warehouse::new();
    let creating = warehouse.create("id long").property("write.metadata.previous-versions-max", 1);
    let table = creating.await.unwrap();
    for id in 0..1000 {
        table.append(numbered([id])).await.unwrap();
        // Old snapshots are dropped, or most of the time would go into writing their JSON.
        if id % 20 == 19 {
            let keep_last = |json: &mut Json| {
                for key in ["snapshots", "snapshot-log"] {
                    json[key] = json!([json[key].as_array().unwrap().last()]);
                }
            };
            warehouse.edit_metadata(keep_last).await;
            table.refresh().await.unwrap();
            assert!(manifests(&table).await.len() <= 100);
        }
    }
    let plan = table.scan().with_column_metrics().plan().await.unwrap();
    let lowest = plan.tasks().iter().map(|task| task.file().metrics(1).lower_bound.unwrap());
    let mut ids = Vec::from_iter(lowest.map(|it| i64::from_le_bytes(it.try_into().unwrap())));
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..1000));
}
