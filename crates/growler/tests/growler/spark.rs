//! The tables in `testdata/spark`, against the rows that Spark reads from them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use growler::{ErrorKind, Options, Scan, Table};
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, path::Path as Key};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value as Json, json};

use crate::support::{assert_fails, batch, ids, lines, rows};

fn folder(table: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/spark").join(table)
}

async fn open(table: &str) -> Table {
    Table::open_with(folder(table), Options::new().moved(true)).await.unwrap()
}

/// The column names and sorted rows of one of a table's `expected` files.
fn expected(table: &str, file: &str) -> (Vec<String>, Vec<String>) {
    let file = File::open(folder(table).join(file)).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let names = reader.schema().fields().iter().map(|field| field.name().clone()).collect();
    let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
    let mut rows = lines(&batches);
    rows.sort();
    (names, rows)
}

fn column_names(scan: &Scan) -> Vec<String> {
    scan.arrow_schema().unwrap().fields().iter().map(|field| field.name().clone()).collect()
}

#[tokio::test]
async fn every_table_has_the_rows_that_spark_reads() {
    let entries = fs::read_dir(folder("")).unwrap();
    let tables = Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    assert!(tables.len() >= 17);
    for name in &tables {
        let (columns, expected) = expected(name, "expected.parquet");
        let scan = open(name).await.scan();
        let scan = match name.as_str() {
            "deletion_vectors" | "variant_column" => scan.select(&columns),
            _ => scan,
        };
        assert_eq!(column_names(&scan), columns, "{name}");
        assert_eq!(rows(scan.clone()).await, expected, "{name}");
        assert_eq!(rows(scan.clone().split_size(200)).await, expected, "{name}, split");
        assert_eq!(scan.count().await.unwrap(), expected.len() as u64, "{name}");
    }
}

#[tokio::test]
async fn filters_see_through_evolution_defaults_and_deletes() {
    let cases: &[(&str, &str, &[i64])] = &[
        ("v1_partitioned", "part = 'a/b c'", &[3]),
        ("v1_partitioned", "ts < '1970-01-01'", &[1]),
        ("v1_partitioned", "part IS NULL", &[4]),
        ("column_defaults", "n = 42", &[1, 2]),
        ("column_defaults", "n IS NULL", &[4]),
        ("column_defaults", "s.b = 7", &[1]),
        ("column_defaults", "s.b IS NULL", &[2, 4]),
        ("column_defaults", "day < '1970-01-01' AND price = 1.25 AND word = 'é'", &[1, 2]),
        ("hive_migrated", "p = 7", &[1, 2]),
        ("hive_migrated", "p IS NULL", &[4]),
        ("hive_migrated", "p = 8 OR id = 1", &[1, 3]),
        ("hive_migrated", "ts = '3000-01-01'", &[2]),
        ("schema_evolution", "id < 0", &[-1]),
        ("schema_evolution", "f = 0.10000000149011612", &[-1]),
        ("schema_evolution", "d = 1.25 AND s.z = 3 AND new_name = 'one'", &[-1]),
        ("schema_evolution", "reused IS NULL", &[-1, 2]),
        ("schema_evolution", "s.b IS NULL AND new_list IS NULL", &[-1, 2]),
        ("partition_evolution", "ts >= '2024-03-02' AND part LIKE 'be%'", &[3, 7, 11, 15]),
        ("equality_deletes", "id BETWEEN 12 AND 17", &[13, 14, 15, 16]),
        ("equality_deletes_dropped_key", "id < 6", &[1, 2, 4]),
        ("position_deletes_file", "n = -1 OR id < 4", &[1, 2, 6, 24]),
        ("deletion_vectors", "id < 8 AND part = 'b'", &[1, 5, 7]),
    ];
    for (table, filter, expected) in cases {
        let scan = open(table).await.scan().filter(*filter);
        assert_eq!(ids(scan).await, *expected, "{table}: {filter}");
    }
}

#[tokio::test]
async fn tags_have_their_own_schema_and_branches_the_current_one() {
    let table = open("history").await;
    for name in ["first", "audit", "undone"] {
        let scan = table.scan().reference(name);
        let found = (column_names(&scan), rows(scan).await);
        assert_eq!(found, expected("history", &format!("expected-{name}.parquet")), "{name}");
    }
    assert_fails(table.scan().reference("nope").plan().await, ErrorKind::NotFound, &["nope"]);
    assert_fails(table.scan().snapshot(12345).plan().await, ErrorKind::NotFound, &["12345"]);
}

#[tokio::test]
async fn time_travel_follows_the_log_through_a_rollback() {
    let table = open("history").await;
    let log = table.metadata().history().to_vec();
    let [first, second, undone, rollback, last] = &log[..] else { panic!("{log:?}") };
    assert_eq!(rollback.snapshot_id, second.snapshot_id);

    let at = |time| table.scan().as_of(time);
    assert_fails(at(first.timestamp_ms - 1).plan().await, ErrorKind::NotFound, &[]);
    assert_eq!(ids(at(first.timestamp_ms)).await, [0, 1, 2]);
    assert_eq!(ids(at(rollback.timestamp_ms - 1)).await, [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(column_names(&at(rollback.timestamp_ms - 1)), ["id", "part", "n", "extra"]);
    assert_eq!(ids(at(rollback.timestamp_ms)).await, [0, 1, 2, 3, 4, 5]);
    assert_eq!(column_names(&at(rollback.timestamp_ms)), ["id", "part", "n"]);
    assert_eq!(ids(at(last.timestamp_ms)).await, [0, 1, 2, 3, 4, 5, 7]);
    assert_eq!(
        ids(table.scan().snapshot(undone.snapshot_id).filter("extra = 'undone'")).await,
        [6]
    );

    assert_eq!(ids(table.scan().appended_since(first.snapshot_id)).await, [3, 4, 5, 7]);
    let sideways = table.scan().appended_since(undone.snapshot_id).plan().await;
    assert_fails(sideways, ErrorKind::InvalidInput, &["ancestor"]);
}

#[tokio::test]
async fn an_incremental_scan_passes_over_deletes_and_rewrites() {
    let table = open("deletion_vectors").await;
    let first = table.metadata().history()[0].snapshot_id;
    assert_eq!(
        ids(table.scan().appended_since(first).appends_only()).await,
        Vec::from_iter(20..44)
    );
}

#[tokio::test]
async fn a_filter_reaches_into_sparks_variants() {
    let table = open("variant_column").await;
    for (filter, expected) in [("v.a = 1", 1), ("v IS NULL", 2), ("v[0] = true", 3)] {
        assert_eq!(ids(table.scan().filter(filter)).await, [expected], "{filter}");
    }
}

/// A copy in memory that answers for the place where Spark wrote it, and so can be written.
struct Replica {
    store: Arc<InMemory>,
    location: String,
}

impl Replica {
    async fn of(table: &str) -> Self {
        let (root, store) = (folder(table), Arc::new(InMemory::new()));
        let mut paths = vec![root.clone()];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                let key = Key::parse(path.strip_prefix(&root).unwrap().to_str().unwrap()).unwrap();
                store.put(&key, fs::read(&path).unwrap().into()).await.unwrap();
            }
        }
        Self { store, location: open(table).await.metadata().location().to_owned() }
    }

    async fn open(&self) -> Table {
        let options = Options::new().store(&self.location, self.store.clone());
        Table::open_with(&self.location, options).await.unwrap()
    }

    async fn read(&self, file: &str) -> bytes::Bytes {
        self.store.get(&file.into()).await.unwrap().bytes().await.unwrap()
    }
}

#[tokio::test]
async fn a_commit_keeps_all_that_a_foreign_table_held() {
    let (replica, file) = (Replica::of("statistics_files").await, "metadata/v5.metadata.json");
    let mut before: Json = serde_json::from_slice(&replica.read(file).await).unwrap();
    before["from-the-future"] = json!({"a": [1]});
    before["snapshots"][0]["from-the-future"] = json!(true);
    replica.store.put(&file.into(), before.to_string().into()).await.unwrap();

    replica.open().await.append(batch("id, part", &["10, c"])).await.unwrap();
    let after = replica.read("metadata/v6.metadata.json").await;
    let after: Json = serde_json::from_slice(&after).unwrap();
    let kept = "/table-uuid /statistics /partition-statistics /properties /refs/analysed /schemas \
                /partition-specs /sort-orders /snapshot-log/0 /from-the-future /snapshots/0";
    for pointer in kept.split(' ') {
        assert_eq!(after.pointer(pointer), Some(before.pointer(pointer).unwrap()), "{pointer}");
    }
    assert_eq!(ids(replica.open().await.scan()).await, Vec::from_iter(0..=10));
}

#[tokio::test]
async fn appends_to_foreign_tables_add_their_row_and_change_no_other() {
    let tables = "v1_partitioned equality_deletes position_deletes_partition deletion_vectors \
                  schema_evolution partition_evolution hive_migrated gzip_metadata history";
    for name in tables.split(' ') {
        let replica = Replica::of(name).await;
        let table = replica.open().await;
        let mut expected = ids(table.scan()).await;
        // Equality deletes hold this key, and must not reach a later row.
        table.append(batch("id", &["3"])).await.unwrap();
        expected.push(3);
        expected.sort_unstable();
        assert_eq!(ids(replica.open().await.scan()).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_column_left_out_of_an_append_gets_its_write_default() {
    let table = Replica::of("column_defaults").await.open().await;
    table.append(batch("id", &["5"])).await.unwrap();
    let scan = table.scan().select(["id", "n", "word"]).filter("id IN (1, 5)");
    assert_eq!(rows(scan).await, ["1, 42, é", "5, 99, é"]);
}

#[tokio::test]
async fn gzip_metadata_is_found_under_its_older_name() {
    let replica = Replica::of("gzip_metadata").await;
    let [new, old] =
        ["v2.gz.metadata.json", "v2.metadata.json.gz"].map(|it| format!("metadata/{it}"));
    replica.store.rename(&new.into(), &old.into()).await.unwrap();
    assert_eq!(ids(replica.open().await.scan()).await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn compaction_keeps_the_rows_of_every_table_and_drops_their_deletes() {
    for entry in fs::read_dir(folder("")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let table = Replica::of(&name).await.open().await;
        let (columns, expected) = expected(&name, "expected.parquet");
        // A sort order makes every file worth rewriting.
        table.alter(growler::Alter::new().sort_by(format!("`{}` desc", columns[0]))).await.unwrap();
        let outcome = table.compact().await.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(outcome.rewritten_files > 0 && outcome.after.delete_files == 0, "{name}");
        assert_eq!(table.compact().await.unwrap().snapshot_ids, [0; 0], "{name}");
        let scan = table.scan().select(&columns);
        let plan = scan.plan().await.unwrap();
        assert!(
            plan.tasks().iter().all(|it| it.file().format == growler::FileFormat::Parquet),
            "{name}"
        );
        assert_eq!(rows(scan).await, expected, "{name}");
    }
}
