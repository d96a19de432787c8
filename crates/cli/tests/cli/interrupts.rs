//! Signals, closed pipes and a full stdout.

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
    signal_when(child, "INT", is_time);
}

fn signal_when(child: &mut Child, signal: &str, is_time: impl Fn() -> bool) {
    while !is_time() {
        if child.try_wait().unwrap().is_some() {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let kill = format!("kill -{signal} {}", child.id());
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
    stops_writes_tidily("INT", 130);
}

#[test]
fn sigterm_while_files_are_written_removes_them_or_lets_the_commit_finish() {
    stops_writes_tidily("TERM", 143);
}

fn stops_writes_tidily(signal: &str, status: i32) {
    let rows = String::from_iter((0..400).map(|id| format!("{id},{}\n", id % 100)));
    let sandbox = Sandbox::with_table(&format!("id,k\n{rows}"), "");
    sandbox.run("alter t --partition-by k").succeeds();
    let mut stopped = 0;
    for line in [
        "append t first.csv",
        "overwrite t first.csv --where id<400",
        "upsert t first.csv --on id",
        "delete t --where id=300",
        "compact t --all",
    ] {
        let (before, data_files, rows) =
            (sandbox.files(""), sandbox.files("t/data").len(), sandbox.csv("t"));
        let mut child = start(&sandbox, line);
        signal_when(&mut child, signal, || sandbox.files("t/data").len() > data_files);
        let outcome = finish(line, child);
        if outcome.stderr.contains("no table was changed") {
            stopped += 1;
            outcome.exits(status);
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
fn a_repeated_sigterm_does_not_stop_a_commit() {
    let (sandbox, list) = stalled_table();
    let mut child = start(&sandbox, "append t first.csv");
    let _reached = File::options().write(true).open(list);
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    signal_when(&mut child, "TERM", || true);
    assert!(said.next().unwrap().contains("finishing a commit"));
    signal_when(&mut child, "TERM", || true);
    press_ctrl_c_when(&mut child, || true);
    finish("append", child).exits(130);
}

#[cfg(target_os = "linux")]
#[test]
fn sighup_tidies_up_unless_it_is_ignored_as_under_nohup() {
    for (setting, status, rows) in [("--default-signal", 129, 1), ("--ignore-signal", 0, 2)] {
        let sandbox = Sandbox::with_table("id\n1\n", "");
        fs::create_dir(sandbox.path("tmp")).unwrap();
        let mut command = Command::new("env");
        command.args([
            &format!("{setting}=HUP"),
            "TMPDIR=tmp",
            crate::support::GROWLER,
            "append",
            "t",
            "-",
        ]);
        command.current_dir(sandbox.path("")).stdin(std::process::Stdio::piped());
        let mut child = command
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(b"id\n2\n").unwrap();
        signal_when(&mut child, "HUP", || !sandbox.files("tmp").is_empty());
        let _kept_open = (status != 0).then_some(stdin);
        finish(setting, child).exits(status);
        assert_eq!(sandbox.files("tmp").len(), 0);
        assert_eq!(sandbox.rows("t").len(), rows);
    }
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
fn a_full_stdout_fails_a_read_but_not_a_change_that_has_landed() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.write("lake/_SUCCESS", "");
    sandbox.run("scan t -o lake/a.parquet").succeeds();
    let run = |line: &str| {
        let full = File::options().write(true).open("/dev/full").unwrap();
        finish(line, sandbox.command(line).stdout(full).spawn().unwrap())
    };
    for line in [
        "create u --like first.csv",
        "append u first.csv",
        "tag u one",
        "branch u audit",
        "upsert u first.csv --on id",
        "overwrite u first.csv --dynamic",
        "append u first.csv --json",
        "compact u --all",
        "delete u --where id=1",
        "rollback u --ref one",
        "alter u --sort-by id",
        "expire u --older-than 0s",
        "clean u",
        "adopt lake v",
        "register a.b v --catalog sqlite:db",
        "rename a.b a.c --catalog sqlite:db",
        "drop a.c --catalog sqlite:db",
    ] {
        run(line).succeeds().says(&["the command succeeded, but", "could not be printed"]);
    }
    assert_eq!(sandbox.csv("u"), "id\n1\n");
    for line in [
        "scan u",
        "scan u --count",
        "plan u",
        "inspect u",
        "doctor u",
        "append u first.csv --dry-run",
        "clean u --dry-run",
    ] {
        run(line).fails(&["error: ", "No space"]);
    }
}
