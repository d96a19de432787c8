//! What filter text means, row by row, and what is said of its mistakes.

use chrono::{FixedOffset, NaiveDate};
use fastrand::Rng;
use growler_format::ErrorKind;
use growler_plan::{ColumnFilter, Filter, Literal, Predicate, col};

use crate::support::{Row, bind, value};

/// `rows` and each expected result are values of the column `x`, with spaces between them.
#[track_caller]
fn assert_rows(ty: &str, rows: &str, cases: &[(&str, &str)]) {
    for (filter, expected) in cases {
        let predicate = bind(&format!("x {ty}"), *filter).unwrap();
        let matching = rows
            .split(' ')
            .filter(|text| Row(&[value(&ty.parse().unwrap(), text)]).matches(&predicate));
        assert_eq!(matching.collect::<Vec<_>>().join(" "), *expected, "{filter}");
    }
}

#[test]
fn null_follows_sql() {
    assert_rows(
        "int",
        "1 2 5 null",
        &[
            ("x = 2", "2"),
            ("x != 5", "1 2"),
            ("x < 5", "1 2"),
            ("NOT x < 5", "5"),
            ("x NOT IN (5, 6)", "1 2"),
            ("x IN (1, NULL)", "1"),
            ("x NOT IN (1, NULL)", ""),
            ("x NOT IN ()", "1 2 5 null"),
            ("x = NULL", ""),
            ("NOT (x < NULL)", ""),
            ("NOT (x = 1 AND NULL)", "2 5"),
            ("NOT (x = 1 OR NULL)", ""),
            ("x NOT BETWEEN 2 AND NULL", "1"),
            ("x IS DISTINCT FROM 1", "2 5 null"),
            ("x IS NOT DISTINCT FROM NULL", "null"),
        ],
    );
    assert_rows(
        "boolean",
        "true false null",
        &[
            ("x", "true"),
            ("NOT x", "false"),
            ("x IS NOT TRUE", "false null"),
            ("x IS FALSE", "false"),
        ],
    );
}

#[test]
fn operators_bind_as_in_sql() {
    assert_rows(
        "int",
        "-1 1 2 3",
        &[
            ("x = 1 OR x = 2 AND x = 3", "1"),
            ("NOT x = 1 AND x > 0", "2 3"),
            ("2 > x", "-1 1"),
            ("(x) <> (-1)", "1 2 3"),
            ("x between 1 and 2 and X != 1", "2"),
            ("x IN ()", ""),
            ("x = 1 -- or 2", "1"),
        ],
    );
}

#[test]
fn a_literal_outside_the_type_is_not_wrapped() {
    assert_rows(
        "int",
        "1 null",
        &[
            ("x < 3000000000", "1"),
            ("x = 4294967297", ""),
            ("x IN (1, 3000000000)", "1"),
            ("x != 4294967297", "1"),
            ("x > -3000000000", "1"),
            ("x <= -3000000000", ""),
            ("x < 1e400", "1"),
        ],
    );
    assert_rows(
        "long",
        "9223372036854775807",
        &[("x > 9223372036854775807", ""), ("x >= 9223372036854775808", "")],
    );
    assert_rows(
        "float",
        "-Infinity 3e38 Infinity",
        &[("x < 1e39", "-Infinity 3e38"), ("x > -1e39", "3e38 Infinity"), ("x = 1e39", "")],
    );
}

#[test]
fn a_range_beyond_the_type_is_settled_before_any_manifest_is_read() {
    for filter in ["x > 4294967297", "x >= 2147483648", "x < -4294967297", "x <= -2147483649"] {
        assert_eq!(bind("x int", filter).unwrap(), Predicate::False, "{filter}");
        assert_eq!(bind("x int", !Filter::from(filter)).unwrap().to_string(), "x IS NOT NULL");
    }
}

#[test]
fn a_literal_is_never_rounded() {
    assert_rows(
        "decimal(9,2)",
        "1.20 1.22 1.23",
        &[
            ("x > 1.225", "1.23"),
            ("x >= 1.225", "1.23"),
            ("x = 1.225", ""),
            ("x = 1.2", "1.20"),
            ("x = 1.20", "1.20"),
        ],
    );
    assert_rows(
        "int",
        "-1 0 1",
        &[("x < -0.5", "-1"), ("x >= -0.5", "0 1"), ("x = 1.0", "1"), ("x != 0.5", "-1 0 1")],
    );
    assert_rows("date", "2025-01-01 2025-01-02", &[("x >= '2025-01-01T00:00:01'", "2025-01-02")]);
    assert_rows("timestamp", "1970-01-01", &[("x < '1970-01-01T00:00:00.0000001'", "1970-01-01")]);
}

#[test]
fn nan_matches_only_inequality_and_isnan_and_the_zeros_are_equal() {
    assert_rows(
        "double",
        "-0.0 0.0 9 NaN null",
        &[
            ("x = 0.0", "-0.0 0.0"),
            ("x IN (-0.0, 9)", "-0.0 0.0 9"),
            ("x < 0", ""),
            ("x > 5", "9"),
            ("NOT x > 5", "-0.0 0.0"),
            ("x != 9", "-0.0 0.0 NaN"),
            ("x NOT IN (0, 9)", "NaN"),
            ("isnan(x)", "NaN"),
            ("NOT isnan(x)", "-0.0 0.0 9"),
        ],
    );
}

#[test]
fn a_time_without_a_zone_is_utc() {
    assert_rows(
        "timestamptz",
        "2023-12-31T23:30Z 2024-01-01T08:30Z",
        &[
            ("x = '2023-12-31 23:30'", "2023-12-31T23:30Z"),
            ("x = TIMESTAMP '2024-01-01 08:30:00+09:00'", "2023-12-31T23:30Z"),
        ],
    );
}

#[test]
fn like_agrees_with_a_recursive_model() {
    fn like(pattern: &[char], text: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['%', rest @ ..] => (0..=text.len()).any(|taken| like(rest, &text[taken..])),
            ['_', rest @ ..] => !text.is_empty() && like(rest, &text[1..]),
            ['\\', plain, rest @ ..] | [plain, rest @ ..] => {
                text.first() == Some(plain) && like(rest, &text[1..])
            }
        }
    }
    let (mut random, mut matches) = (Rng::with_seed(1), 0);
    let mut draw = |pieces: &[&str]| {
        (0..random.usize(..6)).map(|_| *random.choice(pieces).unwrap()).collect::<String>()
    };
    for _ in 0..600 {
        let pattern = draw(&["a", "a", "é", "💰", "%", "%", "_", r"\%", r"\\"]);
        let predicate = bind("x string", format!("x LIKE '{pattern}'")).unwrap();
        assert_eq!(bind("x string", predicate.to_string()).unwrap(), predicate);
        for _ in 0..40 {
            let text = draw(&["a", "a", "é", "💰", "%", r"\"]);
            let expected = like(&Vec::from_iter(pattern.chars()), &Vec::from_iter(text.chars()));
            assert_eq!(
                Row(&[Some(text.as_str().into())]).matches(&predicate),
                expected,
                "{text} LIKE {pattern}"
            );
            matches += usize::from(expected);
        }
    }
    assert!(matches > 1000);
}

#[test]
fn wildcards_can_be_made_plain() {
    assert_rows(
        "string",
        "a%b axb it's",
        &[
            ("x LIKE 'a!%_' ESCAPE '!'", "a%b"),
            ("starts_with(x, 'a%')", "a%b"),
            ("x = 'it''s'", "it's"),
        ],
    );
}

#[test]
fn typed_filters_bind_as_their_text_does() {
    let schema = "n long, d decimal(9,2), f float, day date, ts timestamptz, u uuid, b binary, at struct<s string>";
    let day = NaiveDate::from_ymd_opt(2026, 3, 14).unwrap();
    let in_tokyo = day
        .and_hms_opt(9, 0, 0)
        .unwrap()
        .and_local_timezone(FixedOffset::east_opt(9 * 3600).unwrap())
        .unwrap();
    for (typed, text) in [
        (
            col("n").between(1, u64::MAX) | !col("n").is_not_null(),
            "n BETWEEN 1 AND 18446744073709551615 OR n IS NULL",
        ),
        (col("n").ne(None::<i32>), "false"),
        (col("d").lt(Literal::decimal(1225, 3)) & col("d").gt(0.1), "d <= 1.22 AND d > 0.10"),
        (col("f").eq(0.1_f32) | col("f").is_nan(), "f = 0.1 OR isnan(f)"),
        (col("day").ge(day) & col("ts").le(in_tokyo), "day >= '2026-03-14' AND ts <= '2026-03-14'"),
        (col("u").eq(uuid::Uuid::max()), "u = 'ffffffff-ffff-ffff-ffff-ffffffffffff'"),
        (col("b").eq(vec![0, 0xff]), "b = X'00ff'"),
        (col("at.s").starts_with("a_").and("at.s != 'b'"), r"at.s LIKE 'a\_%' AND at.s != 'b'"),
        (Filter::default(), "true"),
    ] {
        assert_eq!(bind(schema, typed).unwrap(), bind(schema, text).unwrap(), "{text}");
    }
}

#[test]
fn a_required_field_of_an_optional_struct_can_be_null() {
    let schema = "a int not null, s struct<b int not null>";
    assert_eq!(bind(schema, "a IS NULL").unwrap(), Predicate::False);
    assert_eq!(bind(schema, "s.b IS NULL OR s IS NULL").unwrap().field_ids(), [2, 3]);
}

#[test]
fn a_predicate_on_any_name_prints_as_sql_that_binds_back() {
    let odd = ["a b", "a.b", "a\"b", "1x", "é", "٣x"];
    let names = sqlparser::keywords::ALL_KEYWORDS.iter().map(|word| word.to_lowercase());
    let misread = names.chain(odd.map(Into::into)).filter(|name| {
        let quoted = format!("\"{}\"", name.replace('"', "\"\""));
        let tests = [
            "? = 'a'",
            "? LIKE 'a%'",
            "? NOT LIKE 'a%'",
            "? IN ('a', 'b')",
            "? NOT IN ('a', 'b')",
            "? IS NULL",
            "? < 'a'",
        ];
        let schema = format!("{quoted} string, in_struct struct<{quoted} string>");
        let tests = tests.join(" OR ") + " OR in_struct.? = 'a'";
        let predicate = bind(&schema, tests.replace('?', &quoted)).unwrap();
        bind(&schema, predicate.to_string()).ok() != Some(predicate)
    });
    assert_eq!(misread.collect::<Vec<_>>(), [""; 0]);
}

const ORDERS: &str =
    "customer_id long, order_ts timestamptz, total double, note string, tags list<string>";

#[test]
fn a_mistake_is_shown_in_its_place() {
    let message = |filter: &str| bind(ORDERS, filter).unwrap_err().to_string();
    assert_eq!(
        message("note = 'é' AND custmer_id = 1"),
        "column `custmer_id`: the table has no such column; did you mean `customer_id`?\n  note = 'é' AND custmer_id = 1\n                 ^"
    );
    assert_eq!(
        message("total > 1\nAND total < 2 3"),
        "in the filter: expected AND, OR or the end, but found `3`\n  AND total < 2 3\n                ^"
    );
    assert!(message("total >").ends_with("found the end\n  total >\n         ^"));
    assert!(message(&format!("{}zzz = 1", "total > 1 AND ".repeat(500))).len() < 300);
}

#[test]
fn a_mistake_is_named() {
    for (filter, cause) in [
        ("", "found the end"),
        ("zzz = 1", "the columns are customer_id, order_ts"),
        ("note = 'open", "Unterminated string"),
        ("note = hello", "text goes in single quotes, as 'hello'"),
        ("note = 5", "write the value in single quotes"),
        ("order_ts > 2026-03-01", "a date goes in single quotes"),
        ("order_ts > '2026-02-30'", "`2026-02-30` is not a valid timestamptz"),
        ("total = 'NaN'", "use isnan"),
        ("isnan(note)", "isnan needs a float or double column"),
        ("total LIKE '1%'", "LIKE needs a string column"),
        (r"note LIKE 'a\'", "ends with its escape character"),
        ("note LIKE 'a' ESCAPE 'xy'", "one character"),
        ("customer_id & 1 = 1", "this expression is not supported"),
        ("tags = 'a'", "not a single value"),
        ("tags.element = 'a'", "inside a list or map"),
        ("total = 1; DROP TABLE t", "but found `;`"),
    ] {
        let error = bind(ORDERS, filter).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.message().contains(cause),
            "{filter}: {error}"
        );
    }
}

#[test]
fn any_run_of_tokens_binds_or_is_refused_as_input() {
    let tokens: Vec<_> = "total note tags ( ) , . = < - NOT AND OR IN IS NULL LIKE BETWEEN 1 'é%' X'f' \" \n isnan DATE :: true".split(' ').collect();
    let mut random = Rng::with_seed(2);
    for _ in 0..3000 {
        let text = (0..random.usize(1..7))
            .map(|_| *random.choice(&tokens).unwrap())
            .collect::<Vec<_>>()
            .join(" ");
        match bind(ORDERS, &text) {
            Ok(predicate) => assert_eq!(bind(ORDERS, predicate.to_string()).unwrap(), predicate),
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidInput, "{text}"),
        }
    }
}

#[test]
fn text_is_never_guessed_to_be_bytes() {
    for schema in ["b binary", "b fixed[2]"] {
        let error = bind(schema, "b != 'ab'").unwrap_err();
        assert!(error.to_string().contains("X'6162'"), "{error}");
    }
}

#[test]
fn built_functions_bind_as_their_sql_does() {
    let schema = r#"t timestamptz, d date, f float, s struct<"a.b" int>"#;
    let cases = [
        (ColumnFilter::from_path(["s", "a.b"]).gt(1), r#"s."a.b" > 1"#),
        (col("f").to_double().lt(0.1), "CAST(f AS DOUBLE) < 0.1"),
        (col("f").to_double().lt(f64::INFINITY), "CAST(f AS DOUBLE) < 'Infinity'"),
        (col("f").is_not_distinct_from(1), "f IS NOT DISTINCT FROM 1"),
        (!col("f").is_not_distinct_from(Literal::NULL), "f IS NOT NULL"),
        (col("d").to_timestamp().gt("2026-03-14 12:00:00"), "d >= '2026-03-15'"),
        (col("t").to_date().eq("2026-03-14"), "date(t) = '2026-03-14'"),
        (col("t").date_trunc("week").lt("2026-03-14"), "date_trunc('week', t) < '2026-03-14'"),
        (col("t").date_part("doy").is_in([1, 2]), "dayofyear(t) IN (1, 2)"),
        (col("t").plus_seconds(-60).ge("2026-03-14"), "t - INTERVAL '1 minute' >= '2026-03-14'"),
        (
            col("t").at_time_zone("+05:30").date_part("hour").eq(9),
            "hour(t AT TIME ZONE '+05:30') = 9",
        ),
        (!Filter::from(None), "false"),
    ];
    for (built, sql) in cases {
        assert_eq!(bind(schema, built).unwrap(), bind(schema, sql).unwrap(), "{sql}");
    }
}

#[test]
fn mistakes_in_built_functions_show_when_they_are_bound() {
    let endless = (0..100_000).fold(col("t"), |column, _| column.plus_seconds(1));
    let cases = [
        (col("t").date_trunc("fortnight"), "not a unit of time"),
        (col("t").at_time_zone("Mars"), "not a time zone"),
        (col("t").to_double(), "needs a number"),
        (endless, "over 32 functions"),
    ];
    for (column, expected) in cases {
        let error = bind("t timestamptz", column.is_null()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
