//! What scans return, and what they skip on the way.

use arrow::array::{BooleanArray, Int64Array, RecordBatch, StringArray, StructArray};
use growler::{ErrorKind, FileTask, FormatVersion, ReadMetrics, Scan, Table, TryStreamExt, col};

use crate::support::{
    Verb, Warehouse, assert_fails, batch, columns, ids, lines, numbered, read, rows,
};

/// Checks each filter on a column `x` of `values`, with the table laid out in each of three ways,
/// so that rows, then file bounds, then partition values decide.
async fn check(ty: &str, values: &[&str], cases: &[(&str, &[&str])]) {
    for (spec, rows_per_file) in [("", values.len()), ("", 1), ("x", 1)] {
        let creating = Warehouse::new().create(format!("x {ty}").as_str());
        let table = creating.partition_by(spec).await.unwrap();
        for values in values.chunks(rows_per_file) {
            table.append(batch("x", values)).await.unwrap();
        }
        for (filter, expected) in cases {
            let scan = table.scan().filter(*filter);
            assert_eq!(scan.count().await.unwrap(), expected.len() as u64, "{filter} by {spec:?}");
            assert_eq!(rows(scan).await, *expected, "{filter} by {spec:?}");
        }
    }
}

#[tokio::test]
async fn a_literal_outside_its_type_is_not_wrapped() {
    let cases: &[(&str, &[&str])] = &[
        ("x < 3000000000", &["1"]),
        ("x = 4294967297", &[]),
        ("x != 4294967297", &["1"]),
        ("x IN (1, 3000000000)", &["1"]),
    ];
    check("int", &["1", "null"], cases).await;
}

#[tokio::test]
async fn a_literal_is_never_rounded() {
    let cases: &[(&str, &[&str])] = &[
        ("x > 1.225", &["1.23"]),
        ("x = 1.225", &[]),
        ("x = 1.2", &["1.20"]),
        ("x = 1.20", &["1.20"]),
    ];
    check("decimal(9,2)", &["1.20", "1.22", "1.23"], cases).await;
}

#[tokio::test]
async fn a_null_matches_no_comparison_and_no_negation_of_one() {
    let cases: &[(&str, &[&str])] = &[
        ("x != 5", &[]),
        ("x NOT IN (5, 6)", &[]),
        ("NOT (x = 2)", &["5"]),
        ("x < 6", &["5"]),
        ("x IS NULL OR x = 2", &["null"]),
    ];
    check("int", &["null", "5"], cases).await;
}

#[tokio::test]
async fn nan_matches_only_inequality_and_the_zeros_are_equal() {
    let cases: &[(&str, &[&str])] = &[
        ("x != 1.0", &["-0.0", "NaN"]),
        ("x NOT IN (0, 1)", &["NaN"]),
        ("isnan(x)", &["NaN"]),
        ("x > 5", &[]),
        ("NOT (x <= 5)", &[]),
        ("x >= 0", &["-0.0", "1.0"]),
        ("x = 0.0", &["-0.0"]),
        ("x < 0.0", &[]),
    ];
    check("double", &["1.0", "NaN", "-0.0"], cases).await;
    check("double", &["1.0", "NaN"], &[("x != 1.0", &["NaN"]), ("x = 1.0", &["1.0"])]).await;
}

/// One file of ids 0 to 999, in row groups of 100 rows and pages of 10. `scattered` has no order,
/// holds each even number below 2,000 once, and has a bloom filter.
async fn finely_divided(warehouse: &Warehouse) -> Table {
    let creating = (warehouse.create("id long, scattered long").format_version(FormatVersion::V3))
        .property("write.parquet.row-group-size-bytes", 1)
        .property("write.parquet.page-row-limit", 10)
        .property("write.parquet.bloom-filter-enabled.column.scattered", true)
        .property("write.parquet.bloom-filter-fpp.column.scattered", 1e-6)
        .property("write.parquet.bloom-filter-max-bytes", 4096);
    let table = creating.await.unwrap();
    let scattered = Int64Array::from_iter_values((0..1000).map(|id| id * 377 % 1000 * 2));
    let input = columns([("id", numbered(0..1000).column(0)), ("scattered", &scattered)]);
    table.append(input).await.unwrap();
    table
}

async fn measured(scan: Scan) -> ReadMetrics {
    let mut batches = scan.read();
    while batches.try_next().await.unwrap().is_some() {}
    batches.metrics()
}

#[tokio::test]
async fn statistics_skip_row_groups_and_pages() {
    let table = finely_divided(&Warehouse::new()).await;
    let whole = measured(table.scan()).await;
    assert_eq!((whole.row_groups_read, whole.rows_read, whole.bytes_skipped), (10, 1000, 0));

    let scan = table.scan().filter("id BETWEEN 215 AND 234 OR id = 999");
    let it = measured(scan.clone()).await;
    assert_eq!((it.row_groups_read, it.row_groups_skipped), (2, 8));
    assert_eq!((it.rows_read, it.rows_skipped, it.rows_returned), (40, 960, 21));
    assert_eq!(it.bytes_read + it.bytes_skipped, whole.bytes_read);
    assert!(it.bytes_read < whole.bytes_read / 5);

    let expected = Vec::from_iter((215..=234).chain([999]).map(|id| format!("{id}, {id}, {id}")));
    assert_eq!(rows(scan.select(["id", "_pos", "_row_id"])).await, expected);
}

#[tokio::test]
async fn a_small_file_takes_one_request_unless_much_of_it_may_be_skipped() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long, noise long").await.unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    let noise = Int64Array::from_iter_values((0..50_000).map(|_| random.i64(..)));
    table
        .append(columns([("id", numbered(0..50_000).column(0)), ("noise", &noise)]))
        .await
        .unwrap();
    for (scan, first, is_whole) in [
        (table.scan(), 0, true),
        (table.scan().concurrent_reads(1000), 0, true),
        (table.scan().filter("id >= 0"), 0, true),
        (table.scan().filter("id >= 7"), 7, true),
        (table.scan().select(["id"]), 0, false),
    ] {
        warehouse.store.take_requests();
        assert_eq!(measured(scan).await.rows_returned, 50_000 - first);
        let sent = warehouse.store.take_requests();
        let requests = sent.iter().filter(|(_, path)| path.ends_with(".parquet")).count();
        assert_eq!(requests == 1, is_whole, "{requests} requests");
    }

    // A filtered read fetches only its first two files whole.
    let batches: Vec<_> = table.scan().read().try_collect().await.unwrap();
    for _ in 0..3 {
        table.append(batches.clone()).await.unwrap();
    }
    warehouse.store.take_requests();
    assert_eq!(measured(table.scan().filter("id = 7")).await.rows_returned, 4);
    let sent = warehouse.store.take_requests();
    let files = Vec::from_iter(sent.iter().map(|it| &it.1).filter(|it| it.ends_with(".parquet")));
    let in_one_request = files.iter().filter(|it| files.iter().filter(|x| x == it).count() == 1);
    assert_eq!(in_one_request.count(), 2);
}

#[tokio::test]
async fn text_that_is_only_filtered_by_matches_as_it_does_when_it_is_returned() {
    const ROWS: i64 = 40_000;
    let text = |id: i64| (id % 7 > 0).then(|| format!("kind {}", id * id % 211));
    let table = Warehouse::new().create("id long, kind string, a long, b long").await.unwrap();
    let kinds = StringArray::from_iter((0..ROWS).map(text));
    table.append(columns([("id", numbered(0..ROWS).column(0)), ("kind", &kinds)])).await.unwrap();
    let prefixes =
        Vec::from_iter((10..60).map(|it| format!("kind LIKE 'kind {it}%'"))).join(" OR ");
    type Model = fn(Option<&str>) -> bool;
    let cases: [(&str, Model); 8] = [
        ("kind = 'kind 4'", |it| it == Some("kind 4")),
        ("kind != 'kind 4'", |it| it.is_some_and(|it| it != "kind 4")),
        ("kind IN ('kind 1', 'kind 9', 'x')", |it| matches!(it, Some("kind 1" | "kind 9"))),
        ("kind IS NULL", |it| it.is_none()),
        ("kind IS NULL OR kind > 'kind 8'", |it| it.is_none_or(|it| it > "kind 8")),
        ("kind NOT LIKE 'kind 1%'", |it| it.is_some_and(|it| !it.starts_with("kind 1"))),
        ("upper(kind) = 'KIND 4'", |it| it == Some("kind 4")),
        (&prefixes, |it| it.and_then(|it| it.get(5..7)).is_some_and(|it| it < "60")),
    ];
    for (filter, model) in cases {
        let expected = Vec::from_iter((0..ROWS).filter(|id| model(text(*id).as_deref())));
        assert_eq!(ids(table.scan().filter(filter)).await, expected, "{filter}");
        for selected in [["id", "a", "b"], ["id", "a", "kind"]] {
            let found = measured(table.scan().filter(filter).select(selected)).await.rows_returned;
            assert_eq!(found, expected.len() as u64, "{filter}");
        }
    }
}

#[tokio::test]
async fn bloom_filters_skip_row_groups_that_bounds_cannot() {
    let table = finely_divided(&Warehouse::new()).await;
    for (filter, skipped, found) in [
        ("scattered = 754", 9, 1),
        ("scattered IN (755, 1001)", 10, 0),
        ("scattered = 755 OR id = 500", 9, 1),
        ("scattered != 755", 0, 1000),
    ] {
        let it = measured(table.scan().filter(filter)).await;
        let counts = (it.row_groups_skipped_by_bloom_filter, it.rows_returned);
        assert_eq!(counts, (skipped, found), "{filter}");
    }
}

#[tokio::test]
async fn a_large_file_splits_into_tasks_that_can_be_read_elsewhere() {
    let warehouse = Warehouse::new();
    let scan = finely_divided(&warehouse).await.scan().filter("id != 5").split_size(1);
    let plan = scan.plan().await.unwrap();
    assert_eq!((plan.tasks().len(), plan.metrics().result_data_files), (10, 1));

    let sent: Vec<FileTask> =
        serde_json::from_str(&serde_json::to_string(plan.tasks()).unwrap()).unwrap();
    let elsewhere = warehouse.open().await.scan().select(["id"]);
    for (task, start) in sent.into_iter().zip((0..).step_by(100)) {
        let batches: Vec<RecordBatch> =
            elsewhere.read_tasks(vec![task]).try_collect().await.unwrap();
        assert_eq!(lines(&batches), lines(&[numbered((start..start + 100).filter(|id| *id != 5))]));
    }
}

#[tokio::test]
async fn a_count_opens_only_the_files_that_metadata_cannot_settle() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").partition_by("truncate(10, id)").await.unwrap();
    table.append(numbered(0..100)).await.unwrap();
    for (filter, count, opened) in [("true", 100, 0), ("id >= 30", 70, 0), ("id >= 35", 65, 1)] {
        warehouse.store.take_requests();
        assert_eq!(table.scan().filter(filter).count().await.unwrap(), count);
        let requests = warehouse.store.take_requests();
        let data = requests.iter().filter(|it| it.0 == Verb::Get && it.1.ends_with(".parquet"));
        assert_eq!(data.count(), opened, "{filter}");
    }
}

#[tokio::test]
async fn filters_combine_and_a_limit_counts_matching_rows() {
    let table = finely_divided(&Warehouse::new()).await;
    let scan = table.scan().filter(col("id").ge(95)).filter("id < 500");
    assert_eq!(ids(scan.clone().limit(7)).await, Vec::from_iter(95..102));
    assert_eq!(ids(scan.clone().limit(1000)).await.len(), 405);
    assert!(ids(scan.limit(0)).await.is_empty());
}

#[tokio::test]
async fn a_field_of_a_null_struct_is_null_also_in_a_slice() {
    let table = Warehouse::new().create("id long, s struct<b boolean not null>").await.unwrap();
    let flags = StructArray::from(columns([("b", &BooleanArray::from(vec![true; 200]))]));
    let (fields, children, _) = flags.into_parts();
    let s = StructArray::new(fields, children, Some((0..200).map(|id| id % 2 == 0).collect()));
    let input = columns([("id", numbered(0..200).column(0)), ("s", &s)]);
    table.append(input.slice(197, 3)).await.unwrap();
    assert_eq!(
        rows(table.scan().select(["s.b", "id"])).await,
        ["null, 197", "null, 199", "true, 198"]
    );
    assert_eq!(ids(table.scan().filter("s.b IS NULL")).await, [197, 199]);
}

#[tokio::test]
async fn a_mistaken_column_is_refused_with_the_nearest_name() {
    let table = Warehouse::new().create("customer_id long").await.unwrap();
    for scan in [table.scan().filter("custmer_id = 1"), table.scan().select(["custmer_id"])] {
        assert_fails(read(scan).await, ErrorKind::InvalidInput, &["custmer_id", "customer_id"]);
    }
}

#[tokio::test]
async fn a_missing_or_cut_file_is_named_in_the_error() {
    let warehouse = Warehouse::new();
    warehouse.create("id long").await.unwrap().append(numbered(0..100)).await.unwrap();
    let scan = async || read(warehouse.try_open().await?.scan()).await;
    for part in [".parquet", "-m0.avro", "/snap-", "v2.metadata.json"] {
        let file = warehouse.files().await.into_iter().find(|file| file.contains(part)).unwrap();
        let bytes = warehouse.read(&file).await;
        for length in [0, 3, bytes.len() / 2, bytes.len() - 17, bytes.len() - 1] {
            warehouse.write(&file, bytes.slice(..length)).await;
            assert_fails(scan().await, ErrorKind::Corrupt, &[&file]);
        }
        if !part.ends_with("json") {
            warehouse.remove(&file).await;
            assert_fails(scan().await, ErrorKind::NotFound, &[&file]);
        }
        warehouse.write(&file, bytes).await;
    }
}

#[tokio::test]
async fn a_manifest_or_list_cut_at_the_end_of_a_block_is_not_taken_for_a_shorter_one() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    table.append(numbered(0..100)).await.unwrap();
    for part in ["-m0.avro", "/snap-"] {
        let file = warehouse.files().await.into_iter().find(|file| file.contains(part)).unwrap();
        let bytes = warehouse.read(&file).await;
        // An Avro header ends with the same 16 bytes as every block.
        let marker = &bytes[bytes.len() - 16..];
        let header = bytes.windows(16).position(|window| window == marker).unwrap() + 16;
        warehouse.write(&file, bytes.slice(..header)).await;
        assert_fails(read(table.scan()).await, ErrorKind::Corrupt, &[&file]);
        warehouse.write(&file, bytes).await;
    }
}

#[tokio::test]
async fn a_bloom_filter_holds_the_values_of_every_type() {
    // The lowest value, one that is held, one that is not, and the highest.
    let numbers = ["-9", "-1", "2", "9"];
    let hex = ["00", "80", "81", "ff"];
    for (ty, [low, held, absent, high]) in [
        ("int", numbers),
        ("float", numbers),
        ("decimal(9,2)", numbers),
        ("decimal(18,2)", numbers),
        ("decimal(30,2)", numbers),
        ("float", ["-9", "-0.0", "2", "9"]),
        ("double", ["-9", "-0.0", "2", "9"]),
        ("timestamptz", ["1900-01-01", "1969-12-31", "1970-01-01", "3000-01-01"]),
        ("string", ["", "é", "e", "💰"]),
        ("binary", hex),
        ("fixed[1]", hex),
    ] {
        let creating = (Warehouse::new().create(format!("x {ty}").as_str()))
            .property("write.parquet.bloom-filter-enabled.column.x", true)
            .property("write.parquet.bloom-filter-max-bytes", 256);
        let table = creating.await.unwrap();
        table.append(batch("x", &[low, held, high])).await.unwrap();
        // 0.0 equals -0.0, though the two hash apart.
        for (value, expected) in [(held.replace("-0.0", "0.0").as_str(), (1, 0)), (absent, (0, 1))]
        {
            let filter = format!("x = {}'{value}'", if hex.contains(&value) { "X" } else { "" });
            let it = measured(table.scan().filter(&filter)).await;
            let found = (it.rows_returned, it.row_groups_skipped_by_bloom_filter);
            assert_eq!(found, expected, "{ty}: {filter}");
        }
    }
}

#[tokio::test]
async fn a_few_scattered_matches_keep_their_positions_and_deletes() {
    let creating = Warehouse::new().create("id long, key long, a long, b long, c long, d long");
    let table = (creating.property("write.delete.mode", "merge-on-read"))
        .property("write.parquet.page-row-limit", 1000)
        .await
        .unwrap();
    let column =
        |of: fn(i64) -> i64| arrow::array::Int64Array::from_iter_values((0..70_000).map(of));
    let (id, key) = (column(|id| id), column(|id| id * 7 % 1000));
    table
        .append(crate::support::columns([("id", &id), ("key", &key), ("a", &id), ("b", &key)]))
        .await
        .unwrap();
    table.delete("id IN (1001, 2002, 69001)").await.unwrap();

    type Matcher = fn(i64) -> bool;
    let filters: [(&str, Matcher); 4] = [
        ("key IN (7, 14)", |id| [1, 2].contains(&(id % 1000))),
        ("key % 2 = 1 AND key % 2 = 0", |_| false),
        ("key < 500", |id| id * 7 % 1000 < 500),
        ("key = 7 AND (id < 9000 OR id > 40000)", |id| {
            id % 1000 == 1 && !(9000..=40_000).contains(&id)
        }),
    ];
    for (filter, matches) in filters {
        let live = (0..70_000).filter(|id| matches(*id) && ![1001, 2002, 69_001].contains(id));
        let mut expected = Vec::from_iter(
            live.map(|id| format!("{id}, {id}, {id}, {}, null, null", id * 7 % 1000)),
        );
        expected.sort();
        let scan = table.scan().filter(filter).select(["_pos", "id", "a", "b", "c", "d"]);
        assert_eq!(crate::support::rows(scan).await, expected, "{filter}");
    }
}

#[tokio::test]
async fn tasks_from_another_plan_are_read_with_the_scans_own_filter() {
    let table = Warehouse::new().create("id long").await.unwrap();
    table.append(numbered(0..10)).await.unwrap();
    let tasks = table.scan().filter("id > 2").plan().await.unwrap().tasks().to_vec();
    let read: Vec<_> = table.scan().filter("id < 5").read_tasks(tasks).try_collect().await.unwrap();
    assert_eq!(crate::support::lines(&read), ["3", "4"]);
}

#[tokio::test]
async fn an_incremental_scan_refuses_to_pass_over_a_change_of_rows() {
    let table = Warehouse::new().create("id long").await.unwrap();
    let since = table.append(numbered([1])).await.unwrap().snapshot().unwrap().snapshot_id;
    table.append(numbered([2])).await.unwrap();
    table.compact().await.unwrap();
    assert_eq!(ids(table.scan().appended_since(since)).await, [2]);

    let upsert =
        table.upsert(["id"], numbered([1, 3])).await.unwrap().snapshot().unwrap().snapshot_id;
    table.append(numbered([4])).await.unwrap();
    let scan = table.scan().appended_since(since);
    assert_fails(
        scan.count().await,
        ErrorKind::InvalidInput,
        &[&upsert.to_string(), "`Scan::appends_only`"],
    );
    assert_eq!(ids(scan.appends_only()).await, [2, 4]);
}

#[tokio::test]
async fn many_prefixes_match_as_each_would_alone() {
    let values = ["a", "ab", "abc", "abd", "b", "ca", "cb", "null", "é", "éa"];
    let cases: &[(&str, &[&str])] = &[
        (
            "left(x, 2) IN ('ab', 'cb', 'éa', 'zz', 'aa', 'b')",
            &["ab", "abc", "abd", "b", "cb", "éa"],
        ),
        ("left(x, 2) NOT IN ('ab', 'cb', 'éa', 'zz', 'aa', 'b')", &["a", "ca", "é"]),
        (
            "x LIKE 'abc%' OR x LIKE 'ab%' OR x LIKE 'aba%' OR x LIKE 'ca%' OR x LIKE '_a' OR x IS NULL",
            &["ab", "abc", "abd", "ca", "null", "éa"],
        ),
        ("x LIKE 'a%' AND x LIKE 'ab%' AND x LIKE 'abc%' AND x LIKE '%'", &["abc"]),
    ];
    check("string", &values, cases).await;
}
