use std::sync::{Arc, Mutex};

use growler::{Alter, ErrorKind, Value};

use super::{assert_settled, data_files, noise};
use crate::changes::{COPY_ON_WRITE, WAYS, create, head, summary};
use crate::support::{Fault, Verb, assert_fails, batch, ids, lines, numbered, read, rows};

const NOISE: &str = "id long, key long";

#[tokio::test]
async fn small_files_are_packed_within_their_partitions() {
    for way in WAYS {
        let (_, table) = create(way, "id long", "truncate(10, id)").await;
        assert_settled(&table, table.compact()).await;
        for more in [vec![1, 11, 21], vec![2, 12], vec![3]] {
            table.append(numbered(more)).await.unwrap();
        }
        let before = head(&table);
        let lone = data_files(&table).await;
        let lone = lone.iter().find(|it| it.partition == [Some(Value::Integer(20))]).unwrap();

        let outcome = table.compact().await.unwrap();
        assert_eq!((outcome.rewritten_files, outcome.added_files), (5, 2), "{way:?}");
        assert_eq!((outcome.before.data_files, outcome.after.data_files), (6, 3));
        assert_eq!((outcome.before.manifests, outcome.after.manifests), (3, 1));
        assert!(data_files(&table).await.contains(lone));
        assert_eq!(summary(&table, "operation").unwrap(), "replace");
        assert_eq!(summary(&table, "total-records").unwrap(), "6");
        for scan in [table.scan(), table.scan().snapshot(before)] {
            assert_eq!(ids(scan).await, [1, 2, 3, 11, 12, 21]);
        }
        assert_eq!(ids(table.scan().appended_since(before)).await, [0; 0]);
        assert_settled(&table, table.compact()).await;
    }
}

#[tokio::test]
async fn files_near_the_target_stay_and_far_larger_ones_are_cut() {
    let (_, table) = create(COPY_ON_WRITE, NOISE, "").await;
    for start in [0, 20_000] {
        table.append(noise(start..start + 20_000)).await.unwrap();
    }
    let size = data_files(&table).await[0].file_size as u64;
    for target in [size * 2 / 3, size * 5 / 4, size * 3 / 2] {
        assert_eq!(table.compact().target_size(target).await.unwrap().rewritten_files, 0);
    }

    let target = size / 4;
    table.compact().target_size(target).await.unwrap();
    let mut sizes = Vec::from_iter(data_files(&table).await.iter().map(|it| it.file_size as u64));
    sizes.sort_unstable();
    assert!(sizes[1] >= target * 3 / 4 && sizes[sizes.len() - 1] <= target * 11 / 10, "{sizes:?}");
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..40_000));
    assert_settled(&table, table.compact().target_size(target)).await;
}

#[tokio::test]
async fn a_file_is_not_copied_for_the_sake_of_a_few_rows() {
    let (_, table) = create(COPY_ON_WRITE, NOISE, "").await;
    table.append(noise(0..20_000)).await.unwrap();
    let large = data_files(&table).await.remove(0);
    for start in [20_000, 20_010] {
        table.append(noise(start..start + 10)).await.unwrap();
    }
    let compact = || table.compact().target_size(2 * large.file_size as u64);
    assert_eq!(compact().await.unwrap().rewritten_files, 2);
    assert!(data_files(&table).await.contains(&large));

    table.append(noise(30_000..40_000)).await.unwrap();
    assert_eq!(compact().await.unwrap().after.data_files, 1);
}

#[tokio::test]
async fn old_files_move_to_the_current_spec() {
    let times = ["1, 2024-01-01T01:00", "2, 2024-01-20T02:00", "3, 2024-02-01T00:00", "4, null"];
    for (way, (old, commits)) in WAYS.into_iter().zip([
        ("hour(ts)", 1),
        ("hour(ts)", 1),
        ("ts", 1),
        // Where these rows go is known only once they are read.
        ("", 2),
        ("bucket(1, id)", 2),
    ]) {
        let (_, table) = create(way, "id long, ts timestamp", old).await;
        table.append(batch("id, ts", &times)).await.unwrap();
        table.alter(Alter::new().partition_by("month(ts)")).await.unwrap();
        table.append(batch("id, ts", &["5, 2024-01-31T23:00"])).await.unwrap();
        let before = rows(table.scan()).await;

        let outcome = table.compact().await.unwrap();
        let regroupings = usize::from(outcome.rewritten_manifests > 0);
        assert_eq!(outcome.snapshot_ids.len() - regroupings, commits, "{old}");
        let files = data_files(&table).await;
        let spec = table.metadata().spec().spec_id;
        assert_eq!(Vec::from_iter(files.iter().map(|it| it.spec_id)), [spec; 3], "{old}");
        let january = table.scan().filter("ts >= '2024-01-01' AND ts < '2024-02-01'");
        assert_eq!(january.plan().await.unwrap().metrics().result_data_files, 1);
        assert_eq!((ids(january).await, rows(table.scan()).await), (vec![1, 2, 5], before));
        assert_settled(&table, table.compact()).await;
    }
}

#[tokio::test]
async fn old_files_take_the_current_sort_order_and_schema() {
    let (_, table) = create(COPY_ON_WRITE, "id int, gone string", "").await;
    table.append(batch("id, gone", &["1, a", "3, b", "2, c"])).await.unwrap();
    let changes = Alter::new().drop_column("gone").widen_column("id", "long");
    table.alter(changes.add_column("new string").sort_by("id desc")).await.unwrap();

    table.compact().await.unwrap();
    assert_eq!(lines(&read(table.scan()).await.unwrap()), ["3, null", "2, null", "1, null"]);
    assert_eq!(data_files(&table).await[0].sort_order_id, Some(1));
    assert_settled(&table, table.compact()).await;
}

/// Four partitions, each with three files of about one size.
async fn twelve_files() -> (crate::support::Warehouse, growler::Table) {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "truncate(10, id)").await;
    for id in 1..4 {
        table.append(numbered([10 + id, 20 + id, 30 + id, 40 + id])).await.unwrap();
    }
    (warehouse, table)
}

#[tokio::test]
async fn a_filter_chooses_files_and_loses_none_of_their_rows() {
    let (_, table) = twelve_files().await;
    table.append(numbered([14, 15])).await.unwrap();
    let all = ids(table.scan()).await;
    let compact = || table.compact().filter("id < 15").filter("id > 11");
    assert_eq!(compact().await.unwrap().rewritten_files, 3);
    assert_eq!(ids(table.scan()).await, all);
    assert_settled(&table, compact()).await;
}

#[tokio::test]
async fn a_byte_limit_leaves_the_rest_for_later() {
    let (_, table) = twelve_files().await;
    let size = data_files(&table).await.iter().map(|it| it.file_size as u64).max().unwrap();
    let outcome = table.compact().max_bytes(size * 11 / 2).await.unwrap();
    assert_eq!((outcome.rewritten_files, outcome.remaining_files), (5, 8));
    assert!(outcome.rewritten_bytes <= size * 11 / 2);
    assert_settled(&table, table.compact().max_bytes(size)).await;
    assert_eq!(table.compact().await.unwrap().after.data_files, 4);
}

#[tokio::test]
async fn a_failed_run_keeps_the_groups_before_it_and_leaves_no_stray_file() {
    let (warehouse, table) = twelve_files().await;
    let all = ids(table.scan()).await;
    let size = data_files(&table).await[0].file_size as u64;
    warehouse.store.inject(Verb::Put, "=30/", Fault::FailAfter);
    assert_fails(table.compact().group_size(size * 5 / 2).await, ErrorKind::Io, &["injected"]);

    let table = warehouse.open().await;
    assert_eq!((data_files(&table).await.len(), ids(table.scan()).await), (8, all));
    assert_eq!(warehouse.files().await.iter().filter(|it| it.ends_with(".parquet")).count(), 14);
    assert_eq!(table.compact().await.unwrap().rewritten_files, 6);
}

#[tokio::test]
async fn a_dry_run_reads_no_rows_and_changes_nothing() {
    let (warehouse, table) = twelve_files().await;
    warehouse.store.take_requests();
    let foretold = table.compact().cluster_by(["id"]).dry_run().await.unwrap();
    for (verb, path) in warehouse.store.take_requests() {
        assert!(
            ![Verb::Put, Verb::Delete].contains(&verb) && !path.ends_with(".parquet"),
            "{path}"
        );
    }
    let done = table.compact().cluster_by(["id"]).await.unwrap();
    let figures = |it: &growler::Compacted| {
        (it.before, it.rewritten_files, it.rewritten_bytes, it.after.data_files, it.after.manifests)
    };
    assert_eq!(figures(&foretold), figures(&done));
}

#[tokio::test]
async fn rows_past_the_budget_wait_on_disk() {
    let (_, table) = create(COPY_ON_WRITE, NOISE, "").await;
    for start in [0, 30_000] {
        table.append(noise(start..start + 30_000)).await.unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let compact = || table.compact().cluster_by(["id", "key"]).memory(200_000);
    let missing = folder.path().join("missing");
    assert_fails(compact().spill_folder(missing).await, ErrorKind::Io, &["memory budget"]);
    compact().spill_folder(folder.path()).await.unwrap();
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..60_000));
}

#[tokio::test]
async fn progress_counts_every_row() {
    let (_, table) = twelve_files().await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    table
        .compact()
        .group_size(1000)
        .on_progress(move |it| log.lock().unwrap().push(it))
        .await
        .unwrap();
    let seen = seen.lock().unwrap();
    let last = seen.iter().filter(|it| it.stage == "rewriting rows").max_by_key(|it| it.done);
    assert_eq!(last.map(|it| (it.done, it.total)), Some((12, Some(12))));
    assert!(seen.iter().any(|it| it.is_committing));
}

#[tokio::test]
async fn a_branch_is_compacted_alone_and_keeps_its_checkpoints() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1])).checkpoint("queue", None, 1).await.unwrap();
    table.append(numbered([2])).await.unwrap();
    table.create_branch("side", None).await.unwrap();
    table.append(numbered([3])).branch("side").checkpoint("queue", Some("1"), 3).await.unwrap();

    assert_eq!(table.compact().branch("side").await.unwrap().after.data_files, 1);
    assert_eq!(data_files(&table).await.len(), 2);
    assert_eq!(ids(table.scan().reference("side")).await, [1, 2, 3]);
    table.compact().await.unwrap();
    table.expire().before(i64::MAX).await.unwrap();
    assert_eq!(table.checkpoints("side").unwrap()["queue"], "3");
    table.append(numbered([4])).checkpoint("queue", Some("1"), 4).await.unwrap();
}

#[tokio::test]
async fn mistakes_are_refused_before_anything_changes() {
    let (warehouse, table) = twelve_files().await;
    let files = warehouse.files().await;
    let compact = || table.compact().cluster_by(["id"]);
    assert_fails(compact().filter("di = 1").await, ErrorKind::InvalidInput, &["di"]);
    assert_fails(compact().branch("nope").await, ErrorKind::NotFound, &["nope"]);
    assert_fails(compact().target_size(0).await, ErrorKind::InvalidInput, &["target size"]);
    assert_fails(compact().min_deleted(30.0).await, ErrorKind::InvalidInput, &["between 0 and 1"]);
    assert_eq!(warehouse.files().await, files);
}

#[tokio::test]
async fn a_file_that_is_listed_twice_is_left_alone() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    for id in 1..4 {
        table.append(numbered([id])).await.unwrap();
    }
    let table = warehouse.commit([data_files(&table).await.remove(0)]).await;
    assert_eq!(table.compact().group_size(1).await.unwrap().rewritten_files, 2);
    assert_eq!(ids(table.scan()).await, [1, 2, 3, 3]);
}

#[tokio::test]
async fn a_filter_may_name_the_present() {
    let (_, table) = create(COPY_ON_WRITE, "id long, day date", "day").await;
    for id in [1, 2] {
        let days = [format!("{id}, 2001-01-01"), format!("{id}, 2999-01-01")];
        table.append(batch("id, day", &days)).await.unwrap();
    }
    let outcome = table.compact().filter("day < current_date").await.unwrap();
    assert_eq!((outcome.rewritten_files, outcome.after.data_files), (2, 3));
}
