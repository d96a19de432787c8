//! `maintain`, `erase`, `copy`, `relocate`, `revert`, `branch --publish` and `drop --purge`

use std::io::{BufRead, BufReader};

use serde_json::Value as Json;

use crate::support::Sandbox;

fn append(sandbox: &Sandbox, arguments: &str, id: u32) -> Json {
    let line = format!("append {arguments} - --create --json");
    sandbox.run_with_stdin(&line, format!("id\n{id}\n").as_bytes()).json()
}

fn ids(sandbox: &Sandbox, table: &str) -> Vec<u64> {
    let mut ids = Vec::from_iter(sandbox.rows(table).iter().map(|it| it["id"].as_u64().unwrap()));
    ids.sort_unstable();
    ids
}

fn kind(sandbox: &Sandbox, line: &str) -> Json {
    let stderr = sandbox.run(&format!("{line} --json")).exits(1).stderr;
    serde_json::from_str::<Json>(&stderr).unwrap()["error"]["kind"].clone()
}

#[test]
fn maintain_goes_on_past_a_failure_and_exits_with_1() {
    let sandbox = Sandbox::new();
    (0..6).for_each(|id| _ = append(&sandbox, "lake/t", id));
    sandbox.run("maintain lake --dry-run").succeeds().prints(&["lake/t: would rewrite 6 files"]);
    let outcome = sandbox.run("maintain absent lake --metrics m.prom").exits(1).says(&["absent"]);
    outcome.prints(&["absent: failed: no table", "lake/t: rewrote 6 files"]);
    assert!(sandbox.read("m.prom").contains("growler_maintain_failed{table=\"absent\"} 1\n"));
    sandbox.run("maintain lake").succeeds_quietly().prints(&["1 needed nothing"]);

    let (_, closed) = std::io::pipe().unwrap();
    let mut unread = sandbox.command("maintain absent --metrics unread.prom");
    assert_eq!(unread.stdout(closed).output().unwrap().status.code(), Some(1));
    assert!(sandbox.read("unread.prom").contains("absent"));
    sandbox.run("maintain").exits(2).says(&["--catalog"]);
}

#[test]
fn maintain_takes_namespaces_and_whole_catalogs() {
    let sandbox = Sandbox::new();
    let catalog = "--catalog sqlite:c.db --warehouse lake";
    for name in ["a.t", "a.deep.t", "b.t"] {
        append(&sandbox, &format!("{name} {catalog}"), 1);
    }
    for (targets, tables) in [("", 3), ("a", 2), ("a.deep b.t", 2)] {
        let report = sandbox.run(&format!("maintain {targets} {catalog} --json")).json();
        assert_eq!(report["tables"].as_array().unwrap().len(), tables, "{targets}");
    }
}

#[test]
fn maintain_every_outlasts_a_failed_run() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command("maintain t --every 1s --json").spawn().unwrap();
    let mut runs = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Json>(&runs.next().unwrap().unwrap()).unwrap();
    assert_eq!(next()["tables"][0]["error"]["kind"], "NotFound");
    append(&sandbox, "t", 1);
    assert!((0..60).any(|_| next()["tables"][0]["data-files"] == 1));
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn erase_says_what_is_lost_and_needs_yes() {
    let sandbox = Sandbox::with_table("id,name\n1,ann\n2,bob\n", "--partition-by name");
    let snapshot = sandbox.run("inspect t --json").json()["snapshot-id"].to_string();
    let erase = "erase t --where \"name = 'ann'\"";
    sandbox.run(erase).exits(1).says(&["--yes"]).prints(&["would erase 1 row", &snapshot]);
    assert_eq!(ids(&sandbox, "t"), [1, 2]);
    sandbox.run(&format!("{erase} --yes")).succeeds().prints(&["erased 1 row", "no trace"]);
    assert_eq!(ids(&sandbox, "t"), [2]);
    assert!(!sandbox.path("t/data/name=ann").exists());
}

#[test]
fn erase_names_an_adopted_file_and_leaves_it() {
    let sandbox = Sandbox::with_table("id\n1\n2\n", "");
    sandbox.write("lake/_SUCCESS", "");
    sandbox.run("scan t -o lake/theirs.parquet").succeeds();
    sandbox.run("adopt lake adopted").succeeds();
    let erase = "erase adopted --where id=1";
    sandbox.run(&format!("{erase} --dry-run")).succeeds().says(&["theirs.parquet"]);
    sandbox.run(&format!("{erase} --yes")).fails(&["theirs.parquet", "may not delete"]);
    assert_eq!(ids(&sandbox, "adopted"), [2]);
    std::fs::remove_file(sandbox.path("lake/theirs.parquet")).unwrap();
    sandbox.run(&format!("{erase} --yes")).succeeds();
}

#[test]
fn a_table_is_copied_into_a_catalog_purged_there_and_relocated() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let copy = "copy t a.t --to-catalog sqlite:c.db --to-option warehouse=lake";
    sandbox.run(copy).succeeds().prints(&["copied 1 snapshot"]);
    sandbox.run(copy).succeeds().prints(&["up to date"]);
    assert_eq!(ids(&sandbox, "a.t --catalog sqlite:c.db"), [1]);
    sandbox.run("drop a.t --purge --catalog sqlite:c.db").succeeds().prints(&["1 data file"]);
    assert_eq!(sandbox.files("lake").len(), 0);

    std::fs::rename(sandbox.path("t"), sandbox.path("moved")).unwrap();
    sandbox.run("append moved first.csv").fails(&["growler relocate"]);
    sandbox.run("relocate moved").succeeds().prints(&["relocated 1 snapshot"]);
    append(&sandbox, "moved", 2);
    assert_eq!(ids(&sandbox, "moved"), [1, 2]);
}

#[test]
fn a_script_can_tell_refusals_apart_by_their_kind() {
    let sandbox = Sandbox::with_table("id\n1\n", "--checkpoint day=1");
    sandbox.run("branch t audit --max-ref-age 7d").succeeds();
    append(&sandbox, "t --branch audit", 2);
    let bad = &append(&sandbox, "t", 3)["snapshot-id"];
    assert_eq!(kind(&sandbox, "branch t main --fast-forward audit"), "PreconditionFailed");
    sandbox.run("branch t audit --publish").succeeds().prints(&["replayed 1 commit"]);
    sandbox.run(&format!("revert t {bad}")).succeeds().prints(&["removed 1 row and restored 0"]);
    assert_eq!(ids(&sandbox, "t"), [1, 2]);

    assert_eq!(kind(&sandbox, &format!("revert t {bad}")), "AlreadyDone");
    assert_eq!(kind(&sandbox, "append t first.csv --checkpoint day=1"), "AlreadyDone");
    assert_eq!(
        kind(&sandbox, "append t first.csv --checkpoint day=3 --expect 2"),
        "PreconditionFailed"
    );
    assert_eq!(kind(&sandbox, "delete t --where nothing=1"), "InvalidInput");
}

#[test]
fn inspect_lists_every_metadata_table_and_shows_bounds() {
    let sandbox = Sandbox::with_table(
        "id,day\n1,2026-03-01\n7,2026-03-09\n",
        "--set write.delete.mode=merge-on-read",
    );
    sandbox.run("delete t --where id=1").succeeds();
    for (name, _) in growler::MetadataTable::ALL.iter().filter(|(name, _)| *name != "loads") {
        let rows =
            sandbox.run(&format!("inspect t {name} --json")).json()[name].as_array().unwrap().len();
        let lines = sandbox.run(&format!("inspect t {name}")).succeeds().stdout.lines().count();
        assert!(rows > 0 && lines == rows + 1, "{name}: {rows} rows, {lines} lines");
    }
    sandbox
        .run("inspect t files --bounds id,day")
        .succeeds()
        .prints(&["1..7", "2026-03-01..2026-03-09"]);
    let file = sandbox.run("inspect t --json").json()["metadata-location"].to_string();
    assert_eq!(ids(&sandbox, &file), [7]);
}
