//! What is written reads back into the same type.

use super::*;

/// Writes the values to a column of type `ty`, together and each alone.
/// Checks what is stored against `stored`, and what comes back against `values`.
async fn round_trip<T: AnyRow>(ty: &str, values: &[T], stored: &[&str]) {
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
    let numbers = [json!({"x": 9_007_199_254_740_993_i64}), json!({"x": 0.5})];
    table.append_rows(numbers).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["0.5", "9007199254740993.0"]);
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

#[tokio::test]
async fn a_flattened_struct_round_trips_in_any_letter_case() {
    row_types! {
        #[serde(rename_all = "camelCase")]
        struct Details {
            created_at: DateTime<Utc>,
            key: Uuid,
            price: Decimal,
            day: Option<NaiveDate>,
            bytes: Vec<u8>,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            tags: Vec<String>,
        }
    }
    let full = Details {
        created_at: time(),
        key: Uuid::from_u128(7),
        price: Decimal::new(-5, 2),
        day: Some(time().date_naive()),
        bytes: vec![0, 255],
        tags: vec!["1".into()],
    };
    let sparse = Details { day: None, tags: Vec::new(), ..full.clone() };
    let written = [sparse.clone(), full, sparse].map(|rest| Flat { id: 1, rest });
    for schema in [
        "id long, createdAt timestamptz, key uuid, price decimal(9,2), day date, bytes binary, tags list<string>",
        "ID long, createdat timestamptz, Key uuid, PRICE decimal(9,2), DAY date, Bytes binary, Tags list<string>",
    ] {
        rows_round_trip(schema, &written).await;
    }
}

#[tokio::test]
async fn enums_with_data_round_trip_as_json_text() {
    let external = [External::Unit, External::Newtype("a".into()), External::Tuple(1, true)];
    round_trip("string", &external, &["Unit", r#"{"Newtype":"a"}"#, r#"{"Tuple":[1,true]}"#]).await;
    round_trip("string", &[Some(Internal::Start), None], &[r#"{"kind":"Start"}"#, "null"]).await;
    round_trip("string", &[Adjacent::Text("1".into())], &[r#"{"t":"Text","c":"1"}"#]).await;
    let texts = ["1", r#"{"y":1}"#].map(|text| Untagged::Text(text.into()));
    round_trip("string", &texts, &["1", r#"{"y":1}"#]).await;
    let untagged = [Untagged::List(vec![1]), Untagged::Point { x: 1 }];
    round_trip("string", &untagged, &["[1]", r#"{"x":1}"#]).await;
}

#[tokio::test]
async fn enums_with_data_round_trip_in_struct_columns() {
    let external = [
        External::Unit,
        External::Newtype("a".into()),
        External::Tuple(1, true),
        External::Struct { at: time() },
    ];
    let variants = "unit boolean, newtype string, tuple struct<a int, b boolean>, struct struct<at timestamptz>";
    rows_round_trip(format!("x struct<{variants}>"), &external.clone().map(|x| One { x })).await;
    let flattened = external.map(|rest| Flat { id: 1, rest });
    let table = rows_round_trip(
        "id long, Newtype string, Tuple string, Struct struct<at timestamptz>",
        &flattened[1..],
    )
    .await;
    assert_fails(table.append_rows(&flattened[..1]).await, ErrorKind::InvalidInput, &["`tag`"]);

    let columns = "kind string, at timestamptz, count int, body string";
    rows_round_trip(columns, &internal_variants()).await;
    rows_round_trip(format!("x struct<{columns}>"), &internal_variants().map(|x| One { x })).await;
    let flattened = internal_variants().map(|rest| Flat { id: 1, rest });
    rows_round_trip(format!("id long, {columns}"), &flattened).await;

    let adjacent = [Adjacent::Unit, Adjacent::Text("{}".into()), Adjacent::Point { x: 1 }];
    rows_round_trip("t string, c string", &adjacent).await;
    round_trip("struct<x int>", &[Untagged::Point { x: 1 }], &["{1}"]).await;
}

#[tokio::test]
async fn a_json_field_keeps_strings_and_numbers_apart() {
    let values = [json!("1"), json!(1), json!(null), json!({"a": [0.1, null]})];
    round_trip("string", &values, &[r#""1""#, "1", "null", r#"{"a":[0.1,null]}"#]).await;
    round_trip("string", &[Some(json!(null)), None], &["null", "null"]).await;
    round_trip("string", &[Box::new(json!("1"))], &[r#""1""#]).await;
    round_trip("string", &[vec![json!("1"), json!(1)]], &[r#"["1",1]"#]).await;
    round_trip("list<string>", &[json!(["1", "[]"])], &["[1, []]"]).await;
}

#[tokio::test]
async fn strings_that_look_like_json_stay_plain_beside_json_in_a_flattened_struct() {
    row_types! {
        struct Mixed {
            text: Option<String>,
            value: Value,
            external: External,
            internal: Internal,
            #[serde(flatten)]
            others: BTreeMap<String, Value>,
        }
        struct Named {
            text: Option<String>,
            value: Value,
            external: External,
            internal: Internal,
        }
    }
    let texts = ["1", r#""1""#, "null", r#"{"Newtype":"a"}"#, "[", "plain"];
    let named = texts.map(|text| Named {
        text: Some(text.into()),
        value: text.parse().unwrap_or(text.into()),
        external: External::Newtype(text.into()),
        internal: Internal::Note { body: text.into() },
    });
    let schema = "id long, internal string, external string, value string, text string";
    rows_round_trip(schema, &named.clone().map(|rest| Flat { id: 1, rest })).await;

    let mixed = named.map(|Named { text, value, external, internal }| Mixed {
        others: [("other".to_owned(), json!(text))].into(),
        text,
        value,
        external,
        internal,
    });
    let table = rows_round_trip(format!("{schema}, other string"), &mixed).await;
    assert!(rows(table.scan().select(["other"])).await.contains(&"plain".to_owned()));
}

#[tokio::test]
async fn json_rows_round_trip_with_plain_strings() {
    let row =
        json!({"s": "1", "at": "2026-03-14T09:30:00Z", "b": [1], "m": {"1": "[]"}, "n": null});
    let table =
        rows_round_trip("s string, at timestamptz, b binary, m map<int, string>, n int", &[row])
            .await;
    assert_eq!(rows(table.scan().select(["s"])).await, ["1"]);
    for value in [json!(1), json!({"a": 1})] {
        let error = table.append_rows([json!({"s": value})]).await.unwrap_err();
        assert_eq!(place(&error), (Some(1), Some("s"), Some(&*value.to_string())));
    }
}

#[tokio::test]
async fn newtypes_tuples_and_skipped_fields_round_trip() {
    row_types! {
        struct Wrapped<T>(T);
        struct Skipping {
            #[serde(default, skip_serializing_if = "String::is_empty")]
            text: String,
            count: i32,
        }
    }
    round_trip("string", &[Wrapped(json!("1"))], &[r#""1""#]).await;
    round_trip("timestamptz", &[Some(Wrapped(time())), None], &["2026-03-14T09:30:00.250", "null"])
        .await;
    round_trip("list<float>", &[[0.5_f32, 2.0]], &["[0.5, 2.0]"]).await;
    round_trip("decimal(9,2)", &[0.1, -7.0], &["0.10", "-7.00"]).await;
    round_trip("decimal(38,0)", &[1_i128 << 100], &["1267650600228229401496703205376"]).await;
    round_trip("string", &[BTreeMap::from([(1, 2)])], &[r#"{"1":2}"#]).await;
    let skipping = ["", "a", ""].map(|text| Skipping { text: text.into(), count: 1 });
    rows_round_trip("text string, count int", &skipping).await;
    rows_round_trip("a int, b string", &[(1, "x".to_owned())]).await;
}
