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
