//! Row groups that are too large to hold, and so are read while they are decoded.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, ListArray, RecordBatch, StringArray,
};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::Int64Type;
use growler::{ErrorKind, Scan, Table, TryStreamExt};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

use crate::support::{Fault, Verb, Warehouse, assert_fails, columns, read};

const ROWS: usize = 12_000;

/// About 40 MB, in columns of very different sizes. Every other stretch of 500 rows is `kept`.
fn large_rows() -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(0);
    let blobs = BinaryArray::from_iter((0..ROWS).map(|row| {
        let length = if row == 5000 { 6 << 20 } else { random.usize(..5500) };
        let mut blob = vec![0; length];
        random.fill(&mut blob);
        (row % 11 != 0).then_some(blob)
    }));
    let list = |_| Some(Vec::from_iter((0..random.usize(..40)).map(|_| Some(random.i64(..)))));
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>((0..ROWS).map(list));
    let kinds = (0..ROWS).map(|row| if row / 500 % 2 == 0 { "kept" } else { "other" });
    RecordBatch::try_from_iter_with_nullable([
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS as i64)) as ArrayRef, true),
        ("blob", Arc::new(blobs), true),
        ("kind", Arc::new(StringArray::from_iter_values(kinds)), true),
        ("list", Arc::new(lists), true),
    ])
    .unwrap()
}

fn small_pages() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_data_page_row_count_limit(100).set_write_batch_size(100)
}

fn encoded(rows: &RecordBatch, how: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(how.build())).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

async fn in_a_store(file: Vec<u8>) -> (Warehouse, Table) {
    let warehouse = Warehouse::new();
    warehouse.write("lake/rows.parquet", file).await;
    let adopt = Table::adopt("memory://warehouse/table/lake", "memory://warehouse/adopter");
    let table = adopt.options(warehouse.options()).await.unwrap().table().unwrap();
    (warehouse, table)
}

async fn on_a_disk(file: &[u8]) -> (tempfile::TempDir, Table) {
    let folder = tempfile::tempdir().unwrap();
    let [lake, table] = ["lake", "table"].map(|name| folder.path().join(name));
    std::fs::create_dir(&lake).unwrap();
    std::fs::write(lake.join("rows.parquet"), file).unwrap();
    let adopt = Table::adopt(lake.to_str().unwrap(), table.to_str().unwrap());
    (folder, adopt.await.unwrap().table().unwrap())
}

/// A scan with a limit fetches the least at a time.
fn frugal(table: &Table) -> Scan {
    table.scan().limit(ROWS)
}

#[tokio::test]
async fn all_rows_and_chosen_pages_read_as_they_were_written() {
    let rows = large_rows();
    let is_kept = BooleanArray::from_iter((0..ROWS).map(|row| row / 500 % 2 == 0));
    let kept = filter_record_batch(&rows, &is_kept).unwrap();
    let without_page_index = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for how in [small_pages(), without_page_index] {
        let file = encoded(&rows, how);
        let (_folder, local) = on_a_disk(&file).await;
        let (_, remote) = in_a_store(file).await;
        for table in [local, remote] {
            for (filter, expected) in [("id >= 0", &rows), ("kind = 'kept'", &kept)] {
                let batches = read(frugal(&table).filter(filter)).await.unwrap();
                let found = concat_batches(batches[0].schema_ref(), &batches).unwrap();
                assert!(found.columns()[..3] == expected.columns()[..3], "{filter}");
                let lists = arrow::compute::cast(found.column(3), expected.column(3).data_type());
                assert!(&lists.unwrap() == expected.column(3), "{filter}");
            }
        }
    }
}

#[tokio::test]
async fn batches_stay_small_where_long_values_bunch() {
    let mut random = fastrand::Rng::with_seed(0);
    let blobs = BinaryArray::from_iter_values((0..ROWS).map(|row| {
        let mut blob = vec![0; if (3000..3400).contains(&row) { 100_000 } else { 4 }];
        random.fill(&mut blob);
        blob
    }));
    let file = encoded(&columns([("blob", &blobs)]), small_pages().set_dictionary_enabled(false));
    let (_folder, local) = on_a_disk(&file).await;
    let (_, remote) = in_a_store(file).await;
    for table in [local, remote] {
        let batches = read(frugal(&table)).await.unwrap();
        let sizes = batches.iter().map(|it| it.column(0).as_binary::<i32>().value_data().len());
        assert!(sizes.max().unwrap() <= 17 << 20);
    }
}

#[tokio::test]
async fn a_store_that_fails_midway_is_not_taken_for_a_damaged_file() {
    let (warehouse, table) = in_a_store(encoded(&large_rows(), small_pages())).await;
    let mut batches = frugal(&table).read();
    batches.try_next().await.unwrap();
    warehouse.store.inject(Verb::Get, "rows.parquet", Fault::Denied);
    let rest = batches.try_collect::<Vec<_>>().await;
    assert_fails(rest, ErrorKind::AccessDenied, &["rows.parquet"]);
}

#[tokio::test]
async fn an_adopted_file_that_changes_midway_fails_the_read() {
    let file = encoded(&large_rows(), small_pages());
    let (folder, local) = on_a_disk(&file).await;
    let (warehouse, remote) = in_a_store(file.clone()).await;
    let mut reads = [frugal(&local).read(), frugal(&remote).read()];
    for batches in &mut reads {
        batches.try_next().await.unwrap();
    }
    std::fs::write(folder.path().join("lake/rows.parquet"), &file[1..]).unwrap();
    warehouse.write("lake/rows.parquet", file).await;
    for batches in reads {
        let rest = batches.try_collect::<Vec<_>>().await;
        assert_fails(rest, ErrorKind::Corrupt, &["has changed since"]);
    }
}
