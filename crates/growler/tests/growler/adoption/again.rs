use std::time::Duration;

use growler::{ErrorKind, FormatVersion, Table};

use super::{Lake, WAYS};
use crate::support::{Fault, Gate, LOCATION, Verb, Warehouse, assert_fails, ids, numbered};

/// Ids 1 and 2 in `a`, and 3 in `b`.
async fn adopted((version, mode): (FormatVersion, &str)) -> (Lake, Table) {
    let lake = Lake::default();
    lake.put("p=1/a.parquet", numbered([1, 2])).await;
    lake.put("p=1/b.parquet", numbered([3])).await;
    let adopt = lake.adopt().format_version(version).property("write.delete.mode", mode);
    let table = adopt.await.unwrap().table().unwrap();
    (lake, table)
}

async fn ledgers(warehouse: &Warehouse) -> Vec<String> {
    warehouse.files().await.into_iter().filter(|it| it.contains("_adopted")).collect()
}

#[tokio::test]
async fn the_table_follows_new_changed_and_gone_files() {
    let lake = Lake::of(&["a.parquet", "b.parquet", "c.parquet"]).await;
    assert_eq!(lake.adopt().dry_run().await.unwrap().records_after, 3);
    assert_eq!(lake.warehouse.files().await, [""; 0]);
    lake.table().await;
    let files = lake.warehouse.files().await;
    assert_eq!(lake.adopt().await.unwrap().snapshot_id, None);

    lake.remove("a.parquet").await;
    lake.put("b.parquet", numbered([20, 21])).await;
    lake.put("d.parquet", numbered([4])).await;
    let rehearsed = lake.adopt().dry_run().await.unwrap();
    assert_eq!(lake.warehouse.files().await, files);
    for it in [rehearsed, lake.adopt().await.unwrap()] {
        assert_eq!([it.added_files, it.replaced_files, it.dropped_files], [1, 1, 1]);
        assert_eq!([it.files_before, it.files_after, it.records_after], [3, 3, 4]);
    }
    assert_eq!(ids(lake.table().await.scan()).await, [3, 4, 20, 21]);
    lake.put("a.parquet", numbered([1])).await;
    assert_eq!(ids(lake.table().await.scan()).await, [1, 3, 4, 20, 21]);
}

#[tokio::test]
async fn deleted_rows_stay_deleted_through_expiry_and_the_folder_is_untouched() {
    for way in WAYS {
        let (lake, table) = adopted(way).await;
        lake.put("p=2/c.parquet", numbered([4])).await;
        let state = lake.state().await;
        lake.table().await;
        table.delete("id in (1, 3)").await.unwrap();
        table.expire().older_than(Duration::ZERO).await.unwrap();
        table.delete("id = 4").await.unwrap();
        table.clean().older_than(Duration::ZERO).await.unwrap();
        assert_eq!((lake.state().await, ledgers(&lake.warehouse).await.len()), (state, 1));

        lake.put("p=2/d.parquet", numbered([5])).await;
        assert_eq!(ids(lake.table().await.scan()).await, [2, 5], "{way:?}");
    }
}

#[tokio::test]
async fn compacted_rows_are_not_taken_again() {
    for way in WAYS {
        let (lake, table) = adopted(way).await;
        let state = lake.state().await;
        assert_eq!(table.compact().await.unwrap().rewritten_files, 2);
        table.delete("id = 2").await.unwrap();
        table.expire().older_than(Duration::ZERO).await.unwrap();
        table.clean().older_than(Duration::ZERO).await.unwrap();
        assert_eq!((ids(lake.table().await.scan()).await, lake.state().await), (vec![1, 3], state));
        lake.put("p=1/b.parquet", numbered([3])).await;
        assert_fails(
            lake.adopt().await,
            ErrorKind::InvalidInput,
            &["p=1/b.parquet", "has changed"],
        );
    }
}

#[tokio::test]
async fn the_record_outlives_every_snapshot_that_growler_wrote() {
    let (lake, table) = adopted(WAYS[1]).await;
    table.delete("id = 3").await.unwrap();
    lake.warehouse.commit([]).await;
    assert_eq!(table.expire().older_than(Duration::ZERO).await.unwrap().snapshots_after, 1);
    table.clean().older_than(Duration::ZERO).await.unwrap();
    assert_eq!(ids(lake.table().await.scan()).await, [1, 2]);

    lake.warehouse.remove(&ledgers(&lake.warehouse).await[0]).await;
    assert_fails(lake.adopt().await, ErrorKind::NotFound, &["_adopted", "records which files"]);
}

#[tokio::test]
async fn a_folder_inside_the_tables_own_is_never_deleted_from() {
    let warehouse = Warehouse::new();
    let properties = parquet::file::properties::WriterProperties::builder();
    let file = warehouse.parquet(numbered([1]), &[], properties).await.path;
    warehouse.write("data/raw/a.parquet", warehouse.read(&file).await).await;
    let adopt = Table::adopt(format!("{LOCATION}/data/raw"), LOCATION).options(warehouse.options());
    let table = adopt.await.unwrap().table().unwrap();
    warehouse.write("data/raw/notes.txt", "x").await;
    table.delete("true").await.unwrap();

    let expired = table.expire().older_than(Duration::ZERO).await.unwrap();
    assert!(expired.notes[0].contains("adopted folder"), "{:?}", expired.notes);
    table.clean().older_than(Duration::ZERO).await.unwrap();
    let left = warehouse.files().await.into_iter().filter(|it| it.starts_with("data/"));
    assert_eq!(Vec::from_iter(left), ["data/raw/a.parquet", "data/raw/notes.txt"]);
}

#[tokio::test]
async fn a_source_that_changes_after_its_rows_did_stops_the_run() {
    for (way, is_gone) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (lake, table) = adopted(way).await;
        table.delete("id = 1").await.unwrap();
        match is_gone {
            true => lake.remove("p=1/a.parquet").await,
            false => lake.put("p=1/a.parquet", numbered([7, 8])).await,
        }
        lake.put("p=1/c.parquet", numbered([4])).await;
        let words = ["p=1/a.parquet", "Adopt::accept_changes"];
        let files = lake.warehouse.files().await;
        assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &words);
        assert_eq!(lake.warehouse.files().await, files);

        let notes = lake.adopt().accept_changes(true).await.unwrap().notes;
        let outcome = match (way.1, is_gone) {
            ("copy-on-write", true) => "gone, but rows",
            ("copy-on-write", false) => "not taken again",
            (_, true) => "gone, and dropped",
            (_, false) => "taken again whole",
        };
        assert!(notes[0].contains(&format!("p=1/a.parquet: {outcome}")), "{notes:?}");
        let expected: &[i64] = match (way.1, is_gone) {
            ("copy-on-write", _) => &[2, 3, 4],
            (_, true) => &[3, 4],
            (_, false) => &[3, 4, 7, 8],
        };
        assert_eq!(ids(lake.table().await.scan()).await, expected, "{way:?} {is_gone}");
    }
}

#[tokio::test]
async fn a_rollback_takes_the_record_back_too() {
    let (lake, table) = adopted(WAYS[1]).await;
    let first = table.metadata().current_snapshot().unwrap().snapshot_id;
    lake.put("p=1/c.parquet", numbered([4])).await;
    lake.table().await.rollback_to(first).await.unwrap();
    assert_eq!(ids(lake.table().await.scan()).await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn rival_adoptions_take_each_file_once() {
    let lake = Lake::default();
    for id in [1, 2] {
        let gate = Gate::new();
        lake.put(&format!("{id}.parquet"), numbered([id])).await;
        lake.warehouse.store.inject(Verb::Put, "metadata.json", Fault::WaitBefore(gate.clone()));
        let rival = async {
            gate.reached().await;
            lake.table().await;
            gate.open();
        };
        let (slow, ()) = tokio::join!(lake.adopt().into_future(), rival);
        assert_eq!(slow.unwrap().added_files, 0);
    }
    assert_eq!(ids(lake.table().await.scan()).await, [1, 2]);
    assert_eq!(ledgers(&lake.warehouse).await.len(), 2);
}

#[tokio::test]
async fn a_delete_during_the_replacement_of_its_file_is_not_undone() {
    for way in WAYS {
        let (lake, table) = adopted(way).await;
        let gate = Gate::new();
        lake.put("p=1/a.parquet", numbered([1, 2])).await;
        lake.warehouse.store.inject(Verb::Put, "metadata.json", Fault::WaitBefore(gate.clone()));
        let rival = async {
            gate.reached().await;
            table.delete("id < 3").await.unwrap();
            gate.open();
        };
        let (slow, ()) = tokio::join!(lake.adopt().into_future(), rival);
        assert_fails(slow, ErrorKind::InvalidInput, &["has changed"]);
        table.refresh().await.unwrap();
        assert_eq!(ids(table.scan()).await, [3]);
    }
}

#[tokio::test]
async fn a_small_budget_takes_several_commits_and_a_failure_keeps_the_earlier_ones() {
    let lake = Lake::of(&["p=1/a.parquet", "p=2/a.parquet", "p=x/a.parquet"]).await;
    lake.warehouse.store.inject(Verb::Put, "v3.metadata.json", Fault::FailBefore);
    assert_fails(lake.adopt().memory(0).await, ErrorKind::CommitUnknown, &[]);
    let adopted = lake.adopt().await.unwrap();
    assert_eq!((adopted.files_before, adopted.added_files), (2, 1));
    assert_eq!(ids(adopted.table().unwrap().scan()).await, [1, 2, 3]);
}

#[tokio::test]
async fn a_refusal_counts_the_files_and_so_does_the_note() {
    let (lake, table) = adopted(WAYS[1]).await;
    table.compact().await.unwrap();
    lake.put("p=1/a.parquet", numbered([7])).await;
    lake.put("p=1/b.parquet", numbered([8])).await;
    assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &["2 files"]);
    let notes = lake.adopt().accept_changes(true).await.unwrap().notes;
    assert!(notes[0].contains("p=1/a.parquet and 1 more"), "{notes:?}");
}

#[tokio::test]
async fn the_last_file_is_dropped_only_on_request() {
    let lake = Lake::of(&["p=1/a.parquet"]).await;
    lake.table().await;
    lake.remove("p=1/a.parquet").await;
    assert_fails(lake.adopt().await, ErrorKind::NotFound, &["Adopt::accept_changes"]);
    let adopted = lake.adopt().accept_changes(true).await.unwrap();
    assert_eq!((adopted.dropped_files, ids(adopted.table().unwrap().scan()).await), (1, vec![]));
}

#[tokio::test]
async fn the_table_cannot_be_made_to_write_in_the_folder() {
    let (_lake, table) = adopted(WAYS[1]).await;
    for key in ["write.data.path", "write.metadata.path"] {
        let at = |path| growler::Alter::new().set_property(key, format!("memory://lake/{path}"));
        for path in ["folder", "folder/new"] {
            assert_fails(table.alter(at(path)).await, ErrorKind::InvalidInput, &["would write"]);
        }
    }
    let beside = growler::Alter::new().set_property("write.data.path", "memory://lake/folder2");
    table.alter(beside).await.unwrap();
}

#[tokio::test]
async fn a_users_own_gc_setting_takes_the_place_of_adoptions() {
    let (_lake, table) = adopted(WAYS[1]).await;
    table.expire().await.unwrap();
    table.alter(growler::Alter::new().set_property("gc.enabled", false)).await.unwrap();
    assert_fails(table.expire().await, ErrorKind::ReadOnly, &["gc.enabled=false"]);
}

#[tokio::test]
async fn a_copy_is_not_brought_up_to_date_over_a_replaced_file() {
    for replacement in [vec![7], vec![7, 8, 9]] {
        let lake = Lake::of(&["a.parquet", "b.parquet"]).await;
        let to = tempfile::tempdir().unwrap();
        lake.table().await.copy_to(&to).await.unwrap();

        // The rewritten manifest lists b.parquet again, and its copy must pass as the same file.
        lake.remove("a.parquet").await;
        let table = lake.adopt().accept_changes(true).await.unwrap().table().unwrap();
        table.copy_to(&to).await.unwrap();

        lake.put("b.parquet", numbered(replacement)).await;
        let table = lake.adopt().accept_changes(true).await.unwrap().table().unwrap();
        let again = table.copy_to(&to).await;
        assert_fails(again, ErrorKind::PreconditionFailed, &["b.parquet", "replaced"]);
        assert_eq!(ids(Table::open(&to).await.unwrap().scan()).await, [2]);
    }
}

#[tokio::test]
async fn a_renamed_file_neither_doubles_its_rows_nor_brings_deleted_ones_back() {
    for way in WAYS {
        let (lake, table) = adopted(way).await;
        let rename = async |from, to| {
            lake.remove(from).await;
            lake.put(to, numbered([1, 2])).await;
        };
        table.delete("id = 1").await.unwrap();
        if way.1 == "merge-on-read" {
            rename("p=1/a.parquet", "p=1/z.parquet").await;
            let words = ["p=1/z.parquet", "p=1/a.parquet under a new name", "its old name"];
            assert_fails(lake.adopt().accept_changes(true).await, ErrorKind::InvalidInput, &words);
            continue;
        }
        rename("p=1/a.parquet", "p=1/old/z.parquet").await;
        let notes = lake.adopt().accept_changes(true).await.unwrap().notes.join("\n");
        assert!(notes.contains("p=1/old/z.parquet: a renamed file"), "{notes}");
        assert_eq!(ids(lake.table().await.scan()).await, [2, 3]);

        lake.put("p=2/a.parquet", numbered([1, 2])).await;
        assert_eq!(ids(lake.table().await.scan()).await, [1, 2, 2, 3]);
        lake.put("p=1/later.parquet", numbered([1, 2])).await;
        let words = ["p=1/later.parquet", "under a new name", "Adopt::accept_changes"];
        assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &words);
    }
}

#[tokio::test]
async fn a_renamed_file_whose_rows_the_table_has_not_touched_is_followed() {
    let (lake, _) = adopted(WAYS[1]).await;
    lake.remove("p=1/a.parquet").await;
    lake.put("p=1/z.parquet", numbered([1, 2])).await;
    lake.put("p=1/_draft.parquet", numbered([9])).await;
    let notes = lake.adopt().await.unwrap().notes;
    assert!(notes[0].starts_with("ignored p=1/_draft.parquet"), "{notes:?}");
    assert_eq!(ids(lake.table().await.scan()).await, [1, 2, 3]);
}
