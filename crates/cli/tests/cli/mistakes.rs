//! Exit codes, and messages that name the cause.

use serde_json::Value as Json;

use crate::support::Sandbox;

const CSV: &str = "id,country\n1,NO\n";

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for line in
        ["", "frobnicate", "scan", "create t", "scan t --limit x", "append t a --separator ab"]
    {
        let outcome = sandbox.run(line).exits(2);
        assert!(outcome.stdout.is_empty() && !outcome.stderr.is_empty(), "{outcome:?}");
    }
    sandbox.run("append --help").succeeds_quietly().prints(&["Examples:", "--date-order"]);
}

#[test]
fn an_unknown_column_gets_the_nearest_name() {
    let sandbox = Sandbox::with_table(CSV, "");
    sandbox.write("typo.csv", "id,contry\n2,SE\n");
    for line in [r#"plan t --where "contry = 'NO'""#, "scan t --select contry", "append t typo.csv"]
    {
        sandbox.run(line).fails(&["`contry`", "`country`"]);
    }
}

#[test]
fn a_filter_that_does_not_parse_is_told_where() {
    let pointed = format!("  id = 1 AND )\n  {}^", " ".repeat("id = 1 AND ".len()));
    Sandbox::with_table(CSV, "").run(r#"scan t --where "id = 1 AND )""#).fails(&[&pointed]);
}

#[test]
fn a_transform_must_fit_its_column() {
    let sandbox = Sandbox::new();
    let create = r#"create t --schema "country string" --partition-by month(country)"#;
    sandbox.run(create).fails(&["month", "country", "string"]);
    assert!(sandbox.files("t").is_empty());
}

#[test]
fn a_folder_that_is_no_table_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("photos/a.csv", CSV);
    sandbox.run("scan photos").fails(&["photos", "table"]);
    sandbox.run("append photos photos/a.csv").fails(&["photos", "--create"]);
}

#[test]
fn a_failed_append_leaves_nothing_behind() {
    let sandbox = Sandbox::with_table(CSV, "");
    sandbox.write("bad.csv", "id,country\n2,SE\nthree,DK\n");
    sandbox.run("append new first.csv bad.csv --create --like first.csv").fails(&["bad.csv"]);
    assert!(sandbox.files("new").is_empty());
    sandbox.run("inspect new").fails(&["new"]);

    let before = sandbox.files("t");
    sandbox.run("append t first.csv bad.csv").fails(&["bad.csv"]);
    assert_eq!(sandbox.files("t"), before);
}

#[test]
fn with_json_an_error_has_its_parts_as_keys() {
    let sandbox = Sandbox::with_table(CSV, "");
    sandbox.write("bad.csv", "id\nthree\n");
    let report: Json =
        serde_json::from_str(&sandbox.run("append t bad.csv --json").fails(&[]).stderr).unwrap();
    let parts = ["kind", "file", "column", "value"].map(|key| &report["error"][key]);
    assert_eq!(parts, ["InvalidInput", "bad.csv", "id", "three"]);
}

#[test]
fn a_number_without_its_unit_is_not_guessed_at() {
    let sandbox = Sandbox::with_table(CSV, "");
    for time in ["2020", "20260314", "1773480600"] {
        sandbox.run(&format!("scan t --as-of {time}")).exits(2).says(&["2026-03-14", "13 digits"]);
    }
    for command in ["append t first.csv", "compact t", "expire t", "clean t", "adopt lake t"] {
        for size in ["0", "256"] {
            sandbox.run(&format!("{command} --memory {size}")).exits(2).says(&["1MB", "256MiB"]);
        }
    }
}
