//! A plan is the same with the plan index and without. `GROWLER_SEEDS=0..250` gives the first test
//! 10,000 filters.

use fastrand::Rng;
use growler::{
    Alter, ColumnMetrics, Content, DataFile, FormatVersion, PartitionTerm, PrimitiveType as T,
    Scan, ScanMetrics, Table, Value,
};

use super::filters::filter;
use super::seeds;
use super::tables::{Leaf, Model};
use super::values::{pick, transforms};
use crate::support::{Warehouse, assert_same_plans};

#[tokio::test]
async fn tables_with_deletes_evolution_and_a_partly_built_index_plan_alike() {
    let mut total = ScanMetrics::default();
    for seed in seeds(0..24) {
        let rng = &mut Rng::with_seed(seed);
        let warehouse = Warehouse::new();
        let mut model = Model::new(rng);
        let table = create(rng, &mut model, &warehouse).await;
        let rows = model.batch.num_rows();
        for start in (0..rows).step_by(rows.div_ceil(6)) {
            let slice = model.batch.slice(start, rows.div_ceil(6).min(rows - start));
            // Some values have no partition under some transforms.
            let _ = table.append(slice).await;
            change(rng, &table, &model).await;
        }
        add_equality_deletes(rng, &warehouse, &table, rows).await;
        let before_evolution = table.metadata().current_snapshot().map(|it| it.snapshot_id);
        let earlier = Vec::from_iter(model.leaves.iter().cloned());
        evolve(rng, &table, &mut model).await;
        if rng.u8(..4) == 0 {
            table.index().await.unwrap();
        }

        let tables = [warehouse.open().await, warehouse.open_without_index().await];
        for round in 0..40 {
            let past = before_evolution.filter(|_| round % 8 == 7);
            let leaves = if past.is_some() { &earlier } else { &model.leaves };
            let start = |table: &Table| past.into_iter().fold(table.scan(), Scan::snapshot);
            total += &compare(rng, tables.each_ref().map(start), leaves, seed, round).await;
        }
    }
    let unindexed = total.scanned_data_manifests - total.indexed_manifests;
    let counts = [
        total.indexed_manifests,
        unindexed,
        total.skipped_data_files_by_partition,
        total.skipped_data_files_by_bounds,
        total.equality_delete_files,
        total.positional_delete_files,
        total.dvs,
    ];
    assert!(!counts.contains(&0), "some case was never put to the test: {counts:?}");
}

#[tokio::test]
async fn many_pages_of_files_with_odd_metrics_plan_alike() {
    for seed in seeds(0..8) {
        let rng = &mut Rng::with_seed(seed);
        let warehouse = Warehouse::new();
        let mut model = Model::new(rng);
        let table = create(rng, &mut model, &warehouse).await;
        // Only some stretches have oddities, so that other pages can be skipped whole.
        let manifests = [1000, 1300, 20, 700].into_iter().enumerate().map(|(number, files)| {
            let row = rng.usize(..model.batch.num_rows());
            let rows = row..model.batch.num_rows().min(row + pick(rng, &[1, 2, 10]));
            let oddness = pick(rng, &[0.0, 0.0, 0.002, 0.3]);
            Vec::from_iter((0..files).map(|position| {
                let row = rng.usize(rows.clone());
                let mut file = file(rng, &table, &model.leaves, row, oddness);
                file.path = format!("data/{number}-{position}.parquet");
                file
            }))
        });
        let table = warehouse.commit_manifests(Vec::from_iter(manifests)).await;
        table.index().await.unwrap();
        let plain = warehouse.open_without_index().await;
        for round in 0..10 {
            let found =
                compare(rng, [table.scan(), plain.scan()], &model.leaves, seed, round).await;
            assert_eq!(found.indexed_manifests, found.scanned_data_manifests, "seed {seed}");
        }
    }
}

/// Creates a table whose index is always used, and grows only on request.
async fn create(rng: &mut Rng, model: &mut Model, warehouse: &Warehouse) -> Table {
    let creating = model.create(rng, warehouse).property("growler.index.enabled", false);
    let table = creating.property("growler.index.min-manifest-bytes", 0).await.unwrap();
    if table.metadata().format_version() > FormatVersion::V1 {
        table.alter(Alter::new().set_property("write.delete.mode", "merge-on-read")).await.unwrap();
    }
    table
}

async fn compare(
    rng: &mut Rng,
    scans: [Scan; 2],
    leaves: &[Leaf],
    seed: u64,
    round: u8,
) -> ScanMetrics {
    let (text, _) = filter(rng, &Vec::from_iter(leaves), round % 4, false);
    let kept = rng.i32(1..5);
    let [indexed, plain] = scans.map(|scan| match round % 5 {
        0 => scan.filter(&text).with_column_metrics(),
        1 => scan.filter(&text).with_metrics_of([kept]).split_size(1500),
        _ => scan.filter(&text),
    });
    assert_same_plans(indexed, plain, &format!("seed {seed}, round {round}: {text}")).await
}

async fn change(rng: &mut Rng, table: &Table, model: &Model) {
    let leaf = &model.leaves[rng.usize(..model.leaves.len())];
    match rng.u8(..7) {
        0..=2 => drop(table.index().await.unwrap()),
        3 | 4 => drop(table.delete(format!("id % 7 = {}", rng.u8(..7))).await.unwrap()),
        5 => {
            let allowed = transforms(rng, &leaf.ty);
            let terms = vec![PartitionTerm::new(pick(rng, &allowed), &leaf.name)];
            table.alter(Alter::new().partition_by(terms)).await.unwrap();
        }
        _ => {}
    }
}

/// Widens the columns that can be, and renames one.
async fn evolve(rng: &mut Rng, table: &Table, model: &mut Model) {
    for leaf in &mut model.leaves {
        let wider = match leaf.ty {
            T::Int => T::Long,
            T::Float => T::Double,
            T::Date => T::Timestamp,
            T::Decimal { scale, .. } => T::Decimal { precision: 38, scale },
            _ => continue,
        };
        // A date can be widened only in v3, and only under some transforms.
        if table.alter(Alter::new().widen_column(&leaf.name, &wider)).await.is_ok() {
            for value in leaf.values.iter_mut().flatten() {
                if let (Value::Integer(day), T::Date) = (value, &leaf.ty) {
                    *day = (*day).clamp(-700_000, 2_000_000) * 86_400_000_000;
                }
            }
            leaf.ty = wider;
        }
    }
    let position = rng.usize(..model.leaves.len());
    let leaf = &mut model.leaves[position];
    table.alter(Alter::new().rename_column(&leaf.name, "renamed")).await.unwrap();
    leaf.name.replace_range(leaf.name.rfind('.').map_or(0, |dot| dot + 1).., "renamed");
}

/// Commits, as another engine would, deletes of a range of ids in the partition of some file.
async fn add_equality_deletes(rng: &mut Rng, warehouse: &Warehouse, table: &Table, rows: usize) {
    let plan = table.scan().plan().await.unwrap();
    if plan.tasks().is_empty() || table.metadata().format_version() == FormatVersion::V1 {
        return;
    }
    let mut file = pick(rng, plan.tasks()).file().clone();
    let lowest = rng.i64(0..rows as i64);
    let mut ids = ColumnMetrics::new(1);
    [ids.lower_bound, ids.upper_bound] =
        [lowest, lowest + 3].map(|id| Some(id.to_le_bytes().into()));
    file.content = Content::EqualityDeletes;
    file.equality_ids = [1].into();
    file.columns = vec![ids];
    file.first_row_id = None;
    warehouse.commit([file]).await;
    table.refresh().await.unwrap();
}

/// A file of two copies of one row. Each fact about it is wrong or missing with chance `oddness`.
fn file(rng: &mut Rng, table: &Table, leaves: &[Leaf], row: usize, oddness: f64) -> DataFile {
    let metadata = table.metadata();
    let schema = metadata.schema();
    let mut is_odd = || rng.f64() < oddness;
    let mut file = DataFile::default();
    file.record_count = if is_odd() { 0 } else { 2 };
    file.file_size = 100;
    file.split_offsets = if is_odd() { vec![4, 50] } else { Vec::new() };
    file.partition = vec![None; metadata.spec().fields.len()];
    for leaf in leaves {
        let id = schema.column(&leaf.name).unwrap().field.id;
        let value = leaf.values[row].as_ref().map(Value::as_ref);
        for (field, partition) in metadata.spec().fields.iter().zip(&mut file.partition) {
            if field.source_id == Some(id) {
                *partition = value.and_then(|it| field.transform.apply(&leaf.ty, it).ok()?);
            }
        }
        let mut bound = || {
            let source =
                if is_odd() { leaf.values[row / 2].as_ref().map(Value::as_ref) } else { value };
            source.map(|value| value.to_bytes(&leaf.ty)).filter(|_| !is_odd())
        };
        let mut column = ColumnMetrics::new(id);
        column.lower_bound = bound();
        column.upper_bound = bound();
        column.value_count = Some(2 - i64::from(is_odd())).filter(|_| !is_odd());
        column.null_count = Some(2 * i64::from(value.is_none())).filter(|_| !is_odd());
        column.nan_count =
            Some(2 * i64::from(value.is_some_and(|it| it.is_nan()))).filter(|_| !is_odd());
        file.columns.extend((!is_odd()).then_some(column));
    }
    file.columns.sort_by_key(|column| column.field_id);
    file
}
