//! `growler index` and `--no-index`.

use crate::support::Sandbox;

#[test]
fn plans_use_an_index_until_it_is_dropped_or_they_are_told_not_to() {
    let sandbox = Sandbox::with_table("id,name\n1,ann\n2,bo\n", "--partition-by name");
    let indexed = |options: &str| {
        let report = sandbox.run(&format!("plan t --where id=2 --json {options}")).json();
        assert_eq!(report["metrics"]["result-data-files"], 1);
        report["metrics"]["indexed-manifests"].clone()
    };
    assert_eq!(indexed(""), 0);
    sandbox
        .run("index t")
        .succeeds()
        .prints(&["added 1 manifest", "1 part"])
        .says(&["gain little"]);
    assert_eq!(indexed(""), 1);
    assert_eq!(indexed("--no-index"), 0);
    sandbox
        .run("plan t --where id=2")
        .succeeds()
        .prints(&["index       1 of them", "of metadata read"]);
    assert_eq!(sandbox.run("index t --drop --json").json()["deleted-parts"], 1);
    assert_eq!(indexed(""), 0);
}

#[test]
fn a_moved_table_keeps_its_index_but_cannot_be_indexed() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    sandbox.run("index t").succeeds();
    std::fs::rename(sandbox.path("t"), sandbox.path("moved")).unwrap();
    sandbox.run("index moved").fails(&["moved"]);
    assert_eq!(sandbox.run("plan moved --moved --json").json()["metrics"]["indexed-manifests"], 1);
    assert!(!sandbox.path("t").exists());
}
