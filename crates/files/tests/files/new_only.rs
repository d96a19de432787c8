//! Loading each file once.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use growler::{NewLoads, SourceFile, Table, TryStreamExt};
use growler_files::{Changed, Input, NewOnly, ReadOptions};

use crate::support::{Place, assert_fails, rows};

/// Loads what is new in `source`, and returns the numbers of files that were read and passed over.
async fn load(
    place: &Place,
    table: &Table,
    source: &str,
    settings: NewOnly,
) -> growler::Result<[u64; 2]> {
    let loaded = place.append(table, source, place.new_only(settings)).await?;
    Ok([loaded.loaded_files, loaded.skipped_files])
}

async fn write_id(place: &Place, name: &str, id: u32) {
    place.write(name, format!("id\n{id}\n")).await;
}

fn set_age(place: &Place, name: &str, seconds: u64) {
    let file = File::options().write(true).open(place.path(name)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

fn when_changed(choice: Changed) -> NewOnly {
    NewOnly { changed: Some(choice), ..Default::default() }
}

#[tokio::test]
async fn each_file_lands_once_and_a_changed_one_stops_the_load() {
    for root in ["in", "mem://b/in"] {
        let place = Place::new();
        let table = place.table("id int").await;
        let run = |settings| load(&place, &table, root, settings);
        write_id(&place, &format!("{root}/a.csv"), 1).await;
        assert_eq!(run(NewOnly::default()).await.unwrap(), [1, 0]);
        assert_eq!(run(NewOnly::default()).await.unwrap(), [0, 1]);
        assert_eq!(table.metadata().snapshots().len(), 1);

        write_id(&place, &format!("{root}/b.csv"), 2).await;
        write_id(&place, &format!("{root}/a.csv"), 33).await;
        assert_fails(
            run(NewOnly::default()).await,
            &["a.csv", "has changed", "`changed = skip`", "`changed = load`"],
        );
        assert_eq!(run(when_changed(Changed::Skip)).await.unwrap(), [1, 1]);
        assert_eq!(run(NewOnly::default()).await.unwrap(), [0, 2]);
        write_id(&place, &format!("{root}/a.csv"), 444).await;
        assert_eq!(run(when_changed(Changed::Load)).await.unwrap(), [1, 1]);
        assert_eq!(rows(&table).await, ["1", "2", "444"]);

        let record = table.loads("main").await.unwrap();
        let record = record
            .files()
            .iter()
            .map(|it| (it.source.location.rsplit('/').next().unwrap(), it.is_read));
        assert_eq!(
            Vec::from_iter(record),
            [("a.csv", true), ("b.csv", true), ("a.csv", false), ("a.csv", true)]
        );
    }
}

#[tokio::test]
async fn a_file_that_is_removed_touched_moved_or_compressed_is_not_loaded_again() {
    let place = Place::new();
    let table = place.table("id int").await;
    let run = |settings| load(&place, &table, "in", settings);
    for (name, id) in [("in/a.csv", 1), ("in/b.csv", 2), ("in/c.csv", 3)] {
        write_id(&place, name, id).await;
    }
    run(NewOnly::default()).await.unwrap();
    fs::remove_file(place.path("in/a.csv")).unwrap();
    set_age(&place, "in/b.csv", 500);
    assert_eq!(run(NewOnly::default()).await.unwrap(), [0, 2]);

    fs::rename(place.path("in/c.csv"), place.path("in/done.csv")).unwrap();
    assert_eq!(run(NewOnly::default()).await.unwrap(), [0, 2]);
    place.write("in/a.csv.zst", zstd::encode_all(&b"id\n1\n"[..], 1).unwrap()).await;
    assert_fails(run(NewOnly::default()).await, &["a.csv.zst", "seems to be"]);
    fs::remove_file(place.path("in/a.csv.zst")).unwrap();

    // The same bytes under a new name, written later, are new rows.
    write_id(&place, "in/d.csv", 1).await;
    assert_eq!(run(NewOnly::default()).await.unwrap(), [1, 2]);
    assert_eq!(rows(&table).await, ["1", "1", "2", "3"]);
}

#[tokio::test]
async fn a_file_that_is_archived_or_unpacked_under_another_name_stops_the_load() {
    let place = Place::new();
    let table = place.table("id int").await;
    let run = || load(&place, &table, "in", NewOnly::default());
    let packed = |id: u32| zstd::encode_all(format!("id\n{id}\n").as_bytes(), 1).unwrap();
    write_id(&place, "in/a.csv", 1).await;
    set_age(&place, "in/a.csv", 500);
    place.write("in/b.csv.zst", packed(2)).await;
    let written = fs::metadata(place.path("in/b.csv.zst")).unwrap().modified().unwrap();
    run().await.unwrap();
    fs::remove_file(place.path("in/a.csv")).unwrap();
    fs::remove_file(place.path("in/b.csv.zst")).unwrap();

    place.write("in/done/a-1.csv.zst", packed(1)).await;
    assert_fails(run().await, &["a-1.csv.zst", "seems to be", "in/a.csv"]);
    place.write("in/done/a-1.csv.zst", packed(3)).await;
    assert_eq!(run().await.unwrap(), [1, 0]);

    write_id(&place, "in/b-1.csv", 2).await;
    let unpacked = File::options().write(true).open(place.path("in/b-1.csv")).unwrap();
    unpacked.set_modified(written).unwrap();
    drop(unpacked);
    assert_fails(run().await, &["b-1.csv", "seems to be", "b.csv.zst"]);
    assert_eq!(rows(&table).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn unfinished_files_are_left_for_a_later_run() {
    let place = Place::new();
    let table = place.table("id int").await;
    for name in ["in/a.csv.part", "in/b.TMP", "in/young.csv", "in/old.csv"] {
        write_id(&place, name, 1).await;
    }
    place.write("in/empty.csv", "").await;
    set_age(&place, "in/old.csv", 120);
    let new_only = Some(NewOnly { min_age: Duration::from_secs(60), ..Default::default() });
    let input = place.input("in", ReadOptions { new_only, ..place.options() }).await.unwrap();
    assert_eq!(Vec::from_iter(input.files()), [place.path("in/old.csv").to_str().unwrap()]);
    assert_eq!(place.notes().matches("left for a later run").count(), 4);

    // This one changes between being found and being read.
    write_id(&place, "in/old.csv", 22).await;
    assert_eq!(input.load().append(&table).await.unwrap().loaded_files, 0);
    assert_eq!(load(&place, &table, "in/old.csv", NewOnly::default()).await.unwrap(), [1, 0]);
    assert_eq!(rows(&table).await, ["22"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_a_stalled_writer_has_open_is_left() {
    let place = Place::new();
    let table = place.table("id int").await;
    place.write("in/_SUCCESS", "").await;
    let mut writer = File::create(place.path("in/a.csv")).unwrap();
    writer.write_all(b"id\n12").unwrap();
    assert_eq!(load(&place, &table, "in", NewOnly::default()).await.unwrap(), [0, 0]);
    writer.write_all(b"34\n").unwrap();
    drop(writer);
    load(&place, &table, "in", NewOnly::default()).await.unwrap();
    assert_eq!(rows(&table).await, ["1234"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn overlapping_loaders_share_the_files_and_others_do_not_conflict() {
    let place = Place::new();
    let location = place.table("id int").await.metadata().location().to_owned();
    let run = async |source| {
        load(&place, &Table::open(&location).await.unwrap(), source, NewOnly::default())
            .await
            .unwrap()[0]
    };
    for round in 0..8 {
        for (offset, name) in ["x/a", "x/b", "y/c"].into_iter().enumerate() {
            write_id(&place, &format!("mem://b/{name}{round}.csv"), 3 * round + offset as u32)
                .await;
        }
        let loaded =
            tokio::join!(run("mem://b/x"), run("mem://b/x/a*"), run("mem://b/x"), run("mem://b/y"));
        assert_eq!((loaded.0 + loaded.1 + loaded.2, loaded.3), (2, 1));
    }
    let mut expected = Vec::from_iter((0..24).map(|id| id.to_string()));
    expected.sort();
    assert_eq!(rows(&Table::open(&location).await.unwrap()).await, expected);
}

#[tokio::test]
async fn the_record_stays_small_outlives_maintenance_and_follows_a_rollback() {
    let place = Place::new();
    let table = place.table("id int").await;
    let run = || load(&place, &table, "mem://b/in", NewOnly::default());
    for id in 0..30 {
        write_id(&place, &format!("mem://b/in/{id}.csv"), id).await;
        assert_eq!(run().await.unwrap(), [1, id.into()]);
    }
    table.rollback_to(table.metadata().snapshots()[27].snapshot_id).await.unwrap();
    assert_eq!(run().await.unwrap(), [2, 28]);

    table.compact().await.unwrap();
    table.expire().older_than(Duration::ZERO).await.unwrap();
    table.clean().older_than(Duration::ZERO).await.unwrap();
    assert_eq!((run().await.unwrap(), table.scan().count().await.unwrap()), ([0, 30], 30));
    let files: Vec<_> = place
        .storage()
        .file_io()
        .unwrap()
        .list(table.metadata().location())
        .await
        .unwrap()
        .try_collect()
        .await
        .unwrap();
    let stored = files.iter().filter(|file| file.location.contains("/_loaded-")).count();
    let current = table.checkpoint("growler.loaded").unwrap().unwrap().split(' ').count();
    // The segments of the last ten commits stay, for the checkpoint's saved copies.
    assert!(current <= 3 && stored <= current + 10, "{current} of {stored}");
}

#[tokio::test]
async fn files_that_a_plain_load_took_are_not_doubled() {
    let place = Place::new();
    let table = place.table("id int").await;
    write_id(&place, "mem://b/few/a.csv", 1).await;
    place.append(&table, "mem://b/few", place.options()).await.unwrap();
    write_id(&place, "mem://b/few/b.csv", 2).await;
    assert_eq!(load(&place, &table, "mem://b/few", NewOnly::default()).await.unwrap(), [1, 1]);

    for id in 0..40 {
        write_id(&place, &format!("mem://b/many/{id}.csv"), id).await;
    }
    place.append(&table, "mem://b/many", place.options()).await.unwrap();
    let run = |settings| load(&place, &table, "mem://b/many", settings);
    assert_fails(run(when_changed(Changed::Skip)).await, &["among 40 files", "`mark_loaded`"]);
    assert_eq!(run(NewOnly { mark_loaded: true, ..Default::default() }).await.unwrap(), [0, 40]);
    assert_eq!(
        (run(NewOnly::default()).await.unwrap(), table.scan().count().await.unwrap()),
        ([0, 40], 42)
    );
}

#[tokio::test]
async fn an_upsert_that_has_fallen_behind_applies_the_files_in_order() {
    let place = Place::new();
    let table = place.table("id int, state string").await;
    let upsert = async || {
        place
            .input("in", place.new_only(NewOnly::default()))
            .await?
            .load()
            .upsert(&table, ["id"], None)
            .await
    };
    place.write("in/9.csv", "id,state\n1,new\n2,new\n").await;
    place.write("in/10.csv", "id,state\n1,paid\n").await;
    set_age(&place, "in/10.csv", 60);
    assert_fails(upsert().await, &["same key", "9.csv", "10.csv", "which is later"]);
    set_age(&place, "in/9.csv", 120);
    assert_eq!(upsert().await.unwrap().loaded_files, 2);
    assert_eq!(upsert().await.unwrap().loaded_files, 0);
    assert_eq!(rows(&table).await, ["1,paid", "2,new"]);
}

#[tokio::test]
async fn an_upsert_that_is_far_behind_catches_up_over_several_runs() {
    let place = Place::new();
    let table = place.table("id int").await;
    for number in 0..103 {
        let total = if number == 0 { "1".into() } else { format!("{number}.5") };
        place.write(&format!("mem://b/in/{number}.csv"), format!("id,total\n1,{total}\n")).await;
    }
    for (files, row) in [(100, "1,99.5"), (3, "1,102.5")] {
        let options = ReadOptions { add_columns: true, ..place.new_only(NewOnly::default()) };
        let input = place.input("mem://b/in", options).await.unwrap();
        assert_eq!(input.load().upsert(&table, ["id"], None).await.unwrap().loaded_files, files);
        assert_eq!(rows(&table).await, [row]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_rotated_log_is_loaded_once_and_a_file_swapped_in_secret_is_noticed() {
    let place = Place::new();
    let table = place.table("id int").await;
    let run = |settings| load(&place, &table, "in", settings);
    write_id(&place, "in/log.csv", 1).await;
    run(NewOnly::default()).await.unwrap();
    fs::rename(place.path("in/log.csv"), place.path("in/log.1.csv")).unwrap();
    write_id(&place, "in/log.csv", 2).await;
    assert_eq!(run(when_changed(Changed::Load)).await.unwrap(), [1, 1]);
    assert_eq!(rows(&table).await, ["1", "2"]);

    let time = fs::metadata(place.path("in/log.csv")).unwrap().modified().unwrap();
    // The clock that stamps files can be 10 ms coarse.
    std::thread::sleep(Duration::from_millis(20));
    write_id(&place, "in/log.csv", 3).await;
    File::options().write(true).open(place.path("in/log.csv")).unwrap().set_modified(time).unwrap();
    assert_fails(run(NewOnly::default()).await, &["log.csv", "has changed"]);
}

#[tokio::test]
async fn a_file_that_changes_or_moves_after_a_plain_load_stops_the_next() {
    let place = Place::new();
    for (root, after) in [("x", "x/a.csv"), ("y", "y/b.csv"), ("z", "z/a.csv.zst")] {
        let table = place.table("id int").await;
        let before = format!("{root}/a.csv");
        write_id(&place, &before, 1).await;
        place.append(&table, root, place.options()).await.unwrap();
        fs::rename(place.path(&before), place.path(after)).unwrap();
        if root != "y" {
            place.write(after, "id\n1\n2\n").await;
        }
        assert_fails(load(&place, &table, root, NewOnly::default()).await, &["changed or moved"]);
    }
}

#[tokio::test]
async fn a_file_that_is_moved_by_copying_stops_the_load_unless_its_folder_gives_other_rows() {
    let place = Place::new();
    let table = place.table("id int, shop int").await;
    let run = || load(&place, &table, "in", NewOnly::default());
    let moved = async |from: &str, to: &str| {
        write_id(&place, to, 1).await;
        set_age(&place, to, to.len() as u64);
        fs::remove_file(place.path(from)).unwrap();
    };
    write_id(&place, "in/shop=1/a.csv", 1).await;
    run().await.unwrap();
    moved("in/shop=1/a.csv", "in/shop=2/a.csv").await;
    assert_eq!(run().await.unwrap(), [1, 0]);
    moved("in/shop=2/a.csv", "in/shop=2/done/a.csv").await;
    assert_fails(run().await, &["done/a.csv", "seems to be", "shop=2/a.csv"]);
}

#[tokio::test]
async fn a_record_conflicts_with_the_same_file_compressed_and_with_a_rollback() {
    let place = Place::new();
    let table = place.table("id int").await;
    let file = |name: &str| vec![SourceFile { location: name.into(), ..Default::default() }];
    let commit = async |records: Vec<NewLoads>| {
        let mut transaction = table.transaction();
        records.into_iter().for_each(|record| transaction.record_loads(record));
        transaction.commit().await
    };
    let empty = table.loads("main").await.unwrap();
    let both = vec![empty.adding(file("a.csv"), vec![]), empty.adding(file("b.csv"), vec![])];
    let first = commit(both).await.unwrap().snapshot().unwrap().snapshot_id;
    assert_fails(commit(vec![empty.adding(file("a.csv.gz"), vec![])]).await, &["meanwhile"]);
    commit(vec![empty.adding(file("c.csv"), vec![])]).await.unwrap();

    let three = table.loads("main").await.unwrap();
    assert_eq!(three.files().len(), 3);
    table.rollback_to(first).await.unwrap();
    assert_fails(commit(vec![three.adding(vec![], file("done.csv"))]).await, &["rolled back"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn odd_names_and_links_hide_no_file() {
    use std::os::unix::ffi::OsStrExt;
    let place = Place::new();
    let table = place.table("id int").await;
    write_id(&place, "in/z.csv", 1).await;
    std::os::unix::fs::symlink("z.csv", place.path("in/README")).unwrap();
    for (name, id) in [(b"\xe4.csv", 2), (b"\xf6.csv", 3)] {
        let path = place.path("in").join(std::ffi::OsStr::from_bytes(name));
        fs::write(path, format!("id\n{id}\n")).unwrap();
    }
    place.write("in/~$z.csv", "lock").await;
    place.write("in/z.csv:Zone.Identifier", "[ZoneTransfer]").await;
    assert_eq!(load(&place, &table, "in", NewOnly::default()).await.unwrap(), [3, 0]);
    assert_eq!(rows(&table).await, ["1", "2", "3"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_renamed_file_is_known_although_it_was_touched_or_has_grown() {
    let place = Place::new();
    let table = place.table("id int, shop int").await;
    let run = || load(&place, &table, "in", NewOnly::default());
    let rename = |from, to| fs::rename(place.path(from), place.path(to)).unwrap();
    write_id(&place, "in/shop=1/a.csv", 1).await;
    run().await.unwrap();

    rename("in/shop=1/a.csv", "in/shop=1/b.csv");
    set_age(&place, "in/shop=1/b.csv", 60);
    assert_eq!(run().await.unwrap(), [0, 1]);

    rename("in/shop=1", "in/shop=2");
    assert_fails(run().await, &["shop=2/b.csv", "seems to be", "shop=1/b.csv"]);
    rename("in/shop=2", "in/shop=1");

    rename("in/shop=1/b.csv", "in/shop=1/c.csv");
    let mut file = File::options().append(true).open(place.path("in/shop=1/c.csv")).unwrap();
    file.write_all(b"2\n").unwrap();
    drop(file);
    assert_fails(run().await, &["c.csv", "b.csv", "has grown"]);
    assert_eq!(rows(&table).await, ["1,1"]);
}

#[tokio::test]
async fn a_file_that_is_named_twice_is_refused_or_loaded_once() {
    let place = Place::new();
    let table = place.table("id int").await;
    write_id(&place, "a.csv", 1).await;
    let twice = || [place.path("a.csv"), place.path("a.csv")];
    assert_fails(Input::open(twice(), place.options()).await, &["a.csv is given twice"]);
    let input = Input::open(twice(), place.new_only(NewOnly::default())).await.unwrap();
    input.load().append(&table).await.unwrap();
    assert_eq!(rows(&table).await, ["1"]);
}
