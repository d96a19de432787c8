//! Seeded histories of every change, against a list of rows. `GROWLER_SEEDS` sets how many.

use std::collections::BTreeMap;

use fastrand::Rng;
use growler::{Alter, ChangeFeed, FormatVersion, Missing, Scan, Table, TryStreamExt, WriteOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{WAYS, create, head};

const SPECS: [&str; 4] = ["", "shard", "bucket(3, id)", "name, truncate(2, shard)"];
const NAMES: [Option<&str>; 3] = [None, Some("a"), Some("b")];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Row {
    id: Option<i64>,
    lsn: Option<i64>,
    shard: Option<i64>,
    name: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Changed {
    #[serde(flatten)]
    row: Row,
    _change_type: String,
    _change_ordinal: i32,
    _commit_snapshot_id: i64,
}

/// Values are few, so that equal rows and equal keys are common.
fn random_rows(rng: &mut Rng) -> Vec<Row> {
    let row = |rng: &mut Rng| Row {
        id: Some(rng.i64(0..9)).filter(|id| *id > 0),
        lsn: rng.bool().then(|| rng.i64(0..3)),
        shard: Some(rng.i64(0..4)),
        name: rng.choice(NAMES).unwrap().map(Into::into),
    };
    (0..rng.usize(1..8)).map(|_| row(rng)).collect()
}

async fn sorted(scan: Scan) -> Vec<Row> {
    let mut rows: Vec<Row> =
        scan.select(["id", "lsn", "shard", "name"]).rows().try_collect().await.unwrap();
    rows.sort();
    rows
}

/// Makes a random change to both the table and the model.
async fn change(rng: &mut Rng, table: &Table, model: &mut Vec<Row>) {
    let mut new = random_rows(rng);
    let bound = rng.i64(0..9);
    let (filter, matches): (_, &dyn Fn(&Row) -> bool) = match rng.u8(0..3) {
        0 => (format!("id < {bound}"), &|row| row.id.is_some_and(|id| id < bound)),
        1 => (format!("shard = {}", bound % 4), &|row| row.shard == Some(bound % 4)),
        _ => ("name IS NULL".to_owned(), &|row| row.name.is_none()),
    };
    match rng.u8(0..16) {
        0..3 => {
            table.append(&new).await.unwrap();
            model.extend(new);
        }
        3 | 4 => {
            table.delete(filter).await.unwrap();
            model.retain(|row| !matches(row));
        }
        5 | 6 => {
            let sets = ["shard = (shard + coalesce(id, 0)) % 4", "lsn = shard"];
            let commit = table.update(filter, sets).await.unwrap();
            assert_eq!(
                commit.updated_rows(),
                model.iter().filter(|row| matches(row)).count() as u64
            );
            for row in model.iter_mut().filter(|row| matches(row)) {
                (row.shard, row.lsn) =
                    (row.shard.map(|it| (it + row.id.unwrap_or(0)) % 4), row.shard);
            }
        }
        7 => {
            new.retain(|row| matches(row));
            table.overwrite(filter, &new).await.unwrap();
            model.retain(|row| !matches(row));
            model.extend(new);
        }
        8 => {
            table.overwrite_by("shard", &new).await.unwrap();
            model.retain(|row| new.iter().all(|it| it.shard != row.shard));
            model.extend(new);
        }
        9 => {
            new.sort();
            new.dedup_by_key(|row| row.id);
            table.upsert(["id"], &new).await.unwrap();
            model.retain(|row| new.iter().all(|it| it.id != row.id));
            model.extend(new);
        }
        10 => {
            table.apply_feed(ChangeFeed::of_deleted_keys().on(["id", "name"]), &new).await.unwrap();
            model.retain(|row| new.iter().all(|it| (it.id, &it.name) != (row.id, &row.name)));
        }
        11 | 12 => apply_feed(rng, table, model).await,
        13 => _ = table.compact().await.unwrap(),
        14 => _ = table.alter(Alter::new().partition_by(rng.choice(SPECS).unwrap())).await.unwrap(),
        _ => {
            let key = format!("write.{}.mode", rng.choice(["delete", "update", "merge"]).unwrap());
            let alter = Alter::new()
                .set_property(key, rng.choice(["copy-on-write", "merge-on-read"]).unwrap());
            table
                .alter(if rng.bool() { alter.format_version(FormatVersion::V3) } else { alter })
                .await
                .unwrap();
        }
    }
    model.sort();
}

/// Applies a shuffled feed of partial rows with duplicates. The model takes them one by one, in order.
async fn apply_feed(rng: &mut Rng, table: &Table, model: &mut Vec<Row>) {
    let mut events = BTreeMap::new();
    for row in [random_rows(rng), random_rows(rng)].concat() {
        // Which of several stored rows gives its values is undefined.
        if model.iter().filter(|it| it.id == row.id).count() < 2 {
            let lsn = rng.i64(0..8);
            let mut event = json!(Row { lsn: Some(lsn), ..row.clone() });
            event
                .as_object_mut()
                .unwrap()
                .retain(|key, _| ["id", "lsn"].contains(&&**key) || rng.bool());
            event["op"] = json!(rng.choice(["u", "u", "d"]));
            events.insert((lsn, row.id), event);
        }
    }
    let stored = model.clone();
    for ((lsn, id), event) in &events {
        if stored.iter().any(|it| it.id == *id && it.lsn >= Some(*lsn)) {
            continue;
        }
        let mut row = json!(model.extract_if(.., |it| it.id == *id).last().unwrap_or_default());
        row.as_object_mut().unwrap().extend(event.as_object().unwrap().clone());
        model.extend((event["op"] != "d").then(|| serde_json::from_value::<Row>(row).unwrap()));
    }
    let mut rows: Vec<&Json> = events.values().chain(events.values().step_by(3)).collect();
    rng.shuffle(&mut rows);
    let feed = ChangeFeed::new().on(["id"]).latest_by("lsn").delete_when("op = 'd'");
    table.apply_feed(feed, rows).options(WriteOptions::new().missing(Missing::Keep)).await.unwrap();
}

/// The rows of `first` that `second` lacks, counting duplicates.
fn minus(first: &[Row], second: &[Row]) -> Vec<Row> {
    let mut rest = first.to_vec();
    for row in second {
        rest.iter().position(|it| it == row).map(|at| rest.remove(at));
    }
    rest
}

/// Checks the changes from the first of `line` to its last. Each is a snapshot's id and its rows.
async fn check_changes(rng: &mut Rng, table: &Table, line: &[(i64, Vec<Row>)]) {
    let (is_net, is_keyed, is_filtered) = (rng.bool(), rng.bool(), rng.u8(0..3) == 0);
    let visible = |rows: &[Row]| {
        Vec::from_iter(
            rows.iter()
                .filter(|it| !is_filtered || it.shard < Some(2) && it.shard.is_some())
                .cloned(),
        )
    };
    let scan = table.scan().snapshot(line[line.len() - 1].0);
    let changes = if is_filtered { scan.filter("shard < 2") } else { scan }.changes(line[0].0);
    let changes = if is_keyed { changes.on(["id"]) } else { changes };
    let found: Vec<Changed> =
        if is_net { changes.net() } else { changes }.rows().try_collect().await.unwrap();

    let is_added = |it: &Changed| ["INSERT", "UPDATE_AFTER"].contains(&&*it._change_type);
    assert!(
        found.is_sorted_by_key(|it| (if is_net { 0 } else { it._change_ordinal }, is_added(it)))
    );
    let ends = [line[0].clone(), line[line.len() - 1].clone()];
    let mut checked = 0;
    for [(_, before), (id, after)] in if is_net { &ends } else { line }.array_windows() {
        let own = Vec::from_iter(found.iter().filter(|it| is_net || it._commit_snapshot_id == *id));
        let rows = |wanted: &dyn Fn(&Changed) -> bool| {
            let mut rows =
                Vec::from_iter(own.iter().filter(|it| wanted(it)).map(|it| it.row.clone()));
            rows.sort();
            rows
        };
        let (removed, added) =
            (minus(&visible(before), &visible(after)), minus(&visible(after), &visible(before)));
        assert_eq!((rows(&|it| !is_added(it)), rows(&is_added)), (removed.clone(), added.clone()));
        let is_once = |rows: &[Row], id| rows.iter().filter(|it| it.id == id).count() == 1;
        let updated = Vec::from_iter(
            added
                .iter()
                .map(|it| it.id)
                .filter(|id| is_once(&removed, *id) && is_once(&added, *id)),
        );
        for kind in ["UPDATE_BEFORE", "UPDATE_AFTER"].into_iter().filter(|_| is_keyed) {
            assert_eq!(
                Vec::from_iter(rows(&|it| it._change_type == kind).iter().map(|it| it.id)),
                updated
            );
        }
        checked += own.len();
    }
    assert_eq!(checked, found.len());
}

#[tokio::test]
async fn the_table_equals_the_model_and_its_changes_lead_from_any_snapshot_to_any_later_one() {
    let seeds = std::env::var("GROWLER_SEEDS").unwrap_or("20".to_owned());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    // With seed 140, a commit regroups the delete manifests of partitions that it does not change.
    for seed in [140].into_iter().chain(first.parse().unwrap()..end.parse().unwrap()) {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let columns = "id long, lsn long, shard long, name string";
        let (_, table) =
            create(rng.choice(WAYS).unwrap(), columns, rng.choice(SPECS).unwrap()).await;
        table
            .alter(Alter::new().set_property("commit.manifest.min-count-to-merge", rng.u8(2..9)))
            .await
            .unwrap();
        let mut model = [random_rows(rng), random_rows(rng)].concat();
        model.sort();
        table.append(&model).await.unwrap();
        let mut line = vec![(head(&table), model.clone())];
        for _ in 0..10 {
            if rng.u8(0..20) == 0 {
                line.truncate(rng.usize(1..=line.len()));
                table.rollback_to(line[line.len() - 1].0).await.unwrap();
                model = line[line.len() - 1].1.clone();
            }
            change(rng, &table, &mut model).await;
            assert_eq!(sorted(table.scan()).await, model);
            line.push((head(&table), model.clone()));
            line.dedup();
        }
        for start in 0..line.len() {
            for end in start..line.len() {
                check_changes(rng, &table, &line[start..=end]).await;
            }
        }
    }
}
