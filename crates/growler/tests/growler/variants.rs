//! Variant columns: what is written reads back, shredded or not, and filters on paths give a model's rows.

use std::cmp::Ordering;

use arrow::array::{Array, Int64Array, ListArray, StringArray, StructArray};
use arrow::datatypes::{Field, Int32Type};
use growler::{Alter, ErrorKind, Scan, Table, TryStreamExt, Variants};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::support::*;

const SHRED: &str = "growler.shred.column.v";

async fn create(warehouse: &Warehouse, paths: Option<&str>) -> Table {
    let create = warehouse.create("id long, v variant").property("format-version", 3);
    paths.into_iter().fold(create, |create, paths| create.property(SHRED, paths)).await.unwrap()
}

async fn append(
    table: &Table,
    first_id: i64,
    texts: &[impl AsRef<str>],
) -> growler::Result<growler::Commit> {
    let ids = Int64Array::from_iter_values((first_id..).take(texts.len()));
    table.append(columns([("id", &ids), ("v", &StringArray::from_iter_values(texts))])).await
}

/// Each row's JSON, by id.
async fn texts(scan: Scan) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in read(scan.select(["id", "v"])).await.unwrap() {
        let ids = batch.column(0).as_any().downcast_ref::<Int64Array>().unwrap();
        let json = Variants::new(batch.column(1)).unwrap().to_json().unwrap();
        rows.extend(ids.iter().zip(json.iter().map(|it| it.unwrap_or("NULL").to_owned())));
    }
    rows.sort();
    rows.into_iter().map(|(_, json)| json).collect()
}

#[tokio::test]
async fn json_reads_back_with_every_digit_through_shredding_and_compaction() {
    let long = format!(r#"{{"s":"{}"}}"#, "é".repeat(40_000));
    let wide =
        format!("{{{}}}", Vec::from_iter((100..400).map(|n| format!(r#""k{n}":{n}"#))).join(","));
    let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
    let written = [
        r#"{"a":1,"b":{"c":"x","d":[1,null,{"a":2}]},"s":""}"#,
        r#"{"a":"1","b":7,"s":null}"#,
        r#"{"a":1.5,"b":{}}"#,
        r#"{"a":true,"b":{"c":null}}"#,
        r#"{"a":-9223372036854775808,"z":0.1000000000000000000000000000000000001}"#,
        r#"{"a":9223372036854775808,"z":1e300}"#,
        "[]",
        "{}",
        "null",
        "-0.0",
        r#""text""#,
        &long,
        &wide,
        &deep,
    ];
    for paths in [None, Some("a long, b.c string, s string")] {
        let table = create(&Warehouse::new(), paths).await;
        append(&table, 0, &written[..4]).await.unwrap();
        append(&table, 4, &written[4..]).await.unwrap();
        assert_eq!(texts(table.scan()).await, written);
        table.alter(Alter::new().set_property(SHRED, "b.d boolean, k100 int")).await.unwrap();
        assert_eq!(table.compact().await.unwrap().rewritten_files, 2);
        assert_eq!(texts(table.scan()).await, written);
    }
}

#[tokio::test]
async fn json_that_would_change_is_refused_with_its_row() {
    let table = create(&Warehouse::new(), None).await;
    for (text, cause) in [
        (r#"{"a":1,"a":2}"#.to_owned(), "twice"),
        ("1".repeat(39), "38 digits"),
        ("1e400".to_owned(), "38 digits"),
        ("1e-400".to_owned(), "38 digits"),
        ("{a:1}".to_owned(), "not valid JSON"),
        ("1 2".to_owned(), "not valid JSON"),
        ("[".repeat(100_000), "deeper than 500"),
    ] {
        assert_fails(
            append(&table, 0, &["1", &text]).await,
            ErrorKind::InvalidInput,
            &[cause, "row 2"],
        );
    }
}

#[tokio::test]
async fn arrow_values_and_rust_values_become_variants() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Event {
        Click { x: f64 },
        Leave,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row<V> {
        id: i64,
        v: Option<V>,
    }
    let table = create(&Warehouse::new(), Some("Click.x decimal(9,2)")).await;
    let events = [Some(Event::Click { x: 0.25 }), Some(Event::Leave), None];
    let written = Vec::from_iter((0..).zip(events).map(|(id, v)| Row { id, v }));
    table.append_rows(&written).await.unwrap();
    assert_eq!(table.scan().rows::<Row<Event>>().try_collect::<Vec<_>>().await.unwrap(), written);

    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]);
    let objects = StructArray::from(vec![(
        Field::new("n", lists.data_type().clone(), true).into(),
        arrow::array::make_array(lists.to_data()),
    )]);
    table.append(columns([("id", &Int64Array::from(vec![3])), ("v", &objects)])).await.unwrap();
    table.append_rows([json!({"id": 4, "v": "7"})]).await.unwrap();
    table.update("id = 2", [r#"v = '{"set": true}'"#]).await.unwrap();
    let expected =
        [r#"{"Click":{"x":0.25}}"#, r#""Leave""#, r#"{"set":true}"#, r#"{"n":[1,null]}"#, r#""7""#];
    assert_eq!(texts(table.scan()).await, expected);
}

#[tokio::test]
async fn only_the_file_that_holds_a_value_or_a_path_is_planned() {
    let table = create(&Warehouse::new(), Some("user.id long, error string")).await;
    for file in 0..4 {
        let error = if file == 2 { r#","error":"timeout""# } else { "" };
        append(&table, file, &[format!(r#"{{"user":{{"id":{file}}}{error}}}"#)]).await.unwrap();
    }
    table.index().await.unwrap();
    for filter in
        ["v.user.id = 2", "2 = v['user']['id']", "v.error LIKE 'time%'", "v.error IS NOT NULL"]
    {
        assert_eq!(table.scan().filter(filter).plan().await.unwrap().tasks().len(), 1, "{filter}");
        assert_eq!(ids(table.scan().filter(filter)).await, [2], "{filter}");
    }
    assert_eq!(table.scan().filter("v.user.id = '2'").plan().await.unwrap().tasks().len(), 0);
    assert_fails(
        table.scan().filter("lower(v.error) = 'a'").count().await,
        ErrorKind::InvalidInput,
        &["literals"],
    );
}

#[tokio::test]
async fn rows_that_a_rewrite_shreds_otherwise_are_no_changes() {
    let table = create(&Warehouse::new(), None).await;
    append(&table, 0, &[r#"{"z":1,"a":1.5}"#, "1", r#"{"a":2}"#]).await.unwrap();
    let first = table.metadata().current_snapshot().unwrap().snapshot_id;
    table.alter(Alter::new().set_property(SHRED, "a decimal(9,2), z long")).await.unwrap();
    table.delete("id = 1").await.unwrap();
    let changes: Vec<_> =
        table.scan().select(["id", "v"]).changes(first).read().try_collect().await.unwrap();
    assert_eq!(changes.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1);
}

#[tokio::test]
async fn a_variant_is_no_key_and_needs_version_3() {
    let create = || Warehouse::new().create("id long, v variant");
    assert_fails(create().await, ErrorKind::InvalidInput, &["format version 3"]);
    let v3 = || create().property("format-version", 3);
    assert_fails(
        v3().property("growler.shred.column.w", "a long").await,
        ErrorKind::InvalidInput,
        &["`w`"],
    );
    assert_fails(v3().partition_by("v").await, ErrorKind::InvalidInput, &["compared"]);
    assert_fails(v3().property(SHRED, "user.id").await, ErrorKind::InvalidInput, &["user.id long"]);
    assert_fails(
        v3().property(SHRED, "a long, a.b long").await,
        ErrorKind::InvalidInput,
        &["overlaps"],
    );
}

const PATHS: [&str; 5] = ["a", "b", "b.c", "b.d", "e"];

/// A value of one kind, from a few that lie near `near`.
fn scalar(random: &mut fastrand::Rng, kind: u8, near: i64) -> Json {
    let number = near + random.i64(0..3);
    match kind {
        0 | 1 => json!(number),
        2 => json!(number as f64 + 0.5),
        3 => json!(format!("{number}")),
        4 => json!(format!("{}{number}", "long text ".repeat(2))),
        5 => json!(number % 2 == 0),
        6 => Json::Null,
        _ => json!([number]),
    }
}

/// Whether `value op literal` holds, or `None` for SQL's unknown.
fn model(value: &Json, op: &str, literal: &Json) -> Option<bool> {
    let order = match (value, literal) {
        (Json::Null, _) => return (op == "IS NULL").then_some(true),
        (Json::Number(a), Json::Number(b)) => a.as_f64().partial_cmp(&b.as_f64()),
        (Json::String(a), Json::String(b)) => Some(a.cmp(b)),
        (Json::Bool(a), Json::Bool(b)) => Some(a.cmp(b)),
        _ => None,
    };
    match op {
        "IS NULL" => Some(false),
        "=" => Some(order == Some(Ordering::Equal)),
        "<" => order.map(Ordering::is_lt),
        ">=" => order.map(Ordering::is_ge),
        _ => value.as_str().map(|text| text.starts_with(literal.as_str().unwrap())),
    }
}

fn random_filter(
    random: &mut fastrand::Rng,
    rows: &[Json],
    depth: u8,
) -> (String, Vec<Option<bool>>) {
    if depth > 0 && random.bool() {
        let [(left, a), (right, b)] = [0; 2].map(|_| random_filter(random, rows, depth - 1));
        let decisive = random.bool();
        let join = |(a, b): (Option<bool>, Option<bool>)| match [a, b].contains(&Some(decisive)) {
            true => Some(decisive),
            false => a.and(b),
        };
        return (
            format!("({left} {} {right})", if decisive { "OR" } else { "AND" }),
            a.into_iter().zip(b).map(join).collect(),
        );
    }
    let path = PATHS[random.usize(..PATHS.len())];
    let op = ["=", "=", "<", ">=", "LIKE", "IS NULL"][random.usize(..6)];
    let [kind, near] =
        [if op == "LIKE" { random.u8(3..5) } else { random.u8(..6) }, random.u8(..12)];
    let literal = scalar(random, kind, near.into());
    let sql = literal.to_string().replace('"', "'");
    let test = match op {
        "IS NULL" => format!("v.{path} IS NULL"),
        "LIKE" => format!("v.{path} LIKE '{}%'", literal.as_str().unwrap()),
        "=" if random.bool() => format!("v.{path} IN (X'00', {sql}, -1, '-')"),
        _ => format!("v.{path} {op} {sql}"),
    };
    let is_negated = random.u8(..4) == 0;
    let outcome = |row: &Json| {
        Some(model(path.split('.').fold(row, |it, key| &it[key]), op, &literal)? != is_negated)
    };
    (
        format!("{}({test})", if is_negated { "NOT " } else { "" }),
        rows.iter().map(outcome).collect(),
    )
}

#[tokio::test]
async fn random_filters_on_mixed_types_give_the_models_rows_pruned_or_not() {
    let mut skipped = 0;
    for seed in 0..3 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let paths = [
            "a long, b.c string, b.d decimal(9,1)",
            "a decimal(18,2), b boolean, e string",
            "a string, b.c int, e long",
        ];
        let shredded = create(&Warehouse::new(), Some(paths[seed as usize])).await;
        let plain = create(&Warehouse::new(), None).await;
        let mut rows = Vec::new();
        for file in 0..10 {
            let usual = [0; 5].map(|_| random.u8(..8));
            let new = Vec::from_iter((0..4).map(|_| {
                let [a, b, c, d, e] = usual.map(|kind| {
                    let kind = if random.u8(..12) == 0 { random.u8(..8) } else { kind };
                    scalar(random, kind, file)
                });
                [json!({"a": a, "b": {"c": c, "d": d}}), json!({"a": a, "b": b, "e": e})]
                    [usize::from(usual[1] > 4)]
                .clone()
            }));
            for table in [&shredded, &plain] {
                append(table, rows.len() as i64, &Vec::from_iter(new.iter().map(Json::to_string)))
                    .await
                    .unwrap();
            }
            rows.extend(new);
        }
        for _ in 0..70 {
            let (filter, outcomes) = random_filter(random, &rows, 2);
            let expected = Vec::from_iter(
                (0..).zip(outcomes).filter(|(_, it)| *it == Some(true)).map(|(id, _)| id),
            );
            for table in [&shredded, &plain] {
                assert_eq!(
                    ids(table.scan().filter(&filter)).await,
                    expected,
                    "seed {seed}: {filter}"
                );
            }
            skipped += 10 - shredded.scan().filter(&filter).plan().await.unwrap().tasks().len();
            let bind = |text: &str| {
                growler::Filter::from(text).bind(&plain.schema(), &Default::default()).unwrap()
            };
            assert_eq!(bind(&bind(&filter).to_string()), bind(&filter));
        }
    }
    assert!(skipped > 100, "only {skipped} files were skipped");
}
