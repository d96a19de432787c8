//! A program's own structs as rows.

use std::collections::BTreeMap;
use std::fmt::Debug;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use growler::{ErrorKind, Table, TryStreamExt};
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use crate::support::{Warehouse, assert_fails, ids, rows};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct One<T> {
    x: T,
}

/// Writes the values to a column of type `ty`, together and each alone, since one row shows serde
/// less of its type. Checks what is stored against `stored`, and what comes back against `values`.
async fn round_trip<T>(ty: &str, values: &[T], stored: &[&str])
where
    T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + 'static,
{
    for size in [values.len(), 1] {
        for (values, stored) in values.chunks(size).zip(stored.chunks(size)) {
            let table = Warehouse::new().create(format!("x {ty}").as_str()).await.unwrap();
            let written = Vec::from_iter(values.iter().cloned().map(|x| One { x }));
            let appended = table.append_rows(&written).await;
            appended.unwrap_or_else(|error| panic!("writing {values:?} as {ty}: {error}"));
            let batches = crate::support::read(table.scan()).await.unwrap();
            assert_eq!(crate::support::lines(&batches), stored, "{ty}");
            let back = table.scan().rows::<One<T>>().try_collect::<Vec<_>>().await;
            assert_eq!(back.unwrap_or_else(|error| panic!("reading {ty}: {error}")), written);
        }
    }
}

fn parsed<T: std::str::FromStr<Err: Debug>>(texts: &[&str]) -> Vec<T> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

#[tokio::test]
async fn numbers_text_and_options_round_trip() {
    round_trip("boolean", &[Some(true), None], &["true", "null"]).await;
    round_trip("int", &[i16::MIN, 7], &["-32768", "7"]).await;
    round_trip("long", &[i64::MAX as u64], &["9223372036854775807"]).await;
    round_trip("float", &[0.1_f32, f32::INFINITY], &["0.1", "inf"]).await;
    round_trip("double", &[Some(-0.0), None], &["-0.0", "null"]).await;
    let texts = ["", "é💰", "2024-01-01T00:00:00Z", "007"];
    round_trip::<String>("string", &parsed(&texts), &texts).await;
}

#[tokio::test]
async fn chrono_times_round_trip() {
    let dates = ["1969-12-31", "2024-02-29", "0001-01-01"];
    round_trip::<NaiveDate>("date", &parsed(&dates), &dates).await;
    let times = ["00:00:00", "23:59:59.999999"];
    round_trip::<NaiveTime>("time", &parsed(&times), &times).await;
    let local = ["1969-12-31T23:59:59.999999", "3000-01-01T00:00:00"];
    round_trip::<NaiveDateTime>("timestamp", &parsed(&local), &local).await;
    let zoned = ["1969-12-31T23:59:59.999999Z", "3000-01-01T09:00:00+09:00"];
    round_trip::<DateTime<Utc>>("timestamptz", &parsed(&zoned), &local).await;
    round_trip::<DateTime<FixedOffset>>("timestamptz", &parsed(&zoned), &local).await;
}

#[tokio::test]
async fn uuids_and_decimals_round_trip() {
    let uuid: Uuid = "f79c3e09-677c-4bbd-a479-3f349cb785e7".parse().unwrap();
    let hex = "f79c3e09677c4bbda4793f349cb785e7";
    round_trip("uuid", &[Some(uuid), None], &[hex, "null"]).await;
    round_trip("list<uuid>", &[vec![uuid], vec![]], &[&format!("[{hex}]"), "[]"]).await;
    let (given, stored) = (["-0.01", "12", "9999999.990"], ["-0.01", "12.00", "9999999.99"]);
    round_trip::<Decimal>("decimal(9,2)", &parsed(&given), &stored).await;
}

#[tokio::test]
async fn byte_vectors_round_trip() {
    let values = [Some(vec![0_u8, 255]), Some(vec![]), None];
    round_trip("binary", &values, &["00ff", "", "null"]).await;
    round_trip("fixed[2]", &[vec![1_u8, 2]], &["0102"]).await;
}

#[tokio::test]
async fn byte_arrays_round_trip() {
    round_trip("fixed[2]", &[Some([1_u8, 255]), None], &["01ff", "null"]).await;
    round_trip("list<fixed[2]>", &[vec![[1_u8, 2]]], &["[0102]"]).await;
}

#[tokio::test]
async fn nested_structs_lists_and_maps_round_trip() {
    let inner = [Some(One { x: Some(One { x: 1 }) }), Some(One { x: None }), None];
    round_trip("struct<x struct<x int not null>>", &inner, &["{{1}}", "{null}", "null"]).await;
    let lists = [Some(vec![Some(1), None]), Some(vec![None]), Some(vec![]), None];
    round_trip("list<int>", &lists, &["[1, null]", "[null]", "[]", "null"]).await;
    round_trip("list<struct<x long>>", &[vec![One { x: 1 }], vec![]], &["[{1}]", "[]"]).await;
    let maps = [Some(BTreeMap::from([(1, vec![2.5])])), Some(BTreeMap::new()), None];
    round_trip("map<int, list<double>>", &maps, &["[{1, [2.5]}]", "[]", "null"]).await;
}

#[tokio::test]
async fn plain_enums_round_trip_as_text() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum State {
        Open,
        Closed,
    }
    let states = [Some(State::Closed), None, Some(State::Open)];
    round_trip("list<string>", &[vec![State::Closed]], &["[Closed]"]).await;
    round_trip("string", &states, &["Closed", "null", "Open"]).await;
}

#[tokio::test]
async fn json_objects_fill_structs_and_maps_alike() {
    let schema = "id long, point struct<x int, label string>, tags map<string, int>";
    let table = Warehouse::new().create(schema).await.unwrap();
    let objects = [
        json!({"id": 1, "point": {"x": 2, "label": "a"}, "tags": {"k": 3}}),
        json!({"id": 2, "tags": {"j": 4, "l": null}}),
    ];
    table.append_rows(objects).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, {2, a}, [{k, 3}]", "2, null, [{j, 4}, {l, null}]"]);
}

#[tokio::test]
async fn a_large_integer_among_fractions_is_not_rounded() {
    let table = Warehouse::new().create("x decimal(20,1)").await.unwrap();
    match table.append_rows([json!({"x": 9_007_199_254_740_993_i64}), json!({"x": 0.5})]).await {
        Ok(_) => assert_eq!(rows(table.scan()).await, ["0.5", "9007199254740993.0"]),
        Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidInput),
    }
}

async fn refusal<T: Serialize>(table: &Table, x: T, words: &[&str]) {
    let error = assert_fails(table.append_rows([One { x }]).await, ErrorKind::InvalidInput, words);
    assert_eq!(error.column(), Some("x"));
}

#[tokio::test]
async fn a_field_that_would_lose_digits_is_refused() {
    let table = Warehouse::new().create("x decimal(9,2)").await.unwrap();
    refusal(&table, Decimal::new(1225, 3), &["1.225"]).await;
    let table = Warehouse::new().create("x timestamptz not null").await.unwrap();
    refusal(&table, DateTime::from_timestamp_nanos(1), &[".000000001", "truncate"]).await;
    refusal(&table, None::<DateTime<Utc>>, &["null"]).await;
}

#[tokio::test]
async fn a_writer_takes_all_of_a_slice_or_none_of_it() {
    #[derive(Serialize)]
    struct Row {
        id: i64,
    }
    let table = Warehouse::new().create("id int").await.unwrap();
    let mut writer = table.writer();
    writer.write_rows(&[Row { id: -1 }]).await.unwrap();
    let last_too_large = Vec::from_iter((0..5000).chain([1 << 40]).map(|id| Row { id }));
    assert_fails(writer.write_rows(&last_too_large).await, ErrorKind::InvalidInput, &["`id`"]);
    writer.write_rows::<Row>(&[]).await.unwrap();
    writer.commit().await.unwrap();
    assert_eq!(ids(table.scan()).await, [-1]);
}

#[tokio::test]
async fn fields_match_columns_in_any_letter_case_in_both_directions() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Noted {
        note: Option<String>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        note: Option<String>,
        inner: Option<Noted>,
        list: Vec<Noted>,
        map: BTreeMap<i32, Noted>,
    }
    let noted = "struct<NOTE string>";
    let schema = format!("Note string, Inner {noted}, List list<{noted}>, Map map<int, {noted}>");
    let table = Warehouse::new().create(schema).await.unwrap();
    let inner = Noted { note: Some("b".into()) };
    let map = [(1, inner.clone())].into();
    let row = Row { note: Some("a".into()), list: vec![inner.clone()], inner: Some(inner), map };
    table.append_rows([&row]).await.unwrap();
    assert_eq!(table.scan().rows::<Row>().try_collect::<Vec<_>>().await.unwrap(), [row]);
}

#[tokio::test]
async fn a_row_that_lacks_a_column_gets_its_default_whatever_the_other_rows_have() {
    let create = Warehouse::new().create("id long, items list<struct<sku string>>");
    let table = create.format_version(growler::FormatVersion::V3).await.unwrap();
    let added =
        ["Rank int default 7", "kind string not null default 'x'", "items.element.n int default 1"];
    table
        .alter(added.into_iter().fold(growler::Alter::new(), growler::Alter::add_column))
        .await
        .unwrap();
    let written = [
        json!({"id": 1, "rank": 3, "kind": "y", "items": [{"sku": "a", "n": 5}, {"sku": "b"}]}),
        json!({"id": 2}),
        json!({"id": 3, "rank": null, "items": [{"sku": "c", "n": null}]}),
    ];
    table.append_rows(written).await.unwrap();
    let expected = ["1, [{a, 5}, {b, 1}], 3, y", "2, null, 7, x", "3, [{c, null}], null, x"];
    assert_eq!(rows(table.scan()).await, expected);
}
