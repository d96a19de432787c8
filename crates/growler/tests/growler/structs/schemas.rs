//! Schemas that come from structs and from sample rows.

use super::*;

async fn assert_columns(schema: TableSchema, expected: &str) {
    let made = Warehouse::new().create(schema).await.unwrap();
    let declared = Warehouse::new().create(expected).await.unwrap();
    assert_eq!(made.schema().fields(), declared.schema().fields());
}

#[tokio::test]
async fn a_schema_comes_from_a_struct() {
    row_types! {
        struct All {
            id: Uuid,
            at: DateTime<Utc>,
            local: Option<NaiveDateTime>,
            day: Option<NaiveDate>,
            clock: Option<NaiveTime>,
            count: u32,
            price: Option<Decimal>,
            bytes: Vec<u8>,
            hash: [u8; 2],
            items: Vec<Option<One<f32>>>,
            tags: BTreeMap<String, bool>,
            extra: BTreeMap<String, Value>,
            value: Value,
            external: External,
            internal: Internal,
            adjacent: Adjacent,
        }
    }
    let error = TableSchema::of::<All>().unwrap_err();
    assert_eq!(error.column(), Some("price"));
    let schema = TableSchema::of_with::<All>("price decimal(9,2)").unwrap();
    let expected = "id uuid not null, at timestamptz not null, local timestamp, day date, \
        clock time, count long not null, price decimal(9,2), bytes binary not null, \
        hash fixed[2] not null, items list<struct<x float not null>> not null, \
        tags map<string, boolean not null> not null, extra string not null, value string not null, \
        external string not null, internal string not null, adjacent string not null";
    assert_columns(schema.clone(), expected).await;
    let row = All {
        id: Uuid::from_u128(1),
        at: time(),
        local: Some(time().naive_utc()),
        day: None,
        clock: Some(time().time()),
        count: u32::MAX,
        price: Some(Decimal::ONE),
        bytes: vec![1],
        hash: [2, 3],
        items: vec![None, Some(One { x: 0.1 })],
        tags: [("a".into(), true)].into(),
        extra: [("a".into(), json!("1"))].into(),
        value: Value::Null,
        external: External::Struct { at: time() },
        internal: Internal::Data { body: json!(1) },
        adjacent: Adjacent::Unit,
    };
    rows_round_trip(schema, &[row]).await;
}

#[test]
fn a_type_that_hides_its_columns_is_refused_with_the_way_out() {
    row_types! {
        struct Tree {
            children: Vec<Tree>,
        }
        struct Aliased {
            #[serde(alias = "old")]
            new: i32,
        }
    }
    let invalid = ErrorKind::InvalidInput;
    assert_fails(TableSchema::of::<Flat<One<i32>>>(), invalid, &["of_rows"]);
    assert_fails(TableSchema::of::<One<Flat<One<i32>>>>(), invalid, &["`x`", "of_rows"]);
    assert_fails(TableSchema::of::<Aliased>(), invalid, &["alias", "of_rows"]);
    assert_fails(TableSchema::of::<Tree>(), invalid, &["contains itself"]);
    assert!(TableSchema::of_with::<Tree>("children string").is_ok());
    assert_fails(TableSchema::of_with::<One<i32>>("y int"), invalid, &["`y`", "no such column"]);
    assert_fails(TableSchema::of_rows(&[One { x: None::<i32> }], ""), invalid, &["`x`", "sample"]);
}

#[tokio::test]
async fn a_schema_comes_from_sample_rows() {
    let samples = internal_variants().map(|rest| Flat { id: 1, rest });
    let schema = TableSchema::of_rows(&samples, "count long").unwrap();
    let expected = "id long, kind string, at timestamptz, count long, body string";
    assert_columns(schema.clone(), expected).await;
    rows_round_trip(schema, &samples).await;

    let sample = One { x: vec![One { x: BTreeMap::from([(1, Uuid::nil())]) }] };
    let schema = TableSchema::of_rows(&[sample], "").unwrap();
    assert_columns(schema, "x list<struct<x map<int, uuid>>>").await;
}

#[tokio::test]
async fn a_declared_nanosecond_column_keeps_nanoseconds() {
    let now = One { x: time() + chrono::Duration::nanoseconds(7) };
    let schema = TableSchema::of_with::<One<DateTime<Utc>>>("x timestamptz_ns").unwrap();
    let create = Warehouse::new().create(schema).format_version(growler::FormatVersion::V3);
    let table = create.await.unwrap();
    table.append_rows([&now]).await.unwrap();
    assert_eq!(read_as::<One<DateTime<Utc>>>(&table).await.unwrap(), [now]);
}
