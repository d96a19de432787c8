use std::fs;

use growler::{Alter, ErrorKind, Table};

use super::{Lake, NOW, data_files, file_of, folder_of, forget_origin, maintain};
use crate::support::{assert_fails, ids, numbered};

#[tokio::test]
async fn a_copy_cannot_be_registered() {
    let (lake, table) = Lake::with_table().await;
    let copy = lake.copy(&table, "copy");
    for catalog in &lake.catalogs {
        let refusal = catalog.register_table("a.copy", &copy).await;
        assert_fails(refusal, ErrorKind::ReadOnly, &["copied", "lake0/a/t"]);
        assert_fails(catalog.open_table("a.copy").await, ErrorKind::NotFound, &[]);
    }
    maintain(&table).await.unwrap();
    assert_eq!((lake.ids(0, "a.t").await, data_files(&table)), (vec![1, 2], 1));
}

#[tokio::test]
async fn a_copy_that_another_program_registered_cannot_change_the_original() {
    let (lake, table) = Lake::with_table().await;
    forget_origin(&table).await;
    let file = lake.copy(&table, "copy");
    let copy = lake.register_behind_growlers_back(1, "a.copy", &file).await;
    assert_fails(copy.compact().all().await, ErrorKind::ReadOnly, &["copied"]);

    // That program's commit goes in the original's folder.
    let mut next: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let entry = serde_json::json!({"metadata-file": file, "timestamp-ms": next["last-updated-ms"]});
    next["metadata-log"].as_array_mut().unwrap().push(entry);
    let committed = folder_of(&table).join("metadata/00004-a.metadata.json");
    fs::write(&committed, next.to_string()).unwrap();
    let copy = lake.register_behind_growlers_back(2, "a.copy", committed.to_str().unwrap()).await;
    assert_fails(maintain(&copy).await, ErrorKind::ReadOnly, &["registered from this copy"]);
    assert_eq!(lake.ids(0, "a.t").await, [1, 2]);
}

#[tokio::test]
async fn neither_of_two_names_deletes_until_one_is_dropped() {
    for (is_foreign, dropped) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let (lake, first) = Lake::with_table().await;
        if is_foreign {
            forget_origin(&first).await;
        }
        let second = lake.catalogs[1].register_table("a.t", &file_of(&first)).await.unwrap();
        let tables = [first, second];
        for table in &tables {
            assert_fails(maintain(table).await, ErrorKind::ReadOnly, &["another name"]);
            assert_fails(table.clean().await, ErrorKind::ReadOnly, &["take_over_table"]);
        }
        assert_eq!([lake.ids(0, "a.t").await, lake.ids(1, "a.t").await], [[1, 2]; 2]);

        lake.catalogs[dropped].drop_table("a.t").await.unwrap();
        let left = &tables[1 - dropped];
        maintain(left).await.unwrap();
        assert_eq!((ids(left.scan()).await, data_files(left)), (vec![1, 2], 1));
    }
}

#[tokio::test]
async fn commits_under_one_name_leave_the_metadata_file_of_the_other() {
    for (is_by_growler, catalog, writer) in
        [(true, 1, 0), (true, 1, 1), (false, 1, 1), (false, 0, 0)]
    {
        let (lake, first) = Lake::with_table().await;
        let second = match is_by_growler {
            true => lake.catalogs[catalog].register_table("a.u", &file_of(&first)).await.unwrap(),
            false => lake.register_behind_growlers_back(catalog, "a.u", &file_of(&first)).await,
        };
        for round in 0..12 {
            let change = Alter::new().set_property("round", round);
            [&first, &second][writer].alter(change).await.unwrap();
        }
        assert_eq!([lake.ids(0, "a.t").await, lake.ids(catalog, "a.u").await], [[1, 2]; 2]);
    }
}

#[tokio::test]
async fn a_table_moves_by_drop_and_register_and_keeps_working_after_renames() {
    let (lake, table) = Lake::with_table().await;
    lake.catalogs[0].rename_table("a.t", "a.u").await.unwrap();
    let renamed = lake.catalogs[0].open_table("a.u").await.unwrap();
    maintain(&renamed).await.unwrap();
    lake.catalogs[0].drop_table("a.u").await.unwrap();
    lake.catalogs[1].register_table("a.v", &file_of(&renamed)).await.unwrap();
    lake.catalogs[1].rename_table("a.v", "a.w").await.unwrap();

    let moved = lake.catalogs[1].open_table("a.w").await.unwrap();
    moved.append(numbered([3])).await.unwrap();
    maintain(&moved).await.unwrap();
    assert_eq!((lake.ids(1, "a.w").await, data_files(&moved)), (vec![1, 2, 3], 1));
    assert_eq!(moved.metadata().properties(), table.metadata().properties());
}

#[tokio::test]
async fn a_name_takes_the_table_over_from_one_that_another_program_dropped() {
    for is_registered in [false, true] {
        let (lake, first) = Lake::with_table().await;
        let catalog = &lake.catalogs[1];
        let file = file_of(&first);
        lake.drop_behind_growlers_back(0, "a.t");
        if is_registered {
            let second = catalog.register_table("a.t", &file).await.unwrap();
            assert_fails(maintain(&second).await, ErrorKind::ReadOnly, &["a.t in", "0.db"]);
        }
        let location = (!is_registered).then_some(file.as_str());
        let table = catalog.take_over_table("a.t", location).await.unwrap();
        maintain(&table).await.unwrap();
        assert_eq!((lake.ids(1, "a.t").await, data_files(&table)), (vec![1, 2], 1));
    }
}

#[tokio::test]
async fn a_name_that_lost_the_table_deletes_nothing() {
    let (lake, first) = Lake::with_table().await;
    lake.catalogs[1].take_over_table("a.t", Some(&file_of(&first))).await.unwrap();
    assert_fails(maintain(&first).await, ErrorKind::ReadOnly, &["1.db"]);
    assert_eq!(lake.ids(1, "a.t").await, [1, 2]);
}

#[tokio::test]
async fn a_name_that_another_program_registered_deletes_nothing() {
    let (lake, first) = Lake::with_table().await;
    let second = lake.register_behind_growlers_back(1, "a.t", &file_of(&first)).await;
    assert_fails(maintain(&second).await, ErrorKind::ReadOnly, &["0.db"]);
    assert_eq!(lake.ids(0, "a.t").await, [1, 2]);
}

#[tokio::test]
async fn a_second_name_in_the_same_database_is_found_though_nothing_records_it() {
    let (lake, first) = Lake::with_table().await;
    forget_origin(&first).await;
    lake.register_behind_growlers_back(0, "a.u", &file_of(&first)).await;
    assert_fails(maintain(&first).await, ErrorKind::ReadOnly, &["a.u in"]);
    let take_over = lake.catalogs[0].take_over_table("a.t", None).await;
    assert_fails(take_over, ErrorKind::InvalidInput, &["a.u in"]);
    assert_eq!(lake.ids(0, "a.u").await, [1, 2]);
}

#[tokio::test]
async fn one_commit_under_an_unrecorded_name_keeps_its_files_however_old_it_is() {
    for (later_commits, adds_rows) in [(1, true), (25, true), (25, false)] {
        let (lake, first) = Lake::with_table().await;
        let second = lake.register_behind_growlers_back(1, "a.t", &file_of(&first)).await;
        match adds_rows {
            true => second.append(numbered([3])).await.unwrap(),
            false => second.alter(Alter::new().set_property("k", "v")).await.unwrap(),
        };
        let expected = lake.ids(1, "a.t").await;
        for round in 0..later_commits {
            first.alter(Alter::new().set_property("round", round)).await.unwrap();
        }
        first.compact().all().await.unwrap();
        let expired = first.expire().older_than(NOW).await.unwrap();
        let cleaned = first.clean().older_than(NOW).await.unwrap();
        for notes in [expired.notes, cleaned.notes] {
            assert!(notes[0].contains(&file_of(&second)), "{notes:?}");
        }
        assert_eq!(lake.ids(1, "a.t").await, expected);

        lake.catalogs[0].take_over_table("a.t", None).await.unwrap();
        first.clean().older_than(NOW).await.unwrap();
        assert_eq!((lake.ids(0, "a.t").await, data_files(&first)), (vec![1, 2], 1));
    }
}

#[tokio::test]
async fn versions_that_the_log_has_outgrown_keep_no_file() {
    let (_lake, table) = Lake::with_table().await;
    forget_origin(&table).await;
    for round in 0..25 {
        table.alter(Alter::new().set_property("round", round)).await.unwrap();
    }
    table.compact().all().await.unwrap();
    let expired = table.expire().older_than(NOW).await.unwrap();
    assert_eq!((expired.notes, data_files(&table)), (vec![], 1));
}

#[tokio::test]
async fn the_attempts_of_commits_that_landed_keep_no_file() {
    let (_lake, table) = Lake::with_table().await;
    let metadata = table.metadata();
    let versions = metadata.metadata_log().iter().map(|entry| entry.metadata_file.clone());
    for (number, file) in versions.chain([file_of(&table)]).enumerate() {
        let attempt = folder_of(&table).join(format!("metadata/0000{number}-a.metadata.json"));
        fs::copy(file.trim_start_matches("file://"), attempt).unwrap();
    }
    table.compact().all().await.unwrap();
    let expired = table.expire().older_than(NOW).await.unwrap();
    assert_eq!((expired.notes, data_files(&table)), (vec![], 1));
    assert_eq!(table.clean().older_than(NOW).await.unwrap().deleted.metadata_files, 3);
}

#[tokio::test]
async fn a_version_whose_files_have_expired_cannot_be_registered() {
    let (lake, table) = Lake::with_table().await;
    let outdated = file_of(&table);
    maintain(&table).await.unwrap();
    lake.catalogs[0].drop_table("a.t").await.unwrap();
    let refusal = lake.catalogs[1].register_table("a.t", &outdated).await;
    assert_fails(refusal, ErrorKind::InvalidInput, &["latest metadata file"]);
}

#[tokio::test]
async fn a_catalogs_table_is_not_read_by_its_folder() {
    let (_lake, table) = Lake::with_table().await;
    let words = ["catalog", &file_of(&table)];
    assert_fails(Table::open(folder_of(&table)).await, ErrorKind::InvalidInput, &words);
    assert_eq!(ids(Table::open(file_of(&table)).await.unwrap().scan()).await, [1, 2]);
}

#[tokio::test]
async fn the_hint_of_a_registered_folder_names_no_version() {
    for is_by_growler in [true, false] {
        let lake = Lake::new().await;
        let by_path = Table::create(lake.path("t"), "id long").await.unwrap();
        let by_name = match is_by_growler {
            true => lake.catalogs[0].register_table("a.t", &file_of(&by_path)).await.unwrap(),
            false => lake.register_behind_growlers_back(0, "a.t", &file_of(&by_path)).await,
        };
        by_name.append(numbered([1])).await.unwrap();

        let hint = fs::read_to_string(lake.path("t/metadata/version-hint.text")).unwrap();
        assert!(!lake.path(&format!("t/metadata/v{hint}.metadata.json")).exists(), "{hint}");
        assert_fails(Table::open(lake.path("t")).await, ErrorKind::InvalidInput, &["catalog"]);
    }
}

#[tokio::test]
async fn a_folder_takes_its_table_back_only_once_the_name_is_dropped() {
    let lake = Lake::new().await;
    let by_path = Table::create(lake.path("t"), "id long").await.unwrap();
    lake.catalogs[0].register_table("a.t", &file_of(&by_path)).await.unwrap();
    by_path.refresh().await.unwrap();
    let take_back = || by_path.alter(Alter::new().unset_property("growler.registered-as"));
    assert_fails(take_back().await, ErrorKind::ReadOnly, &["a.t in", "drop"]);

    lake.catalogs[0].drop_table("a.t").await.unwrap();
    take_back().await.unwrap();
    let hint = fs::read_to_string(lake.path("t/metadata/version-hint.text")).unwrap();
    assert!(file_of(&by_path).ends_with(&format!("/v{hint}.metadata.json")), "{hint}");
}
