//! Scan counters, which follow Java's `ScanReport`, and their printed report.

use std::time::Duration;

use growler_format::manifest::{ManifestEntry, Status};
use growler_plan::ScanMetrics;
use serde_json::json;

use crate::deletes::{keys, positions, vector};
use crate::support::{Table, file, int, with_ints};

#[test]
fn counters_have_javas_names_and_meanings() {
    let mut table = Table::new("id int, p int", "p");
    let data = |path, p, ids| with_ints(file(path, &int(p)), 1, ids, 0);
    let mut entries = [
        data("a", 1, [1, 9]),
        data("b", 1, [1, 9]),
        data("c", 1, [1, 9]),
        data("high", 1, [20, 30]),
        data("other", 2, [20, 30]),
        data("gone", 1, [1, 9]),
    ]
    .map(ManifestEntry::added);
    entries[5].status = Status::Deleted;
    table.add_entries(1, &entries);
    table.add(
        2,
        [
            keys("shared by three", &int(1)),
            positions("shared by the two without a vector", &int(1)),
            vector("a", &int(1), 4),
            vector("attached to nothing", &int(1), 34),
            keys("in another partition", &int(2)),
            with_ints(keys("of other ids", &int(1)), 1, [20, 30], 0),
        ],
    );
    table.add_entries(1, &entries[5..]);
    table.add(1, [data("far", 7, [1, 9]), data("farther", 8, [1, 9])]);
    table.add(2, [positions("far", &int(7))]);

    let expected = json!({
        "total-planning-duration": 0,
        "total-data-manifests": 3, "scanned-data-manifests": 1, "skipped-data-manifests": 2,
        "result-data-files": 3, "skipped-data-files": 2, "skipped-data-files-by-partition": 1, "skipped-data-files-by-bounds": 1,
        "total-file-size-in-bytes": 300, "result-records": 30, "table-records": 70,
        "total-delete-manifests": 2, "scanned-delete-manifests": 1, "skipped-delete-manifests": 1,
        "skipped-delete-files": 2, "indexed-delete-files": 4, "equality-delete-files": 1, "positional-delete-files": 1, "dvs": 2,
        "result-delete-files": 6, "total-delete-file-size-in-bytes": 530,
        "indexed-manifests": 0,
        "metadata-bytes-read": table.manifests[0].1.len() + table.manifests[1].1.len(),
    });
    assert_eq!(serde_json::to_value(table.plan("p = 1 AND id < 10").metrics).unwrap(), expected);
}

fn one_month() -> ScanMetrics {
    let mut it = ScanMetrics::default();
    (
        it.scanned_data_manifests,
        it.skipped_data_manifests,
        it.result_data_files,
        it.skipped_data_files_by_partition,
    ) = (1, 1, 1, 5);
    (it.total_file_size_in_bytes, it.table_size_in_bytes) = (106_400, Some(1_900_000));
    (it.result_records, it.table_records, it.total_planning_duration) =
        (5674, Some(100_000), Duration::from_micros(400));
    it
}

#[test]
fn metrics_print_as_a_funnel() {
    let expected = "\
manifests   1 read    1 skipped by partition range
files       1 read    5 skipped by partition value, 0 by column bounds
data      0.1 of 1.9 MB (5.6%), at most 5,674 of 100,000 rows      planned in 0.4 ms";
    assert_eq!(one_month().to_string(), expected);
}

#[test]
fn the_funnel_shows_deletes_and_leaves_out_unknown_totals() {
    let mut it = one_month();
    (it.result_data_files, it.table_records, it.table_size_in_bytes) = (12_005, None, None);
    (
        it.total_delete_manifests,
        it.skipped_delete_manifests,
        it.indexed_delete_files,
        it.skipped_delete_files,
    ) = (2, 1, 4, 3);
    let expected = "\
manifests      1 read    1 skipped by partition range
files     12,005 read    5 skipped by partition value, 0 by column bounds
deletes        4 kept    3 skipped, and 1 of their manifests
data      106.4 kB, at most 5,674 rows      planned in 0.4 ms";
    assert_eq!(it.to_string(), expected);
}

#[test]
fn adding_metrics_sums_the_counters_but_not_the_tables_totals() {
    let mut sum = one_month();
    sum += &one_month();
    assert_eq!((sum.result_records, sum.table_records), (11_348, Some(100_000)));
}
