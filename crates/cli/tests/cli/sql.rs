//! `growler sql`, with a script in place of `growler-sql`.

use std::fs;
use std::process::Command;

use crate::support::{GROWLER, Outcome, Sandbox};

/// Runs a copy of the binary in `bin`, with only `elsewhere` on PATH.
fn run(sandbox: &Sandbox, arguments: &[&str]) -> Outcome {
    let (copy, mut cp) = (sandbox.path("bin/growler"), Command::new("cp"));
    fs::create_dir_all(sandbox.path("bin")).unwrap();
    if !copy.exists() && fs::hard_link(GROWLER, &copy).is_err() {
        assert!(cp.arg(GROWLER).arg(&copy).status().unwrap().success());
    }
    let output = Command::new(copy).args(arguments).env("PATH", sandbox.path("elsewhere")).output();
    Outcome::of(&arguments.join(" "), output.unwrap())
}

#[test]
fn the_program_is_sought_beside_growler_and_then_on_the_path() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["sql"]).fails(&["growler-sql", "`cargo install --path crates/datafusion`"]);
    sandbox.write_script("elsewhere/growler-sql", "exit 7");
    run(&sandbox, &["sql"]).exits(7);
    sandbox.write_script("bin/growler-sql", "exit 8");
    run(&sandbox, &["sql"]).exits(8);
}

#[test]
fn every_argument_but_the_word_sql_is_passed_on() {
    let sandbox = Sandbox::new();
    sandbox.write_script("bin/growler-sql", r#"printf '[%s]' "$@""#);
    let cases: [(&[&str], &str); 5] = [
        (&["sql", "SELECT 'a  b'", "", "sql"], "[SELECT 'a  b'][][sql]"),
        (&["sql", "--help"], "[--help]"),
        (&["sql", "--threads=0", "--", "-V", "--"], "[--threads=0][--][-V][--]"),
        (&["--catalog", "sql", "-vv", "--json", "sql", "x"], "[--catalog][sql][-vv][--json][x]"),
        (&["--warehouse=lake", "sql"], "[--warehouse=lake]"),
    ];
    for (arguments, passed) in cases {
        assert_eq!(run(&sandbox, arguments).succeeds_quietly().stdout, passed);
    }
    run(&sandbox, &["scan", "sql"]).fails(&["sql", "table"]);
}
