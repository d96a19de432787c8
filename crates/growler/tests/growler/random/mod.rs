//! Seeded property tests. `GROWLER_SEEDS=100..5000` runs other seeds than the usual ones.

mod filters;
mod functions;
mod index;
mod tables;
mod values;

use std::ops::Range;

use fastrand::Rng;
use growler::{ErrorKind, PrimitiveType, TryStreamExt, WriteOptions, transform_array};

use crate::support::{Warehouse, assert_fails, lines};
use tables::Model;
use values::{all_types, array, pick, transforms, value};

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("GROWLER_SEEDS") else { return usual };
    let (start, end) = text.split_once("..").expect("a range such as 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

#[tokio::test]
async fn a_scan_returns_the_rows_that_a_plain_filter_does() {
    let mut skipped = [0; 6];
    for seed in seeds(0..80) {
        check_scans(seed, &mut skipped).await;
    }
    assert!(!skipped.contains(&0), "some kind of pruning was never put to the test: {skipped:?}");
}

async fn check_scans(seed: u64, skipped: &mut [u64; 6]) {
    let (rng, warehouse) = (&mut Rng::with_seed(seed), Warehouse::new());
    let mut model = Model::new(rng);
    let creating = model.create(rng, &warehouse);
    let table = creating.await.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let (metadata, rows) = (table.metadata(), model.batch.num_rows());
    let (schema, spec) = (metadata.schema(), metadata.spec().describe(metadata.schema()));
    let context = format!("seed {seed}: {schema} by {spec}");

    let mut landed = Vec::new();
    while landed.len() < rows {
        let (start, end) = (landed.len(), rows.min(landed.len() + rng.usize(rows / 3..=rows)));
        let step = rng.usize(1 + rows / 8..=rows);
        let slice = |from: usize| model.batch.slice(from, step.min(end - from));
        let appending = table.append(Vec::from_iter((start..end).step_by(step).map(slice)));
        let result = appending.options(WriteOptions::new().memory(pick(rng, &[1, 4096, 1 << 30])));
        match result.await {
            Ok(_) => landed.resize(end, true),
            Err(error) if model.may_overflow && error.message().contains("outside the range") => {
                landed.resize(end, false);
            }
            Err(error) => panic!("{context}: {error}"),
        }
    }

    if seed.is_multiple_of(3) {
        let keys =
            model.keys.iter().map(|index| &model.leaves[*index].name).take(seed as usize % 4);
        let keys: std::collections::BTreeSet<_> = keys.collect();
        let (target, memory) = (pick(rng, &[2000, 1 << 30]), pick(rng, &[1, 1 << 30]));
        let compact =
            || table.compact().cluster_by(keys.clone()).target_size(target).memory(memory);
        compact().await.unwrap_or_else(|error| panic!("{context}: {error}"));
        assert_eq!(compact().await.unwrap().snapshot_ids, [0; 0], "{context}");
    }

    let input = lines(std::slice::from_ref(&model.batch));
    let keys = model.keys.iter().chain(&model.keys).map(|index| &model.leaves[*index]);
    let leaves = Vec::from_iter(model.leaves.iter().chain(keys));
    for round in 0..16 {
        let (filter, matches) = match round {
            0 => ("true".to_owned(), vec![true; rows]),
            _ => filters::filter(rng, &leaves, round % 4, false),
        };
        let context = format!("{context} where {filter}");
        let scan = table.scan().filter(&filter).split_size(pick(rng, &[1500, 1 << 20, 1 << 20]));
        let plan = scan.plan().await.unwrap_or_else(|error| panic!("{context}: {error}"));
        let mut reading = plan.read();
        let batches = (&mut reading).try_collect::<Vec<_>>().await;
        let mut found = lines(&batches.unwrap_or_else(|error| panic!("{context}: {error}")));
        let expected = (0..rows).filter(|row| landed[*row] && matches[*row]);
        let mut expected = Vec::from_iter(expected.map(|row| input[row].clone()));
        found.sort();
        expected.sort();
        let first_difference = found.iter().zip(&expected).find(|(a, b)| a != b);
        assert_eq!((found.len(), first_difference), (expected.len(), None), "{context}");
        assert_eq!(scan.count().await.unwrap(), expected.len() as u64, "{context}");

        let (planned, read) = (plan.metrics(), reading.metrics());
        let counts = [
            planned.skipped_data_manifests,
            planned.skipped_data_files_by_partition,
            planned.skipped_data_files_by_bounds,
            read.row_groups_skipped,
            read.row_groups_skipped_by_bloom_filter,
            if read.row_groups_skipped == 0 { read.rows_skipped } else { 0 },
        ];
        skipped.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
}

#[test]
fn transforms_of_arrays_agree_with_transforms_of_single_values() {
    for seed in seeds(0..30) {
        let rng = &mut Rng::with_seed(seed);
        for ty in all_types() {
            let values = (0..24).map(|_| (rng.u8(..6) > 0).then(|| value(rng, &ty, seed % 2 == 0)));
            let values = Vec::from_iter(values);
            for transform in transforms(rng, &ty) {
                let start = rng.usize(..5);
                let sliced = array(&ty, &values).slice(start, values.len() - start);
                let found = transform_array(&transform, &sliced);
                let expected = values[start..].iter().map(|value| match value {
                    Some(value) => transform.apply(&ty, value.as_ref()),
                    None => Ok(None),
                });
                match expected.collect::<Result<Vec<_>, _>>() {
                    Ok(expected) => {
                        let result: PrimitiveType = transform.result_type(&ty).unwrap();
                        let expected = array(&result, &expected);
                        assert_eq!(&found.unwrap(), &expected, "seed {seed}: {transform} of {ty}");
                    }
                    Err(error) => {
                        assert_fails(found, ErrorKind::InvalidInput, &[error.message()]);
                    }
                }
            }
        }
    }
}
