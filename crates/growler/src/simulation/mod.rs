//! The commit simulation: a test in which several writers and a reader share one table. The object
//! store fails, stalls, and sometimes reports failure for a write that succeeded.
//!
//! One thread runs everything, so a seed replays a run. Each committed version of the table is
//! compared with an in-memory model, which applies the same operations one after another in commit
//! order. The operations include compaction, expiry, orphan removal and another engine's commits. A
//! third of the runs publish branches and revert commits, and the others roll back.
//!
//! Every snapshot that a version keeps must also give the same rows as before. That check uses only
//! the files that still existed when the next version was committed. Half of the runs use snapshot
//! isolation, under which an operation removes only the rows that it saw.
//!
//! `GROWLER_SEEDS=10000 cargo test --release --lib simulation` is the long run, and
//! `GROWLER_SEEDS=123..124` replays one seed.

mod foreign;
mod judge;
mod model;
mod run;
mod world;

use crate::commit::{Check, DISABLED_CHECK};

fn seeds() -> std::ops::Range<u64> {
    let text = std::env::var("GROWLER_SEEDS").unwrap_or("30".to_owned());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_version_equals_the_model() {
    use rayon::prelude::*;
    let run = |seed| run::simulate(seed).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    let tally = seeds().into_par_iter().map(run).reduce(judge::Tally::default, judge::Tally::plus);
    println!("{tally:?}");
    if seeds().count() > 10 {
        assert!(!tally.counts().contains(&0), "{tally:?}");
    }
}

#[test]
fn seeds_that_reach_rare_cases_pass() {
    // These seeds reach rare cases: a reader opens a metadata file that a stalled writer created
    // late; a rollback goes back past a parent snapshot that has expired; the version after a
    // stale hint is deleted while a reader probes for it; and a table's first checkpoint is on a
    // branch, while main has only another engine's snapshots.
    for seed in [1254, 3741, 2091, 9739] {
        assert_eq!(run::simulate(seed).err(), None, "seed {seed}");
    }
}

#[test]
fn a_seed_replays_its_run() {
    assert_eq!(run::simulate(7), run::simulate(7));
}

#[test]
fn a_missing_conflict_check_is_noticed() {
    // Disable each of these three conflict checks in turn. The remaining checks have their own
    // tests. Disabling one of them would show nothing here, because under serializable isolation
    // these three catch the same conflicts.
    for check in [Check::AddedRows, Check::DeletedFromOurFile, Check::SecondVector] {
        DISABLED_CHECK.set(Some(check));
        let noticed = (0..2000).find(|seed| run::simulate_contention(*seed).is_err());
        DISABLED_CHECK.set(None);
        let seed = noticed.unwrap_or_else(|| panic!("nothing went wrong without {check:?}"));
        println!("without {check:?}, seed {seed} fails");
        assert_eq!(
            run::simulate_contention(seed).err(),
            None,
            "with every check, seed {seed} passes"
        );
    }
}

#[test]
fn a_kept_snapshot_that_has_lost_a_file_is_noticed() {
    let fault = run::simulate_loss(0).unwrap_err();
    assert!(fault.contains("is unreadable"), "{fault}");
}

/// A snapshot's entry in the snapshot log must not be later than the snapshot's own timestamp. The
/// simulated clock advances every time it is read, so this test fails if a commit takes the two
/// times from separate readings.
#[tokio::test]
async fn travel_to_a_snapshots_own_time_finds_it() {
    let world = world::World::new(0);
    let create = crate::Table::create(format!("{}/table", world::ROOT), "id long");
    let table = create.options(world.options(world.files.clone())).await.unwrap();
    for id in 0..2 {
        let commit = table.append_rows([serde_json::json!({"id": id})]).await.unwrap();
        let then = table.scan().as_of(commit.snapshot().unwrap().timestamp_ms);
        assert_eq!(then.count().await.unwrap(), id + 1);
    }
}

#[tokio::test]
async fn a_write_that_has_outlasted_the_orphan_cut_off_does_not_commit_missing_files() {
    let world = world::World::new(0);
    let store = world::FaultyStore { world: world.clone(), operation: Default::default() };
    let create = crate::Table::create(format!("{}/table", world::ROOT), model::SCHEMA);
    let table = create.options(world.options(std::sync::Arc::new(store))).await.unwrap();
    let mut transaction = table.transaction();
    let rows = model::random_rows(&mut fastrand::Rng::with_seed(0), 1);
    transaction.append(model::to_batch(&rows)).await.unwrap();

    world.state().clock_ms += 4 * 86_400_000;
    assert_eq!(table.clean().await.unwrap().deleted.data_files, 1);
    assert_eq!(transaction.commit().await.unwrap_err().kind(), crate::ErrorKind::NotFound);
    assert!(table.metadata().current_snapshot().is_none());
}
