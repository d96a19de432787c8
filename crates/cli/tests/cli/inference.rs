//! The types of new columns lose nothing.

use std::fmt::Write;

use serde_json::json;

use crate::support::Sandbox;

#[test]
fn each_column_gets_a_type_that_holds_its_values() {
    let forty_digits = "1234567890".repeat(4);
    let cases = [
        ("long", ["-9223372036854775808", "0"]),
        ("string", ["12", "007"]),
        ("string", ["+4790000000", "12"]),
        ("decimal(38, 0)", ["1", "12345678901234567890"]),
        ("string", ["1", &forty_digits]),
        ("double", ["0.30000000000000004", "NaN"]),
        ("decimal(38, 1)", ["0.5", "9007199254740993.0"]),
        ("decimal(38, 20)", ["0.10000000000000000001", "0.50000000000000000000"]),
        ("string", ["1e999", "1"]),
        ("boolean", ["true", "false"]),
        ("string", ["true", "1"]),
        ("date", ["2025-03-04", "0001-01-01"]),
        ("string", ["2025-03-04", "2025-02-30"]),
        ("time", ["09:30:00", "23:59:59.000001"]),
        ("timestamp", ["2025-03-04T09:30:00", "2025-03-04T09:30:00.000001"]),
        ("timestamptz", ["2025-03-04T09:30:00+00:00", "1900-01-01T00:00:00+00:00"]),
        ("string", ["1.2.3", "10.0.0.1"]),
        ("string", ["\"1,2\"", "\"3,4\""]),
    ];
    let line = |cell: &dyn Fn(usize) -> String| (0..cases.len()).map(cell).collect::<Vec<_>>();
    let rows = [0, 1].map(|row| line(&|index| cases[index].1[row].to_owned()).join(","));
    let csv = format!("{}\n{}\n", line(&|index| format!("c{index}")).join(","), rows.join("\n"));
    let sandbox = Sandbox::with_table(&csv, "");
    assert_eq!(sandbox.columns("t"), line(&|it| format!("c{it} {}", cases[it].0)).join(", "));
    assert_eq!(sandbox.csv("t"), csv);
}

#[test]
fn a_fraction_first_seen_on_row_900_000_survives() {
    let sandbox = Sandbox::with_table(&format!("n\n{}0.5\n", "1\n".repeat(899_999)), "");
    assert_eq!(sandbox.run(r#"scan t --where "n < 1""#).succeeds().stdout, "n\n0.5\n");
    assert_eq!(sandbox.run("scan t --count").succeeds().stdout, "900000\n");
}

#[test]
fn a_late_date_settles_the_earlier_ones() {
    let mut csv = "n,day\n".to_owned();
    (0..500).for_each(|n| writeln!(csv, "{n},03/04/2025").unwrap());
    let sandbox = Sandbox::with_table(&(csv + "500,04/13/2025\n"), r#"--schema "n int, day date""#);
    assert_eq!(sandbox.run(r#"scan t --where "day = '2025-03-04'" --count"#).stdout, "500\n");
}

#[test]
fn one_word_among_numbers_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id,weight\n1,5\n2,about 6\n3,7\n");
    sandbox.run("create t --like in.csv").succeeds().says(&["`weight`", "line 3", "`about 6`"]);
}

#[test]
fn amounts_stay_text_and_are_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "price\n$5.50\n$7\n");
    sandbox.run("create t --like in.csv").succeeds().says(&["`price` is text", "`$5.50`"]);
}

#[test]
fn json_may_have_nan_as_python_writes_it() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", r#"{"text": "\\\" NaN\\", "n": [NaN, -Infinity, 1]}"#);
    sandbox.run("append t in.jsonl --create").succeeds();
    assert_eq!(sandbox.rows("t"), [json!({"text": "\\\" NaN\\", "n": ["NaN", "-Infinity", 1.0]})]);
}

#[test]
fn several_files_share_one_schema() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,code,amount\n1,12,3\n");
    sandbox.write("b.csv", "AMOUNT;Code;note\n2,5;007;x\n");
    sandbox.write("c.jsonl", r#"{"id": 3, "ok": true}"#);
    sandbox.run("append t a.csv b.csv c.jsonl --create").succeeds();
    assert_eq!(
        sandbox.columns("t"),
        "id long, code string, amount double, note string, ok boolean"
    );
    assert_eq!(sandbox.csv("t"), "id,code,amount,note,ok\n1,12,3.0,,\n,007,2.5,x,\n3,,,,true\n");
}

#[test]
fn json_lines_give_nested_types_and_keep_long_numbers() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.jsonl",
        r#"{"id": 123456789012345678901, "zip": "12", "tags": [], "at": {"x": 1}, "any": 1}

{"any": {"a": "\u00e9"}, "at": {"day": "2025-03-04", "x": 0.5}, "tags": ["\"\u00e9", null]}"#,
    );
    sandbox.run("append t in.jsonl --create").succeeds();
    assert_eq!(
        sandbox.columns("t"),
        "id decimal(38, 0), zip string, tags list<string>, at struct<x double, day date>, any string"
    );
    let rows = [
        json!({"id": "123456789012345678901", "zip": "12", "tags": [], "at": {"x": 1.0, "day": null}, "any": "1"}),
        json!({"id": null, "zip": null, "tags": ["\"é", null], "at": {"x": 0.5, "day": "2025-03-04"}, "any": r#"{"a": "\u00e9"}"#}),
    ];
    assert_eq!(sandbox.rows("t"), rows);
}

#[test]
fn addresses_and_lists_do_not_make_thousands_of_other_columns() {
    for separator in [",", "\t"] {
        let csv = "ip,secs\n192.168.100.200,1.125\n172.217.168.110,2.375\n";
        for options in ["", r#"--schema "ip string, secs double""#] {
            let sandbox = Sandbox::with_table(&csv.replace(',', separator), options);
            assert_eq!(sandbox.csv("t"), csv, "{separator:?} {options}");
        }
    }
    let csv = "tags,secs\n\"1,2\",1.125\n";
    assert_eq!(Sandbox::with_table(csv, "").csv("t"), csv);

    let sandbox = Sandbox::new();
    sandbox.write("in.tsv", "tags\tsecs\n1,2\t1.125\n");
    let append = r#"append t in.tsv --create --schema "tags string, secs double""#;
    sandbox.run(append).fails(&["`1.125` is ambiguous", "--decimal point"]);
}

#[test]
fn dots_group_thousands_beside_a_decimal_comma() {
    let sandbox = Sandbox::with_table("people;share\n1.234.567;0,5\n1.250;1\n", "");
    assert_eq!(sandbox.csv("t"), "people,share\n1234567,0.5\n1250,1.0\n");
}

#[test]
fn a_number_with_a_huge_exponent_is_kept_as_text() {
    for exponent in ["9223372036854775807", "-9223372036854775808"] {
        let sandbox = Sandbox::new();
        sandbox.write("in.jsonl", format!("{{\"a\": 1e{exponent}}}\n"));
        sandbox.run("append t in.jsonl --create").succeeds();
        assert_eq!(sandbox.columns("t"), "a string");
    }
}
