//! Long and deep filters, on the stack that a thread has by default.

use growler_format::{ErrorKind, Limits, Remedy};
use growler_plan::{Explainer, Filter, col};

use crate::support::{Row, Table, bind, file, int, with_ints};

const TERMS: i64 = 100_000;

fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

fn joined(term: &str, separator: &str) -> String {
    (0..TERMS).map(|n| format!("{term}{n}")).collect::<Vec<_>>().join(separator)
}

/// Plans `filter` on three files of one value each, and names the files that are kept.
fn planned(filter: &str) -> String {
    let mut table = Table::new("x int", "x");
    table.add(
        1,
        [-1, 1, 99_999].map(|x| with_ints(file(&x.to_string(), &int(x.into())), 1, [x, x], 0)),
    );
    table.plan(filter).paths().join(" ")
}

/// Each level has an OR, an AND and a NOT, and at an even depth the whole comes to `x = 1`.
fn nested(depth: usize) -> String {
    format!("{}x = 1{}", "x = 7 OR x != 8 AND NOT (".repeat(depth), ")".repeat(depth))
}

#[test]
fn a_long_or_plans() {
    on_a_small_stack(|| assert_eq!(planned(&joined("x=", " OR ")), "1 99999"));
}

#[test]
fn a_long_and_plans() {
    on_a_small_stack(|| assert_eq!(planned(&joined("x!=", " AND ")), "-1"));
}

#[test]
fn a_long_and_of_two_columns_is_explained_in_few_parts() {
    on_a_small_stack(|| {
        let terms = (0..10_000).map(|n| format!("(x > {n} OR y > {n})"));
        let filter = Filter::from(terms.collect::<Vec<_>>().join(" AND "));
        let explainer = Explainer::new(Table::new("x int, y int", "x").planner("true"), &filter);
        let conditions = explainer.unwrap().explain(Vec::new()).conditions;
        assert_eq!((conditions.len(), conditions[31].parts.len()), (32, 0));
    });
}

#[test]
fn a_long_in_list_plans() {
    on_a_small_stack(|| assert_eq!(planned(&format!("x IN ({})", joined("", ","))), "1 99999"));
}

#[test]
fn a_long_typed_chain_binds() {
    on_a_small_stack(|| {
        let predicate =
            bind("x int", (0..TERMS).map(|n| col("x").eq(n)).reduce(Filter::or).unwrap()).unwrap();
        assert_eq!([TERMS - 1, TERMS].map(|x| Row(&int(x)).matches(&predicate)), [true, false]);
    });
}

#[test]
fn parentheses_nest_256_deep() {
    on_a_small_stack(|| {
        assert_eq!(planned(&nested(256)), "1");
        assert_eq!(planned(&format!("{}x = 1{}", "(".repeat(256), ")".repeat(256))), "1");
    });
}

#[test]
fn one_level_more_is_refused_by_name_until_the_limit_is_raised() {
    on_a_small_stack(|| {
        let error = bind("x int", nested(257)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        assert!(error.message().contains("limit of 256"), "{error}");
        assert_eq!(error.remedy(), Some(&Remedy::RaiseLimit { name: "filter-depth" }));

        let mut limits = Limits::default();
        limits.set("filter-depth", 257).unwrap();
        let predicate = Filter::from(nested(257)).bind(&"x int".parse().unwrap(), &limits).unwrap();
        assert_eq!([1, 2].map(|x| Row(&int(x)).matches(&predicate)), [false, true]);
    });
}

#[test]
fn nesting_without_parentheses_cannot_exhaust_the_stack() {
    on_a_small_stack(|| {
        assert_eq!(planned(&format!("{}x = 1", "NOT ".repeat(1000))), "1");
        for (before, after) in
            [("NOT ", ""), ("- ", ""), ("", "=1"), ("", " IS NULL"), ("", "::int"), ("", "[1]")]
        {
            for count in [1000, 20_000] {
                let filter = format!("x = {}1{}", before.repeat(count), after.repeat(count));
                assert!(bind("x int", filter).is_err(), "{before}{after}");
            }
        }
    });
}

#[test]
fn text_past_16_mib_is_refused_by_name() {
    let error = bind("x int", " ".repeat((16 << 20) + 1)).unwrap_err();
    assert_eq!(error.remedy(), Some(&Remedy::RaiseLimit { name: "filter-bytes" }));
}

/// AND and OR take turns, with a NOT between. At any depth, it means `x = 1` or its negation.
fn nested_in_code(levels: usize) -> Filter {
    (0..levels).fold(col("x").eq(1), |inner, level| match level % 2 {
        0 => col("x").ne(8).and(!inner),
        _ => col("x").eq(7).or(!inner),
    })
}

#[test]
fn a_typed_filter_nests_256_deep_until_the_limit_is_raised() {
    on_a_small_stack(|| {
        let predicate = bind("x int", nested_in_code(256)).unwrap();
        assert_eq!([1, 2].map(|x| Row(&int(x)).matches(&predicate)), [true, false]);
        let error = bind("x int", nested_in_code(257)).unwrap_err();
        assert_eq!(error.remedy(), Some(&Remedy::RaiseLimit { name: "filter-depth" }));

        let mut limits = Limits::default();
        limits.filter_depth = 257;
        let predicate = nested_in_code(257).bind(&"x int".parse().unwrap(), &limits).unwrap();
        assert_eq!([1, 2].map(|x| Row(&int(x)).matches(&predicate)), [false, true]);
    });
}

#[test]
fn a_typed_filter_of_any_depth_is_copied_printed_refused_and_dropped() {
    on_a_small_stack(|| {
        let timed = (0..TERMS).fold(col("x").eq(1), |inner, now| (!inner).at(now));
        for filter in [nested_in_code(TERMS as usize), timed] {
            assert!(format!("{filter:?}").len() > TERMS as usize);
            assert_eq!(bind("x int", filter.clone()).unwrap_err().kind(), ErrorKind::LimitExceeded);
        }
    });
}

#[test]
fn a_typed_chain_built_from_its_end_is_flat() {
    on_a_small_stack(|| {
        let chain = (0..TERMS).map(|n| col("x").eq(n)).reduce(|rest, first| first.or(rest));
        let predicate = bind("x int", chain.unwrap()).unwrap();
        assert_eq!([0, TERMS].map(|x| Row(&int(x)).matches(&predicate)), [true, false]);
    });
}
