//! The main path through `create`, `append`, `plan`, `scan` and `inspect`.

use serde_json::json;

use crate::support::Sandbox;

/// Two orders in January, one in February and one in March.
const ORDERS: &str = "id,day,total
1,2026-01-05,10.5
2,2026-01-20,200.0
3,2026-02-01,30.0
4,2026-03-14,400.0
";

fn orders() -> Sandbox {
    Sandbox::with_table(ORDERS, "--partition-by month(day)")
}

#[test]
fn create_makes_an_empty_table() {
    let sandbox = Sandbox::new();
    sandbox
        .run(r#"create t --schema "id long not null, ts timestamptz" --partition-by day(ts)"#)
        .succeeds_quietly()
        .prints(&["id long not null, ts timestamptz", "day(ts)", "0 rows"]);
    assert_eq!(sandbox.csv("t"), "id,ts\n");

    sandbox.write("orders.csv", ORDERS);
    let report = sandbox.run("create u --like orders.csv --format-version 3 --json").json();
    assert_eq!((&report["format-version"], &report["total-records"]), (&json!(3), &json!(0)));
    assert_eq!(sandbox.columns("u"), "id long, day date, total double");
}

#[test]
fn append_reports_what_it_added() {
    let sandbox = orders();
    sandbox.run("append t first.csv").succeeds_quietly().prints(&["4 rows", "3 files"]);
    sandbox.write("second.csv", sandbox.read("first.csv"));
    let report = sandbox.run("append t first.csv second.csv --json").json();
    assert_eq!((&report["added-records"], &report["added-data-files"]), (&json!(8), &json!(3)));
    assert_eq!(sandbox.run("scan t --count").succeeds_quietly().stdout, "16\n");
}

#[test]
fn plan_counts_the_files_read_and_skipped() {
    let sandbox = orders();
    let plan = r#"plan t --where "day >= '2026-02-01' AND total > 100""#;
    sandbox.run(plan).succeeds_quietly().prints(&["1 skipped by partition value, 1 by column"]);
    let report = sandbox.run(&format!("{plan} --files --json")).json();
    assert_eq!(report["metrics"]["result-data-files"], 1);
    assert_eq!(report["metrics"]["skipped-data-files"], 2);
    assert_eq!(report["files"][0]["record-count"], 1);
}

#[test]
fn scan_filters_selects_and_limits() {
    let sandbox = orders();
    let scan = r#"scan t --where "total > 100 AND id < 4" --select total,id"#;
    assert_eq!(sandbox.run(scan).succeeds_quietly().stdout, "total,id\n200.0,2\n");
    assert_eq!(sandbox.run(&format!("{scan} --json")).json(), json!({"total": 200.0, "id": 2}));
    assert_eq!(sandbox.run("scan t --limit 3").succeeds().stdout.lines().count(), 1 + 3);

    let with_metrics = sandbox.run(&format!("{scan} --metrics")).succeeds().says(&["rows"]);
    assert_eq!(with_metrics.stdout, "total,id\n200.0,2\n");
}

#[test]
fn inspect_lists_each_part_as_text_and_json() {
    let sandbox = orders();
    sandbox.run("inspect t").succeeds_quietly().prints(&["month(day)", "4 rows, 3 files"]);
    assert_eq!(sandbox.run("inspect t --json").json()["total-records"], 4);
    assert_eq!(
        sandbox.run("inspect t schema --json").json()["schema"]["fields"][1]["type"],
        "date"
    );
    for (part, items) in
        [("snapshots", 1), ("history", 1), ("manifests", 1), ("files", 3), ("partitions", 3)]
    {
        let listing = sandbox.run(&format!("inspect t {part}")).succeeds_quietly();
        assert_eq!(listing.stdout.lines().count(), 1 + items, "{part}");
        let report = sandbox.run(&format!("inspect t {part} --json")).json();
        assert_eq!(report[part].as_array().unwrap().len(), items, "{part}");
    }
    sandbox.run("inspect t refs").succeeds().prints(&["main", "branch"]);
    sandbox.run("inspect t files").succeeds().prints(&["day_month=2026-0", "  data/"]);
    sandbox.run("inspect t manifests").succeeds().prints(&["day_month=2026-0", "..2026-0"]);
    let files = sandbox.run("inspect t files --json").json();
    assert!(files["files"][0]["file_path"].as_str().unwrap().ends_with(".parquet"));
    assert!(files["files"][0]["partition"]["day_month"].is_i64());
}

#[test]
fn inspect_hides_properties_that_hold_secrets() {
    let secrets = "s3.secret-access-key AWS_SESSION_TOKEN accountKey s3.sse.key db.pwd \
        gcs.encryption-key header.Authorization";
    let secrets = secrets.split(' ').map(|key| format!("{key}=hunter2"));
    let secrets = secrets.chain(["uri=postgres://me:hunter2@db/x".to_owned()]);
    let ordinary = [
        "sort-key=id",
        "write.metadata.metrics.column.token=full",
        "home=abfss://lake@account/a:b",
    ];
    let settings = secrets.chain(ordinary.map(str::to_owned)).map(|it| format!(" --set {it}"));
    let sandbox = Sandbox::with_table("id,token\n1,a\n", &String::from_iter(settings));
    sandbox.run("inspect t").succeeds().prints(&ordinary).prints(&["s3.sse.key=***"]);
    for line in ["inspect t", "inspect t --json"] {
        assert!(!sandbox.run(line).succeeds().stdout.contains("hunter2"), "{line}");
    }
}

#[test]
fn overwrites_and_upserts_refuse_to_lose_or_double_rows() {
    let sandbox = Sandbox::with_table(ORDERS, "--partition-by day(day)");
    sandbox.run("alter t --partition-by month(day)").succeeds();
    sandbox.write("day.csv", "id,day,total\n5,2026-01-05,1.0\n");
    sandbox.run("overwrite t day.csv --dynamic").fails(&["--dynamic-by 'day(day)'"]);
    sandbox.run("overwrite t day.csv --dynamic-by day(day)").succeeds().prints(&["replaced 1 row"]);
    let stray = r#"overwrite t first.csv --where "day = '2026-01-05'""#;
    sandbox.run(stray).fails(&["first.csv", "row 2", "day = 2026-01-20"]);

    sandbox.write("totals.csv", "id,total\n2,7.0\n");
    sandbox.run("upsert t totals.csv --on id").fails(&[
        "`day`",
        "--missing keep",
        "--missing null",
    ]);
    for (choice, day) in [("keep", "2026-01-20"), ("null", "")] {
        sandbox.run(&format!("upsert t totals.csv --on id --missing {choice}")).succeeds();
        assert_eq!(sandbox.csv("t --where id=2"), format!("id,day,total\n2,{day},7.0\n"));
    }
}

#[test]
fn history_is_not_passed_over_or_dropped_unless_asked() {
    let sandbox = orders();
    let first = sandbox.run("branch t audit --json").json()["snapshot-id"].clone();
    sandbox.run("append t first.csv --branch audit").succeeds();
    sandbox.run("upsert t first.csv --on id").succeeds();
    sandbox.run("append t first.csv").succeeds();
    sandbox.run(&format!("scan t --since {first}")).fails(&["overwrite", "--appends-only"]);
    sandbox
        .run(&format!("scan t --since {first} --appends-only --count"))
        .succeeds()
        .prints(&["4"]);

    sandbox.run("rollback t --ref audit").fails(&["diverged", "2 commits", "--force"]);
    sandbox.run("rollback t --ref audit --force").succeeds().prints(&["with 2 commits undone"]);
    assert_eq!(
        sandbox.run(&format!("rollback t --snapshot {first} --json")).json()["undone-commits"],
        1
    );
}

#[test]
fn checkpoints_are_shown_set_and_removed() {
    let sandbox = orders();
    sandbox.run("append t first.csv --checkpoint hour=12").succeeds();
    sandbox.run("append t first.csv --checkpoint hour=12 --expect 12").fails(&["`hour` at `12`"]);
    assert_eq!(sandbox.run("checkpoint t feed --set 5").succeeds().stdout, "5\n");
    assert_eq!(sandbox.run("checkpoint t").succeeds().stdout, "feed=5\nhour=12\n");
    sandbox.run("checkpoint t hour --drop").succeeds();
    assert_eq!(sandbox.run("checkpoint t --json").json(), json!({"checkpoints": {"feed": "5"}}));
}

#[test]
fn an_upsert_sees_what_each_json_line_lacks_at_any_depth() {
    let sandbox = Sandbox::new();
    let stored = (1..=4).map(|id| json!({"id": id, "n": 1, "at": {"city": "Oslo", "zip": "0150"}}));
    sandbox.write("all.jsonl", String::from_iter(stored.map(|row| format!("{row}\n"))));
    sandbox.run("append t all.jsonl --create").succeeds();
    let changes = [
        r#"{"id": 1, "n": 2, "at": {"city": "Bodø"}}"#,
        r#"{"id": 2, "at": {"city": "Alta", "zip": null}}"#,
        r#"{"id": 3, "at": {}}"#,
        r#"{"id": 4, "at": null}"#,
    ];
    sandbox.write("one.jsonl", changes[0]);
    sandbox.run("upsert t one.jsonl --on id").fails(&["`at.zip`", "--missing keep"]);
    sandbox.write("some.jsonl", changes.join("\n"));
    sandbox.run("upsert t some.jsonl --on id --missing keep").succeeds();
    let expected = [
        json!({"id": 1, "n": 2, "at": {"city": "Bodø", "zip": "0150"}}),
        json!({"id": 2, "n": 1, "at": {"city": "Alta", "zip": null}}),
        json!({"id": 3, "n": 1, "at": {"city": "Oslo", "zip": "0150"}}),
        json!({"id": 4, "n": 1, "at": null}),
    ];
    assert_eq!(sandbox.rows("t"), expected);
}
