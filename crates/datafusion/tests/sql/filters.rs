//! A pushed filter changes no result: DataFusion over the same rows in memory is the model.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int32Array,
    Int64Array, RecordBatch, StringArray, StructArray, TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::datasource::MemTable;
use fastrand::Rng;
use growler::Table;

use crate::support::Warehouse;

const SPECS: [&str; 4] =
    ["", "d, month(ts)", "bucket(3, i), truncate(1, s), year(day)", "f, day(tz), truncate(100, n)"];
const FLOATS: [f64; 8] = [f64::NAN, -f64::NAN, 0.0, -0.0, 1.5, -2.25, 0.1, f64::INFINITY];
const TEXTS: [&str; 7] = ["", "a", "ab", "a%b", "b'c", "é", "A"];
const DAY: i64 = 86_400_000_000;
/// Around 1970, and around the end of February 2024.
const TIMES: [i64; 7] =
    [-1, 0, DAY - 1, 19_782 * DAY, 19_783 * DAY - 1, 19_783 * DAY, 19_783 * DAY + DAY / 2];

fn values<T: Copy>(rng: &mut Rng, rows: usize, choices: &[T]) -> Vec<Option<T>> {
    (0..rows).map(|_| choices.get(rng.usize(..=choices.len())).copied()).collect()
}

fn batch(rng: &mut Rng, ids: std::ops::Range<i64>) -> RecordBatch {
    let rows = ids.clone().count();
    let ints = |rng: &mut Rng| {
        Arc::new(Int32Array::from(values(rng, rows, &[-1, 0, 1, 7, i32::MAX]))) as ArrayRef
    };
    let decimals = Decimal128Array::from(values(rng, rows, &[-225, 0, 10, 150, 700]));
    let times = |rng: &mut Rng| TimestampMicrosecondArray::from(values(rng, rows, &TIMES));
    let inner = Arc::new(Field::new("x", DataType::Int32, true));
    let columns: [(&str, ArrayRef); 11] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids))),
        ("i", ints(rng)),
        ("f", Arc::new(Float32Array::from(values(rng, rows, &FLOATS.map(|it| it as f32))))),
        ("d", Arc::new(Float64Array::from(values(rng, rows, &FLOATS)))),
        ("n", Arc::new(decimals.with_precision_and_scale(9, 2).unwrap())),
        ("s", Arc::new(StringArray::from(values(rng, rows, &TEXTS)))),
        ("b", Arc::new(BooleanArray::from(values(rng, rows, &[true, false])))),
        ("day", Arc::new(Date32Array::from(values(rng, rows, &[-1, 0, 19_782, 19_783])))),
        ("ts", Arc::new(times(rng))),
        ("tz", Arc::new(times(rng).with_timezone("UTC"))),
        ("p", Arc::new(StructArray::from(vec![(inner, ints(rng))]))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true))).unwrap()
}

/// Terms, and the constants that they are compared with.
const KINDS: [(&[&str], &[&str]); 6] = [
    (
        &["f", "d", "d", "CAST(f AS DOUBLE)"],
        &["0", "0.0", "'0.0'::DOUBLE", "'-0.0'::DOUBLE", "'NaN'::DOUBLE", "'NaN'::REAL", "1.5"],
    ),
    (&["f", "d", "n"], &["0.1", "0.1::DOUBLE", "0.1::REAL", "-2.25", "7", "1.505", "NULL"]),
    (&["i", "p['x']", "i + 0", "id"], &["-1", "0", "1", "7", "0.5", "3000000000", "'7'", "NULL"]),
    (&["s", "upper(s)"], &["''", "'a'", "'ab'", "'b''c'", "'é'", "'A'", "NULL"]),
    (
        &[
            "day",
            "ts",
            "tz",
            "ts::DATE",
            "tz::DATE",
            "day::TIMESTAMP",
            "date_trunc('month', ts)",
            "date_trunc('week', tz)",
            "date_trunc('day', tz)",
            "ts + INTERVAL '1 day'",
            "tz - INTERVAL '12 hours'",
            "(tz AT TIME ZONE 'Asia/Tokyo')",
            "(tz AT TIME ZONE 'America/Lima')::DATE",
        ],
        &[
            "'1970-01-01'",
            "DATE '2024-03-01'",
            "DATE '2024-02-29'",
            "TIMESTAMP '2024-02-29 23:59:59.999999'",
            "TIMESTAMP '2024-02-29 23:59:59.9999995'",
            "TIMESTAMP '2024-03-01 12:00:00'",
            "TIMESTAMPTZ '2024-03-01 09:00:00+09:00'",
        ],
    ),
    (
        &["date_part('year', ts)", "extract(month FROM tz)", "date_part('day', day)"],
        &["1", "2", "3", "29", "1969", "2024"],
    ),
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn condition(rng: &mut Rng, depth: u8) -> String {
    let (terms, constants) = pick(rng, &KINDS);
    let (term, not) = (pick(rng, terms), pick(rng, &["", "NOT"]));
    let [a, b, c, d] = [(); 4].map(|()| pick(rng, constants));
    let operator = pick(rng, &["=", "<>", "<", "<=", ">", ">="]);
    match rng.u8(..if depth == 0 { 12 } else { 20 }) {
        0..4 => format!("{term} {operator} {a}"),
        4 => format!("{a} {operator} {term}"),
        5 => format!("{term} {not} IN ({a}, {b})"),
        6 => format!("{term} {not} IN ({a}, {b}, {c}, {d})"),
        7 => format!("{term} {not} BETWEEN {a} AND {b}"),
        8 => format!("{term} IS {not} DISTINCT FROM {a}"),
        9 => format!("{term} IS {not} NULL"),
        10 => format!("s {not} LIKE '{}'", pick(rng, &["a%", "a_", "a\\%%", "%b", "a%b", "ab"])),
        11 => format!("{not} {}", pick(rng, &["b", "isnan(d)", "isnan(f)", "starts_with(s, 'a')"])),
        12..14 => format!("NOT ({})", condition(rng, depth - 1)),
        14 => format!("({}) IS {not} {}", condition(rng, depth - 1), pick(rng, &["TRUE", "FALSE"])),
        _ => {
            let [left, right] = [(); 2].map(|()| condition(rng, depth - 1));
            format!("({left}) {} ({right})", pick(rng, &["AND", "OR"]))
        }
    }
}

/// The same rows as the table `t` and, in memory, as `model`.
async fn pair(rng: &mut Rng, spec: &str, properties: &[(&str, &str)]) -> (Warehouse, Table) {
    let warehouse = Warehouse::new();
    // Small files have narrow bounds, and so give pruning its chance to go wrong.
    let batches = [0..1, 1..2, 2..4, 4..7, 7..24].map(|ids| batch(rng, ids)).to_vec();
    let create = Table::create(warehouse.path("t"), batches[0].schema()).partition_by(spec);
    let table = properties.iter().fold(create, |it, (k, v)| it.property(*k, *v)).await.unwrap();
    for batch in &batches {
        table.append(batch).await.unwrap();
    }
    let model = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
    warehouse.session.context().register_table("model", Arc::new(model)).unwrap();
    (warehouse, table)
}

/// A condition that DataFusion takes, and the ids that it selects.
async fn trial(warehouse: &Warehouse, rng: &mut Rng) -> (String, Vec<String>) {
    for _ in 0..10 {
        let condition = condition(rng, 2);
        let query = format!("SELECT id FROM model WHERE {condition} ORDER BY id");
        if let Ok(ids) = warehouse.try_rows(&query).await {
            return (condition, ids);
        }
    }
    panic!("DataFusion takes none of the conditions");
}

fn rounds(usual: u64) -> u64 {
    usual * std::env::var("GROWLER_ROUNDS").map_or(1, |times| times.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_gives_the_rows_that_datafusion_does() {
    let (mut rng, mut partial) = (Rng::with_seed(9), 0);
    for spec in SPECS.iter().cycle().take(rounds(4) as usize) {
        let (warehouse, _) = pair(&mut rng, spec, &[]).await;
        for _ in 0..100 {
            let (condition, expected) = trial(&warehouse, &mut rng).await;
            let query = format!("SELECT id FROM t WHERE {condition} ORDER BY id");
            assert_eq!(warehouse.rows(&query).await, expected, "{condition}, by {spec}");
            partial += u64::from((1..24).contains(&expected.len()));
        }
    }
    assert!(partial > rounds(200), "only {partial} conditions told rows apart");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delete_removes_the_rows_that_datafusion_selects() {
    let mut rng = Rng::with_seed(10);
    let modes = ["copy-on-write", "merge-on-read", "merge-on-read"];
    for (spec, mode) in SPECS.iter().cycle().zip(modes.iter().cycle()).take(rounds(4) as usize) {
        let (warehouse, table) = pair(&mut rng, spec, &[("write.delete.mode", mode)]).await;
        let whole = table.metadata().current_snapshot().unwrap().snapshot_id;
        for _ in 0..20 {
            let (condition, doomed) = trial(&warehouse, &mut rng).await;
            let count = warehouse.text(&format!("DELETE FROM t WHERE {condition}")).await;
            let kept = (0..24).map(|id| id.to_string()).filter(|id| !doomed.contains(id));
            let left = warehouse.rows("SELECT id FROM t ORDER BY id").await;
            assert_eq!(left, Vec::from_iter(kept), "{condition}, by {spec}");
            assert_eq!(count, doomed.len().to_string(), "{condition}, by {spec}");
            table.rollback_to(whole).await.unwrap();
        }
    }
}

#[tokio::test]
async fn nan_is_above_every_number_and_null_is_nowhere() {
    let warehouse = Warehouse::new();
    warehouse.rows("CREATE TABLE t (id int, x double)").await;
    for (id, x) in ["'NaN'", "NULL", "'-0.0'", "'0.0'", "'9'"].iter().enumerate() {
        warehouse.rows(&format!("INSERT INTO t VALUES ({id}, {x}::DOUBLE)")).await;
    }
    assert_eq!(warehouse.rows("SELECT id FROM t WHERE x > 5 ORDER BY id").await, ["0", "4"]);
    assert_eq!(warehouse.text("DELETE FROM t WHERE x > 100").await, "1");
    assert_eq!(warehouse.rows("SELECT id FROM t ORDER BY id").await, ["1", "2", "3", "4"]);
}
