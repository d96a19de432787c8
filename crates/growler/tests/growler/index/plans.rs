//! What plans read once there is an index.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use growler::{Action, Options, TryStreamExt};
use object_store::limit::LimitStore;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::json;

use super::*;
use crate::support::{LOCATION, Verb, ids, manifests};

#[tokio::test]
async fn a_lookup_reads_a_few_ranges_and_no_manifest_and_writes_nothing() {
    let warehouse = Warehouse::new();
    create(&warehouse).await;
    let groups = (0..20).map(|number| files(number * 1000..(number + 1) * 1000));
    let indexed = warehouse.commit_manifests(groups).await.index().await.unwrap();
    assert_eq!((indexed.manifests, indexed.added_manifests, indexed.parts), (20, 20, 1));

    let table = warehouse.open().await;
    warehouse.store.take_requests();
    let plan = table.scan().filter("id = 12345").plan().await.unwrap();
    assert_eq!(plan.tasks()[0].file().path, files(12345..12346)[0].path);
    let mut requests = warehouse.store.take_requests();
    requests.sort();
    let others = Vec::from_iter(requests.iter().filter(|(_, path)| !path.contains(FOLDER)));
    let expected =
        [(Verb::Get, "table/metadata/snap-1.avro"), (Verb::List, "table/metadata/_growler/index")];
    assert_eq!(Vec::from_iter(others.iter().map(|(verb, path)| (*verb, &**path))), expected);
    // The tail, the page indexes, the bounds, and two ranges for the one page that is left.
    assert_eq!(requests.len() - others.len(), 5);
    assert!(requests.iter().all(|(verb, _)| matches!(verb, Verb::Get | Verb::List)));
    let metrics = plan.metrics();
    assert_eq!((metrics.indexed_manifests, metrics.skipped_data_files_by_bounds), (20, 19_999));
    assert!(metrics.metadata_bytes_read < indexed.bytes / 4, "{metrics} of {}", indexed.bytes);
}

#[tokio::test]
async fn a_small_table_in_a_store_does_not_look_for_an_index() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    append_each(&table, 0..3).await;
    assert!(!table.index().await.unwrap().is_worthwhile);
    warehouse.store.take_requests();
    table.scan().filter("id = 1").plan().await.unwrap();
    assert_eq!(warehouse.store.take_counts(), [(Verb::Get, 4)]);
}

#[tokio::test]
async fn changes_find_their_files_through_the_index() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..6).await;
    table.index().await.unwrap();
    let listed = manifests(&table).await;
    let mut saved = Vec::new();
    for manifest in &listed {
        saved.push(warehouse.read(&manifest.path).await);
        warehouse.remove(&manifest.path).await;
    }
    assert_eq!(ids(table.scan().filter("id >= 4")).await, [4, 5]);
    assert_eq!(table.delete("id = 2").dry_run().await.unwrap().deleted_rows(), 1);
    assert_eq!(table.upsert(["id"], numbered([2, 9])).dry_run().await.unwrap().deleted_rows(), 1);

    for (manifest, bytes) in listed.iter().zip(saved) {
        warehouse.write(&manifest.path, bytes).await;
    }
    table.delete("id = 2").await.unwrap();
    assert_eq!(table.compact().await.unwrap().rewritten_files, 5);
    assert_eq!(ids(table.scan()).await, [0, 1, 3, 4, 5]);
}

#[tokio::test]
async fn rows_inherit_from_the_manifest_list_of_the_snapshot_that_is_planned() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    table.append(numbered(0..3)).await.unwrap();
    table.append(numbered(3..5)).await.unwrap();
    table.index().await.unwrap();
    // The manifests stay as they are, and get their row ids only in the next manifest list.
    table.alter(growler::Alter::new().format_version(growler::FormatVersion::V3)).await.unwrap();
    table.append(numbered([5])).await.unwrap();
    assert_eq!(coverage(&warehouse).await, (2, 3));
    let plan = table.scan().plan().await.unwrap();
    let first_ids = plan.tasks().iter().map(|task| task.file().first_row_id);
    assert_eq!(Vec::from_iter(first_ids), [Some(0), Some(1), Some(3)]);
}

#[tokio::test]
async fn a_manifest_that_the_columns_cannot_hold_is_read_and_not_tried_again() {
    let warehouse = Warehouse::new();
    create(&warehouse).await;
    let mut odd = files(2..5);
    odd[1].columns[0].lower_bound = Some(vec![1, 2, 3]);
    let table = warehouse.commit_manifests([files(0..2), odd, files(5..7)]).await;
    table.index().await.unwrap();
    assert_eq!(coverage(&warehouse).await, (2, 3));
    assert_eq!(table.index().await.unwrap().written_parts, 0);
}

#[tokio::test]
async fn a_part_is_not_used_once_its_table_is_replaced() {
    let replacements: [fn(&mut serde_json::Value); 2] = [
        |json| json["table-uuid"] = json!("9c12d441-03fe-4693-9a96-a0705ddf69c1"),
        |json| json["schemas"][0]["fields"][0]["type"] = json!("double"),
    ];
    for replace in replacements {
        let warehouse = Warehouse::new();
        create(&warehouse).await;
        warehouse.commit_manifests([files(0..5)]).await.index().await.unwrap();
        warehouse.edit_metadata(replace).await;
        assert_eq!(coverage(&warehouse).await, (0, 1));
        assert_eq!(warehouse.open().await.index().await.unwrap().deleted_parts, 1);
        assert_eq!(coverage(&warehouse).await, (1, 1));
    }
}

#[tokio::test]
async fn the_doctor_says_when_an_index_would_help() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..2).await;
    let advises = async || {
        let findings = table.doctor().await.unwrap().findings;
        findings.iter().any(|it| it.kind == "missing-index" && it.actions == [Action::Index])
    };
    assert!(advises().await);
    table.index().await.unwrap();
    assert!(!advises().await);
}

#[tokio::test]
async fn a_part_is_plain_parquet() {
    let warehouse = Warehouse::new();
    create(&warehouse).await;
    warehouse.commit_manifests([files(7..9)]).await.index().await.unwrap();
    let part = warehouse.read(&parts(&warehouse).await[0]).await;
    let batch = ParquetRecordBatchReader::try_new(part, 10).unwrap().next().unwrap().unwrap();
    let bounds = batch.project(&[batch.schema().index_of("lower_bound_1").unwrap()]).unwrap();
    assert_eq!(crate::support::lines(&[bounds]), ["7", "8"]);
}

#[tokio::test]
async fn a_part_that_was_stored_in_the_first_format_still_answers() {
    let warehouse = Warehouse::new();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/growler/plan-index-v1");
    for folder in ["metadata/", FOLDER] {
        for file in std::fs::read_dir(stored.join(folder)).unwrap().map(Result::unwrap) {
            if file.path().is_file() {
                let name = format!("{folder}{}", file.file_name().display());
                warehouse.write(&name, std::fs::read(file.path()).unwrap()).await;
            }
        }
    }
    for filter in ["id = 3", "name > 'b'", "isnan(score)", "price < 0", "day >= '2026-02-01'"] {
        let metrics = checked_plan(&warehouse, filter).await;
        assert_eq!(metrics.indexed_manifests, 2, "{filter}");
        assert!(metrics.skipped_data_files > 0, "{filter}");
    }
}

#[tokio::test]
async fn reading_ahead_never_holds_up_other_requests_under_a_stores_limit() {
    let warehouse = Warehouse::new();
    create(&warehouse).await;
    let groups = (0..4).map(|number| files(number * 1000..(number + 1) * 1000));
    warehouse.commit_manifests(groups).await.index().memory(1).await.unwrap();
    for use_index in [true, false] {
        let delays =
            ThrottleConfig { wait_get_per_call: Duration::from_millis(5), ..Default::default() };
        let store = LimitStore::new(ThrottledStore::new(warehouse.store.clone(), delays), 1);
        let options = Options::new().store("memory://warehouse", Arc::new(store));
        let table = Table::open_with(LOCATION, options.use_index(use_index)).await.unwrap();
        let mut tasks = table.scan().filter("id % 2 = 0").tasks();
        tasks.try_next().await.unwrap().unwrap();
        // The stream has more reads under way, and is not polled while this one waits for its turn.
        assert_eq!(manifests(&table).await.len(), 4);
    }
}
