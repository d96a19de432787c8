//! Input that is wrong or ambiguous is refused, by its place and with the option that helps.

use crate::support::Sandbox;

const CREATE: &str = r#"--create --schema "id int not null, day date, at timestamp, n double, s string, p struct<x int>""#;

#[track_caller]
fn refuses(name: &str, file: impl AsRef<[u8]>, parts: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write(name, file);
    sandbox.run(&format!("append t {name} {CREATE}")).fails(parts).says(&[name]);
    assert!(sandbox.files("t").is_empty());
}

#[test]
fn a_bad_cell_is_reported_by_line_column_and_value() {
    refuses("a.csv", "id,s\r\n1,\"two\r\nlines\"\r\n\r\nx7,\r\n", &["line 5", "`id`", "`x7`"]);
    refuses("a.csv", "id\n1.5\n", &["line 2", "`id`", "`1.5`"]);
    refuses("a.csv", "id\n3000000000\n", &["line 2", "`3000000000`", "range"]);
    refuses("a.csv", "id,s\n1,a\n,b\n", &["line 3", "`id`", "requires"]);
    refuses("a.csv", "id,day\n1,30/02/2025\n", &["line 2", "`day`", "`30/02/2025`"]);
    refuses("a.jsonl", "{\"id\":1}\n{\"id\":2,\"p\":{\"x\":true}}", &["line 2", "`p.x`", "`true`"]);
    refuses("a.jsonl", r#"{"id":1,"p":{"y":1}}"#, &["line 1", "`p.y`", "no such column"]);
}

#[test]
fn an_option_settles_what_is_ambiguous() {
    let cases = [
        ("day\n1;03/04/2025", "--date-order dmy", "2025-04-03"),
        ("day\n1;03/04/2025", "--date-order mdy", "2025-03-04"),
        ("n\n1;1.234", "--decimal comma", "1234.0"),
        ("n\n1;1.234", "--decimal point", "1.234"),
        ("n\n1;1,234", "--decimal point", "1234.0"),
        ("at\n1;2025-03-04 09:30:00.0000019", "--truncate-nanos", "09:30:00.000001,"),
    ];
    for (file, option, value) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", format!("id;{file}"));
        sandbox.run(&format!("append t a.csv {CREATE}")).fails(&["line 2", option]);
        sandbox.run(&format!("append t a.csv {CREATE} {option}")).succeeds();
        sandbox.run("scan t").prints(&[value]);
    }
    refuses(
        "a.csv",
        "id,day\n1,13/01/2025\n2,01/13/2025\n3,01/02/2025\n",
        &["line 4", "ambiguous"],
    );
}

#[test]
fn a_decimal_comma_is_not_guessed_among_commas() {
    refuses("a.csv", "id,n\n1,1.200\n2,\"2,5\"\n", &["line 3", "`2,5`", "--decimal comma"]);
}

#[test]
fn broken_csv() {
    refuses("a.csv", "", &["empty"]);
    refuses("a.csv", "id,s\n1,a\n2,b,c\n3,d\n", &["line 3", "3 fields", "has 2"]);
    refuses("a.csv", "id,s\nx,y,z\nu,v,w\n", &["line 2", "3 fields"]);
    refuses("a.csv", "id,s,n\n1,a,1\n2,b", &["line 3", "2 fields"]);
    refuses("a.csv", "id,s\n1,\"open\n2,b\n", &["line 2", "never closed"]);
    refuses("a.csv", "id,s\n1,\"a\" b\n", &["line 2", "--no-quotes"]);
    refuses("a.csv", "id,s,s\n1,a,b\n", &["`s`", "twice"]);
    refuses("a.csv", b"id,s\n1,\xc3\xa9\n2,\xe9\n", &["line 3", "UTF-8", "--encoding"]);
    refuses("a.xlsx", b"PK\x03\x04\x14\0", &["workbook"]);
}

#[test]
fn broken_json_lines() {
    refuses("a.jsonl", "{\"id\":1}\n{\"id\":2", &["line 2", "not valid JSON"]);
    refuses("a.jsonl", r#"{"id":1,"id":2}"#, &["`id`", "twice"]);
    refuses("a.json", r#"[{"id":1}]"#, &["one whole object on each line"]);
}

#[test]
fn json_of_any_depth_is_kept() {
    let (sandbox, depth) = (Sandbox::new(), 5000);
    sandbox.write("a.jsonl", format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth)));
    sandbox.run("append t a.jsonl --create").succeeds();
    assert_eq!(sandbox.csv("t").matches('[').count(), depth);
}

#[test]
fn a_year_of_two_digits_is_named_as_the_cause() {
    refuses("a.csv", "id,day\n1,14/03/25\n", &["`14/03/25`", "four digits"]);
}

#[test]
fn an_empty_file_overwrites_nothing() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.write("empty.jsonl", "");
    sandbox.run("overwrite t empty.jsonl --where true").fails(&["empty.jsonl", "is empty"]);
    assert_eq!(sandbox.csv("t"), "id\n1\n");
}
