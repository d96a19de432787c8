//! `expire` and `clean`

use crate::support::Sandbox;

fn backdate(file: &std::path::Path, hours: u64) {
    let then = std::time::SystemTime::now() - std::time::Duration::from_secs(hours * 3600);
    std::fs::File::options().write(true).open(file).unwrap().set_modified(then).unwrap();
}

fn replaced_once() -> Sandbox {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.write("next.csv", "id\n2\n");
    sandbox.run("overwrite t next.csv --where true").succeeds();
    sandbox
}

#[test]
fn expire_reports_before_and_after() {
    let sandbox = replaced_once();
    sandbox.run("expire t").succeeds_quietly().prints(&["expired 0 snapshots and deleted no file"]);
    sandbox.run("expire t --keep 1").succeeds().says(&["--older-than 0s"]);
    for old in ["1h30m", "\"2 days\"", "2001-01-01", "1000000000000"] {
        let report = sandbox.run(&format!("expire t --older-than {old} --json")).json();
        assert_eq!(report["snapshots-after"], 2, "{old}");
    }
    let words = [".parquet\n", "dry run: would have expired 1 snapshot", "1 data file"];
    sandbox.run("expire t --older-than 0s --dry-run").succeeds().prints(&words);
    assert_eq!(sandbox.files("t/data").len(), 2);

    let report = sandbox.run("expire t --older-than 0s --json").json();
    assert_eq!([&report["snapshots-before"], &report["snapshots-after"]], [2, 1]);
    assert_eq!((sandbox.files("t/data").len(), sandbox.csv("t")), (1, "id\n2\n".into()));
}

#[test]
fn an_age_needs_a_unit() {
    let sandbox = replaced_once();
    for age in ["5", "5x", "-1d", "d", "1M"] {
        sandbox.run(&format!("expire t --older-than={age}")).exits(2).says(&["such as 5d"]);
    }
    sandbox.run("expire t --keep 0").exits(2).says(&["1 or more"]);
}

#[test]
fn clean_waits_three_days() {
    let sandbox = replaced_once();
    for (name, hours) in [("t/data/young", 71), ("t/data/old", 73)] {
        sandbox.write(name, "x");
        backdate(&sandbox.path(name), hours);
    }
    sandbox.run("clean t --dry-run").succeeds_quietly().prints(&["t/data/old\n", "would have"]);
    sandbox.run("clean t").succeeds_quietly().prints(&["deleted 1 B (1 data file)"]);
    assert!(sandbox.path("t/data/young").exists() && !sandbox.path("t/data/old").exists());
    sandbox.run("clean t --older-than 0s").succeeds().says(&["only while nothing writes"]);
    assert_eq!(sandbox.files("t/data").len(), 2);
}

#[test]
fn expire_stops_while_a_table_has_two_names() {
    let sandbox = replaced_once();
    sandbox.run("register a.t t --catalog sqlite:one.db").succeeds_quietly();
    let in_two = |line: &str| sandbox.run(&format!("{line} --catalog sqlite:two.db"));
    let file = sandbox.run("drop a.t --dry-run --json --catalog sqlite:one.db").json();
    let file = file["metadata-location"].as_str().unwrap();
    in_two(&format!("register a.u {file}")).succeeds().says(&["another name", "a.t", "one.db"]);
    in_two("expire a.u --older-than 0s").fails(&["another name", "--take-over"]);

    in_two("register a.u").exits(2);
    in_two("register a.u --take-over").succeeds_quietly().prints(&["only name"]);
    in_two("expire a.u --older-than 0s").succeeds().prints(&["1 data file"]);
}

#[test]
fn expire_names_the_refs_that_went() {
    let sandbox = replaced_once();
    sandbox.run("tag t s1").succeeds();
    sandbox.run("alter t --set history.expire.max-ref-age-ms=1").succeeds();
    let words = ["expired 1 snapshot and the ref `s1`, and deleted"];
    sandbox.run("expire t --older-than 0s").succeeds().prints(&words);
}

#[test]
fn clean_stops_at_a_young_version_of_another_table() {
    let sandbox = replaced_once();
    sandbox.run("append u first.csv --create").succeeds();
    let versions = sandbox.files("u/metadata").into_iter();
    let version = versions.filter(|it| it.extension().is_some_and(|it| it == "json")).max();
    sandbox.write("t/metadata/theirs.metadata.json", std::fs::read(version.unwrap()).unwrap());
    sandbox.write("t/data/theirs.parquet", "x");
    backdate(&sandbox.path("t/data/theirs.parquet"), 100);
    sandbox.run("clean t").fails(&["theirs.metadata.json", "another table"]);
    assert!(sandbox.path("t/data/theirs.parquet").exists());
}

#[cfg(unix)]
#[test]
fn clean_keeps_what_a_needed_link_leads_to() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let file = sandbox.files("t/data").remove(0);
    std::fs::rename(&file, sandbox.path("t/data/real")).unwrap();
    std::os::unix::fs::symlink("../data/real", sandbox.path("t/data/between")).unwrap();
    std::os::unix::fs::symlink("between", file).unwrap();
    sandbox.write("t/data/orphan", "x");
    sandbox.run("clean t --older-than 0s").succeeds().prints(&["(1 data file)"]);
    assert_eq!(sandbox.csv("t"), "id\n1\n");
}
