//! What a file's counts and bounds prove.

use growler_format::ValueRef;
use growler_format::manifest::ColumnMetrics;
use growler_plan::Verdict::{All, None as Nothing, Some as Maybe};
use growler_plan::{BoundColumn, Statistics, Summary};

use crate::support::{Table, bind, file};

/// A table of one file of ten rows. `counts` are of values, nulls and NaNs.
fn one_file(ty: &str, counts: [Option<i64>; 3], bounds: [Option<&[u8]>; 2]) -> Table {
    let (mut table, mut file, mut column) =
        (Table::new(&format!("x {ty}"), ""), file("f", &[]), ColumnMetrics::new(1));
    [column.value_count, column.null_count, column.nan_count] = counts;
    [column.lower_bound, column.upper_bound] = bounds.map(|bound| bound.map(Into::into));
    file.columns.push(column);
    table.add(1, [file]);
    table
}

fn bounded<const N: usize>(ty: &str, counts: [Option<i64>; 3], bounds: [[u8; N]; 2]) -> Table {
    one_file(ty, counts, [Some(&bounds[0]), Some(&bounds[1])])
}

const ONLY_VALUES: [Option<i64>; 3] = [Some(10), Some(0), Some(0)];

#[test]
fn bounds_include_their_ends() {
    bounded("int", ONLY_VALUES, [1, 3].map(i32::to_le_bytes)).assert_verdicts(&[
        ("x < 1", Nothing),
        ("x <= 1", Maybe),
        ("x >= 1", All),
        ("x > 3", Nothing),
        ("x >= 3", Maybe),
        ("x <= 3", All),
        ("x IN (0, 4)", Nothing),
        ("x IN (0, 3)", Maybe),
        ("x NOT IN (0, 4)", All),
        ("x != 1", Maybe),
        ("x IS NULL", Nothing),
    ]);
}

#[test]
fn a_missing_count_is_unknown() {
    bounded("int", [None; 3], [1, 2].map(i32::to_le_bytes)).assert_verdicts(&[
        ("x IS NULL", Maybe),
        ("x IS NOT NULL", Maybe),
        ("x > 0", Maybe),
        ("x > 2", Nothing),
    ]);
}

#[test]
fn missing_bounds_do_not_mean_all_null() {
    one_file("int", [Some(10), None, None], [None; 2]).assert_verdicts(&[("x = 1", Maybe)]);
    one_file("int", [Some(10), Some(9), None], [None; 2]).assert_verdicts(&[("x = 1", Maybe)]);
    one_file("int", [Some(10), Some(10), None], [None; 2])
        .assert_verdicts(&[("x != 1", Nothing), ("x IS NULL", All)]);
}

#[test]
fn rows_that_the_value_count_leaves_out_may_be_null() {
    bounded("double", [Some(4), Some(0), Some(0)], [1.0, 2.0].map(f64::to_le_bytes))
        .assert_verdicts(&[("x IS NULL", Maybe), ("x > 0", Maybe)]);
}

#[test]
fn a_file_is_empty_only_if_its_record_count_is_zero() {
    let mut table = Table::new("x int", "");
    table.add(
        1,
        [0, -1].map(|rows| {
            let mut file = file(&rows.to_string(), &[]);
            file.record_count = rows;
            file
        }),
    );
    assert_eq!(table.plan("x = 1").paths(), ["-1"]);
    let counts: Vec<_> =
        table.plan("true").tasks.iter().map(|task| task.proven_row_count()).collect();
    assert_eq!(counts, [Some(0), None]);
}

#[test]
fn nans_lie_outside_the_bounds() {
    let ones = [1.0, 1.0].map(f64::to_le_bytes);
    for nans in [Some(1), None] {
        bounded("double", [Some(10), Some(0), nans], ones).assert_verdicts(&[
            ("x != 1.0", Maybe),
            ("x = 1.0", Maybe),
            ("isnan(x)", Maybe),
            ("x > 5", Nothing),
            ("x < 5", Maybe),
        ]);
    }
    bounded("double", ONLY_VALUES, ones)
        .assert_verdicts(&[("x != 1.0", Nothing), ("isnan(x)", Nothing)]);
}

#[test]
fn a_nan_bound_is_ignored() {
    bounded("double", [None; 3], [1.0, f64::NAN].map(f64::to_le_bytes))
        .assert_verdicts(&[("x > 5", Maybe), ("x = 5", Maybe)]);
    bounded("double", [None; 3], [f64::NAN; 2].map(f64::to_le_bytes))
        .assert_verdicts(&[("x < 5", Maybe), ("x = 5", Maybe)]);
}

#[test]
fn a_file_of_negative_zeros_holds_zero() {
    bounded("double", ONLY_VALUES, [-0.0; 2].map(f64::to_le_bytes)).assert_verdicts(&[
        ("x = 0.0", All),
        ("x >= 0.0", All),
        ("x < 0.0", Nothing),
    ]);
}

#[test]
fn bounds_that_cannot_be_right_prune_nothing() {
    one_file("string", ONLY_VALUES, [Some(b"a\xe2\x82"), Some(b"a\xe2\x83")])
        .assert_verdicts(&[("x = 'a'", Maybe), ("x LIKE 'z%'", Maybe)]);
    bounded("string", ONLY_VALUES, [*b"q", *b"c"])
        .assert_verdicts(&[("x = 'a'", Maybe), ("x > 'z'", Maybe)]);
    bounded("int", ONLY_VALUES, [[1], [2]]).assert_verdicts(&[("x = 9", Maybe)]);
}

#[test]
fn shortened_bounds_still_prune_by_prefix() {
    bounded("string", ONLY_VALUES, [*b"ab", *b"ac"]).assert_verdicts(&[
        ("x = 'abc'", Maybe),
        ("x LIKE 'abc%'", Maybe),
        ("x NOT LIKE 'abc%'", Maybe),
        ("x LIKE 'a%'", All),
        ("x LIKE 'a_'", Maybe),
        ("x LIKE 'b%'", Nothing),
        ("x LIKE 'aa%'", Nothing),
    ]);
}

#[test]
fn bytes_order_unsigned() {
    bounded("binary", ONLY_VALUES, [[0x7f], [0x80]]).assert_verdicts(&[
        ("x = X'80'", Maybe),
        ("x > X'80'", Nothing),
        ("x < X'7f'", Nothing),
    ]);
}

#[test]
fn bounds_from_before_a_promotion_still_prune() {
    bounded("long", ONLY_VALUES, [[0xff; 4]; 2])
        .assert_verdicts(&[("x = -1", All), ("x = 4294967295", Nothing)]);
    bounded("double", ONLY_VALUES, [0.1_f32.to_le_bytes(); 2])
        .assert_verdicts(&[("x = 0.10000000149011612", All), ("x = 0.1", Nothing)]);
    bounded("decimal(20,2)", ONLY_VALUES, [[0x80]; 2]).assert_verdicts(&[("x = -1.28", All)]);
}

#[test]
fn a_bloom_filter_rules_out_equality_only() {
    struct Evens;
    impl Statistics for Evens {
        fn summary(&self, _: &BoundColumn) -> Summary<'_> {
            Summary::UNKNOWN
        }

        fn may_contain(&self, _: &BoundColumn, value: ValueRef<'_>) -> bool {
            value.as_integer().unwrap() % 2 == 0
        }
    }
    let verdicts = ["x IN (1, 3)", "x IN (1, 2)", "x != 2", "x != 1", "x < 1"]
        .map(|filter| bind("x int", filter).unwrap().evaluate(&Evens));
    assert_eq!(verdicts, [Nothing, Maybe, Maybe, Maybe, Maybe]);
}
