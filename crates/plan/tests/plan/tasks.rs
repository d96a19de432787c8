//! Tasks: how files are split, and what a task carries.

use std::ops::Range;

use fastrand::Rng;
use growler_format::Value;
use growler_format::manifest::{ManifestEntry, Status};
use growler_plan::FileTask;
use serde_json::json;

use crate::deletes::{keys, vector};
use crate::support::{Table, file, with_ints};

fn ranges(size: u64, row_groups: &[i64], target: u64) -> Vec<Range<u64>> {
    let (mut table, mut file) = (Table::new("x int", ""), file("f", &[]));
    (file.file_size, file.split_offsets) = (size as i64, row_groups.into());
    table.add(1, [file]);
    let plan = table.run(&table.planner("true").split_size(target)).unwrap();
    assert_eq!((plan.metrics.result_data_files, plan.metrics.total_file_size_in_bytes), (1, size));
    assert!(
        plan.tasks.iter().all(|task| task.proven_row_count().is_some() == (plan.tasks.len() == 1))
    );
    plan.tasks.iter().map(FileTask::range).collect()
}

#[test]
fn a_large_file_is_cut_between_row_groups() {
    assert_eq!(ranges(400, &[4, 100, 200, 300], 200), [0..200, 200..400]);
    assert_eq!(ranges(400, &[4, 100, 200, 300], 50), [0..100, 100..200, 200..300, 300..400]);
    assert_eq!(ranges(400, &[4], 50).len(), 1);
}

#[test]
fn a_file_without_usable_offsets_is_cut_evenly() {
    for offsets in [&[][..], &[200, 4], &[4, 300], &[-4]] {
        assert_eq!(ranges(300, offsets, 100), [0..100, 100..200, 200..300], "{offsets:?}");
    }
}

#[test]
fn every_byte_and_so_every_row_group_falls_to_exactly_one_task() {
    let mut random = Rng::with_seed(1);
    for _ in 0..200 {
        let mut offsets: Vec<_> = (0..random.usize(..6)).map(|_| random.i64(-1..60)).collect();
        offsets.sort();
        let (size, target) = (random.u64(1..70), random.u64(..40));
        let ranges = ranges(size, &offsets, target);
        assert!(ranges.iter().all(|range| !range.is_empty()));
        assert!(
            ranges.into_iter().flatten().eq(0..size),
            "{size} bytes at {offsets:?} by {target}"
        );
    }
}

#[test]
fn the_split_size_comes_from_the_table() {
    let mut table = Table::new("x int", "");
    table.edit(|json| json["properties"] = json!({"read.split.target-size": "25"}));
    table.add(1, [file("f", &[])]);
    assert_eq!(table.plan("true").tasks.len(), 4);
}

#[test]
fn column_metrics_are_kept_on_request() {
    let (mut table, file) = (Table::new("x int", ""), with_ints(file("f", &[]), 1, [1, 2], 0));
    table.add(1, [file.clone()]);
    assert_eq!(table.plan("x = 1").tasks[0].file().columns, []);
    assert_eq!(
        table.run(&table.planner("x = 1").with_column_metrics()).unwrap().tasks[0].file(),
        &file
    );
}

#[test]
fn an_incremental_plan_has_only_the_snapshots_own_files() {
    let (mut table, mut merged) =
        (Table::new("x int", ""), ManifestEntry::added(file("merged", &[])));
    (merged.status, merged.snapshot_id, merged.sequence_number) =
        (Status::Existing, Some(1), Some(1));
    table.add(1, [file("earlier", &[])]);
    table.add_entries(2, &[merged, ManifestEntry::added(file("own", &[]))]);
    assert_eq!(table.run(&table.planner("true").added_files_only()).unwrap().paths(), ["own"]);
}

#[test]
fn tasks_round_trip_through_json() {
    let mut table =
        Table::new("id long, f double, d decimal(38,0), b binary, at struct<s string>", "f, d, b");
    table.edit(|json| {
        json["properties"] =
            json!({"schema.name-mapping.default": r#"[{"field-id": 1, "names": ["old"]}]"#})
    });
    let partition =
        [Value::Float(f64::NAN), Value::Decimal(1 - 10_i128.pow(38)), Value::Bytes(vec![0xff])]
            .map(Some);
    table.add(1, [file("f", &partition)]);
    table.add(2, [keys("eq", &partition), vector("f", &partition, 4)]);
    let plan = table
        .run(
            &table
                .planner("id IN (1, 9007199254740993) OR at.s NOT LIKE 'a_%' AND id < 0")
                .split_size(50),
        )
        .unwrap();

    let sent: Vec<FileTask> =
        serde_json::from_str(&serde_json::to_string(&plan.tasks).unwrap()).unwrap();
    assert_eq!(sent, plan.tasks);
    assert_eq!(
        (sent[1].range(), sent[1].deletes().len(), sent[1].residual().conditions().len()),
        (50..100, 2, 3)
    );
    assert_eq!(sent[1].name_mapping().unwrap().get("old").unwrap().field_id, Some(1));
}
