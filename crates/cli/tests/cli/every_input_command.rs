//! `append`, `overwrite`, `upsert` and `advise` take the same files in the same way.

use serde_json::{Value as Json, json};

use crate::support::{Outcome, Sandbox, gzip};

const HEADER: &str = "id,name,day,price\n";
const CLEAN: &str = "id,name,day,price\n1,Zoë,2025-03-04,1234.5\n2,Ann,2025-11-23,\n";
const CREATE: &str = r#"create t --schema "id long, name string, day date, price double""#;
const COMMANDS: [&str; 4] =
    ["append t", "overwrite t --dynamic", "upsert t --on id", "advise --queries q.sql --json"];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(CREATE).succeeds();
    sandbox.write("q.sql", "id = 2\nday >= '2025-06-01'\n");
    sandbox
}

/// The layouts, without the sizes that the spelling and order of columns change.
fn advice(outcome: Outcome) -> String {
    let report = outcome.json();
    let keys = ["partition-by", "sort-by", "cluster-by", "files"];
    let layouts = report["layouts"].as_array().unwrap().iter();
    let mut layouts: Vec<String> =
        layouts.map(|it| json!(keys.map(|key| &it[key])).to_string()).collect();
    layouts[1..].sort();
    format!("{} {layouts:?}", report["records"]).to_lowercase()
}

#[test]
fn each_form_of_file_gives_what_the_clean_one_does() {
    let clean = Sandbox::with_table(CLEAN, "");
    clean.run("scan t -o rows.parquet").succeeds();
    let json_lines = clean.run("scan t --json").stdout;
    let untidy = "Sales\r\n\r\nPRICE ; Day;NAME;id\r\n1.234,5;04/03/2025;Zoë;1\r\n;;;\r\nNULL;23 Nov 2025;Ann;2\r\n";
    let tabs = format!("\u{feff}{}", CLEAN.replace(",\n", ",NA\n").replace(',', "\t"));
    let forms: [(&str, Vec<u8>, &[&str]); 5] = [
        ("in.parquet", std::fs::read(clean.path("rows.parquet")).unwrap(), &[]),
        ("folder/in.jsonl.gz", gzip(json_lines), &[]),
        ("-", gzip(format!("\u{feff}{CLEAN}")), &[]),
        ("in.tsv", tabs.encode_utf16().flat_map(u16::to_le_bytes).collect(), &["tabs", "`NA`"]),
        (
            "in.csv --date-order dmy --encoding windows-1252",
            untidy.chars().map(|c| c as u8).collect(),
            &["`;`", "skipped 2 lines", "decimal comma", "1 empty row", "`NULL`"],
        ),
    ];
    let expected_advice =
        advice(sandbox().run_with_stdin(&format!("{} -", COMMANDS[3]), CLEAN.as_bytes()));
    for (arguments, bytes, notes) in &forms {
        for command in COMMANDS {
            let (sandbox, name) = (sandbox(), arguments.split(' ').next().unwrap());
            sandbox.write(name, bytes);
            let line = format!("{command} {}", arguments.split('/').next().unwrap());
            let outcome = sandbox
                .run_with_stdin(&line, if name == "-" { bytes } else { b"" })
                .succeeds()
                .says(notes);
            match command.starts_with("advise") {
                true => assert_eq!(advice(outcome), expected_advice, "{line}"),
                false => assert_eq!(sandbox.csv("t"), CLEAN, "{line}"),
            }
        }
    }
}

#[test]
fn a_bad_or_ambiguous_cell_is_placed_and_nothing_is_committed() {
    let sandbox = sandbox();
    sandbox.write("bad.csv", format!("{CLEAN}3,Bo,2025-01-01,cheap\n"));
    sandbox.write("total.csv", format!("{CLEAN}Total,,,1234.5\n"));
    sandbox.write("day.csv", format!("{HEADER}2,Bo,06/07/2025,1\n"));
    let before = sandbox.files("t");
    for command in COMMANDS.map(|it| it.replace("--json", &CREATE["create t".len()..])) {
        sandbox
            .run(&format!("{command} bad.csv"))
            .fails(&["bad.csv", "line 4", "`price`", "`cheap`"]);
        sandbox.run(&format!("{command} total.csv")).fails(&[
            "line 4",
            "`Total`",
            "--skip-footer 1",
        ]);
        sandbox.run(&format!("{command} day.csv")).fails(&[
            "line 2",
            "ambiguous",
            "--date-order dmy",
        ]);
    }
    assert_eq!(sandbox.files("t"), before);
}

#[test]
fn the_command_that_advice_ends_in_reads_the_file_as_advice_did() {
    let sandbox = sandbox();
    sandbox.write("rows.csv", "id~day\n2.0~06/07/2025\n-~08/07/2025\n");
    let advise = "advise rows.csv --queries q.sql --separator ~ --date-order dmy --null - --json";
    sandbox.run(advise).succeeds().says(&["`id` has whole numbers", "--types"]);
    let report = sandbox.run(&format!(r#"{advise} --schema "id int, day date""#)).json();
    let command = report["commands"][0].as_str().unwrap().strip_prefix("growler ").unwrap();
    sandbox.run(&command.replace('\'', "\"")).succeeds();
    let rows = sandbox.rows("rows");
    assert!(
        rows.contains(&json!({"id": 2, "day": "2025-07-06"}))
            && rows.contains(&json!({"id": null, "day": "2025-07-08"})),
        "{rows:?}"
    );
}

#[test]
fn a_header_alone_adds_no_row_and_gives_no_advice() {
    let sandbox = sandbox();
    sandbox.write("in.csv", HEADER);
    sandbox.run("advise in.csv --queries q.sql").fails(&["in.csv", "no rows"]);
    sandbox.run("append t in.csv").succeeds().prints(&["appended 0 rows"]);
}

#[test]
fn a_key_that_a_json_line_lacks_gets_its_default_and_a_null_stays_null() {
    let sandbox = Sandbox::new();
    let schema = "id int, n int not null default 7, s string default 'x', at struct<d date default '2025-03-04', e int>";
    sandbox.run(&format!(r#"create t --format-version 3 --schema "{schema}""#)).succeeds();
    let given = [
        json!({"id": 1, "at": {"e": 5}}),
        json!({"id": 2, "n": 1, "s": null, "at": {"d": null}}),
        json!({"id": 3}),
    ];
    sandbox.write("in.jsonl", given.map(|row| format!("{row}\n")).concat());
    let rows: [Json; 3] = [
        json!({"id": 1, "n": 7, "s": "x", "at": {"d": "2025-03-04", "e": 5}}),
        json!({"id": 2, "n": 1, "s": null, "at": {"d": null, "e": null}}),
        json!({"id": 3, "n": 7, "s": "x", "at": null}),
    ];
    for command in ["append t", "overwrite t --dynamic", "upsert t --on id"] {
        sandbox.run(&format!("{command} in.jsonl")).succeeds();
        assert_eq!(sandbox.rows("t"), rows, "{command}");
        sandbox.run("delete t --where true").succeeds();
    }
}

#[test]
fn a_file_that_lacks_a_column_gets_its_default_whatever_the_other_files_have() {
    let sandbox = Sandbox::with_table("id\n4\n", "");
    sandbox.run("scan t -o 4.parquet").succeeds();
    sandbox.write("1.csv", "id,n\n1,\n");
    sandbox.write("2.csv", "id\n2\n");
    sandbox.write("3.jsonl", r#"{"id": 3}"#);
    sandbox.run(r#"create u --format-version 3 --schema "id int, n int default 7""#).succeeds();
    sandbox.run("append u 1.csv 2.csv 3.jsonl 4.parquet").succeeds();
    assert_eq!(sandbox.csv("u"), "id,n\n1,\n2,7\n3,7\n4,7\n");
}
