//! What `scan` writes, and what reaches a terminal.

use std::io::Read;

use serde_json::{Value as Json, json};

use crate::support::Sandbox;

/// The rows come back as they went in, through each kind of file.
#[track_caller]
fn round_trips(schema: &str, rows: &[Json]) {
    let (sandbox, create) = (Sandbox::new(), format!("--create --schema \"{schema}\""));
    sandbox.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    sandbox.run(&format!("append t in.jsonl {create}")).succeeds();
    for kind in ["csv", "jsonl", "parquet"] {
        sandbox.run(&format!("scan t --output out.{kind}")).succeeds().prints(&["wrote"]);
        sandbox.run(&format!("append {kind} out.{kind} {create}")).succeeds();
        assert_eq!(sandbox.rows(kind), rows, "{kind}");
    }
}

#[test]
fn every_type_round_trips() {
    let columns = [
        ("string", json!(["", "a,\"b\"\r\n"])),
        ("boolean", json!([true, false])),
        ("int", json!([i32::MIN, 0])),
        ("long", json!([i64::MAX, -1])),
        ("float", json!([0.1, "-Infinity"])),
        ("double", json!([5e-324, "NaN"])),
        ("double", json!([1.234, -0.0])),
        ("decimal(38, 3)", json!(["1.234", "-12345678901234567890123456789012345.678"])),
        ("date", json!(["-0001-12-31", "+10000-01-01"])),
        ("time", json!(["00:00:00", "23:59:59.999999"])),
        ("timestamp", json!(["0001-01-01T00:00:00", "1969-12-31T23:59:59.999999"])),
        ("timestamptz", json!(["2026-03-14T09:30:00+00:00", null])),
        ("uuid", json!(["f79c3e09-677c-4bbd-a479-3f349cb785e7", null])),
        ("binary", json!(["", "00ff"])),
        ("fixed[2]", json!(["0001", "1e10"])),
        ("list<string>", json!([[], ["", null, "NA"]])),
        ("map<int, list<double>>", json!([{}, {"2": [1.5, "NaN"], "1": null}])),
        (
            "struct<a decimal(9, 3), b date>",
            json!([{"a": "1.234", "b": null}, {"a": null, "b": null}]),
        ),
    ];
    let named = || columns.iter().enumerate().map(|(index, it)| (format!("c{index}"), it));
    let schema: Vec<_> = named().map(|(name, (ty, _))| format!("{name} {ty}")).collect();
    // The third row is all null.
    let rows = [0, 1, 2].map(|row| named().map(|(name, it)| (name, it.1[row].clone())).collect());
    round_trips(&schema.join(", "), &rows);
}

#[test]
fn text_that_looks_like_something_else_round_trips() {
    let texts = json!([
        "a;b;c",
        "a;b;c",
        "a;b;c",
        null,
        "",
        " ",
        " x ",
        "NA",
        "007",
        "=1+1",
        "\0\u{9b}\r",
        "\0\u{1}",
        null
    ]);
    let texts = texts.as_array().unwrap().iter();
    round_trips("a string", &texts.clone().map(|it| json!({"a": it})).collect::<Vec<_>>());
    round_trips(
        "a string, b string",
        &texts.map(|it| json!({"a": null, "b": it})).collect::<Vec<_>>(),
    );
    round_trips("n long", &[json!({"n": null}), json!({"n": 1}), json!({"n": null})]);
}

#[test]
fn formulas_are_warned_of_or_kept_as_text() {
    let csv = "n,text\n-1,=1+1\n2,@a\n3,-4.5\n";
    let sandbox = Sandbox::with_table(csv, "");
    sandbox.run("scan t -o plain.csv").succeeds().says(&["`text`", "--for-spreadsheet"]);
    assert_eq!(sandbox.read("plain.csv"), csv);
    sandbox.run("scan t -o safe.csv --for-spreadsheet").succeeds_quietly();
    assert_eq!(sandbox.read("safe.csv"), "\u{feff}n,text\n-1,'=1+1\n2,'@a\n3,-4.5\n");
    sandbox.run("scan t --select n").succeeds_quietly();
}

#[test]
fn a_failed_scan_leaves_no_file() {
    let sandbox = Sandbox::with_table("n\n1\n", "");
    let before = sandbox.files(".");
    sandbox.run("scan t -o out.xlsx").fails(&["out.xlsx", ".csv"]);
    sandbox.run("scan t -o out.jsonl --for-spreadsheet").fails(&["only to CSV"]);
    sandbox.run("scan t -o out.csv --select m").fails(&["`m`"]);
    assert_eq!(sandbox.files("."), before);
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let sandbox =
        Sandbox::with_table(&format!("a\n{}", format!("{:x<1000}\n", "").repeat(1000)), "");
    for line in ["scan t", "scan t --json"] {
        let mut child = sandbox.command(line).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{line}");
    }
}

#[test]
fn control_characters_are_shown_as_escapes() {
    let sandbox =
        Sandbox::with_table("k,n,x\u{1b}y\n\u{1b}[2J\u{9b}\u{7},1,\n", "--partition-by k");
    sandbox.write("bad.csv", "n\n\u{1b}[2J\n");
    let listings =
        ["", "schema", "files", "partitions", "manifests"].map(|it| format!("inspect t {it}"));
    let others = ["plan t --files", "scan t --json", "append t bad.csv"];
    for line in listings.iter().map(String::as_str).chain(others) {
        let outcome = sandbox.run(line);
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains("1b"), "{line}: {shown:?}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{line}: {shown:?}");
    }
}
