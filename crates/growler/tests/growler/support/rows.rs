//! Rows as text, such as `1, a, null`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use arrow::util::display::array_value_to_string;
use chrono::DateTime;
use growler::{Result, Scan, TryStreamExt};

/// A batch of text, which a writer converts to its table's types: `batch("id, x", &["1, null"])`.
pub(crate) fn batch(names: &str, rows: &[impl AsRef<str>]) -> RecordBatch {
    let columns = names.split(", ").enumerate().map(|(index, name)| {
        let cells = rows.iter().map(|row| row.as_ref().split(", ").nth(index).unwrap());
        let cells: StringArray = cells.map(|cell| (cell != "null").then_some(cell)).collect();
        (name, Arc::new(cells) as ArrayRef, true)
    });
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub(crate) fn columns<const N: usize>(columns: [(&str, &dyn Array); N]) -> RecordBatch {
    let columns = columns.map(|(name, array)| (name, array.slice(0, array.len()), true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// A batch whose one column is `id`.
pub(crate) fn numbered(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    columns([("id", &Int64Array::from_iter_values(ids))])
}

pub(crate) async fn read(scan: Scan) -> Result<Vec<RecordBatch>> {
    scan.read().try_collect().await
}

/// The scan's rows, sorted as text.
pub(crate) async fn rows(scan: Scan) -> Vec<String> {
    let mut rows = lines(&read(scan).await.unwrap());
    rows.sort();
    rows
}

/// The scan's `id` column, sorted. Its count must agree.
pub(crate) async fn ids(scan: Scan) -> Vec<i64> {
    let mut ids = Vec::new();
    for batch in read(scan.clone().select(["id"])).await.unwrap() {
        ids.extend(integers(batch.column(0)));
    }
    assert_eq!(scan.count().await.unwrap(), ids.len() as u64, "the count differs from the rows");
    ids.sort_unstable();
    ids
}

/// The rows of `batches`, in their order.
pub(crate) fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let line = |batch: &RecordBatch, row| joined(batch.columns().iter().map(|it| cell(it, row)));
    batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row)))
        .collect()
}

fn cell(array: &dyn Array, row: usize) -> String {
    let items = |items: &dyn Array| joined((0..items.len()).map(|row| cell(items, row)));
    match array.data_type() {
        _ if array.is_null(row) => "null".to_owned(),
        DataType::Struct(_) => {
            format!("{{{}}}", joined(array.as_struct().columns().iter().map(|it| cell(it, row))))
        }
        DataType::List(_) => format!("[{}]", items(&array.as_list::<i32>().value(row))),
        DataType::Map(..) => format!("[{}]", items(&array.as_map().value(row))),
        DataType::Timestamp(unit, _) => {
            let count = integers(&array.slice(row, 1))[0];
            let instant = match unit {
                TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(count)),
                TimeUnit::Microsecond => DateTime::from_timestamp_micros(count),
                other => panic!("no table has times in {other:?}"),
            };
            instant.map_or(count.to_string(), |instant| format!("{:?}", instant.naive_utc()))
        }
        _ => array_value_to_string(array, row).unwrap(),
    }
}

fn integers(array: &dyn Array) -> Vec<i64> {
    cast(array, &DataType::Int64).unwrap().as_primitive::<Int64Type>().values().to_vec()
}

fn joined(cells: impl Iterator<Item = String>) -> String {
    cells.collect::<Vec<_>>().join(", ")
}
