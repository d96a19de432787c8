//! Change feeds, deletes by key and changelogs, from and to files. The library's tests cover their rules.

use serde_json::json;

use crate::support::Sandbox;

const APPLY: &str =
    "--on id --latest-by lsn --delete-when op='d' --ignore-columns source --missing keep";

#[test]
fn a_feed_gives_the_same_rows_from_every_format() {
    let csv =
        "OP,id,lsn,name,source\nd,1,5,,x\nu,2,7,new,y\nu,2,6,old,[\nc,3,1,c,z\nu,4,0,stale,z\n";
    for format in ["csv", "jsonl", "parquet", "arrow"] {
        let sandbox = Sandbox::new();
        sandbox.write("feed.csv", csv);
        sandbox.run("append source feed.csv --create").succeeds();
        sandbox.run(&format!("scan source --output in.{format}")).succeeds();
        sandbox.write("t.csv", "id,lsn,name\n1,1,a\n2,1,b\n4,1,d\n");
        sandbox.run("append t t.csv --create --identifier-fields id,name").succeeds();
        let report = sandbox.run(&format!("upsert t in.{format} {APPLY} --add-columns"));
        report
            .succeeds_quietly()
            .prints(&["inserted 1 row, updated 1 row, deleted 1 row and skipped 1 row"]);
        assert_eq!(sandbox.csv("t"), "id,lsn,name\n4,1,d\n2,7,new\n3,1,c\n", "{format}");
    }
}

#[test]
fn a_column_that_tells_deletes_may_be_empty_but_not_misspelt() {
    let sandbox = Sandbox::with_table("id,n\n1,1\n", "");
    let upsert =
        |file, more| sandbox.run(&format!("upsert t {file} --on id --delete-when deleted {more}"));
    sandbox.write("a.csv", "id,n,deleted\n2,2,\n");
    upsert("a.csv", "").succeeds_quietly();
    sandbox.write("b.jsonl", "{\"id\": 3, \"n\": 3}\n");
    upsert("b.jsonl", "").fails(&["`deleted`", "--ignore-columns deleted"]);
    upsert("b.jsonl", "--ignore-columns deleted").succeeds_quietly();
    sandbox.write("c.jsonl", "{\"id\": 4, \"n\": 4}\n{\"id\": 1, \"deleted\": true}\n");
    upsert("c.jsonl", "").succeeds_quietly();
    assert_eq!(
        sandbox.run("scan t --where id!=1 --count").stdout,
        sandbox.run("scan t --count").stdout
    );
    assert_eq!(sandbox.run("scan t --count").stdout, "3\n");
}

#[test]
fn keys_to_delete_are_those_named_or_the_identifier_fields_or_the_files_columns() {
    let sandbox = Sandbox::with_table("id,shop\n1,a\n2,a\n3,b\n4,c\n", "");
    sandbox.write("keys.csv", "id;shop\n1;a\n1;a\n2;b\n");
    sandbox.run("delete t --keys keys.csv").succeeds().prints(&["deleted 1 row"]);
    sandbox.write("more.csv", "id,shop,why\nnot a number,b,closed\n");
    sandbox.run("delete t --keys more.csv --on shop").succeeds().prints(&["deleted 1 row"]);
    sandbox.run("alter t --identifier-fields id").succeeds();
    sandbox.run("delete t --keys keys.csv").succeeds();
    assert_eq!(sandbox.csv("t"), "id,shop\n4,c\n");
    sandbox.write("none.csv", "shop\nc\n");
    sandbox.run("delete t --keys none.csv").fails(&["`id`", "lacks it"]);
}

#[test]
fn changes_say_where_to_go_on_unless_a_limit_cut_them_short() {
    let sandbox = Sandbox::with_table("id,n\n1,1\n2,2\n", "");
    let since = sandbox.run("changes t --output all.csv --json").json()["snapshot-id"].clone();
    let until =
        sandbox.run("update t --where id=2 --set n=n+1 --json").json()["snapshot-id"].clone();
    let changes = format!("changes t --since {since} --on id");
    let expected =
        format!("n,_change_type,_change_ordinal,_commit_snapshot_id\n3,UPDATE_AFTER,0,{until}\n");
    assert_eq!(sandbox.run(&format!("{changes} --no-before --select n")).stdout, expected);
    assert_eq!(sandbox.run(&format!("{changes} --count")).stdout, "2\n");
    let go_on = |more| {
        sandbox.run(&format!("{changes} -o c.csv --json {more}")).json()["snapshot-id"].clone()
    };
    assert_eq!([go_on(""), go_on("--limit 1")], [until, json!(null)]);
}

#[test]
fn a_blank_line_among_keys_deletes_nothing() {
    let sandbox = Sandbox::with_table("id,city\n1,Oslo\n2,\n3,Lima\n", "");
    sandbox.write("keys.csv", "city\nOslo\n\n");
    sandbox.run("delete t --keys keys.csv").succeeds();
    assert_eq!(sandbox.csv("t"), "id,city\n2,\n3,Lima\n");
}

#[test]
fn a_follower_without_old_rows_hears_of_a_changed_key() {
    for options in ["--format-version 3", "--format-version 3 --identifier-fields id"] {
        let sandbox = Sandbox::with_table("id\n5\n", options);
        let since = &sandbox.run("changes t -o all.csv --json").json()["snapshot-id"];
        sandbox.run("update t --where true --set id=6").succeeds();
        let changes = sandbox.run(&format!("changes t --since {since} --no-before"));
        changes.succeeds().prints(&["5,DELETE", "6,INSERT"]);
    }
}
