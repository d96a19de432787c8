//! What manifests hold and inherit, and the ways in which other writers spell them.

use growler_format::FormatVersion::{V1, V2, V3};
use growler_format::manifest::{Counts, ManifestEntry, ManifestFile, Status};
use growler_format::puffin::{Footer, read_deletion_vector};
use growler_format::{ErrorKind, Limits, Partition, TableMetadata, Value};
use serde_json::{Value as Json, json};

use crate::avro_files::{header, read_by_peer};
use crate::avro_model::Layout;
use crate::support::{SNAPSHOT_ID, added, puffin, read, table, value, write};

fn partition_fields(schema: &str, spec: &str) -> Vec<Json> {
    let table = table(V2, schema, spec);
    let (_, file) = write(&table, &[added(vec![None; table.spec().fields.len()], 1)]);
    assert_eq!(read_by_peer(&file).len(), 1);
    let schema: Json = serde_json::from_str(&header(&file)["avro.schema"]).unwrap();
    let inside = |record: &Json, id: i32| {
        record["fields"].as_array().unwrap().iter().find(|it| it["field-id"] == id).unwrap()["type"]
            .clone()
    };
    inside(&inside(&schema, 2), 102)["fields"].as_array().unwrap().clone()
}

/// The partition that is read from a manifest which stores `stored` under the Avro type `avro`.
fn foreign_partition(table: &TableMetadata, avro: Json, stored: Value) -> Partition {
    let file =
        Layout(None).manifest(V2, &[avro], &[added(vec![Some(stored)], 1)]).written_by_peer("null");
    read(table, &ManifestFile::default(), &file).unwrap().remove(0).file.partition
}

/// `file` with `from` replaced by `to`, which is as long.
fn patched(mut file: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
    let at = file.windows(from.len()).position(|it| it == from.as_bytes()).unwrap();
    file[at..at + from.len()].copy_from_slice(to.as_bytes());
    file
}

fn carried_over(status: Status, snapshot_id: i64, sequence_number: Option<i64>) -> ManifestEntry {
    let mut entry = added(Vec::new(), 10);
    (entry.status, entry.snapshot_id) = (status, Some(snapshot_id));
    (entry.sequence_number, entry.file_sequence_number) = (sequence_number, sequence_number);
    entry
}

#[test]
fn the_header_has_the_keys_that_the_spec_requires() {
    let header = header(&write(&table(V2, "a int", "a"), &[added(vec![None], 1)]).1);
    let json = |key: &str| serde_json::from_str::<Json>(&header[key]).unwrap();
    assert_eq!(
        ["schema-id", "partition-spec-id", "format-version", "content"].map(|key| &header[key]),
        ["0", "0", "2", "data"]
    );
    assert_eq!(
        json("schema")["fields"],
        json!([{"id": 1, "name": "a", "required": false, "type": "int"}])
    );
    assert_eq!(
        json("partition-spec"),
        json!([{"name": "a", "transform": "identity", "source-id": 1, "field-id": 1000}])
    );
}

#[test]
fn partition_names_are_made_safe_for_avro() {
    let fields = partition_fields(r#""a.b" int, "a b" int, "1x" int"#, r#""a.b", "a b", "1x""#);
    let names: Vec<_> =
        fields.iter().map(|it| json!([it["name"], it["iceberg-field-name"]])).collect();
    assert_eq!(json!(names), json!([["a_x2Eb", "a.b"], ["a_x20b", "a b"], ["_1x", "1x"]]));
}

#[test]
fn partition_names_that_become_alike_stay_distinct() {
    let fields = partition_fields(r#""1x" int, _1x int"#, r#""1x", _1x"#);
    assert_ne!(fields[0]["name"], fields[1]["name"]);
}

#[test]
fn a_partition_name_that_avro_forbids_still_reads() {
    let table = table(V2, "abc int", "abc");
    let (manifest, file) = write(&table, &[added(vec![Some(Value::Integer(7))], 1)]);
    let file = patched(file, r#""name":"abc","type":["#, r#""name":"a.b","type":["#);
    // The writers that allow such a name leave no checksum.
    let file = patched(file, "growler.crc32", "another.field");
    assert_eq!(
        read(&table, &manifest, &file).unwrap()[0].file.partition,
        [Some(Value::Integer(7))]
    );
}

#[test]
fn a_day_is_written_as_a_date_and_also_read_as_an_int() {
    assert_eq!(
        partition_fields("ts timestamp", "day(ts)")[0]["type"],
        json!(["null", {"type": "int", "logicalType": "date"}])
    );
    let partition = foreign_partition(
        &table(V2, "ts timestamp", "day(ts)"),
        json!("int"),
        Value::Integer(19_722),
    );
    assert_eq!(partition, [Some(value("date", "2023-12-31"))]);
}

#[test]
fn uuids_and_decimals_are_fixed_types_with_names_of_their_own() {
    let fields = partition_fields("a uuid, b uuid, c decimal(9,2), d decimal(9,2)", "a, b, c, d");
    let types = || fields.iter().map(|field| &field["type"][1]);
    let sizes: Vec<_> = types().map(|it| json!([it["type"], it["size"]])).collect();
    assert_eq!(json!(sizes), json!([["fixed", 16], ["fixed", 16], ["fixed", 4], ["fixed", 4]]));
    assert_eq!(
        types()
            .map(|it| it["name"].as_str().unwrap())
            .collect::<std::collections::HashSet<_>>()
            .len(),
        4
    );
}

#[test]
fn a_uuid_stored_as_text_reads() {
    let text = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    assert_eq!(
        foreign_partition(&table(V2, "a uuid", "a"), json!("string"), text.into()),
        [Some(value("uuid", text))]
    );
}

#[test]
fn partition_values_written_before_a_promotion_equal_new_ones() {
    assert_eq!(
        foreign_partition(&table(V2, "a long", "a"), json!("int"), Value::Integer(7)),
        [Some(value("long", "7"))]
    );
    assert_eq!(
        foreign_partition(&table(V2, "a double", "a"), json!("float"), Value::Float(0.1)),
        [Some(value("double", "0.10000000149011612"))]
    );
}

#[test]
fn a_fixed_partition_reads_with_or_without_the_length_that_java_puts_before_it() {
    let table = table(V2, "a fixed[4]", "a");
    let fixed = r#"{"type":"fixed","name":"f","size":4}"#;
    // The last two also decode to the block's end when read in the wrong way.
    for hex in ["41424344", "414243ff", "08424344"] {
        let entries = [added(vec![Some(value("fixed[4]", hex))], 1000)];
        let (mut manifest, by_spec) = write(&table, &entries);
        let padded_bytes = json!({"type": "bytes", "x": "x".repeat(fixed.len() - 23)});
        let as_bytes = Layout(None)
            .manifest(V2, std::slice::from_ref(&padded_bytes), &entries)
            .written_with_sized_blocks();
        for file in [by_spec, patched(as_bytes, &padded_bytes.to_string(), fixed)] {
            manifest.length = file.len() as i64;
            assert_eq!(read(&table, &manifest, &file).unwrap()[0].file, entries[0].file, "{hex}");
        }
    }
}

#[test]
fn a_void_field_is_unpartitioned_yet_holds_a_null() {
    let table = table(V1, "x int", "void(x)");
    let (manifest, file) = write(&table, &[added(vec![None], 1)]);
    assert!(table.spec().is_unpartitioned());
    assert_eq!(read(&table, &manifest, &file).unwrap()[0].file.partition, [None]);
}

#[test]
fn summaries_keep_nulls_and_nans_out_of_their_bounds() {
    let summary = |schema: &str, spec: &str, values: &[Option<Value>]| {
        let entries: Vec<_> = values.iter().map(|value| added(vec![value.clone()], 1)).collect();
        let it = write(&table(V2, schema, spec), &entries).0.partitions.unwrap().remove(0);
        (it.contains_null, it.contains_nan.unwrap(), it.lower_bound.zip(it.upper_bound))
    };
    let floats =
        |values: [f64; 2]| summary("x float", "x", &values.map(|it| Some(Value::Float(it))));
    let bounds = |lower: [u8; 4], upper: [u8; 4]| Some((lower.to_vec(), upper.to_vec()));
    assert_eq!(summary("x int", "x", &[None]), (true, false, None));
    assert_eq!(
        floats([f64::NAN, 1.0]),
        (false, true, bounds([0, 0, 0x80, 0x3f], [0, 0, 0x80, 0x3f]))
    );
    assert_eq!(floats([0.0, -0.0]), (false, false, bounds([0, 0, 0, 0x80], [0; 4])));
    for spec in ["day(x)", "bucket(9, x)"] {
        let values = [Some(Value::Integer(8)), None, Some(Value::Integer(2))];
        assert_eq!(
            summary("x timestamp", spec, &values),
            (true, false, bounds([2, 0, 0, 0], [8, 0, 0, 0]))
        );
    }
}

#[test]
fn only_added_entries_inherit_the_sequence_number() {
    let table = table(V2, "a int", "");
    let entries = [
        added(Vec::new(), 3),
        carried_over(Status::Existing, 11, Some(1)),
        carried_over(Status::Deleted, SNAPSHOT_ID, Some(0)),
    ];
    let (mut manifest, file) = write(&table, &entries);
    manifest.assign_sequence_number(5);
    let found: Vec<_> = read(&table, &manifest, &file)
        .unwrap()
        .iter()
        .map(|it| {
            (
                it.status,
                it.snapshot_id.unwrap(),
                it.sequence_number.unwrap(),
                it.file_sequence_number.unwrap(),
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            (Status::Added, SNAPSHOT_ID, 5, 5),
            (Status::Existing, 11, 1, 1),
            (Status::Deleted, SNAPSHOT_ID, 0, 0)
        ]
    );
    assert_eq!(manifest.min_sequence_number, 1);
    assert_eq!(manifest.files, Counts { added: Some(1), existing: Some(1), deleted: Some(1) });
    assert_eq!(manifest.rows, Counts { added: Some(3), existing: Some(10), deleted: Some(10) });
}

#[test]
fn an_existing_entry_without_a_sequence_number_is_corrupt_after_v1() {
    let table = table(V2, "a int", "");
    let (mut manifest, file) = write(&table, &[carried_over(Status::Existing, 11, None)]);
    assert_eq!(read(&table, &manifest, &file).unwrap()[0].sequence_number, Some(0));
    manifest.assign_sequence_number(5);
    assert_eq!(read(&table, &manifest, &file).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn files_without_row_ids_take_the_next_ones_of_their_manifest() {
    let table = table(V3, "a int", "");
    let mut numbered = carried_over(Status::Existing, 11, Some(1));
    numbered.file.first_row_id = Some(40);
    let (mut manifest, file) = write(
        &table,
        &[
            added(Vec::new(), 3),
            numbered,
            carried_over(Status::Deleted, 11, Some(1)),
            added(Vec::new(), 2),
        ],
    );
    manifest.first_row_id = Some(100);
    let ids: Vec<_> =
        read(&table, &manifest, &file).unwrap().iter().map(|it| it.file.first_row_id).collect();
    assert_eq!(ids, [Some(100), Some(40), None, Some(103)]);
}

#[test]
fn a_stored_path_is_never_decoded() {
    let table = table(V2, "a int", "");
    let mut entry = added(Vec::new(), 1);
    entry.file.path = "s3://b/p%23=a%2Fb+c/f.parquet".into();
    let (manifest, file) = write(&table, &[entry]);
    assert_eq!(
        read(&table, &manifest, &file).unwrap()[0].file.path,
        "s3://b/p%23=a%2Fb+c/f.parquet"
    );
}

#[test]
fn an_encrypted_manifest_is_refused_by_name() {
    let table = table(V2, "a int", "");
    let (mut manifest, file) = write(&table, &[]);
    manifest.key_metadata = Some(vec![1]);
    let error = read(&table, &manifest, &file).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.message().contains("encrypt"),
        "{error}"
    );
}

#[test]
fn vectors_in_one_puffin_file_are_told_apart_by_offset() {
    let (vectors, limits): ([&[u64]; 2], _) = ([&[0, 2, 3], &[1, 1 << 40]], Limits::default());
    for file in [puffin(&vectors, false), puffin(&vectors, true)] {
        let blobs = Footer::read(&file, &limits).unwrap().blobs;
        let positions = blobs.iter().map(|blob| {
            Vec::from_iter(read_deletion_vector(&blob.read(&file, &limits).unwrap()).unwrap())
        });
        assert_eq!(positions.collect::<Vec<_>>(), vectors);
    }
}
