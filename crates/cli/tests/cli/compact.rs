use serde_json::json;

use crate::support::Sandbox;

fn two_files() -> Sandbox {
    let sandbox =
        Sandbox::with_table("id,\"a,b\"\n1,x\n2,y\n", "--set write.delete.mode=merge-on-read");
    sandbox.run("append t first.csv").succeeds();
    sandbox
}

#[test]
fn compact_says_what_it_would_do_and_what_it_did() {
    let sandbox = two_files();
    sandbox.run("delete t --where id=1").succeeds();
    let files = sandbox.files("t");
    let foretold = ["dry run: would rewrite 2 files", "as about 1 file, drop 2 delete files"];
    sandbox.run("compact t --dry-run --cluster-by id").succeeds_quietly().prints(&foretold);
    assert_eq!(sandbox.files("t"), files);

    sandbox
        .run("compact t --max-bytes 1")
        .succeeds()
        .prints(&["below the smallest piece", "2 files"]);
    sandbox.run("compact t --all --max-bytes 1GB").fails(&["same files in every run"]);
    let done = sandbox.run("compact t --memory 64MiB").succeeds_quietly();
    let words = Vec::from_iter(done.stdout.split_whitespace()).join(" ");
    assert!(words.contains("before after data files 2 1 delete files 2 0"), "{words}");
    done.prints(&["rewrote 2 files", "in 1 commit"]);
    assert_eq!(sandbox.csv("t"), "id,\"a,b\"\n2,y\n2,y\n");
    sandbox.run("compact t").succeeds().prints(&["nothing to compact"]);
    let report = sandbox.run("compact t --json").json();
    assert_eq!((&report["after"]["data-files"], &report["snapshot-ids"]), (&json!(1), &json!([])));
}

#[test]
fn cluster_keys_are_set_shown_and_cleared() {
    let sandbox = two_files();
    let mut compact = sandbox.command("compact t --curve z-order --cluster-by");
    assert!(compact.arg("\"a,b\", id").output().unwrap().status.success());
    sandbox.run("inspect t").succeeds().prints(&["clustered by    \"a,b\", id", "curve=z-order"]);
    assert_eq!(sandbox.run("alter t --cluster-by id --json").json()["cluster-by"], json!(["id"]));
    assert_eq!(sandbox.run("alter t --cluster-by \"\" --json").json()["cluster-by"], json!([]));
    sandbox.run("compact t --cluster-by di").fails(&["di"]);
    sandbox.run("compact t --curve peano").exits(2).says(&["hilbert and z-order"]);
}
