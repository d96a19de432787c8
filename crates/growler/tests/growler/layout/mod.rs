//! Explanations, the doctor's findings, and advice.

mod advise;
mod doctor;
mod explain;

use std::ops::Range;

use arrow::array::{Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use growler::Table;

use crate::support::{Warehouse, columns};

const SCHEMA: &str = "ts timestamp, id long, key long, country string";
const MICROS_PER_DAY: i64 = 86_400_000_000;
/// 2024-01-01
const FIRST_DAY: i64 = 19_723;

/// `per_day` rows for each of `days`, counted from 2024. `id` rises with time, and `key` is
/// scattered over 0 to 100,002.
fn events(days: Range<i64>, per_day: i64) -> RecordBatch {
    let ids = days.start * per_day..days.end * per_day;
    let time = |id: i64| FIRST_DAY * MICROS_PER_DAY + id * (MICROS_PER_DAY / per_day);
    let country = |id: i64| ["NO", "SE", "DK"][id.rem_euclid(3) as usize];
    columns([
        ("ts", &TimestampMicrosecondArray::from_iter_values(ids.clone().map(time))),
        ("id", &Int64Array::from_iter_values(ids.clone())),
        (
            "key",
            &Int64Array::from_iter_values(ids.clone().map(|id| (id * 7919).rem_euclid(100_003))),
        ),
        ("country", &StringArray::from_iter_values(ids.map(country))),
    ])
}

async fn table(spec: &str, batches: impl IntoIterator<Item = RecordBatch>) -> Table {
    let table = Warehouse::new().create(SCHEMA).partition_by(spec).await.unwrap();
    for batch in batches {
        table.append(batch).await.unwrap();
    }
    table
}
