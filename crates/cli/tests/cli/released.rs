//! Tables that a release wrote stay readable and writable.

use std::fs;
use std::sync::Arc;

use growler::object_store::local::LocalFileSystem;
use growler::{Options, Table};
use serde_json::{Value as Json, json};

use crate::support::{Sandbox, files_below, in_repository};

/// Where `testdata/make_growler_tables` writes, and so where the tables say that they are.
const WRITTEN_AT: &str = "/tmp/growler-testdata/growler";

fn input(name: &str) -> Vec<Json> {
    let lines = fs::read_to_string(in_repository(&format!("testdata/growler/{name}"))).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A row of `first.jsonl` after the script's change of schema.
fn evolved(mut row: Json, version: u8) -> Json {
    row["title"] = row.as_object_mut().unwrap().remove("name").unwrap();
    row["rank"] = if version == 3 { json!(7) } else { Json::Null };
    row
}

fn by_id(mut rows: Vec<Json>) -> Vec<Json> {
    rows.sort_by_key(|row| row["id"].as_i64());
    rows
}

async fn reads_and_appends(release: &str, version: u8) {
    let (sandbox, name) = (Sandbox::new(), format!("{release}/v{version}"));
    let stored = in_repository(&format!("testdata/growler/{name}"));
    for file in files_below(&stored) {
        let within = file.strip_prefix(&stored).unwrap().display();
        sandbox.write(&format!("{name}/{within}"), fs::read(&file).unwrap());
    }
    let rows = |options: &str| by_id(sandbox.rows(&format!("{name} --moved {options}")));

    assert_eq!(rows("--ref first"), input("first.jsonl"));
    let mut expected: Vec<Json> =
        input("first.jsonl").into_iter().map(|it| evolved(it, version)).collect();
    expected.extend(input("second.jsonl"));
    expected.retain(|row| row["id"] != 2);
    if version == 3 {
        expected
            .iter_mut()
            .for_each(|row| (row["ts_ns"], row["tstz_ns"]) = (Json::Null, Json::Null));
        expected.extend(input("nanos.jsonl"));
    }
    assert_eq!(rows(""), expected);
    assert_eq!(rows(r#"--where "day = '2026-03-14'""#), [expected[0].clone()]);

    // A copy is read-only, unless a store puts it where its metadata says that it is.
    let store = Arc::new(LocalFileSystem::new_with_prefix(sandbox.path("")).unwrap());
    let options = Options::new().store(WRITTEN_AT, store);
    let table = Table::open_with(format!("{WRITTEN_AT}/{name}"), options).await.unwrap();
    let snapshot = table.metadata().current_snapshot().unwrap().clone();
    assert_eq!(table.metadata().format_version(), version.try_into().unwrap());
    assert_eq!(snapshot.count("total-delete-files").unwrap_or(0), u64::from(version > 1));
    assert_eq!(table.cluster_keys().unwrap(), ["id", "day"]);

    let again = table.scan().filter("id = 1").read();
    table.append(again).checkpoint("feed", Some("41"), 42).await.unwrap();
    expected.insert(0, expected[0].clone());
    assert_eq!(rows(""), expected);
    table.compact().all().await.unwrap();
    assert_eq!(rows(""), expected);
}

#[tokio::test]
async fn each_format_version_of_0_1_0() {
    for version in 1..=3 {
        reads_and_appends("0.1.0", version).await;
    }
}
