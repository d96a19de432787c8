//! Plans of seeded random tables and filters, against a row-by-row model.
//!
//! The model knows nothing of types: a value is a "rung", its position in a sorted list of values.

use std::collections::BTreeMap;

use fastrand::Rng;
use growler_format::manifest::{ColumnMetrics, DataFile};
use growler_format::{Partition, PartitionSpec, PrimitiveType, Transform, Value};
use growler_plan::{BoundColumn, Predicate, Projection, ScanMetrics, Statistics, Summary};

use crate::support::{Row, Table, bind, file, value};

/// A column's type, its transforms, and its rungs. A rung marked `?` is no value of the type, and
/// is only used as a literal. `|` joins values that are equal.
type Ladder = (&'static str, &'static [&'static str], &'static str);

const NUMERIC: &[&str] = &["identity", "bucket[3]", "truncate[8]", "truncate[1]", "void"];
const TEXTUAL: &[&str] = &["identity", "bucket[3]", "truncate[1]", "truncate[2]"];
const TEMPORAL: &[&str] = &["identity", "bucket[3]", "year", "month", "day", "hour"];
const FLOATS: &str = "-Infinity ?-1e999 -1.5 -0.0|0.0 0.25 7 ?1e999 Infinity";
const LADDERS: [Ladder; 12] = [
    ("int", NUMERIC, "?-3000000000 -2147483648 -9 -8 -1 ?-0.5 0 7 ?7.5 8 9 2147483647 ?4294967296"),
    (
        "long",
        NUMERIC,
        "-9223372036854775808 -1 0 7 8 15 16 9223372036854775807 ?9223372036854775808",
    ),
    (
        "decimal(4,2)",
        NUMERIC,
        "?-100 -1.29 -1.28 -0.01 ?-0.001 0.00 0.07 ?0.075 0.08 1.28 99.99 ?99.991",
    ),
    ("float", &["identity"], FLOATS),
    ("double", &["identity"], FLOATS),
    ("boolean", &["identity"], "false true"),
    ("string", TEXTUAL, " a aa ab abc abd ac b é éa éé 💰 💰x"),
    ("binary", TEXTUAL, " 00 0000 7f 7fff01 80 ff ffff ffff07"),
    (
        "uuid",
        &["identity", "bucket[3]"],
        "00000000000000000000000000000001 00000000000000008000000000000000 7f000000000000000000000000000000 80000000000000000000000000000000 ff00000000000000ff00000000000000",
    ),
    (
        "date",
        &["identity", "year", "month", "day"],
        "1968-12-31 1969-01-01 1969-12-01 1969-12-31 ?1969-12-31T12:00 1970-01-01 1970-01-31 1970-02-01 2024-02-29",
    ),
    (
        "timestamptz",
        TEMPORAL,
        "1968-12-31T23:30 1969-01-01 1969-12-31 1969-12-31T23:59:59.999999 ?1969-12-31T23:59:59.9999995 1970-01-01|1970-01-01T09:00+09:00 1970-01-01T00:59:59.999999 1970-01-01T01:00 2025-01-31T23:59:59.999999 2025-02-01",
    ),
    (
        "timestamp_ns",
        TEMPORAL,
        "?1600-01-01 1969-12-31T22:10 1969-12-31T23:59:59.999999999 1970-01-01 1970-01-01T00:00:00.000000001 1970-01-02 2025-02-01 ?2300-01-01",
    ),
];

fn schema(ladders: &[Ladder]) -> String {
    Vec::from_iter(ladders.iter().enumerate().map(|(at, it)| format!("c{at} {}", it.0))).join(", ")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Null,
    Nan,
    Rung(usize, &'static str),
}

fn rung(random: &mut Rng, ladder: &Ladder) -> (usize, &'static str) {
    let (height, equals) = random.choice(Vec::from_iter(ladder.2.split(' ').enumerate())).unwrap();
    (height, random.choice(Vec::from_iter(equals.split('|'))).unwrap())
}

fn cell(random: &mut Rng, ladder: &Ladder) -> Cell {
    match (random.u8(..8), rung(random, ladder)) {
        (0, _) => Cell::Null,
        (1, _) if ladder.2 == FLOATS => Cell::Nan,
        (_, (_, text)) if text.starts_with('?') => cell(random, ladder),
        (_, (height, text)) => Cell::Rung(height, text),
    }
}

fn stored(cell: Cell, ty: &PrimitiveType) -> Option<Value> {
    match cell {
        Cell::Null => None,
        Cell::Nan => value(ty, "NaN"),
        Cell::Rung(_, text) => value(ty, text),
    }
}

/// SQL's three truth values, ordered so that AND is the least and OR the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    False,
    Unknown,
    True,
}

fn truth(holds: bool) -> Truth {
    if holds { Truth::True } else { Truth::False }
}

type RungTest = Box<dyn Fn(usize, &str) -> bool>;
type Meaning = Box<dyn Fn(&[Cell]) -> Truth>;

/// Random filter text, and what it means.
fn filter(random: &mut Rng, ladders: &[Ladder], depth: u8) -> (String, Meaning) {
    if depth == 0 {
        return condition(random, ladders);
    }
    let [(left, first), (right, second)] =
        [depth - 1, random.u8(..depth)].map(|depth| filter(random, ladders, depth));
    match random.u8(..3) {
        0 => (format!("({left} AND {right})"), Box::new(move |row| first(row).min(second(row)))),
        1 => (format!("({left} OR {right})"), Box::new(move |row| first(row).max(second(row)))),
        _ => (
            format!("NOT {left}"),
            Box::new(move |row| [Truth::True, Truth::Unknown, Truth::False][first(row) as usize]),
        ),
    }
}

fn condition(random: &mut Rng, ladders: &[Ladder]) -> (String, Meaning) {
    let column = random.usize(..ladders.len());
    let ladder = &ladders[column];
    let [(a, a_text), (b, b_text)] = [(); 2].map(|()| rung(random, ladder));
    let [a_sql, b_sql] = [a_text, b_text].map(|text| {
        format!("{}'{}'", if ladder.0 == "binary" { "X" } else { "" }, text.trim_start_matches('?'))
    });
    let test = |sql: String, of_nan: Truth, of_rung: RungTest| -> (String, Meaning) {
        (
            sql.replace('#', &format!("c{column}")),
            Box::new(move |row| match row[column] {
                Cell::Null => Truth::Unknown,
                Cell::Nan => of_nan,
                Cell::Rung(height, text) => truth(of_rung(height, text)),
            }),
        )
    };
    match random.u8(..13) {
        0 => (format!("c{column} IS NULL"), Box::new(move |row| truth(row[column] == Cell::Null))),
        1 => test(format!("# < {a_sql}"), Truth::Unknown, Box::new(move |x, _| x < a)),
        2 => test(format!("# <= {a_sql}"), Truth::Unknown, Box::new(move |x, _| x <= a)),
        3 => test(format!("# > {a_sql}"), Truth::Unknown, Box::new(move |x, _| x > a)),
        4 => test(format!("{a_sql} <= #"), Truth::Unknown, Box::new(move |x, _| x >= a)),
        5 => test(
            format!("# BETWEEN {a_sql} AND {b_sql}"),
            Truth::Unknown,
            Box::new(move |x, _| a <= x && x <= b),
        ),
        6 => test(format!("# != {a_sql}"), Truth::True, Box::new(move |x, _| x != a)),
        7 => test(
            format!("# IN ({a_sql}, {b_sql})"),
            Truth::False,
            Box::new(move |x, _| x == a || x == b),
        ),
        8 | 9 if ladder.2 == FLOATS => test("isnan(#)".into(), Truth::True, Box::new(|_, _| false)),
        8 | 9 if ladder.0 == "string" => test(
            format!("# LIKE '{a_text}%'"),
            Truth::Unknown,
            Box::new(move |_, x| x.starts_with(a_text)),
        ),
        10 if ladder.0 == "string" => test(
            format!("# LIKE '{a_text}_'"),
            Truth::Unknown,
            Box::new(move |_, x| {
                x.strip_prefix(a_text).is_some_and(|rest| rest.chars().count() == 1)
            }),
        ),
        _ => test(format!("# = {a_sql}"), Truth::False, Box::new(move |x, _| x == a)),
    }
}

/// Exact metrics of a column.
fn metrics(id: i32, ty: &PrimitiveType, cells: &[Cell]) -> ColumnMetrics {
    let count = |kind: Cell| Some(cells.iter().filter(|cell| **cell == kind).count() as i64);
    let rungs = || {
        cells.iter().filter_map(|cell| {
            if let Cell::Rung(height, text) = cell { Some((height, text)) } else { None }
        })
    };
    let mut column = ColumnMetrics::new(id);
    (column.value_count, column.null_count) = (Some(cells.len() as i64), count(Cell::Null));
    column.nan_count = count(Cell::Nan).filter(|_| ty.is_floating());
    [column.lower_bound, column.upper_bound] =
        [rungs().min(), rungs().max()].map(|end| Some(value(ty, end?.1)?.as_ref().to_bytes(ty)));
    column
}

/// Drops or shortens some metrics, as writers do.
fn blur(random: &mut Rng, ty: &PrimitiveType, column: &mut ColumnMetrics) {
    for count in [&mut column.value_count, &mut column.null_count, &mut column.nan_count] {
        count.take_if(|_| random.u8(..4) == 0);
    }
    for (bound, is_lower) in [(&mut column.lower_bound, true), (&mut column.upper_bound, false)] {
        *bound = bound.take().filter(|_| random.u8(..3) > 0).and_then(|bytes| {
            let (value, width) =
                (growler_format::ValueRef::from_bytes(ty, &bytes)?, random.usize(1..4));
            let short = if is_lower {
                value.shortened_lower_bound(ty, width)
            } else {
                value.shortened_upper_bound(ty, width)?
            };
            Some(short.as_ref().to_bytes(ty))
        });
    }
}

struct Case {
    ladders: Vec<Ladder>,
    types: Vec<PrimitiveType>,
    table: Table,
    /// The rows of each file, whose path is its position here.
    files: Vec<Vec<Vec<Cell>>>,
}

impl Case {
    /// With `exact`, each file has one row and all of its metrics.
    fn new(random: &mut Rng, exact: bool) -> Self {
        let ladders: Vec<_> =
            (0..random.usize(1..4)).map(|_| random.choice(LADDERS).unwrap()).collect();
        let schema = schema(&ladders);
        let mut terms = Vec::new();
        for (at, ladder) in ladders.iter().enumerate() {
            let mut chosen: Vec<_> = (0..random.usize(..3))
                .map(|_| Transform::named(random.choice(ladder.1).unwrap()))
                .collect();
            chosen.dedup_by(|a, b| a == b || (a.is_temporal() && b.is_temporal()));
            terms.extend(chosen.into_iter().map(|transform| (at, transform)));
        }
        let spec = Vec::from_iter(
            terms
                .iter()
                .enumerate()
                .map(|(n, (at, transform))| format!("{transform}(c{at}) as p{n}")),
        );
        let types = ladders.iter().map(|it| it.0.parse().unwrap()).collect();
        let mut case = Self {
            table: Table::new(&schema, &spec.join(", ")),
            ladders,
            types,
            files: Vec::new(),
        };

        let (mut partitions, as_early_java) =
            (BTreeMap::<Partition, Vec<_>>::new(), random.u8(..4) == 0);
        for _ in 0..24 {
            let row: Vec<_> = case.ladders.iter().map(|ladder| cell(random, ladder)).collect();
            let partition = terms.iter().map(|(at, transform)| {
                let ty = &case.types[*at];
                let rounded_up = as_early_java
                    && transform.is_temporal()
                    && (transform, ty) != (&Transform::Day, &PrimitiveType::Date);
                match transform.apply(ty, stored(row[*at], ty)?.as_ref()).unwrap()? {
                    Value::Integer(time @ ..0) if rounded_up => Some(Value::Integer(time + 1)),
                    value => Some(value),
                }
            });
            partitions.entry(partition.collect()).or_default().push(row);
        }
        let mut files = Vec::new();
        for (partition, rows) in &partitions {
            for rows in rows.chunks(if exact { 1 } else { random.usize(1..5) }) {
                files.push(case.file(random, partition, rows, exact));
            }
        }
        files.chunks(random.usize(3..9)).for_each(|files| _ = case.table.add(1, files.to_vec()));
        case
    }

    fn file(
        &mut self,
        random: &mut Rng,
        partition: &Partition,
        rows: &[Vec<Cell>],
        exact: bool,
    ) -> DataFile {
        let mut file = file(&self.files.len().to_string(), partition);
        file.record_count = rows.len() as i64;
        for (at, ty) in self.types.iter().enumerate() {
            let mut column =
                metrics(at as i32 + 1, ty, &Vec::from_iter(rows.iter().map(|row| row[at])));
            if !exact {
                blur(random, ty, &mut column);
            }
            file.columns.push(column);
        }
        self.files.push(rows.to_vec());
        file
    }

    fn filter(&self, random: &mut Rng) -> (String, Meaning) {
        let depth = random.u8(..4);
        filter(random, &self.ladders, depth)
    }

    fn matches(&self, row: &[Cell], predicate: &Predicate) -> bool {
        Row(&Vec::from_iter(row.iter().zip(&self.types).map(|(cell, ty)| stored(*cell, ty))))
            .matches(predicate)
    }
}

#[test]
fn tasks_and_their_residuals_return_exactly_the_matching_rows() {
    let (mut pruned, mut settled) = (ScanMetrics::default(), 0);
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let case = Case::new(random, false);
        for (text, meaning) in (0..8).map(|_| case.filter(random)) {
            let plan = case.table.plan(&text);
            for (path, rows) in case.files.iter().enumerate() {
                let task = plan.tasks.iter().find(|task| task.file().path == path.to_string());
                settled +=
                    usize::from(task.is_some_and(|task| *task.residual() == Predicate::True));
                for row in rows {
                    let returned = task.is_some_and(|task| case.matches(row, task.residual()));
                    assert_eq!(
                        returned,
                        meaning(row) == Truth::True,
                        "seed {seed}: {text} of {row:?} under {:?}",
                        case.table.metadata.spec()
                    );
                }
            }
            pruned += &plan.metrics;
        }
    }
    let levels = [
        pruned.skipped_data_manifests,
        pruned.skipped_data_files_by_partition,
        pruned.skipped_data_files_by_bounds,
        settled as u64,
    ];
    assert!(levels.iter().all(|count| *count > 100), "each level must be put to work: {levels:?}");
}

/// Random tables seldom put a row right beside a literal, so this tries nearly every pair.
#[test]
fn a_partition_value_never_misjudges_its_row() {
    struct NoMetrics;
    impl Statistics for NoMetrics {
        fn summary(&self, _: &BoundColumn) -> Summary<'_> {
            Summary::UNKNOWN
        }
    }
    let random = &mut Rng::with_seed(1);
    for ladder in LADDERS.chunks(1) {
        let (ty, schema) = (ladder[0].0.parse().unwrap(), schema(ladder));
        let mut cells = Vec::from_iter((0..100).map(|_| cell(random, &ladder[0])));
        cells.sort();
        cells.dedup();
        let conditions = BTreeMap::from_iter((0..300).map(|_| condition(random, ladder)));
        for transform in ladder[0].1.iter().map(|name| Transform::named(name)) {
            let spec = PartitionSpec::parse(&format!("{transform}(c0)"), &schema.parse().unwrap())
                .unwrap();
            let rows = Vec::from_iter(cells.iter().map(|cell| {
                let value = stored(*cell, &ty);
                (
                    *cell,
                    [value.as_ref().and_then(|it| transform.apply(&ty, it.as_ref()).unwrap())],
                    [value],
                )
            }));
            for (text, meaning) in &conditions {
                let projection = Projection::new(&bind(&schema, text).unwrap(), &spec);
                for (cell, partition, row) in &rows {
                    let returned = Row(partition).matches(projection.inclusive())
                        && Row(row).matches(&projection.residual(&Row(partition), &NoMetrics));
                    assert_eq!(
                        returned,
                        meaning(&[*cell]) == Truth::True,
                        "{text} of {cell:?} under {transform}"
                    );
                }
            }
        }
    }
}

#[test]
fn with_exact_metrics_only_files_that_match_are_planned() {
    for seed in 100..130 {
        let random = &mut Rng::with_seed(seed);
        let case = Case::new(random, true);
        for (text, meaning) in (0..8).map(|_| case.filter(random)) {
            let matching =
                (0..case.files.len()).filter(|at| meaning(&case.files[*at][0]) == Truth::True);
            let plan = case.table.plan(&text);
            assert_eq!(
                plan.paths(),
                Vec::from_iter(matching.map(|at| at.to_string())),
                "seed {seed}: {text}"
            );
            assert!(
                plan.tasks.iter().all(|task| task.proven_row_count() == Some(1)),
                "seed {seed}: {text}"
            );
        }
    }
}

#[test]
fn a_predicate_prints_as_sql_that_binds_back() {
    let (random, schema) = (&mut Rng::with_seed(1), schema(&LADDERS));
    for _ in 0..1000 {
        let predicate = bind(&schema, filter(random, &LADDERS, 2).0).unwrap();
        assert_eq!(bind(&schema, predicate.to_string()).unwrap(), predicate);
    }
}
