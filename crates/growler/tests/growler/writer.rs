//! From batches to data files: what is accepted, and how rows are laid out.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, AsArray, BinaryArray, Decimal128Array, DictionaryArray, Float64Array, Int32Array,
    Int64Array, RecordBatch, RecordBatchIterator, StringArray, TimestampMicrosecondArray,
    TimestampNanosecondArray, TimestampSecondArray, UInt64Array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::ArrowError;
use fastrand::Rng;
use growler::{DataFile, ErrorKind, Limits, Table, Value, WriteOptions};

use crate::support::{
    Fault, LOCATION, Verb, Warehouse, assert_fails, batch, columns, ids, lines, numbered, read,
    rows,
};

async fn files(table: &Table) -> Vec<DataFile> {
    let plan = table.scan().with_column_metrics().plan().await.unwrap();
    plan.tasks().iter().map(|task| task.file().clone()).collect()
}

#[tokio::test]
async fn a_rejected_batch_leaves_a_writer_usable_on_another_task() {
    let table = Warehouse::new().create("id long not null").partition_by("id").await.unwrap();
    let mut writer = table.writer();
    let writing = tokio::spawn(async move {
        writer.write(numbered([1])).await.unwrap();
        for (rejected, word) in [
            (batch("id", &["2", "two"]), "two"),
            (batch("id", &["2", "null"]), "null"),
            (batch("id, idd", &["2, 2"]), "idd"),
            (batch("id, ID", &["2, 2"]), "twice"),
        ] {
            assert_fails(writer.write(rejected).await, ErrorKind::InvalidInput, &[word]);
        }
        writer.write(numbered([3])).await.unwrap();
        assert_eq!(writer.commit().await.unwrap().added_rows(), 2);

        writer.write(numbered([4])).await.unwrap();
        writer.abort().await;
        writer.write(numbered([5])).await.unwrap();
        writer.commit().await.unwrap();
    });
    writing.await.unwrap();
    assert_eq!(ids(table.scan()).await, [1, 3, 5]);
}

#[tokio::test]
async fn one_call_with_many_times_the_budget_is_accepted_whole_or_not_at_all() {
    let table = Warehouse::new().create("id long not null, text string").await.unwrap();
    let keys = Int32Array::from(vec![0; 400]);
    let texts = DictionaryArray::new(keys, Arc::new(StringArray::from(vec!["x".repeat(100_000)])));
    let with_last = |last: Option<i64>| {
        let ids = Int64Array::from_iter((0..399).map(Some).chain([last]));
        columns([("id", &ids), ("text", &texts)])
    };
    let mut writer = table.writer_with(WriteOptions::new().memory(32 << 20));
    assert_fails(writer.write(with_last(None)).await, ErrorKind::InvalidInput, &["null", "400"]);
    writer.write(with_last(Some(399))).await.unwrap();
    writer.commit().await.unwrap();
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..400));
}

#[tokio::test]
async fn a_writer_that_lost_rows_to_storage_cannot_commit_the_rest() {
    let warehouse = Warehouse::new();
    let table =
        warehouse.create("id long").property("write.target-file-size-bytes", 1).await.unwrap();
    let (before, mut writer) =
        (warehouse.files().await, table.writer_with(WriteOptions::new().memory(1)));
    writer.write(numbered([1])).await.unwrap();
    warehouse.store.inject(Verb::Put, ".parquet", Fault::FailBefore);
    assert_fails(writer.write(numbered([2])).await, ErrorKind::Io, &["injected"]);
    assert_fails(writer.commit().await, ErrorKind::Io, &["earlier call failed"]);
    writer.abort().await;
    assert_eq!(warehouse.files().await, before);

    writer.write(numbered([3])).await.unwrap();
    writer.commit().await.unwrap();
    assert_eq!(ids(table.scan()).await, [3]);
}

#[tokio::test]
async fn input_that_fails_midway_commits_nothing_and_leaves_no_file() {
    let warehouse = Warehouse::new();
    let table =
        warehouse.create("id long").property("write.target-file-size-bytes", 1).await.unwrap();
    let before = warehouse.files().await;
    let input = || {
        let failure = ArrowError::ParseError("line 41".to_owned());
        (0..40).map(|id| Ok(numbered([id]))).chain([Err(failure)])
    };
    let reader = RecordBatchIterator::new(input(), numbered([]).schema());
    for append in [table.append(reader), table.append(futures::stream::iter(input()))] {
        let result = append.options(WriteOptions::new().memory(1)).await;
        assert_fails(result, ErrorKind::InvalidInput, &["line 41"]);
        assert!(warehouse.store.take_requests().iter().any(|(verb, _)| *verb == Verb::Delete));
        assert_eq!(warehouse.files().await, before);
    }
}

#[tokio::test]
async fn a_value_that_would_change_is_refused_by_column_and_value() {
    let decimal = Decimal128Array::from(vec![1225]).with_precision_and_scale(9, 3).unwrap();
    let cases: [(&str, &dyn Array, &str); 11] = [
        ("int", &Int64Array::from(vec![1, 3_000_000_000]), "3000000000"),
        ("long", &UInt64Array::from(vec![u64::MAX]), "18446744073709551615"),
        ("long", &Float64Array::from(vec![1.0, 1.5]), "1.5"),
        ("long", &Float64Array::from(vec![f64::NAN]), "NaN"),
        ("float", &Float64Array::from(vec![0.5, f64::NAN, 0.1]), "0.1"),
        ("double", &Int64Array::from(vec![(1 << 53) + 1]), "9007199254740993"),
        ("decimal(9,2)", &decimal, "1.225"),
        ("decimal(3,2)", &Int32Array::from(vec![9, 10]), "10"),
        ("date", &TimestampSecondArray::from(vec![0, 1]), "1970-01-01T00:00:01"),
        ("timestamp", &TimestampNanosecondArray::from(vec![-1]), "1969-12-31T23:59:59.999999999"),
        ("string", &BinaryArray::from_vec(vec![b"a", b"\xff"]), "ff"),
    ];
    for (ty, array, value) in cases {
        let table = Warehouse::new().create(format!("x {ty}").as_str()).await.unwrap();
        let result = table.append(columns([("x", array)])).await;
        let error = assert_fails(result, ErrorKind::InvalidInput, &["`x`", value]);
        assert_eq!((error.column(), error.value()), (Some("x"), Some(value)));
    }
}

#[tokio::test]
async fn columns_match_by_name_and_absent_ones_are_null() {
    let table = Warehouse::new().create("id long not null, a int, b list<int>").await.unwrap();
    table.append(batch("A, id", &["2, 1"])).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, 2, null"]);
    assert_fails(table.append(batch("a", &["2"])).await, ErrorKind::InvalidInput, &["`id`"]);
}

#[tokio::test]
async fn nanoseconds_are_floored_on_request() {
    let table = Warehouse::new().create("ts timestamp").partition_by("hour(ts)").await.unwrap();
    let input = columns([("ts", &TimestampNanosecondArray::from(vec![-1]))]);
    table.append(input).options(WriteOptions::new().truncate_nanos(true)).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1969-12-31T23:59:59.999999"]);
    assert_eq!(files(&table).await[0].partition, [Some(Value::Integer(-1))]);
}

#[tokio::test]
async fn zones_play_no_part_in_partitions() {
    for (term, expected) in [("year(ts)", 53), ("month(ts)", 647), ("day(ts)", 19_722)] {
        let table = Warehouse::new().create("ts timestamptz").partition_by(term).await.unwrap();
        // 2023-12-31T23:30Z, which in Tokyo is the next year.
        let instant = TimestampMicrosecondArray::from(vec![1_704_065_400_000_000]);
        let zoned = ["Asia/Tokyo", "UTC", "+00:00"].map(|zone| instant.clone().with_timezone(zone));
        table.append(zoned.map(|ts| columns([("ts", &ts)]))).await.unwrap();
        let [file] = &files(&table).await[..] else { panic!("{term} split one instant") };
        assert_eq!(file.partition, [Some(Value::Integer(expected))]);
        assert_eq!(rows(table.scan()).await, ["2023-12-31T23:30:00"; 3]);
    }
}

#[tokio::test]
async fn every_layout_of_text_and_bytes_gives_the_same_partitions_and_bounds() {
    use DataType::{Binary, BinaryView, Dictionary, Int8, LargeBinary, LargeUtf8, Utf8, Utf8View};
    let keyed = |values| Dictionary(Box::new(Int8), Box::new(values));
    let text = StringArray::from(vec![Some("abc"), None, Some("abé, and more than a view holds")]);
    for (ty, layouts) in [
        ("x string", [Utf8, LargeUtf8, Utf8View, keyed(Utf8)]),
        ("x binary", [Binary, LargeBinary, BinaryView, keyed(Binary)]),
    ] {
        for layout in &layouts {
            let creating = Warehouse::new().create(ty).partition_by("truncate(2, x)");
            let table = creating.property("write.metadata.metrics.default", "full").await.unwrap();
            let input = cast(&cast(&text, &layouts[0]).unwrap(), layout).unwrap();
            table.append(columns([("x", &input)])).await.unwrap();
            let [nulls, values] = &files(&table).await[..] else { panic!("{layout}") };
            assert_eq!([&nulls.partition, &values.partition], [&[None], &[Some("ab".into())]]);
            let bounds = [values.metrics(1).lower_bound, values.metrics(1).upper_bound];
            assert_eq!(bounds, [0, 2].map(|row| Some(text.value(row).as_bytes())), "{layout}");
        }
    }
}

#[tokio::test]
async fn a_partition_value_that_its_type_cannot_hold_is_refused() {
    for (schema, value) in [("x int", "-2147483648"), ("x decimal(3,2)", "-9.99")] {
        let table = Warehouse::new().create(schema).partition_by("truncate(10, x)").await.unwrap();
        let result = table.append(batch("x", &[value])).await;
        assert_fails(result, ErrorKind::InvalidInput, &["`x`", value]);
    }
}

#[tokio::test]
async fn too_many_partitions_are_refused_by_the_name_of_the_limit() {
    let (warehouse, mut limits) = (Warehouse::new(), Limits::default());
    limits.partitions = 3;
    warehouse.create("id long").partition_by("id").await.unwrap();
    let table = Table::open_with(LOCATION, warehouse.options().limits(limits)).await.unwrap();
    assert_fails(table.append(numbered(0..4)).await, ErrorKind::LimitExceeded, &["partitions"]);
    assert_eq!(table.append(numbered(0..3)).await.unwrap().added_files(), 3);
}

#[tokio::test]
async fn rows_are_written_in_the_sort_order() {
    let creating = Warehouse::new().create("s string, x double");
    let table = creating.sort_by("s desc nulls last, x nulls first").await.unwrap();
    let sorted =
        ["é, 1.0", "a, null", "a, -inf", "a, -0.0", "a, 0.0", "a, inf", "a, NaN", "null, 1.0"];
    let mut shuffled = sorted;
    Rng::with_seed(1).shuffle(&mut shuffled);
    table.append(Vec::from_iter(shuffled.chunks(3).map(|it| batch("s, x", it)))).await.unwrap();
    assert_eq!(lines(&read(table.scan()).await.unwrap()), sorted);
    assert_eq!(files(&table).await[0].sort_order_id, Some(1));
}

/// Each row with `width` bytes that depend on its id and do not compress well.
fn padded(ids: &[i64], width: usize) -> RecordBatch {
    let padding = ids.iter().map(|id| {
        let mut bytes = vec![0; width];
        Rng::with_seed(*id as u64).fill(&mut bytes);
        bytes
    });
    let padding = BinaryArray::from_iter_values(padding);
    columns([("id", &Int64Array::from(ids.to_vec())), ("padding", &padding)])
}

/// The ids in the order of the scan, once each row is seen to have kept its padding.
async fn padded_ids(table: &Table, width: usize) -> Vec<i64> {
    let mut all = Vec::new();
    for batch in read(table.scan()).await.unwrap() {
        let ids = batch.column(0).as_primitive::<Int64Type>().values();
        assert!(batch.column(1) == padded(ids, width).column(1), "a row has another's padding");
        all.extend(ids);
    }
    all
}

#[tokio::test]
async fn the_sort_order_holds_across_many_runs_on_disk() {
    // Each batch is a run. Together they are too large to sort in memory or to upload at once.
    const WIDTH: usize = 8000;
    let creating = Warehouse::new().create("id long, padding binary").sort_by("id desc");
    let table = creating.property("write.parquet.compression-codec", "none").await.unwrap();
    let mut shuffled = Vec::from_iter(0..1400);
    Rng::with_seed(1).shuffle(&mut shuffled);
    let (long_runs, short_runs) = shuffled.split_at(400);
    let runs = long_runs.chunks(200).chain(short_runs.chunks(14));
    let appending = table.append(Vec::from_iter(runs.map(|ids| padded(ids, WIDTH))));
    let commit = appending.options(WriteOptions::new().memory(64 << 10)).await.unwrap();
    assert_eq!(commit.added_files(), 1);
    assert_eq!(padded_ids(&table, WIDTH).await, Vec::from_iter((0..1400).rev()));
}

#[tokio::test]
async fn files_come_close_to_the_target_size() {
    const TARGET: i64 = 200_000;
    for memory in [1 << 30, 64 << 10] {
        let warehouse = Warehouse::new();
        let creating = warehouse.create("id long, padding binary");
        let table = creating.property("write.target-file-size-bytes", TARGET).await.unwrap();
        let all = Vec::from_iter(0..10_000);
        let appending = table.append(Vec::from_iter(all.chunks(300).map(|ids| padded(ids, 100))));
        appending.options(WriteOptions::new().memory(memory)).await.unwrap();

        let files = files(&table).await;
        assert!(files.len() >= 5);
        for (number, file) in files.iter().enumerate() {
            let least = if number + 1 == files.len() { 0 } else { TARGET * 3 / 4 };
            assert!((least..TARGET * 11 / 10).contains(&file.file_size), "{}", file.file_size);
            assert_eq!(warehouse.read(&file.path).await.len() as i64, file.file_size);
        }
        assert_eq!(padded_ids(&table, 100).await, all);
    }
}

#[tokio::test]
async fn interleaved_partitions_get_one_file_each_under_a_small_budget() {
    let creating = Warehouse::new().create("id long, part long").partition_by("part");
    let table = creating.await.unwrap();
    // Partition 0 has half the rows, so it is encoded as they come while the others wait on disk.
    let part = |id: i64| if id % 2 == 0 { 0 } else { id % 200 };
    let batches = Vec::from_iter((0..20).map(|number| {
        let ids = number * 1000..(number + 1) * 1000;
        let parts = Int64Array::from_iter_values(ids.clone().map(part));
        columns([("id", &Int64Array::from_iter_values(ids)), ("part", &parts)])
    }));
    let options = WriteOptions::new().memory(32 << 10);

    let nowhere = tempfile::tempdir().unwrap().path().join("absent");
    let failing = table.append(batches.clone()).options(options.clone().spill_folder(nowhere));
    assert_fails(failing.await, ErrorKind::Io, &["absent", "spill_folder"]);

    table.append(batches).options(options).await.unwrap();
    let files = files(&table).await;
    let partitions: HashSet<_> = files.iter().map(|file| &file.partition).collect();
    assert_eq!((files.len(), partitions.len()), (101, 101));
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..20_000));
    let expected = Vec::from_iter((0..20_000).filter(|id| part(*id) == 7));
    assert_eq!(ids(table.scan().filter("part = 7")).await, expected);
}

#[tokio::test]
async fn progress_ends_at_the_number_of_rows() {
    let table = Warehouse::new().create("id long").partition_by("bucket(4, id)").await.unwrap();
    let last = Arc::new(std::sync::Mutex::new((0, 0)));
    let seen = last.clone();
    let options = WriteOptions::new()
        .on_progress(move |it| *seen.lock().unwrap() = (it.rows_received, it.rows_written));
    table.append([numbered(0..60), numbered(60..100)]).options(options).await.unwrap();
    assert_eq!(*last.lock().unwrap(), (100, 100));
}

#[tokio::test]
async fn late_rows_join_the_file_of_a_partition_that_was_encoded_early() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").partition_by("truncate(20000, id)").await.unwrap();
    let in_order = (0..20).map(|block| numbered(block * 20_000 + 1..(block + 1) * 20_000));
    let late = numbered((0..20).map(|block| block * 20_000));
    let options = WriteOptions::new().memory(6 << 20);
    table.append(Vec::from_iter(in_order.chain([late]))).options(options).await.unwrap();

    let plan = table.scan().plan().await.unwrap();
    assert_eq!(plan.tasks().len(), 20);
    assert_eq!(plan.tasks()[0].file().split_offsets.len(), 2);
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..400_000));
}
