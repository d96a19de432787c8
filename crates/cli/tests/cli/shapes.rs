//! Rows of odd shapes, which must neither outgrow the memory budget nor change.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use growler::arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray,
    StructArray,
};
use growler::arrow::datatypes::{Field, Int64Type};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::support::Sandbox;

const BUDGET_MIB: usize = 32;

/// Runs a command on two threads, and returns the most MiB that it was seen to have allocated.
fn peak(sandbox: &Sandbox, line: &str) -> usize {
    let mut command = sandbox.command(&format!("{line} --threads 2"));
    // Without a budget, what the allocator keeps for reuse depends on the machine's speed and settings.
    if !line.contains("--memory") {
        command.env("MIMALLOC_ALLOW_THP", "0").env("MIMALLOC_PURGE_DELAY", "0");
    }
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak_kib = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let held =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        peak_kib = peak_kib.max(held.map_or(0, |kib| kib.trim().parse().unwrap()));
        std::thread::sleep(Duration::from_millis(2));
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    assert!(peak_kib > 0, "{line}");
    peak_kib >> 10
}

fn save(sandbox: &Sandbox, name: &str, rows: &RecordBatch, options: ArrowWriterOptions) {
    let file = File::create(sandbox.path(name)).unwrap();
    let mut writer = ArrowWriter::try_new_with_options(file, rows.schema(), options).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

/// The hash of each row of a file of longs and texts, in ascending order.
fn hashes(sandbox: &Sandbox, name: &str) -> Vec<u64> {
    let file = File::open(sandbox.path(name)).unwrap();
    let batches = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().with_batch_size(200);
    let mut hashes = Vec::new();
    for batch in batches.build().unwrap().map(Result::unwrap) {
        hashes.extend((0..batch.num_rows()).map(|row| {
            let mut hasher = DefaultHasher::new();
            for column in batch.columns() {
                match column.as_string_opt::<i32>().map(|texts| texts.value(row)) {
                    Some(text) => (text.len(), &text[..text.len().min(20)]).hash(&mut hasher),
                    None => column.as_primitive::<Int64Type>().value(row).hash(&mut hasher),
                }
            }
            hasher.finish()
        }));
    }
    hashes.sort_unstable();
    hashes
}

/// Appends, compacts and upserts rows of an `id` and `columns`, in each case within the budget.
fn check(random: &mut fastrand::Rng, rows: usize, columns: Vec<ArrayRef>, layout: &str) {
    let sandbox = Sandbox::new();
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    let named = columns.into_iter().enumerate().map(|(at, column)| (format!("c{at}"), column));
    let rows =
        RecordBatch::try_from_iter([("id".to_owned(), ids)].into_iter().chain(named)).unwrap();
    // Without statistics, the footer does not tell the size of the text.
    let plain = || {
        let properties =
            WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
        ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
    };
    let first = random.usize(1..rows.num_rows() / 2);
    save(&sandbox, "all.parquet", &rows, plain());
    save(&sandbox, "first.parquet", &rows.slice(0, first), ArrowWriterOptions::new());
    save(&sandbox, "rest.parquet", &rows.slice(first, rows.num_rows() - first), plain());

    for job in [
        &format!("append t first.parquet --create {layout}"),
        "append t rest.parquet",
        "compact t --all",
        "upsert t first.parquet --on id",
    ] {
        let peak = peak(&sandbox, &format!("{job} --memory {BUDGET_MIB}MiB"));
        assert!(peak <= BUDGET_MIB * 5 / 4 + 64, "{job} took {peak} MiB");
    }
    let first_row = peak(&sandbox, "scan t --limit 1");
    assert!(first_row <= 100, "the first row took {first_row} MiB");
    let all_rows = peak(&sandbox, "scan t --output saved.parquet");
    assert!(all_rows <= 400, "all rows took {all_rows} MiB");
    assert_eq!(hashes(&sandbox, "saved.parquet"), hashes(&sandbox, "all.parquet"));
}

/// A column in a dictionary, with a short text up to some row and a long one after.
fn long_texts(random: &mut fastrand::Rng, rows: usize, length: usize) -> ArrayRef {
    let long_from = random.usize(..rows / 4);
    let texts = StringArray::from(vec!["short".to_owned(), "long".repeat(length / 4)]);
    let keys = Int32Array::from_iter_values((0..rows).map(|row| i32::from(row >= long_from)));
    Arc::new(DictionaryArray::new(keys, Arc::new(texts)))
}

fn short_values(random: &mut fastrand::Rng, rows: usize) -> ArrayRef {
    let is_text = random.u8(..4) > 0;
    let numbers = (0..rows).map(|_| random.i64(..1_000_000));
    match is_text {
        true => Arc::new(StringArray::from_iter_values(numbers.map(|it| it.to_string()))),
        false => Arc::new(Int64Array::from_iter_values(numbers)),
    }
}

/// `GROWLER_SEEDS` sets how many shapes of each kind are drawn.
fn for_each_seed(draw: impl Fn(&mut fastrand::Rng)) {
    for seed in 0..std::env::var("GROWLER_SEEDS").map_or(1, |it| it.parse().unwrap()) {
        println!("seed {seed}");
        draw(&mut fastrand::Rng::with_seed(seed));
    }
}

#[test]
fn long_values_in_a_dictionary() {
    for_each_seed(|random| {
        let rows = random.usize(500..4000);
        let count = random.usize(1..4);
        let columns = (0..count).map(|_| long_texts(random, rows, (200 << 20) / rows / count));
        let columns = columns.collect();
        check(random, rows, columns, "");
    });
}

#[test]
fn long_values_that_bunch_among_short_ones() {
    for_each_seed(|random| {
        let rows = 40_000;
        let first = random.usize(..rows - 1500);
        let text = |row| match (first..first + 1500).contains(&row) {
            true => format!("{row}{}", "long".repeat(25_000)),
            false => "short".to_owned(),
        };
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..rows).map(text)));
        let rows = RecordBatch::try_from_iter([("id", ids), ("text", texts)]).unwrap();
        let plain =
            WriterProperties::builder().set_dictionary_enabled(false).set_write_batch_size(8);
        let sandbox = Sandbox::new();
        let options = ArrowWriterOptions::new().with_properties(plain.build());
        save(&sandbox, "all.parquet", &rows, options);

        for job in ["append t all.parquet --create", "compact t --all"] {
            let peak = peak(&sandbox, &format!("{job} --memory {BUDGET_MIB}MiB"));
            assert!(peak <= BUDGET_MIB * 5 / 4 + 64, "{job} took {peak} MiB");
        }
        sandbox.run("scan t --output saved.parquet").succeeds();
        assert_eq!(hashes(&sandbox, "saved.parquet"), hashes(&sandbox, "all.parquet"));
    });
}

#[test]
fn one_row_group_that_is_larger_than_the_budget() {
    for_each_seed(|random| {
        let rows = random.usize(20_000..100_000);
        let count = random.usize(1..4);
        let texts = (0..count).map(|at| {
            let text = |row| format!("{row}{}", "x".repeat((200 << 20) / rows / count));
            (format!("c{at}"), Arc::new(StringArray::from_iter_values((0..rows).map(text))) as _)
        });
        let rows = RecordBatch::try_from_iter(
            numbers(1, rows as i64).map(|(_, ids)| ("id".to_owned(), ids)).chain(texts),
        )
        .unwrap();
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("lake")).unwrap();
        let small_pages = WriterProperties::builder().set_write_batch_size(64).build();
        let options = ArrowWriterOptions::new().with_properties(small_pages);
        save(&sandbox, "lake/all.parquet", &rows, options);
        save(&sandbox, "one.parquet", &rows.slice(7, 1), ArrowWriterOptions::new());

        for (table, job) in [("a", "compact a --all"), ("b", "upsert b one.parquet --on id")] {
            sandbox.run(&format!("adopt lake {table}")).succeeds();
            let first_row = peak(&sandbox, &format!("scan {table} --limit 1"));
            assert!(first_row <= 100, "the first row took {first_row} MiB");
            let peak = peak(&sandbox, &format!("{job} --memory {BUDGET_MIB}MiB"));
            assert!(peak <= BUDGET_MIB * 5 / 4 + 64, "{job} took {peak} MiB");
            sandbox.run(&format!("scan {table} --output {table}.parquet")).succeeds();
            let saved = hashes(&sandbox, &format!("{table}.parquet"));
            assert_eq!(saved, hashes(&sandbox, "lake/all.parquet"));
        }
    });
}

#[test]
fn about_a_thousand_columns() {
    for_each_seed(|random| {
        let rows = random.usize(50..100);
        let columns = (0..random.usize(500..1200)).map(|_| short_values(random, rows)).collect();
        check(random, rows, columns, "");
    });
}

#[test]
fn thousands_of_columns_are_decoded_a_few_at_a_time() {
    let mut random = fastrand::Rng::with_seed(0);
    let columns = (0..2500).map(|at| (format!("c{at}"), short_values(&mut random, 1000)));
    let sandbox = Sandbox::new();
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    save(&sandbox, "all.parquet", &rows, ArrowWriterOptions::new());
    for job in ["append t all.parquet --create", "compact t --all"] {
        let peak = peak(&sandbox, &format!("{job} --memory {BUDGET_MIB}MiB"));
        assert!(peak <= BUDGET_MIB * 5 / 4 + 64, "{job} took {peak} MiB");
    }
    sandbox.run("scan t --output saved.parquet").succeeds();
    assert_eq!(hashes(&sandbox, "saved.parquet"), hashes(&sandbox, "all.parquet"));
}

fn numbers(columns: usize, rows: i64) -> impl Iterator<Item = (String, ArrayRef)> {
    (0..columns)
        .map(move |at| (format!("c{at}"), Arc::new(Int64Array::from_iter_values(0..rows)) as _))
}

/// The number of row groups in each of the table's files.
fn row_groups(sandbox: &Sandbox) -> Vec<usize> {
    let files = fs::read_dir(sandbox.path("t/data"))
        .unwrap()
        .map(|it| File::open(it.unwrap().path()).unwrap());
    files
        .map(|it| ParquetRecordBatchReaderBuilder::try_new(it).unwrap().metadata().num_row_groups())
        .collect()
}

#[test]
fn one_long_column_does_not_cut_a_wide_tables_row_groups_short() {
    let long = ("long".to_owned(), long_texts(&mut fastrand::Rng::with_seed(0), 1000, 100_000));
    let rows = RecordBatch::try_from_iter(numbers(400, 1000).chain([long])).unwrap();
    let sandbox = Sandbox::new();
    save(&sandbox, "all.parquet", &rows, ArrowWriterOptions::new().with_skip_arrow_metadata(true));
    sandbox.run("append t all.parquet --create --memory 128MiB --threads 2").succeeds();
    assert_eq!(row_groups(&sandbox), [1]);
    sandbox.run("scan t --output saved.parquet").succeeds();
    assert_eq!(hashes(&sandbox, "saved.parquet"), hashes(&sandbox, "all.parquet"));
}

#[test]
fn a_file_ends_before_its_footer_outgrows_the_budget() {
    let rows = RecordBatch::try_from_iter(numbers(400, 5000)).unwrap();
    let sandbox = Sandbox::new();
    save(&sandbox, "all.parquet", &rows, ArrowWriterOptions::new());
    sandbox
        .run("create t --like all.parquet --set write.parquet.row-group-size-bytes=1")
        .succeeds();
    sandbox.run(&format!("append t all.parquet --memory {BUDGET_MIB}MiB")).succeeds();
    assert_eq!(row_groups(&sandbox).len(), 2);

    // A compaction's files end there too, and are not small files to the next one. The files that
    // it replaces stay in the folder.
    let fitting = (16_usize << 20).div_ceil(400 << 10);
    for _ in 0..2 {
        sandbox.run(&format!("compact t --memory {BUDGET_MIB}MiB")).succeeds();
        let counts = row_groups(&sandbox);
        assert_eq!((counts.len(), counts.into_iter().max()), (4, Some(fitting)));
    }
    sandbox.run("compact t").succeeds();
    assert!(row_groups(&sandbox).into_iter().max() > Some(fitting));
    sandbox.run("scan t --output saved.parquet").succeeds();
    assert_eq!(hashes(&sandbox, "saved.parquet"), hashes(&sandbox, "all.parquet"));
}

#[test]
fn one_huge_partition_among_many_tiny_ones() {
    for_each_seed(|random| {
        let rows = random.usize(8000..12_000);
        let tiny = random.i64(100..400);
        let parts = (0..rows).map(|_| if random.u8(..10) == 0 { random.i64(0..tiny) } else { -1 });
        let parts = Arc::new(Int64Array::from_iter_values(parts));
        let columns = vec![parts, long_texts(random, rows, (150 << 20) / rows)];
        check(random, rows, columns, "--partition-by c0");
    });
}

#[test]
fn the_deepest_structs_load_and_are_saved_and_load_again() {
    // Without optimisation, the `parquet` crate needs more than a test's stack to write them.
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    thread.spawn(check_deep_structs).unwrap().join().unwrap();
}

fn check_deep_structs() {
    for levels in [59, 60, 61, 62, 63, 100] {
        let sandbox = Sandbox::new();
        let mut column: ArrayRef = Arc::new(Int64Array::from(vec![7]));
        for _ in 1..levels {
            let field = Arc::new(Field::new("a", column.data_type().clone(), true));
            column = Arc::new(StructArray::from(vec![(field, column)]));
        }
        let rows = RecordBatch::try_from_iter([("a", column)]).unwrap();
        save(&sandbox, "deep.parquet", &rows, ArrowWriterOptions::new());
        sandbox.run("append t deep.parquet --create").succeeds();
        sandbox.run("scan t --output saved.parquet").succeeds();
        sandbox.run("append t saved.parquet").succeeds();
        sandbox.run("scan t --limit 1 --output saved.arrow").succeeds();
        sandbox.run("append t saved.arrow").succeeds();
        sandbox.run("scan t --output rows.jsonl").succeeds();
        let row = format!("{}7{}\n", r#"{"a":"#.repeat(levels), "}".repeat(levels));
        assert_eq!(sandbox.read("rows.jsonl"), row.repeat(3));
    }
}
