//! Columns whose values are in the names of folders, as in `month=1/origin=JFK`.

use std::fs;

use crate::support::{Outcome, Sandbox};

const CREATE: &str = r#"create t --schema "id long, month int, origin string""#;
const ROW: &str = "id,month,origin\n7,1,JFK\n";

/// With one row in `hive/month=1/origin=JFK/part.SUFFIX`.
fn hive(suffix: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("hive/month=1/origin=JFK")).unwrap();
    sandbox.run_with_stdin("append source - --create", b"id\n7\n").succeeds();
    sandbox.run(&format!("scan source -o hive/month=1/origin=JFK/part.{suffix}")).succeeds();
    sandbox
}

#[test]
fn the_values_come_from_the_path_whichever_part_of_it_is_named() {
    for suffix in ["parquet", "csv", "jsonl"] {
        let sandbox = hive(suffix);
        sandbox.run(CREATE).succeeds();
        let file = format!("hive/month=1/origin=JFK/part.{suffix}");
        let paths = ["hive", "hive/month=1/", "hive/month=1/origin=JFK", &file];
        for (index, path) in paths.into_iter().enumerate() {
            sandbox.run(&format!("append new{index} {path} --create")).succeeds_quietly();
            assert_eq!(sandbox.csv(&format!("new{index}")), ROW);
            sandbox.run(&format!("overwrite t {path} --dynamic")).succeeds_quietly();
            assert_eq!(sandbox.csv("t"), ROW);
        }
    }
}

#[test]
fn every_command_takes_them() {
    let sandbox = hive("parquet");
    let leaf = "hive/month=1/origin=JFK";
    sandbox.run(&format!("create t --like {leaf}")).succeeds();
    assert_eq!(sandbox.columns("t"), "id long, month long, origin string");
    for command in ["append t", "upsert t --on id,month"] {
        sandbox.run(&format!("{command} {leaf}")).succeeds();
        assert_eq!(sandbox.csv("t"), ROW);
    }
    sandbox.write("q.sql", "origin = 'JFK'");
    sandbox.run(&format!("advise {leaf} --queries q.sql")).succeeds();
}

#[cfg(unix)]
#[test]
fn folders_above_the_working_folder_or_behind_a_link_fill_the_columns_that_the_table_has() {
    let sandbox = hive("csv");
    sandbox.run(CREATE).succeeds();
    let mut inside = sandbox.command("overwrite ../../../t part.csv --dynamic");
    inside.current_dir(sandbox.path("hive/month=1/origin=JFK"));
    Outcome::of("inside", inside.output().unwrap()).succeeds_quietly();
    assert_eq!(sandbox.csv("t"), ROW);

    std::os::unix::fs::symlink("hive/month=1/origin=JFK", sandbox.path("latest")).unwrap();
    fs::create_dir(sandbox.path("hive/month=2")).unwrap();
    for path in ["latest", "latest/part.csv", "hive/month=2/../month=1"] {
        sandbox.run(&format!("overwrite t {path} --dynamic")).succeeds_quietly();
        assert_eq!(sandbox.csv("t"), ROW);
    }
}

#[test]
fn names_are_unescaped_and_get_a_type_that_keeps_their_spelling() {
    let sandbox = Sandbox::new();
    let null = "__HIVE_DEFAULT_PARTITION__";
    sandbox
        .write("in/a%3Db=S%C3%A3o%2F+100%/zip=00501/at=2026-03-14 09%3A30%3A00/1.csv", "id\n1\n");
    sandbox.write(&format!("in/a%3Db={null}/ZIP=12/at={null}/2.csv"), "id\n2\n");
    sandbox.run("append t in --create").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), "id,a=b,zip,at\n1,São/+100%,00501,2026-03-14T09:30:00\n2,,12,\n");
}

#[test]
fn a_column_that_the_table_lacks_is_refused_only_below_the_named_folder() {
    let sandbox = hive("csv");
    sandbox.run(r#"create t --schema "id long""#).succeeds();
    sandbox.run("append t hive").fails(&["part.csv", "`month`", "--add-columns"]);
    sandbox.run("append t hive/month=1/origin=JFK").succeeds().says(&["`month=`"]);
    sandbox.run("append t hive --ignore-folder-names").succeeds_quietly();
    sandbox.run("overwrite t hive --dynamic --add-columns").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), ROW);
}

#[test]
fn a_value_that_does_not_fit_or_is_missing_is_refused() {
    let sandbox = hive("csv");
    sandbox.run(CREATE).succeeds();
    sandbox.write("bad/month=May/a.csv", "id\n1\n");
    sandbox.run("append t bad").fails(&["a.csv", "`month`", "`May`", "folder"]);
    sandbox.write("hive/stray.csv", "id\n1\n");
    sandbox.run("append t hive").fails(&["stray.csv", "`month`"]);
    assert_eq!(sandbox.rows("t").len(), 0);
}

#[test]
fn a_file_that_has_the_column_too_must_agree_with_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.run(CREATE).succeeds();
    for other in ["2", ""] {
        sandbox.write("in/month=01/a.csv", format!("id,month\n1,1\n2,{other}\n"));
        sandbox.run("append t in").fails(&["a.csv", "`month`", "--ignore-folder-names"]);
    }
    sandbox.write("in/month=01/a.csv", "id,month\n1,1\n");
    sandbox.write("in/month=2026-02/a.csv", "id,month\n2,2\n");
    sandbox.run("append t in").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), "id,month,origin\n1,1,\n2,2,\n");
}

#[test]
fn a_file_without_a_header_has_the_columns_that_its_folders_do_not_give() {
    let sandbox = Sandbox::new();
    sandbox.run(CREATE).succeeds();
    sandbox.write("in/month=1/000000_0", "7,JFK\n");
    sandbox.run("append t in --input-format csv --no-header").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), ROW);
}
