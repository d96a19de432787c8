//! Partition values that would be trouble as the names of folders.

use std::fs;
use std::path::{Path, PathBuf};

use arrow::array::{Int64Array, StringArray};
use growler::{Table, col};

use crate::support::{columns, ids, rows};

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn odd_values_and_names_stay_inside_the_table_and_come_back() {
    let long = ["x".repeat(1000), format!("{}y", "x".repeat(999)), "💰".repeat(1000)];
    let short = ["../../x", ".", "..", "", "a\0b", "/", "/tmp/x", "a/b", "..\\x", "%2F", " ", "\n"];
    let values = Vec::from_iter(short.into_iter().chain(long.iter().map(String::as_str)));
    let mut expected = Vec::from_iter(values.iter().zip(0..).map(|(it, id)| format!("{id}, {it}")));
    expected.sort();

    for (name, is_hashed) in [("p", false), ("../..", true), (&"💰".repeat(300), false)] {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("a/b/table");
        let table = Table::create(&folder, "id long, s string")
            .partition_by(format!("s as \"{name}\""))
            .property("write.object-storage.enabled", is_hashed);
        let numbers = Int64Array::from_iter_values(0..values.len() as i64);
        let batch = columns([("id", &numbers), ("s", &StringArray::from(values.clone()))]);
        table.await.unwrap().append(batch).await.unwrap();

        let mut data = files_below(root.path());
        data.retain(|file| !file.starts_with(folder.join("metadata")));
        assert_eq!(data.len(), values.len());
        for file in data {
            let levels = file.strip_prefix(folder.join("data")).unwrap().components().count();
            assert_eq!(levels, if is_hashed { 6 } else { 2 }, "{}", file.display());
        }
        let table = Table::open(&folder).await.unwrap();
        assert_eq!(rows(table.scan()).await, expected);
        for (value, id) in values.iter().zip(0..) {
            assert_eq!(ids(table.scan().filter(col("s").eq(*value))).await, [id]);
        }
    }
}
