//! `plan --explain`, `doctor`, `advise`, and the warning from `append`.

use crate::support::Sandbox;

/// A row for each hour of three days in March 2024.
fn hours() -> String {
    let rows = (0..72).map(|id| format!("{id},2024-03-{:02} {:02}:30\n", 1 + id / 24, id % 24));
    "id,ts\n".to_owned() + &String::from_iter(rows)
}

#[test]
fn a_plan_explains_itself_only_when_asked() {
    let sandbox = Sandbox::with_table(&hours(), "--partition-by day(ts)");
    let plan = "plan t --where \"date(ts) = '2024-03-02' AND id != 5\"";
    sandbox.run(&format!("{plan} --explain")).succeeds_quietly().prints(&[
        "For other engines, write\n",
        "under day(ts): ts_day >= 2024-03-02 AND ts_day <= 2024-03-02",
        "2 of 3 files: 0 with 0 of 1 manifest, 2 by partition value, 0 by column bounds",
        "A negation rules out only",
    ]);
    let report = sandbox.run(&format!("{plan} --explain --json")).json();
    assert_eq!(report["explanation"]["conditions"][0]["skipped-files-by-partition"], 2);
    assert!(sandbox.run(&format!("{plan} --json")).json().get("explanation").is_none());
}

#[test]
fn findings_name_the_catalog_in_their_commands_in_text_json_and_the_page() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", hours());
    let table = "db.t --catalog sqlite:c.db --warehouse w";
    sandbox.run(&format!("append {table} rows.csv --create --partition-by hour(ts)")).succeeds();
    sandbox.run(&format!("alter {table} --partition-by day(ts)")).succeeds();
    let compact = format!("growler compact {table}");
    sandbox.run(&format!("doctor {table} --html page.html")).prints(&[&compact]);
    assert!(sandbox.read("page.html").contains(&format!("<pre>{compact}</pre>")));

    sandbox.run(&format!("append {table} rows.csv")).succeeds();
    sandbox.run(&format!("alter {table} --partition-by bucket(4,id)")).succeeds();
    let plan = format!("plan {table} --where \"id = 5 OR ts < '2024-03-02'\" --explain");
    sandbox.run(&plan).prints(&[&compact]);
    let report = sandbox.run(&format!("{plan} --json")).json();
    let finding = &report["explanation"]["conditions"][0]["parts"][0]["findings"][0];
    let keys = Vec::from_iter(finding.as_object().unwrap().keys());
    assert_eq!(keys, ["kind", "evidence", "remedy", "commands"]);
    assert_eq!(finding["commands"][0], *compact);
}

#[test]
fn append_warns_in_one_line_and_the_doctors_commands_mend_the_table() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", hours() + "72,2002-12-31 22:59\n");
    let appended = sandbox.run("append t rows.csv --create --partition-by hour(ts)").succeeds();
    let appended = appended.says(&["warning: ", "2002-12-31-22", "73 files", "`growler doctor t`"]);
    assert_eq!(appended.stderr.lines().count(), 1);

    sandbox
        .run("doctor t --html page.html")
        .succeeds_quietly()
        .prints(&["1. over-part", "Thresholds"]);
    assert!(sandbox.read("page.html").contains("<svg"));
    let findings = sandbox.run("doctor t --json").json()["findings"].take();
    let commands =
        findings.as_array().unwrap().iter().flat_map(|it| it["commands"].as_array().unwrap());
    for command in commands.map(|it| it.as_str().unwrap().strip_prefix("growler ").unwrap()) {
        sandbox
            .run(&if command.contains('"') { command.into() } else { command.replace('\'', "\"") })
            .succeeds();
    }
    sandbox.run("doctor t").prints(&["3 files in 3 partitions", "No findings."]);
    assert_eq!(sandbox.run("scan t --count").stdout, "72\n");
}

#[test]
fn advice_on_a_file_ends_in_a_command_that_works() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", hours());
    sandbox.write("q.sql", "\u{feff}-- a day\r\nWHERE date(ts) = '2024-03-02';\r\n\r\n");
    sandbox
        .run("advise rows.csv --queries q.sql")
        .succeeds_quietly()
        .prints(&["too small to partition"]);
    assert_eq!(sandbox.files("").len(), 2);

    let grown = sandbox.run("advise rows.csv --queries q.sql --size 3GB --json").json();
    let command = grown["commands"][0].as_str().unwrap();
    assert!(
        command.starts_with("growler append rows rows.csv --create --partition-by 'day(ts)'"),
        "{command}"
    );
    sandbox.run(&command["growler ".len()..].replace('\'', "\"")).succeeds();
    sandbox.run("advise rows --queries q.sql").prints(&["growler alter rows --partition-by ''"]);
}

#[test]
fn a_bad_filter_is_named_by_file_and_line() {
    let sandbox = Sandbox::with_table(&hours(), "");
    sandbox.write("q.sql", "id = 1\n\nidd = 2\n");
    sandbox.run("advise t --queries q.sql").fails(&["q.sql", "line 3", "did you mean `id`"]);
    sandbox.write("q.sql", "# nothing\n");
    sandbox.run("advise t --queries q.sql").fails(&["q.sql", "no filters"]);
}
