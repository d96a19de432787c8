//! Rows and types that do not fit, and what their errors say.

use super::*;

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
async fn a_row_that_does_not_fit_is_reported_with_its_number_column_and_value() {
    let schema = "i int not null, f float, s string, b fixed[2], l list<struct<at date>>";
    let table = Warehouse::new().create(schema).await.unwrap();
    let cases = [
        (json!({"i": "two"}), "i", "two"),
        (json!({"i": 0.5}), "i", "0.5"),
        (json!({"i": 1_i64 << 31}), "i", "2147483648"),
        (json!({"i": true}), "i", "true"),
        (json!({"i": [1]}), "i", "[1]"),
        (json!({"i": null}), "i", "null"),
        (json!({"s": "a"}), "i", "null"),
        (json!({"i": 1, "f": 16_777_217}), "f", "16777217"),
        (json!({"i": 1, "f": 0.123456789}), "f", "0.123456789"),
        (json!({"i": 1, "b": [1, 2, 3]}), "b", "[1,2,3]"),
        (json!({"i": 1, "b": [1, 256]}), "b", "[1,256]"),
        (json!({"i": 1, "l": {"at": 1}}), "l", r#"{"at":1}"#),
        (json!({"i": 1, "l": [{"at": 5}]}), "l.element.at", "5"),
    ];
    for (bad, column, value) in cases {
        let written = [json!({"i": 1}), json!({"i": 2}), bad];
        let error = table.writer().write_rows(&written).await.unwrap_err();
        assert_eq!(place(&error), (Some(3), Some(column), Some(value)), "{error}");
    }
    let error = table.append_rows([json!({"i": 1}), json!({"i": 1, "z": 2})]).await.unwrap_err();
    assert_eq!((error.row(), error.column()), (Some(2), Some("z")));
    let error = table.append_rows([json!({"i": 1}), json!(7)]).await.unwrap_err();
    assert_eq!(place(&error), (Some(2), None, Some("7")));
}

#[tokio::test]
async fn what_json_text_cannot_hold_is_refused() {
    let table = Warehouse::new().create("x string").await.unwrap();
    refusal(&table, vec![None, Some(One { x: f64::NAN })], &["NaN"]).await;
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    refusal(&table, deep, &["recursion"]).await;
}

#[tokio::test]
async fn a_type_that_does_not_fit_is_reported_with_row_column_and_value() {
    row_types! {
        struct Pair {
            x: u8,
            day: NaiveDate,
        }
    }
    let table = Warehouse::new().create("id long, x int, day string").await.unwrap();
    let row = |x: Value, day: &str| json!({"id": 1, "x": x, "day": day});
    table.append_rows([row(json!(1), "2026-01-01"), row(json!(300), "2026-01-01")]).await.unwrap();
    let error = read_as::<Pair>(&table).await.unwrap_err();
    assert_eq!(place(&error), (Some(2), Some("x"), Some("300")));
    let error = read_as::<Flat<Pair>>(&table).await.unwrap_err();
    assert_eq!(place(&error), (Some(2), Some("x"), Some("300")));

    for (bad, column, value) in
        [(row(json!(null), "2026-01-01"), "x", "null"), (row(json!(1), "soon"), "day", "soon")]
    {
        let table = Warehouse::new().create("id long, x int, day string").await.unwrap();
        table.append_rows([bad]).await.unwrap();
        let error = read_as::<Pair>(&table).await.unwrap_err();
        assert_eq!(place(&error), (Some(1), Some(column), Some(value)));
        let error = read_as::<Flat<Pair>>(&table).await.unwrap_err();
        assert_eq!(place(&error), (Some(1), Some(column), Some(value)));
    }
    let error = table.scan().select(["x"]).rows::<Pair>().try_next().await.unwrap_err();
    assert_eq!(error.column(), Some("day"));
}

#[tokio::test]
async fn nanoseconds_are_refused_or_floored_at_any_depth() {
    let table =
        Warehouse::new().create("x list<map<string, struct<x timestamptz>>>").await.unwrap();
    let nested = |x| [One { x: vec![BTreeMap::from([("k".to_owned(), One { x })])] }];
    let with_nanos = nested(time() + chrono::Duration::nanoseconds(999));
    let error = table.append_rows(&with_nanos).await.unwrap_err();
    assert_eq!(error.remedy(), Some(&Remedy::TruncateNanos));
    assert_eq!(error.column(), Some("x.element.value.x"));

    let mut writer = table.writer_with(WriteOptions::new().truncate_nanos(true));
    writer.write_rows(&with_nanos).await.unwrap();
    writer.commit().await.unwrap();
    assert_eq!(table.scan().rows().try_next().await.unwrap(), nested(time()).into_iter().next());
}

#[tokio::test]
async fn an_optional_field_that_would_read_back_as_none_is_refused() {
    row_types! {
        #[serde(rename_all = "camelCase")]
        struct Visit {
            user_id: Option<i64>,
        }

        #[serde(tag = "kind", rename_all_fields = "camelCase")]
        enum Event {
            Visit { user_id: Option<i64> },
        }
    }
    let schema = "id long, kind string, userid long";
    let table = rows_round_trip(schema, &[Visit { user_id: Some(7) }]).await;
    let words = ["`userId`", "rename = \"userid\""];
    let flat = Flat { id: 1, rest: Visit { user_id: Some(7) } };
    assert_fails(table.append_rows([flat]).await, ErrorKind::InvalidInput, &words);
    let tagged = Event::Visit { user_id: Some(7) };
    assert_fails(table.append_rows([tagged]).await, ErrorKind::InvalidInput, &words);
}
