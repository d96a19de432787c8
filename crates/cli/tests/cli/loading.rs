//! The command's options for loading each file once, for bad rows, and for output to pipes. The tests of
//! `growler-files` cover what they do.

use serde_json::json;

use crate::support::{Outcome, Sandbox};

#[test]
fn a_job_can_start_before_its_first_file_and_says_what_came_when() {
    let sandbox = Sandbox::new();
    let job = "append t in --create --new-only --min-age 0s";
    sandbox.write("in/_SUCCESS", "");
    sandbox.run(job).succeeds_quietly().prints(&["no files yet"]);
    sandbox.write("in/a.csv", "id\n1\n");
    sandbox.run(job).succeeds_quietly().prints(&["1 row from 1 new file"]);
    sandbox.write("in/b.csv", "id\n2\nx\n");
    sandbox.run(job).fails(&["b.csv", "line 3"]);
    let report = sandbox.run(&format!("{job} --rejects bad.csv --max-rejects 1 --json")).json();
    let counts =
        ["added-records", "loaded-files", "skipped-files", "rejected-rows", "rejects-file"];
    assert_eq!(json!(counts.map(|key| &report[key])), json!([1, 1, 1, 1, "bad.csv"]));
    sandbox.run(job).succeeds_quietly().prints(&["0 new files", "passed over 2 files"]);

    let loads = &sandbox.run("inspect t loads --json").json()["loads"];
    assert_eq!(
        (&loads[1]["snapshot_id"], &loads[1]["file_size_in_bytes"]),
        (&report["snapshot-id"], &json!(7))
    );
    sandbox.run("inspect t loads").prints(&["in/a.csv", "in/b.csv"]);
    sandbox.write("in/a.csv", "id\n11\n");
    sandbox.run(job).fails(&["in/a.csv", "`--changed skip`", "`--changed load`"]);
    sandbox.run("append t - --new-only").fails(&["--new-only", "pipe"]);
}

#[test]
fn a_file_written_just_before_the_run_is_waited_for() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.write("in/a.csv", "id\n2\n");
    sandbox.run("upsert t in --on id --new-only").succeeds_quietly().prints(&["1 new file"]);
}

#[test]
fn every_format_goes_through_a_pipe() {
    let csv = "id,name\n1,a\n2,\n";
    let sandbox = Sandbox::with_table(csv, "");
    for format in ["arrow", "parquet", "jsonl", "csv"] {
        let scan = sandbox
            .command(&format!("scan t --output - --output-format {format}"))
            .output()
            .unwrap();
        sandbox
            .run_with_stdin(&format!("append {format} - --create"), &scan.stdout)
            .succeeds_quietly();
        assert_eq!(sandbox.csv(format), csv);
    }
}

#[test]
fn a_quoted_name_is_not_cut_at_its_comma() {
    let sandbox = Sandbox::with_table("id,\"2nd, try\",n\n1,a,5\n", "");
    let run = |line: &str, names: &str| {
        let output = sandbox.command(line).arg(names).output().unwrap();
        Outcome::of(line, output).succeeds().stdout
    };
    assert_eq!(run("scan t --select", "\"2nd, try\", id"), "\"2nd, try\",id\na,1\n");
    assert!(run("upsert t first.csv --on", "\"2nd, try\"").contains("in place of 1 row"));
}
