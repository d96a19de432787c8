//! Scripts in other encodings, with a stdout that fails, and under signals.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::{Warehouse, growler_sql, stdout_of};

fn command(warehouse: &Warehouse, arguments: &[&str]) -> Command {
    let mut command = growler_sql();
    command.args(arguments).current_dir(warehouse.path("")).stderr(Stdio::piped());
    command
}

#[test]
fn a_script_that_is_not_utf_8_needs_its_encoding() {
    let warehouse = Warehouse::new();
    fs::write(warehouse.path("a.sql"), b"-- greeting\nSELECT '\xcc\xe8\xf0' AS word").unwrap();
    let refused = command(&warehouse, &["--file", "a.sql"]).output().unwrap();
    let message = String::from_utf8_lossy(&refused.stderr);
    assert!(message.contains("line 2") && message.contains("--encoding"), "{message}");
    let mut named = command(&warehouse, &["--csv", "--file", "a.sql", "--encoding", "cp1251"]);
    assert_eq!(stdout_of(named.output().unwrap()), "word\nМир\n");
}

#[tokio::test]
async fn a_full_stdout_fails_a_query_but_not_a_change_that_has_landed() {
    let warehouse = Warehouse::new();
    let status = |script: &str| {
        let full = File::options().write(true).open("/dev/full").unwrap();
        command(&warehouse, &[script]).stdout(full).output().unwrap().status.code()
    };
    let changes =
        "CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2); DELETE FROM t WHERE n = 1";
    assert_eq!(status(changes), Some(0));
    assert_eq!(warehouse.text("SELECT n FROM t").await, "2");
    assert_eq!(status("SELECT n FROM t"), Some(1));
}

#[tokio::test]
async fn a_script_goes_on_after_the_reader_of_stdout_has_left() {
    let warehouse = Warehouse::new();
    let (_, closed) = std::io::pipe().unwrap();
    let script = "SELECT 1; CREATE TABLE t AS SELECT 7 AS n";
    assert!(command(&warehouse, &[script]).stdout(closed).status().unwrap().success());
    assert_eq!(warehouse.text("SELECT n FROM t").await, "7");
}

#[test]
fn sigterm_stops_a_statement_and_says_so() {
    let warehouse = Warehouse::new();
    let script = "SELECT 1; CREATE TABLE t AS SELECT value FROM range(1000000000000)";
    let mut child = command(&warehouse, &[script]).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    let kill = format!("kill -TERM {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(143), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted"), "{output:?}");
}
