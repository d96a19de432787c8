//! `adopt`

use serde_json::json;

use crate::support::Sandbox;

#[test]
fn adopt_reports_before_and_after() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.write("lake/zip=00501/_SUCCESS", "");
    sandbox.run("scan t --output lake/zip=00501/a.parquet").succeeds();
    let words = ["would have adopted 1 file into a new table, ignored 1", "id long, zip string"];
    sandbox.run("adopt lake u --dry-run").succeeds_quietly().prints(&words);
    assert!(!sandbox.path("u").exists());

    let report = sandbox.run("adopt lake u --json").json();
    assert_eq!([&report["files-before"], &report["files-after"]], [0, 1]);
    assert_eq!(report["partition-columns"], json!(["zip"]));
    assert_eq!(sandbox.csv("u"), "id,zip\n1,00501\n");
    sandbox.run("adopt ./lake/ u").succeeds_quietly().prints(&["adopted 0 files"]);
    sandbox.run("adopt lake v --types \"zip int\"").succeeds();
    assert_eq!(sandbox.csv("v"), "id,zip\n1,501\n");
    sandbox.run("adopt lakes w").fails(&["lakes", "no folder here"]);
}

#[test]
fn adopt_refuses_the_data_of_a_table_above_and_takes_a_folder_beside_it() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.run("adopt t/data u").fails(&["an Iceberg table at"]);
    for folder in ["t/raw", "data", "delta/p=1/q=1", "hudi/2026"] {
        sandbox.write(&format!("{folder}/_SUCCESS"), "");
        sandbox.run(&format!("scan t --output {folder}/a.parquet")).succeeds();
    }
    sandbox.write("delta/_delta_log/0.json", "{}");
    sandbox.write("hudi/.hoodie/hoodie.properties", "");
    sandbox.run("adopt delta/p=1/q=1 u").fails(&["a Delta Lake table at"]);
    sandbox.run("adopt hudi/2026 u").fails(&["a Hudi table at"]);
    sandbox.run("adopt t/raw u").succeeds();
    sandbox.run("adopt data v").succeeds();
}

#[cfg(unix)]
#[test]
fn adopt_takes_a_file_once_whatever_links_lead_to_it() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let link = |target, name| std::os::unix::fs::symlink(target, sandbox.path(name)).unwrap();
    sandbox.write("lake/month/_SUCCESS", "");
    sandbox.run("scan t --output lake/month/a.parquet").succeeds();
    sandbox.run("scan t --output outside.parquet").succeeds();
    link("month", "lake/latest");
    link("../outside.parquet", "lake/z.parquet");
    let run = sandbox.run("adopt lake u").succeeds();
    run.prints(&["adopted 2 files"]).says(&["ignored latest/a.parquet", "symbolic link"]);
    link("../outside.parquet", "lake/b.parquet");
    let run = sandbox.run("adopt lake u").succeeds();
    run.prints(&["adopted 0 files"]).says(&["ignored b.parquet and 1 more"]);
    assert_eq!(sandbox.csv("u"), "id\n1\n1\n");
}
