//! Files and metadata of kinds that only other programs write.

use std::sync::Arc;

use arrow::array::{Array, Int32Array, Int64Array, ListArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use growler::{Content, DataFile, ErrorKind, FormatVersion, Value};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use serde_json::{Value as Json, json};

use crate::support::{Warehouse, assert_fails, batch, columns, ids, numbered, read, rows};

const NAME_MAPPING: &str = "schema.name-mapping.default";

fn plain() -> WriterPropertiesBuilder {
    WriterProperties::builder()
}

fn in_groups_of(rows: usize) -> WriterPropertiesBuilder {
    plain().set_max_row_group_row_count(Some(rows))
}

async fn empty(schema: &str, spec: &str) -> Warehouse {
    let warehouse = Warehouse::new();
    warehouse.create(schema).partition_by(spec).await.unwrap();
    warehouse
}

fn in_partition(mut file: DataFile, value: Option<Value>) -> DataFile {
    file.partition = vec![value];
    file
}

pub(crate) async fn position_deletes(
    warehouse: &Warehouse,
    of: &DataFile,
    positions: &[i64],
) -> DataFile {
    let paths = StringArray::from(vec![of.path.as_str(); positions.len()]);
    let rows = columns([("file_path", &paths), ("pos", &Int64Array::from(positions.to_vec()))]);
    let mut file = warehouse.parquet(rows, &[2_147_483_546, 2_147_483_545], plain()).await;
    file.content = Content::PositionDeletes;
    file
}

/// Deletes by the column with the id 2. The file has the first column too, with values that match
/// no row.
pub(crate) async fn equality_deletes(warehouse: &Warehouse, keys: Vec<Option<i64>>) -> DataFile {
    let others = Int64Array::from(vec![-1; keys.len()]);
    let rows = columns([("id", &others), ("key", &Int64Array::from(keys))]);
    let mut file = warehouse.parquet(rows, &[1, 2], plain()).await;
    (file.content, file.equality_ids) = (Content::EqualityDeletes, [2].into());
    file
}

/// Rows whose ids count from `first`.
pub(crate) async fn keyed(warehouse: &Warehouse, first: i64, keys: Vec<Option<i64>>) -> DataFile {
    let ids = Int64Array::from_iter_values(first..first + keys.len() as i64);
    warehouse
        .parquet(columns([("id", &ids), ("key", &Int64Array::from(keys))]), &[1, 2], plain())
        .await
}

#[tokio::test]
async fn only_position_deletes_reach_rows_of_their_own_commit() {
    let warehouse = empty("id long, key long", "").await;
    let data = keyed(&warehouse, 0, vec![Some(0), Some(1), Some(2)]).await;
    let by_position = position_deletes(&warehouse, &data, &[0]).await;
    let by_key = equality_deletes(&warehouse, vec![Some(1)]).await;
    assert_eq!(ids(warehouse.commit([data, by_position, by_key]).await.scan()).await, [1, 2]);
    let later = equality_deletes(&warehouse, vec![Some(1)]).await;
    assert_eq!(ids(warehouse.commit([later]).await.scan()).await, [2]);
}

#[tokio::test]
async fn a_null_key_deletes_nulls_and_no_other_key_does() {
    for (key, left) in [(Some(1), [1, 2]), (None, [0, 1])] {
        let warehouse = empty("id long, key long", "").await;
        warehouse.commit([keyed(&warehouse, 0, vec![Some(1), Some(2), None]).await]).await;
        let table = warehouse.commit([equality_deletes(&warehouse, vec![key]).await]).await;
        assert_eq!(ids(table.scan()).await, left);
        assert_eq!(ids(table.scan().filter("id >= 0")).await, left);
    }
}

#[tokio::test]
async fn a_hundred_thousand_keys_delete_their_rows() {
    let warehouse = empty("id long, key long", "").await;
    warehouse.commit([keyed(&warehouse, 0, (0..100_002).map(Some).collect()).await]).await;
    let deletes = equality_deletes(&warehouse, (1..=100_000).map(Some).collect()).await;
    assert_eq!(ids(warehouse.commit([deletes]).await.scan()).await, [0, 100_001]);
}

#[tokio::test]
async fn equality_deletes_stay_in_their_partition_unless_their_spec_has_none() {
    let warehouse = empty("id long, key long, part string", "part").await;
    let add_specs = |json: &mut Json| {
        let same = json["partition-specs"][0]["fields"].clone();
        let specs = json["partition-specs"].as_array_mut().unwrap();
        specs.extend([json!({"spec-id": 1, "fields": same}), json!({"spec-id": 2, "fields": []})]);
    };
    warehouse.edit_metadata(add_specs).await;
    let mut files = Vec::new();
    for (id, part, spec_id) in [(0, "a", 0), (1, "b", 0), (2, "a", 1)] {
        let mut file = in_partition(keyed(&warehouse, id, vec![Some(7)]).await, Some(part.into()));
        file.spec_id = spec_id;
        files.push(file);
    }
    warehouse.commit(files).await;

    let mut deletes = equality_deletes(&warehouse, vec![Some(7)]).await;
    let table = warehouse.commit([in_partition(deletes.clone(), Some("a".into()))]).await;
    assert_eq!(ids(table.scan()).await, [1, 2]);
    deletes.spec_id = 2;
    assert!(ids(warehouse.commit([deletes]).await.scan()).await.is_empty());
}

#[tokio::test]
async fn positions_count_from_the_start_of_the_file_whatever_is_skipped() {
    let in_pages = plain().set_data_page_row_count_limit(1).set_write_batch_size(1);
    for layout in [in_groups_of(3), in_pages] {
        let warehouse = empty("id long", "").await;
        let data = warehouse.parquet(numbered(0..6), &[1], layout).await;
        let deletes = position_deletes(&warehouse, &data, &[1, 4]).await;
        let scan = warehouse.commit([data, deletes]).await.scan().select(["id", "_pos"]);
        assert_eq!(rows(scan.clone().filter("id >= 3")).await, ["3, 3", "5, 5"]);
        assert_eq!(rows(scan.filter("id IN (0, 4, 5)")).await, ["0, 0", "5, 5"]);
    }
}

#[tokio::test]
async fn a_row_group_split_three_ways_is_read_by_one_task() {
    let warehouse = empty("id long", "").await;
    let file = warehouse.parquet(numbered(0..1000), &[1], plain()).await;
    let third = (file.file_size as u64).div_ceil(3);
    let scan = warehouse.commit([file]).await.scan().split_size(third);
    let mut counts = Vec::new();
    for task in scan.plan().await.unwrap().tasks() {
        let batches =
            futures::TryStreamExt::try_collect::<Vec<_>>(scan.read_tasks(vec![task.clone()]));
        counts.push(batches.await.unwrap().iter().map(|batch| batch.num_rows()).sum::<usize>());
    }
    counts.sort_unstable();
    assert_eq!(counts, [0, 0, 1000]);
}

#[tokio::test]
async fn a_file_without_field_ids_needs_a_name_mapping() {
    let warehouse = empty("id long, word string", "").await;
    let rows_in_file =
        columns([("old", &StringArray::from(vec!["a"])), ("id", &Int32Array::from(vec![1]))]);
    let table = warehouse.commit([warehouse.parquet(rows_in_file, &[], plain()).await]).await;
    assert_fails(read(table.scan()).await, ErrorKind::Corrupt, &[".parquet", NAME_MAPPING]);

    let mapping =
        json!([{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["word", "old"]}]);
    warehouse
        .edit_metadata(|json| json["properties"][NAME_MAPPING] = json!(mapping.to_string()))
        .await;
    assert_eq!(rows(warehouse.open().await.scan().filter("word = 'a'")).await, ["1, a"]);
}

#[tokio::test]
async fn columns_are_found_by_id_and_never_by_name() {
    let warehouse = empty("a string, b string, c string", "").await;
    let file = warehouse.parquet(batch("a, b, c", &["x, y, z"]), &[2, 1, 99], plain()).await;
    let table = warehouse.commit([file]).await;
    assert_eq!(rows(table.scan()).await, ["y, x, null"]);
    assert_eq!(rows(table.scan().filter("a = 'y' AND c IS NULL").select(["c"])).await, ["null"]);
}

#[tokio::test]
async fn a_list_reads_alike_whatever_its_levels_are_called() {
    let elements = json!([{"field-id": 2, "names": ["element"]}]);
    let mapping = json!([{"field-id": 1, "names": ["l"], "fields": elements}]);
    for name in ["item", "array", "element"] {
        let warehouse = Warehouse::new();
        warehouse.create("l list<long>").property(NAME_MAPPING, &mapping).await.unwrap();
        let item = Field::new(name, DataType::Int32, true).into();
        let values = Arc::new(Int32Array::from(vec![1, 2]));
        let list = ListArray::new(item, OffsetBuffer::from_lengths([2]), values, None);
        let file = warehouse.parquet(columns([("l", &list)]), &[], plain()).await;
        assert_eq!(rows(warehouse.commit([file]).await.scan()).await, ["[1, 2]"], "{name}");
    }
}

#[tokio::test]
async fn bytes_that_a_file_marks_as_text_are_read_as_they_are() {
    let warehouse = empty("b binary", "").await;
    let file = warehouse.parquet(batch("b", &["cafe"]), &[1], plain()).await;
    let table = warehouse.commit([file]).await;
    assert_eq!(rows(table.scan().filter("b = X'63616665'")).await, ["63616665"]);
}

#[tokio::test]
async fn an_identity_value_stands_in_for_a_column_that_the_file_lacks() {
    let warehouse = empty("id long, p int", "p").await;
    let mut files = Vec::new();
    for (id, p) in [(1, Some(Value::Integer(7))), (2, None)] {
        files.push(in_partition(warehouse.parquet(numbered([id]), &[1], plain()).await, p));
    }
    let table = warehouse.commit(files).await;
    assert_eq!(rows(table.scan()).await, ["1, 7", "2, null"]);
    assert_eq!(ids(table.scan().filter("p = 7")).await, [1]);
    assert_eq!(ids(table.scan().filter("p IS NULL")).await, [2]);
}

#[tokio::test]
async fn a_file_without_statistics_or_a_true_count_and_size_loses_no_row() {
    let warehouse = empty("id long, x int", "").await;
    let x = Int32Array::from(vec![Some(1), None, None, Some(2)]);
    let bare = in_groups_of(2).set_statistics_enabled(EnabledStatistics::None);
    let input = columns([("id", numbered(0..4).column(0)), ("x", &x as &dyn Array)]);
    let mut file = warehouse.parquet(input, &[1, 2], bare).await;
    (file.record_count, file.file_size) = (-1, file.file_size / 2);
    let table = warehouse.commit([file]).await;
    assert_eq!(ids(table.scan()).await, [0, 1, 2, 3]);
    assert_eq!(ids(table.scan().filter("x IS NULL")).await, [1, 2]);
    assert_eq!(ids(table.scan().filter("x IS NOT NULL")).await, [0, 3]);
    assert_eq!(ids(table.scan().filter("x = 2")).await, [3]);
}

#[tokio::test]
async fn a_void_field_holds_null_and_hides_no_row() {
    let warehouse = Warehouse::new();
    let creating = warehouse.create("id long").partition_by("void(id)");
    let table = creating.format_version(FormatVersion::V1).await.unwrap();
    table.append(numbered([1, 2])).await.unwrap();
    assert!(table.metadata().spec().is_unpartitioned());
    assert_eq!(table.scan().plan().await.unwrap().tasks()[0].file().partition, [None]);
    assert_eq!(ids(table.scan().filter("id = 1")).await, [1]);
    assert_eq!(ids(table.scan().filter("id IS NOT NULL")).await, [1, 2]);
}

#[tokio::test]
async fn an_unknown_transform_prunes_nothing_and_takes_no_rows() {
    let warehouse = Warehouse::new();
    let creating = warehouse.create("id long").partition_by("bucket(4, id)");
    let table = creating.property("write.metadata.metrics.default", "none").await.unwrap();
    table.append(numbered(0..40)).await.unwrap();
    let rename =
        |json: &mut Json| json["partition-specs"][0]["fields"][0]["transform"] = json!("zorder");
    warehouse.edit_metadata(rename).await;

    let table = warehouse.open().await;
    assert_eq!(table.scan().filter("id = 7").plan().await.unwrap().tasks().len(), 4);
    assert_eq!(ids(table.scan().filter("id = 7")).await, [7]);
    assert_fails(table.append(numbered([1])).await, ErrorKind::Unsupported, &["zorder"]);
}

#[tokio::test]
async fn encryption_is_refused_only_where_it_is_touched() {
    let warehouse = empty("id long", "id").await;
    let mut files = Vec::new();
    for (id, key) in [(1, None), (2, Some([7].into()))] {
        let mut file = warehouse.parquet(numbered([id]), &[1], plain()).await;
        file.key_metadata = key;
        files.push(in_partition(file, Some(Value::Integer(id))));
    }
    let path = files[1].path.clone();
    let table = warehouse.commit(files).await;
    assert_eq!(ids(table.scan().filter("id = 1")).await, [1]);
    assert_fails(read(table.scan()).await, ErrorKind::Unsupported, &["encrypt", &path]);

    let encrypt = |json: &mut Json| {
        json["snapshots"][0]["key-id"] = json!("k");
        json["properties"]["encryption.key-id"] = json!("k");
    };
    warehouse.edit_metadata(encrypt).await;
    let (table, before) = (warehouse.open().await, warehouse.files().await);
    assert_fails(table.scan().plan().await, ErrorKind::Unsupported, &["encrypt"]);
    assert_fails(table.append(numbered([3])).await, ErrorKind::Unsupported, &["encrypt"]);
    assert_eq!(warehouse.files().await, before);
}
