//! Which deletes a task is given.

use growler_format::manifest::{
    ColumnMetrics, Content, DataFile, FileFormat, ManifestEntry, Status,
};
use growler_format::{ErrorKind, Value, reserved};
use serde_json::json;

use crate::support::{Table, file, int, with_ints};

pub(crate) fn positions(path: &str, partition: &[Option<Value>]) -> DataFile {
    let mut file = file(path, partition);
    file.content = Content::PositionDeletes;
    file
}

/// A vector of three positions, 30 bytes long.
pub(crate) fn vector(data_file: &str, partition: &[Option<Value>], offset: i64) -> DataFile {
    let mut file = positions("vectors", partition);
    (file.format, file.referenced_data_file, file.record_count) =
        (FileFormat::Puffin, Some(data_file.into()), 3);
    (file.content_offset, file.content_size) = (Some(offset), Some(30));
    file
}

/// Equality deletes on the first column.
pub(crate) fn keys(path: &str, partition: &[Option<Value>]) -> DataFile {
    let mut file = file(path, partition);
    (file.content, file.equality_ids) = (Content::EqualityDeletes, [1].into());
    file
}

fn table() -> Table {
    Table::new("id int, p int, n int", "p")
}

/// Each planned file with its deletes, as `file: delete delete`.
fn attached(table: &Table, filter: &str) -> Vec<String> {
    table
        .plan(filter)
        .tasks
        .iter()
        .map(|task| {
            let mut deletes: Vec<_> =
                task.deletes().iter().map(|it| format!(" {}", it.file().path)).collect();
            deletes.sort();
            format!("{}:{}", task.file().path, deletes.concat())
        })
        .collect()
}

#[test]
fn positions_apply_from_the_same_commit_and_keys_from_the_next() {
    let mut table = table();
    table.add(2, [file("f", &int(0))]);
    for age in [3, 1, 2] {
        table.add(
            age,
            [positions(&format!("pos{age}"), &int(0)), keys(&format!("eq{age}"), &int(0))],
        );
    }
    assert_eq!(attached(&table, "true"), ["f: eq3 pos2 pos3"]);
}

#[test]
fn a_file_copied_into_a_later_manifest_keeps_its_age() {
    let (mut table, mut old) = (table(), ManifestEntry::added(file("old", &int(0))));
    (old.status, old.sequence_number) = (Status::Existing, Some(1));
    table.add(3, [keys("eq", &int(0))]);
    table.add_entries(5, &[old, ManifestEntry::added(file("new", &int(0)))]);
    assert_eq!(attached(&table, "true"), ["old: eq", "new:"]);
}

#[test]
fn deletes_stay_in_their_partition_and_spec_unless_keys_are_unpartitioned() {
    let mut table = table();
    table.edit(|json| {
        let by_n = json!({"spec-id": 1, "fields": [{"name": "n", "transform": "identity", "source-id": 3, "field-id": 1001}]});
        json["partition-specs"].as_array_mut().unwrap().extend([by_n, json!({"spec-id": 2, "fields": []})]);
    });
    let under = |spec_id, mut file: DataFile| {
        file.spec_id = spec_id;
        file
    };
    table.add(1, [file("a", &int(0)), file("b", &int(1)), file("null", &[None])]);
    table.add(1, [under(1, file("other-spec", &int(0)))]);
    table.add(2, [keys("eq", &int(0)), positions("pos", &int(0)), keys("eq-null", &[None])]);
    table.add(2, [under(2, keys("global", &[])), under(2, positions("unpartitioned", &[]))]);
    assert_eq!(
        attached(&table, "true"),
        ["a: eq global pos", "b: global", "null: eq-null global", "other-spec: global"]
    );
    assert_eq!(attached(&table, "p = 1"), ["b: global", "other-spec: global"]);
}

#[test]
fn positions_that_name_one_file_go_to_it_alone() {
    let bounded = |name, bounds: [&str; 2]| {
        let (mut file, mut paths) =
            (positions(name, &int(0)), ColumnMetrics::new(reserved::DELETE_FILE_PATH));
        [paths.lower_bound, paths.upper_bound] = bounds.map(|path| Some(path.into()));
        file.columns.push(paths);
        file
    };
    let (mut table, mut named) = (table(), positions("named", &int(0)));
    named.referenced_data_file = Some("a".into());
    table.add(1, ["a", "b", "c"].map(|path| file(path, &int(0))));
    table.add(2, [named, bounded("one", ["b", "b"]), bounded("range", ["a", "b"])]);
    assert_eq!(attached(&table, "true"), ["a: named range", "b: one range", "c: range"]);
}

#[test]
fn a_vector_displaces_position_deletes_but_not_keys() {
    let mut table = table();
    table.add(2, ["a", "b"].map(|path| file(path, &int(0))));
    table.add(2, [positions("pos", &int(0)), vector("a", &int(0), 4)]);
    table.add(3, [keys("eq", &int(0))]);
    assert_eq!(attached(&table, "true"), ["a: eq vectors", "b: eq pos"]);
}

#[test]
fn vectors_in_one_file_are_told_apart_and_a_removed_one_is_ignored() {
    let (mut table, mut removed) = (table(), ManifestEntry::added(vector("a", &int(0), 64)));
    removed.status = Status::Deleted;
    table.add(1, ["a", "b"].map(|path| file(path, &int(0))));
    table.add_entries(
        2,
        &[
            removed,
            ManifestEntry::added(vector("b", &int(0), 4)),
            ManifestEntry::added(vector("a", &int(0), 34)),
        ],
    );
    let found: Vec<_> = table
        .plan("true")
        .tasks
        .iter()
        .map(|it| (it.deletes()[0].file().content_offset, it.proven_row_count()))
        .collect();
    assert_eq!(found, [(Some(34), Some(7)), (Some(4), Some(7))]);
}

#[test]
fn two_live_vectors_for_one_file_are_corrupt() {
    let mut table = table();
    table.add(2, [vector("a", &int(0), 4), vector("a", &int(0), 34)]);
    let error = table.run(&table.planner("true")).err().unwrap();
    assert_eq!((error.kind(), error.file()), (ErrorKind::Corrupt, Some("a")));
}

#[test]
fn keys_attach_only_where_bounds_or_nulls_allow_a_match() {
    let mut table = table();
    let data = |path, bounds, nulls| with_ints(file(path, &int(0)), 1, bounds, nulls);
    table.add(
        1,
        [
            data("touches", [1, 5], 0),
            data("apart", [7, 9], 0),
            data("nulls", [7, 9], 1),
            file("unknown", &int(0)),
        ],
    );
    table.add(2, [with_ints(keys("eq", &int(0)), 1, [5, 6], 1)]);
    assert_eq!(attached(&table, "true"), ["touches: eq", "apart:", "nulls: eq", "unknown: eq"]);
    assert!(table.plan("true").tasks[0].proven_row_count().is_none());
}

#[test]
fn only_the_keys_of_an_equality_delete_can_rule_it_out() {
    let mut table = table();
    table.add(1, [with_ints(file("f", &int(0)), 3, [1, 1], 0)]);
    table.add(2, [with_ints(with_ints(keys("eq", &int(0)), 1, [5, 6], 0), 3, [9, 9], 0)]);
    assert_eq!(attached(&table, "n = 1"), ["f: eq"]);
    assert_eq!(attached(&table, "id = 1"), ["f:"]);
}

#[test]
fn a_dropped_key_column_is_still_described() {
    let mut table = table();
    table.add(1, [file("f", &int(0))]);
    table.add(2, [keys("eq", &int(0))]);
    table.edit(|json| {
        let without_id = json!({"type": "struct", "schema-id": 1, "fields": json["schemas"][0]["fields"].as_array().unwrap()[1..]});
        json["schemas"].as_array_mut().unwrap().push(without_id);
        json["current-schema-id"] = json!(1);
    });
    assert_eq!(table.plan("true").tasks[0].deletes()[0].keys()[0].field.to_string(), "id int");
}
