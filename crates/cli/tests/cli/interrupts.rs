//! Ctrl-C and closed pipes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command};
use std::time::Duration;

use crate::support::{Outcome, Sandbox};

/// Starts a command whose temporary folder is `tmp`.
fn start(sandbox: &Sandbox, line: &str) -> Child {
    fs::create_dir_all(sandbox.path("tmp")).unwrap();
    sandbox.command(line).env("TMPDIR", sandbox.path("tmp")).spawn().unwrap()
}

fn press_ctrl_c_when(child: &mut Child, is_time: impl Fn() -> bool) {
    while !is_time() {
        if child.try_wait().unwrap().is_some() {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let kill = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

fn finish(line: &str, child: Child) -> Outcome {
    Outcome::of(line, child.wait_with_output().unwrap())
}

fn make_pipe(sandbox: &Sandbox, name: &str) {
    assert!(Command::new("mkfifo").arg(sandbox.path(name)).status().unwrap().success());
}

#[test]
fn ctrl_c_while_stdin_is_copied_leaves_no_copy() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.write("q.sql", "id = 1");
    let before = sandbox.files("");
    for line in [
        "append t -",
        "overwrite t - --dynamic",
        "upsert t - --on id",
        "advise - --queries q.sql",
        "create u --like -",
    ] {
        let mut child = start(&sandbox, line);
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(b"id\n2\n").unwrap();
        press_ctrl_c_when(&mut child, || !sandbox.files("tmp").is_empty());
        finish(line, child).exits(130).says(&["interrupted; no table was changed"]);
        assert_eq!(sandbox.files(""), before, "{line}");
    }
}

#[test]
fn ctrl_c_while_files_are_written_removes_them_or_lets_the_commit_finish() {
    let rows = String::from_iter((0..400).map(|id| format!("{id},{}\n", id % 100)));
    let sandbox = Sandbox::with_table(&format!("id,k\n{rows}"), "");
    sandbox.run("alter t --partition-by k").succeeds();
    let mut stopped = 0;
    for line in [
        "append t first.csv",
        "overwrite t first.csv --where id<9",
        "upsert t first.csv --on id",
        "delete t --where id=300",
        "compact t --all",
    ] {
        let (before, data_files, rows) =
            (sandbox.files(""), sandbox.files("t/data").len(), sandbox.csv("t"));
        let mut child = start(&sandbox, line);
        press_ctrl_c_when(&mut child, || sandbox.files("t/data").len() > data_files);
        let outcome = finish(line, child);
        if outcome.stderr.contains("no table was changed") {
            stopped += 1;
            outcome.exits(130);
            assert_eq!((sandbox.files(""), sandbox.csv("t")), (before, rows), "{line}");
        } else {
            assert!(
                outcome.code == Some(0) || outcome.stderr.contains("earlier commits stay"),
                "{outcome:?}"
            );
            assert_eq!(
                sandbox.run("clean t --older-than 0s --dry-run --json").json()["deleted"]["bytes"],
                0
            );
        }
    }
    assert!(stopped > 0);
}

/// With `t`'s manifest list replaced by a pipe, at which a command waits. Also returns its path.
fn stalled_table() -> (Sandbox, String) {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let mut files = sandbox.files("t/metadata").into_iter().map(|it| it.display().to_string());
    let list = files.find(|path| path.contains("/snap-")).unwrap();
    fs::remove_file(&list).unwrap();
    make_pipe(&sandbox, &list);
    (sandbox, list)
}

#[test]
fn ctrl_c_stops_a_command_that_waits_for_storage() {
    let (sandbox, _) = stalled_table();
    sandbox.write("q.sql", "id = 1");
    let before = sandbox.files("");
    for line in [
        "scan t -o out.csv",
        "plan t",
        "inspect t files",
        "doctor t --html page.html",
        "advise t --queries q.sql",
        "clean t",
        "compact t",
    ] {
        let mut child = sandbox.command(&format!("{line} -vv")).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        log.find(|line| line.contains("opened a table")).unwrap();
        press_ctrl_c_when(&mut child, || true);
        let said = log.last().unwrap_or_default();
        finish(line, child).exits(130);
        assert_eq!(said, "interrupted; no table was changed", "{line}");
        assert_eq!(sandbox.files(""), before, "{line}");
    }
}

#[test]
fn only_a_second_ctrl_c_stops_a_commit() {
    let (sandbox, list) = stalled_table();
    let mut child = start(&sandbox, "append t first.csv");
    let _reached = File::options().write(true).open(list);
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    press_ctrl_c_when(&mut child, || true);
    assert_eq!(said.next().unwrap(), "note: finishing a commit; Ctrl-C again stops at once");
    press_ctrl_c_when(&mut child, || true);
    assert_eq!(said.next().unwrap(), "interrupted; the commit may or may not have landed");
    finish("append", child).exits(130);
}

#[test]
fn ctrl_c_during_an_export_leaves_the_old_file_and_no_part_of_the_new() {
    let sandbox = Sandbox::with_table(&format!("n\n{}", "1\n".repeat(200_000)), "");
    sandbox.write("out/rows.jsonl", "old");
    let mut child = start(&sandbox, "scan t -o out/rows.jsonl");
    press_ctrl_c_when(&mut child, || sandbox.files("out").len() > 1);
    let outcome = finish("scan", child);
    let lines = sandbox.read("out/rows.jsonl").lines().count();
    assert!([(Some(130), 1), (Some(0), 200_000)].contains(&(outcome.code, lines)), "{outcome:?}");
    assert_eq!(sandbox.files("out").len(), 1);
}

#[test]
fn every_command_does_its_work_with_stdout_and_stderr_closed() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.write("q.sql", "id = 1");
    sandbox.write("lake/_SUCCESS", "");
    let lines = [
        "--help",
        "completions bash",
        "create u --like first.csv",
        "append u first.csv",
        "tag u one",
        "branch u audit",
        "append u first.csv",
        "upsert u first.csv --on id",
        "overwrite u first.csv --dynamic",
        "compact u --all",
        "delete u --where id=1",
        "rollback u --ref one",
        "alter u --sort-by id",
        "plan u --files",
        "scan u",
        "scan u --json",
        "scan u -o lake/a.parquet --metrics",
        "inspect u",
        "doctor u",
        "advise u --queries q.sql",
        "expire u --older-than 0s",
        "clean u",
        "adopt lake v",
        "register a.b v --catalog sqlite:db",
        "rename a.b a.c --catalog sqlite:db",
        "list --catalog sqlite:db",
        "drop a.c --catalog sqlite:db",
    ];
    let run = |line: &str| {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = sandbox.command(&format!("{line} -vvv"));
        command.stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap().code()
    };
    lines.into_iter().for_each(|line| assert_eq!(run(line), Some(0), "{line}"));
    assert_eq!([sandbox.csv("u"), sandbox.csv("v")], ["id\n1\n"; 2]);
    assert_eq!(run("scan missing"), Some(1));
}

#[test]
fn a_closed_pipe_other_than_stdout_is_a_failure_that_names_it() {
    let sandbox =
        Sandbox::with_table(&format!("a\n{}", format!("{:x<1000}\n", "").repeat(2000)), "");
    make_pipe(&sandbox, "out.csv");
    let child = start(&sandbox, "scan t -o out.csv");
    File::open(sandbox.path("out.csv")).unwrap().read_exact(&mut [0; 10]).unwrap();
    finish("scan", child).fails(&["out.csv", "pipe"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_commit_whose_result_cannot_be_printed_is_said_to_have_landed() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let full = File::options().write(true).open("/dev/full").unwrap();
    let child = sandbox.command("append t first.csv").stdout(full).spawn().unwrap();
    finish("append", child).fails(&["the command succeeded, but"]);
    assert_eq!(sandbox.csv("t"), "id\n1\n1\n");
}
