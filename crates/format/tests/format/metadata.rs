//! Table metadata files and their updates.

use growler_format::{
    ErrorKind, FormatVersion, Limits, MAIN_BRANCH, RefKind, Snapshot, SnapshotRef, TableMetadata,
    Update,
};
use serde_json::{Value as Json, json};

use crate::support::{VERSIONS, gzip, json_of, load, table};

fn v1_with(keys: Json) -> Json {
    let mut json = json!({
        "format-version": 1, "location": "/t", "last-updated-ms": 5, "last-column-id": 2,
        "schema": {"type": "struct", "fields": [
            {"id": 1, "name": "a", "required": true, "type": "int"},
            {"id": 2, "name": "b", "required": false, "type": "date"},
        ]},
        "partition-spec": [],
    });
    json.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    json
}

fn commit(table: &mut TableMetadata, id: i64, rows: i64, now_ms: i64) -> [Update; 2] {
    let mut snapshot = Snapshot::default();
    (snapshot.snapshot_id, snapshot.sequence_number) = (id, table.next_sequence_number());
    (snapshot.first_row_id, snapshot.added_rows) =
        (table.next_row_id(), table.next_row_id().map(|_| rows));
    let updates = [Update::AddSnapshot { snapshot: snapshot.into() }, move_main(id)];
    updates.iter().for_each(|update| table.apply(update, now_ms).unwrap());
    updates
}

fn move_main(id: i64) -> Update {
    Update::SetSnapshotRef {
        ref_name: MAIN_BRANCH.into(),
        reference: SnapshotRef::new(RefKind::Branch, id),
    }
}

#[test]
fn no_current_snapshot_may_be_spelt_in_three_ways() {
    for keys in
        [json!({"current-snapshot-id": -1}), json!({"current-snapshot-id": null}), json!({})]
    {
        let table = load(&v1_with(keys)).unwrap();
        assert_eq!(table.current_snapshot(), None);
        assert_eq!(json_of(&table)["refs"], json!({}));
    }
}

#[test]
fn a_current_snapshot_without_refs_implies_main() {
    let snapshots = json!([{"snapshot-id": 9, "timestamp-ms": 1, "manifests": []}]);
    let table = load(&v1_with(json!({"current-snapshot-id": 9, "snapshots": snapshots}))).unwrap();
    assert_eq!(json_of(&table)["refs"], json!({"main": {"snapshot-id": 9, "type": "branch"}}));
}

#[test]
fn a_current_part_that_is_not_listed_is_corrupt() {
    for key in ["current-snapshot-id", "current-schema-id", "default-sort-order-id"] {
        let error = load(&v1_with(json!({key: 9}))).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Corrupt && error.message().contains("is not listed"),
            "{error}"
        );
    }
}

#[test]
fn v1_partition_fields_without_ids_count_from_1000() {
    let fields = json!([{"name": "a", "transform": "identity", "source-id": 1}, {"name": "y", "transform": "year", "source-id": 2}]);
    let table = load(&v1_with(json!({"partition-spec": fields}))).unwrap();
    assert_eq!(
        table.spec().fields.iter().map(|field| field.field_id).collect::<Vec<_>>(),
        [1000, 1001]
    );
    assert_eq!(json_of(&table)["last-partition-id"], 1001);
}

#[test]
fn v1_loads_from_the_plural_keys_alone() {
    let table = table(FormatVersion::V1, "a int", "a");
    let mut json = json_of(&table);
    json.as_object_mut().unwrap().retain(|key, _| key != "schema" && key != "partition-spec");
    assert_eq!(load(&json).unwrap(), table);
}

#[test]
fn unpartitioned_v1_is_written_with_an_empty_spec() {
    assert_eq!(json_of(&table(FormatVersion::V1, "a int", ""))["partition-spec"], json!([]));
}

#[test]
fn what_is_not_understood_is_kept() {
    let keys = json!({
        "novel": {"a": [1, 2.5]},
        "snapshots": [{"snapshot-id": 9, "timestamp-ms": 1, "manifests": [], "novel": true}],
        "partition-spec": [{"name": "z", "transform": "zorder", "source-ids": [1, 2], "field-id": 1000}],
    });
    let written = json_of(&load(&v1_with(keys.clone())).unwrap());
    keys.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(written[key], *value));
}

#[test]
fn gzipped_metadata_reads_up_to_the_limit() {
    let table = table(FormatVersion::V2, "a int", "");
    let plain = table.to_bytes().unwrap();
    let mut limits = Limits::default();
    limits.metadata_bytes = plain.len();
    assert_eq!(TableMetadata::from_bytes(&gzip(&plain), &limits).unwrap(), table);
    limits.metadata_bytes -= 1;
    let error = TableMetadata::from_bytes(&gzip(&plain), &limits).unwrap_err();
    assert!(error.to_string().contains("`Limits::metadata_bytes`"), "{error}");
}

#[test]
fn a_snapshot_id_that_a_double_cannot_hold_survives() {
    const ID: i64 = 9_007_199_254_740_993;
    for version in VERSIONS {
        let mut table = table(version, "a int", "a");
        let updates = commit(&mut table, ID, 1, 10);
        let json = json_of(&table);
        assert_eq!([&json["current-snapshot-id"], &json["refs"]["main"]["snapshot-id"]], [ID, ID]);
        assert_eq!(load(&json).unwrap(), table);

        let rest = serde_json::to_value(&updates).unwrap();
        assert_eq!(
            rest[1],
            json!({"action": "set-snapshot-ref", "ref-name": "main", "snapshot-id": ID, "type": "branch"})
        );
        assert_eq!(serde_json::from_str::<[Update; 2]>(&rest.to_string()).unwrap(), updates);
    }
}

#[test]
fn row_ids_are_given_out_once() {
    let mut table = table(FormatVersion::V3, "a int", "");
    commit(&mut table, 1, 3, 10);
    commit(&mut table, 2, 2, 20);
    let json = json_of(&table);
    assert_eq!(
        [
            &json["snapshots"][0]["first-row-id"],
            &json["snapshots"][1]["first-row-id"],
            &json["next-row-id"]
        ],
        [0, 3, 5]
    );
}

#[test]
fn a_commit_built_on_an_older_version_conflicts() {
    let mut table = table(FormatVersion::V2, "a int", "");
    let [late, _] = commit(&mut table.clone(), 2, 1, 10);
    commit(&mut table, 1, 1, 10);
    assert_eq!(table.apply(&late, 20).unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn time_travel_follows_the_log_through_a_rollback() {
    let mut table = table(FormatVersion::V2, "a int", "");
    commit(&mut table, 1, 1, 10);
    commit(&mut table, 2, 1, 20);
    table.apply(&move_main(1), 30).unwrap();
    assert_eq!(
        [10, 19, 20, 29, 30].map(|ms| table.snapshot_as_of(ms).unwrap().snapshot_id),
        [1, 1, 2, 2, 1]
    );
    assert_eq!(table.snapshot_as_of(9).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn schemas_100_deep_round_trip() {
    for open in ["struct<a ", "list<", "map<int, "] {
        let table =
            table(FormatVersion::V1, &format!("a {}int{}", open.repeat(99), ">".repeat(99)), "");
        let read =
            TableMetadata::from_bytes(&table.to_bytes().unwrap(), &Limits::default()).unwrap();
        assert!(read == table, "{open}");
    }
}

#[test]
fn json_nested_without_end_is_refused() {
    let json = format!(r#"{{"novel": {}"#, "[".repeat(100_000));
    assert_eq!(
        TableMetadata::from_bytes(json.as_bytes(), &Limits::default()).unwrap_err().kind(),
        ErrorKind::LimitExceeded
    );
}

#[test]
fn requirements_name_what_updates_depend_on() {
    let uuid = "9c12d441-03fe-4693-9a96-a0705ddf69c1";
    let json = v1_with(json!({"table-uuid": uuid})).to_string();
    let empty = TableMetadata::from_bytes(json.as_bytes(), &Limits::default()).unwrap();
    let mut table = empty.clone();
    let first = commit(&mut table, 7, 1, 10);
    let reference = SnapshotRef::new(RefKind::Tag, 7);
    table.apply(&Update::SetSnapshotRef { ref_name: "tag".into(), reference }, 10).unwrap();

    let identity = json!({"type": "assert-table-uuid", "uuid": uuid});
    let points = |name, id: Option<i64>| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id});
    let needs = empty.requirements(&first);
    assert_eq!(json!(needs), json!([identity, points("main", None)]));
    assert_eq!(Vec::from_iter(needs.iter().map(|it| it.holds(&table))), [true, false]);
    assert_eq!(
        json!(table.requirements(&[Update::RemoveSnapshots { snapshot_ids: vec![1] }])),
        json!([identity, points("main", Some(7)), points("tag", Some(7))])
    );

    let sorting = table.change_sort_order("a").unwrap();
    let needs = table.requirements(&sorting);
    assert_eq!(
        json!(needs),
        json!([
            identity,
            {"type": "assert-last-assigned-field-id", "last-assigned-field-id": 2},
            {"type": "assert-current-schema-id", "current-schema-id": 0},
            {"type": "assert-default-sort-order-id", "default-sort-order-id": 0},
        ])
    );
    sorting.iter().for_each(|update| table.apply(update, 20).unwrap());
    assert_eq!(Vec::from_iter(needs.iter().map(|it| it.holds(&table))), [true, true, true, false]);
}
