use growler::{Alter, DataFile, FormatVersion, Table, Value};
use growler_format::manifest::{ManifestEntry, Status};

use super::assert_settled;
use crate::changes::{COPY_ON_WRITE, VECTORS, WAYS, create, summary};
use crate::support::{Fault, Gate, LOCATION, Verb, Warehouse, ids, manifests, numbered, rows};

/// Every live entry, as a later snapshot would list it.
async fn entries(warehouse: &Warehouse, table: &Table) -> Vec<ManifestEntry> {
    let mut all = Vec::new();
    for manifest in manifests(table).await {
        all.extend(warehouse.entries(table, &manifest).await);
    }
    all.retain(|entry| entry.status != Status::Deleted);
    all.iter_mut().for_each(|entry| entry.status = Status::Existing);
    all.sort_by(|a, b| a.file.path.cmp(&b.file.path));
    all
}

#[tokio::test]
async fn regrouped_entries_keep_their_spec_and_all_their_numbers() {
    for way in WAYS {
        let (warehouse, table) = create(way, "id long", "truncate(10, id)").await;
        for start in [10, 20] {
            table.append(numbered([start, start + 1, start + 20])).await.unwrap();
        }
        table.alter(Alter::new().partition_by("truncate(100, id)")).await.unwrap();
        for id in [100, 200] {
            table.append(numbered([id])).await.unwrap();
        }
        table.delete("id = 10").await.unwrap();
        table.delete("id = 20").await.unwrap();
        let before = entries(&warehouse, &table).await;
        let all = ids(table.scan()).await;

        let outcome = table.compact().max_bytes(0).await.unwrap();
        let has_deletes = before.iter().any(|it| it.file.content != growler::Content::Data);
        assert_eq!(outcome.after.manifests, 2 + u64::from(has_deletes), "{way:?}");
        assert_eq!(summary(&table, "operation").unwrap(), "replace");
        assert_eq!((entries(&warehouse, &table).await, ids(table.scan()).await), (before, all));
        assert_settled(&table, table.compact().max_bytes(0)).await;
    }
}

/// Adds files that hold nothing, one in each of these partitions, in one commit.
async fn add_files(warehouse: &Warehouse, table: &Table, partitions: impl Iterator<Item = i64>) {
    let files = partitions.map(|id| {
        let mut file = DataFile::default();
        (file.path, file.partition) = (format!("{LOCATION}/{id}"), vec![Some(Value::Integer(id))]);
        (file.record_count, file.file_size) = (1, 100);
        file
    });
    let files: Vec<DataFile> = files.collect();
    for file in &files {
        warehouse.write(&file.path, vec![0; 100]).await;
    }
    let written = serde_json::json!({"table-uuid": table.metadata().table_uuid(), "files": files});
    let mut transaction = table.transaction();
    transaction.append_files(serde_json::from_value(written).unwrap()).unwrap();
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn overlapping_manifests_get_ranges_that_lie_apart_within_any_budget() {
    for memory in [1 << 30, 1] {
        let (warehouse, table) = create(COPY_ON_WRITE, "id long", "id").await;
        for start in 0..10 {
            add_files(&warehouse, &table, (start..9000).step_by(10)).await;
        }
        add_files(&warehouse, &table, 10_000..10_900).await;
        let apart = manifests(&table).await.remove(0);
        let before = entries(&warehouse, &table).await;
        let opened = async |id| {
            let plan = table.scan().filter(format!("id = {id}")).plan().await.unwrap();
            (plan.metrics().scanned_data_manifests, plan.metrics().result_data_files)
        };
        assert_eq!(opened(4567).await, (10, 1));
        assert_settled(&table, table.compact().filter("id >= 10000")).await;
        assert_eq!(table.compact().dry_run().await.unwrap().after.manifests, 10);

        let outcome = table.compact().memory(memory).await.unwrap();
        assert_eq!((outcome.rewritten_manifests, outcome.after.manifests), (10, 10));
        for id in (0..9000).step_by(333) {
            assert_eq!(opened(id).await, (1, 1));
        }
        assert!(manifests(&table).await.contains(&apart));
        assert_eq!(entries(&warehouse, &table).await, before);
        assert_settled(&table, table.compact()).await;
    }
}

#[tokio::test]
async fn regrouping_undoes_nothing_that_a_rival_did() {
    for (version, filter) in
        [(FormatVersion::V1, "false"), (COPY_ON_WRITE.0, "false"), (VECTORS.0, "id = 1")]
    {
        let (warehouse, table) = create((version, "copy-on-write"), "id long", "id").await;
        for id in 1..4 {
            table.append(numbered([id])).await.unwrap();
        }
        let gate = Gate::new();
        let mut left = Vec::new();
        warehouse.store.inject(Verb::Put, "-m0.avro", Fault::WaitBefore(gate.clone()));
        let (outcome, ()) = tokio::join!(table.compact().into_future(), async {
            gate.reached().await;
            let rival = warehouse.open().await;
            rival.alter(Alter::new().format_version(FormatVersion::V3)).await.unwrap();
            rival.append(numbered([4])).await.unwrap();
            rival.delete(filter).await.unwrap();
            left = rows(rival.scan().select(["id", "_row_id"])).await;
            gate.open();
        });
        let outcome = outcome.unwrap();
        assert_eq!((outcome.conflicts, outcome.after.manifests), (1, 1));
        assert_eq!(rows(table.scan().select(["id", "_row_id"])).await, left);
    }
}
