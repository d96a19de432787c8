//! What a partition value alone proves about a filter on its source column.

use growler_format::Value;
use growler_plan::Verdict::{All, None as Nothing, Some as Maybe};
use serde_json::json;

use crate::support::{Table, file, value};

/// A table of one file without metrics, whose partition value is `stored`.
fn partition(ty: &str, spec: &str, stored: &str) -> Table {
    let mut table = Table::new(&format!("x {ty}"), spec);
    let stored = value(&table.metadata.partition_types(table.metadata.spec())[0], stored);
    table.add(1, [file("f", &[stored])]);
    table
}

#[test]
fn a_bucket_rules_out_equality_but_never_its_negation() {
    partition("int", "bucket(16, x)", "3").assert_verdicts(&[
        ("x = 34", Maybe),
        ("NOT (x = 34)", Maybe),
        ("x != 34", Maybe),
        ("x NOT IN (34, 1)", Maybe),
        ("x > 100", Maybe),
        ("x = 2", Nothing),
        ("NOT (x != 2)", Nothing),
        ("x = 2 OR x IS NULL", Nothing),
        ("x IN (2, 34)", Maybe),
        ("x != 2", All),
    ]);
}

#[test]
fn a_null_partition_matches_only_is_null() {
    for spec in ["x", "bucket(16, x)", "truncate(10, x)"] {
        partition("int", spec, "null").assert_verdicts(&[
            ("x IS NULL", All),
            ("x IS NOT NULL", Nothing),
            ("x != 5", Nothing),
            ("x < 5", Nothing),
        ]);
    }
}

#[test]
fn void_and_unknown_transforms_prove_nothing() {
    let mut unknown = partition("int", "x", "7");
    unknown.edit(|json| json["partition-specs"][0]["fields"][0]["transform"] = json!("zorder"));
    for table in [partition("int", "void(x)", "null"), unknown] {
        table.assert_verdicts(&[("x = 1", Maybe), ("x IS NOT NULL", Maybe), ("x IS NULL", Maybe)]);
    }
}

#[test]
fn a_prefix_is_measured_in_characters() {
    partition("string", "truncate(2, x)", "ab").assert_verdicts(&[
        ("NOT starts_with(x, 'abc')", Maybe),
        ("starts_with(x, 'abc')", Maybe),
        ("x LIKE 'ac%'", Nothing),
        ("x LIKE 'a%'", All),
        ("x NOT LIKE 'ab%'", Nothing),
        ("x LIKE 'a%z'", Maybe),
        ("x != 'ab'", Maybe),
        ("x > 'ab'", Maybe),
    ]);
    partition("string", "truncate(4, x)", "ééxy").assert_verdicts(&[("x LIKE 'éé%'", All)]);
    partition("string", "truncate(2, x)", "💰x").assert_verdicts(&[("x LIKE '💰%'", All)]);
}

#[test]
fn a_range_that_ends_on_a_boundary_leaves_the_next_partition_out() {
    partition("timestamp", "month(x)", "660").assert_verdicts(&[
        ("x < '2025-02-01T00:00'", All),
        ("x < '2025-02-02'", All),
        ("x > '2025-01-31T23:59:59.999999'", Nothing),
    ]);
    partition("timestamp", "month(x)", "661").assert_verdicts(&[
        ("x < '2025-02-01T00:00'", Nothing),
        ("x < '2025-02-02'", Maybe),
        ("x <= '2025-02-01'", Maybe),
    ]);
    partition("long", "truncate(10, x)", "0").assert_verdicts(&[
        ("x > 9", Nothing),
        ("x >= 9", Maybe),
        ("x <= 15", All),
        ("x <= 9", All),
    ]);
    partition("long", "truncate(10, x)", "10").assert_verdicts(&[
        ("x > 9", All),
        ("x <= 15", Maybe),
        ("x < 10", Nothing),
    ]);
    partition("long", "truncate(10, x)", "20").assert_verdicts(&[("x <= 15", Nothing)]);
    partition("long", "truncate(10, x)", "9223372036854775800").assert_verdicts(&[
        ("x > 9223372036854775807", Nothing),
        ("x >= 9223372036854775807", Maybe),
    ]);
}

#[test]
fn a_time_before_1970_may_have_been_filed_one_too_high() {
    partition("timestamp", "year(x)", "0").assert_verdicts(&[
        ("x = '1969-06-01'", Maybe),
        ("x < '1969-01-01'", Nothing),
        ("x >= '1969-01-01'", All),
        ("x >= '1970-01-01'", Maybe),
    ]);
    partition("date", "year(x)", "-1").assert_verdicts(&[
        ("x = '1969-06-01'", Maybe),
        ("x < '1969-01-01'", Maybe),
        ("x >= '1969-01-01'", Maybe),
    ]);
    partition("timestamp", "year(x)", "1")
        .assert_verdicts(&[("x = '1969-06-01'", Nothing), ("x < '1971-01-01'", Nothing)]);
}

#[test]
fn the_day_of_a_date_is_exact() {
    partition("date", "day(x)", "1970-01-01").assert_verdicts(&[
        ("x = '1969-12-31'", Nothing),
        ("x < '1970-01-01'", Nothing),
        ("x > '1969-12-31'", All),
    ]);
}

#[test]
fn the_instant_that_java_files_one_too_low_is_found_and_not_mistaken() {
    for (ty, nines) in [("timestamp", "999999"), ("timestamp_ns", "999999999")] {
        let instant = format!("'1969-12-31T00:00:00.{nines}'");
        partition(ty, "day(x)", "1969-12-30").assert_verdicts(&[
            (&format!("x = {instant}"), Maybe),
            (&format!("x >= {instant}"), Maybe),
            (&format!("x != {instant}"), Maybe),
            ("x < '1969-12-31'", Maybe),
            ("x < '1969-12-31T00:00:01'", All),
            ("x >= '1969-12-31T00:00:01'", Nothing),
        ]);
    }
}

#[test]
fn the_lowest_integer_is_found_where_java_wraps_it_to() {
    partition("int", "truncate(10, x)", "2147483646").assert_verdicts(&[
        ("x < 0", Maybe),
        ("x = -2147483648", Maybe),
        ("x > 0", Maybe),
    ]);
    partition("long", "truncate(10, x)", "9223372036854775806")
        .assert_verdicts(&[("x < 0", Maybe)]);
    partition("int", "truncate(10, x)", "2147483640").assert_verdicts(&[("x < 0", Nothing)]);
}

#[test]
fn float_partitions_follow_the_rules_for_rows() {
    partition("double", "x", "-0.0").assert_verdicts(&[
        ("x = 0.0", All),
        ("x < 0.0", Nothing),
        ("isnan(x)", Nothing),
    ]);
    partition("double", "x", "NaN").assert_verdicts(&[
        ("isnan(x)", All),
        ("x != 1", All),
        ("x > 5", Nothing),
        ("x IS NULL", Nothing),
    ]);
}

#[test]
fn each_field_prunes_on_its_own_and_the_rest_of_the_filter_remains() {
    let mut table =
        Table::new("ts timestamp, s struct<id int>, n int", "month(ts), bucket(16, s.id)");
    table.add(
        1,
        [(660, 3), (660, 4), (661, 3), (661, 4)].map(|(month, bucket)| {
            file(&format!("{month}/{bucket}"), &[month, bucket].map(|it| Value::Integer(it).into()))
        }),
    );
    assert_eq!(table.plan("s.id = 34").paths(), ["660/3", "661/3"]);
    let plan = table.plan("(ts < '2025-02-01' OR s.id = 2) AND n > 0");
    assert_eq!(plan.paths(), ["660/3", "660/4", "661/4"]);
    assert_eq!(
        plan.tasks.iter().map(|it| it.residual().to_string()).collect::<Vec<_>>(),
        ["n > 0", "n > 0", "s.id = 2 AND n > 0"]
    );
}

#[test]
fn an_int_partition_is_found_after_its_column_becomes_long() {
    for (spec, stored) in [("x", "34"), ("bucket(16, x)", "3"), ("truncate(10, x)", "30")] {
        let mut table = partition("int", spec, stored);
        table.edit(|json| json["schemas"][0]["fields"][0]["type"] = json!("long"));
        assert_eq!(
            [
                table.plan("x = 34").tasks.len(),
                table.plan("x = 2").metrics.skipped_data_manifests as usize
            ],
            [1, 1]
        );
    }
}

#[test]
fn a_uuid_range_in_javas_signed_order_loses_nothing() {
    let ids = ["00000000-0000-0000-0000-000000000001", "80000000-0000-0000-0000-000000000000"];
    let mut table = Table::new("x uuid", "x");
    let manifest = table.add(1, ids.map(|id| file(id, &[value(&"uuid".parse().unwrap(), id)])));
    let range = &mut manifest.partitions.as_mut().unwrap()[0];
    std::mem::swap(&mut range.lower_bound, &mut range.upper_bound);
    for id in ids {
        assert_eq!(table.plan(&format!("x = '{id}'")).paths(), [id]);
    }
}

#[test]
fn a_manifest_is_read_when_its_list_leaves_something_unknown() {
    let is_read = |table: &Table, filter| table.plan(filter).metrics.scanned_data_manifests == 1;
    let mut table = partition("double", "x", "1.0");
    assert!(!is_read(&table, "isnan(x)") && !is_read(&table, "x = 2"));
    table.manifests[0].0.partitions.as_mut().unwrap()[0].contains_nan = None;
    assert!(is_read(&table, "isnan(x)") && !is_read(&table, "x = 2"));
    table.manifests[0].0.partitions = None;
    table.manifests[0].0.files = Default::default();
    assert!(is_read(&table, "x = 2"));
}
