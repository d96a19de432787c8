//! A program's own structs as rows.

use std::collections::BTreeMap;
use std::fmt::Debug;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use growler::Remedy;
use growler::{Error, ErrorKind, Table, TableSchema, TryStreamExt, WriteOptions};
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{Warehouse, assert_fails, ids, rows};

trait AnyRow: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> AnyRow
    for T
{
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct One<T> {
    x: T,
}

/// Declares types that derive all that a row needs.
macro_rules! row_types {
    ($($item:item)*) => {$(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)*};
}

async fn read_as<T: AnyRow>(table: &Table) -> growler::Result<Vec<T>> {
    table.scan().rows::<T>().try_collect().await
}

/// Checks that `written` reads back unchanged from a table of `schema`, and returns that table.
async fn rows_round_trip<T: AnyRow>(schema: impl Into<TableSchema>, written: &[T]) -> Table {
    let table = Warehouse::new().create(schema).await.unwrap();
    table.append_rows(written).await.unwrap();
    assert_eq!(read_as::<T>(&table).await.unwrap(), written);
    table
}

fn time() -> DateTime<Utc> {
    "2026-03-14T09:30:00.25Z".parse().unwrap()
}

fn place(error: &Error) -> (Option<u64>, Option<&str>, Option<&str>) {
    (error.row(), error.column(), error.value())
}

row_types! {
    struct Flat<T> {
        id: i64,
        #[serde(flatten)]
        rest: T,
    }

    enum External {
        Unit,
        Newtype(String),
        Tuple(i32, bool),
        Struct { at: DateTime<Utc> },
    }

    #[serde(tag = "kind")]
    enum Internal {
        Start,
        Click { at: DateTime<Utc>, count: i32 },
        Note { body: String },
        Data { body: Value },
    }

    #[serde(tag = "t", content = "c")]
    enum Adjacent {
        Unit,
        Text(String),
        Point { x: i32 },
    }

    #[serde(untagged)]
    enum Untagged {
        Text(String),
        List(Vec<i32>),
        Point { x: i32 },
    }
}

fn internal_variants() -> [Internal; 5] {
    [
        Internal::Start,
        Internal::Click { at: time(), count: 2 },
        Internal::Note { body: "1".into() },
        Internal::Data { body: json!(1) },
        Internal::Data { body: json!("1") },
    ]
}

// These come after `row_types`, which they use.
mod refusals;
mod round_trips;
mod schemas;
