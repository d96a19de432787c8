use crate::support::Sandbox;

const LINES: &str = r#"{"id":1,"v":{"a":[1,{"b":0.10}],"n":12345678901234567890},"g":"POINT(1 2)"}
{"id":2,"v":"NA","g":null}
{"id":3,"v":"","g":"LINESTRING(0 0,1.5 1)"}
{"id":4,"v":null,"g":null}
{"id":5,"v":"7","g":null}
{"id":6,"v":7,"g":null}
"#;

#[test]
fn variants_and_shapes_come_back_from_every_kind_of_file() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.jsonl", LINES);
    let create = r#"--create --format-version 3 --types "v variant, g geometry""#;
    sandbox.run(&format!("append t rows.jsonl {create}")).succeeds();
    assert_eq!(sandbox.run("scan t --json").succeeds().stdout, LINES);
    for (kind, options) in [
        ("csv", create),
        ("parquet", "--create --format-version 3"),
        ("arrow", "--create --format-version 3"),
    ] {
        sandbox.run(&format!("scan t --output rows.{kind}")).succeeds();
        sandbox.run(&format!("append {kind} rows.{kind} {options}")).succeeds();
        assert_eq!(sandbox.run(&format!("scan {kind} --json")).succeeds().stdout, LINES, "{kind}");
    }
}

#[test]
fn the_elements_of_a_list_are_shown_as_their_type() {
    let sandbox = Sandbox::new();
    let line = r#"{"v":[1,null,{"a":"b"}],"g":["POINT(1 2)"],"u":["00000000-0000-0000-0000-000000000007"]}"#;
    sandbox.write("row.jsonl", line);
    let types = r#"--types "v list<variant>, g list<geometry>, u list<uuid>""#;
    sandbox.run(&format!("append t row.jsonl --create --format-version 3 {types}")).succeeds();
    assert_eq!(sandbox.run("scan t --json").succeeds().stdout.trim_end(), line);
}

#[test]
fn a_declared_type_of_version_3_does_not_give_way_to_an_older_one() {
    let sandbox = Sandbox::new();
    sandbox.write("row.csv", "id,c\n1,\n");
    sandbox.run(r#"create old --schema "id long""#).succeeds();
    for ty in ["variant", "list<geometry>", "timestamp_ns"] {
        for command in ["append new row.csv --create", "append old row.csv --add-columns"] {
            let outcome = sandbox.run(&format!(r#"{command} --types "c {ty}""#));
            assert!(
                outcome.stderr.contains("needs format version 3"),
                "{command}: {}",
                outcome.stderr
            );
        }
    }
}
