//! Each problem is found, and is gone once its remedy has been applied.

use std::time::Duration;

use growler::{Alter, Finding, Table};
use growler_plan::Action;

use super::{SCHEMA, events, table};
use crate::support::{Warehouse, batch};

async fn kinds(table: &Table) -> Vec<&'static str> {
    table.doctor().await.unwrap().findings.iter().map(|finding| finding.kind).collect()
}

async fn only_finding(table: &Table, kind: &str) -> Finding {
    assert_eq!(kinds(table).await, [kind]);
    table.doctor().await.unwrap().findings.remove(0)
}

#[tokio::test]
async fn healthy_and_empty_tables_have_no_finding() {
    for (spec, days) in [("", 0..90), ("month(ts)", 0..366), ("country", 0..30), ("day(ts)", 0..0)]
    {
        assert_eq!(kinds(&table(spec, [events(days, 200)]).await).await, [""; 0], "{spec}");
    }
}

#[tokio::test]
async fn too_fine_a_grain_is_coarsened_until_partitions_are_few() {
    let table = table("hour(ts)", [events(0..2, 240)]).await;
    let finding = only_finding(&table, "over-partitioning").await;
    assert!(finding.evidence.contains("48 files with a median of"), "{finding}");
    let layout = Action::SetLayout { partition_by: "day(ts)".into(), sort_by: Some("ts".into()) };
    assert_eq!(finding.actions, [layout, Action::Compact]);
    let actions = "\n  set the partition spec to `day(ts)` and the sort order to `ts`\n  compact";
    assert!(finding.to_string().ends_with(actions), "{finding}");

    table.alter(Alter::new().partition_by("day(ts)").sort_by("ts")).await.unwrap();
    only_finding(&table, "older-spec").await;
    table.compact().await.unwrap();
    assert_eq!(kinds(&table).await, [""; 0]);
}

#[tokio::test]
async fn small_files_and_their_overlaps_go_with_compaction() {
    let creating = Warehouse::new().create(SCHEMA).partition_by("country").sort_by("key");
    let table = creating.await.unwrap();
    for day in 0..10 {
        table.append(events(day..day + 1, 90)).await.unwrap();
    }
    assert_eq!(kinds(&table).await, ["small-files", "overlapping-files", "overlapping-manifests"]);
    table.compact().await.unwrap();
    assert_eq!(kinds(&table).await, [""; 0]);
}

#[tokio::test]
async fn full_files_that_overlap_need_all_to_be_rewritten() {
    let creating = Warehouse::new().create(SCHEMA).sort_by("key");
    let table = creating.property("write.target-file-size-bytes", 20_000).await.unwrap();
    for day in 0..6 {
        table.append(events(day..day + 1, 5000)).await.unwrap();
    }
    let finding = only_finding(&table, "overlapping-files").await;
    assert_eq!(finding.actions, [Action::CompactAll]);
    table.compact().all().await.unwrap();
    assert_eq!(kinds(&table).await, [""; 0]);
}

#[tokio::test]
async fn a_partition_with_most_of_the_rows_is_named() {
    let table = table("country", [events(0..1, 300)]).await;
    table.append(batch("id", &vec!["1"; 20_000])).await.unwrap();
    let finding = only_finding(&table, "skew").await;
    assert!(
        finding.evidence.contains("country=null has 20,000 rows, 99% of the table and 200 times"),
        "{finding}"
    );
}

#[tokio::test]
async fn strays_are_those_far_from_the_rest_and_their_filter_finds_just_them() {
    for spec in ["hour(ts)", "day(ts)", "month(ts)", "year(ts)"] {
        let table = table(spec, [events(0..1, 1000)]).await;
        let times =
            ["1969-12-31 23:59", "2009-01-01 00:24", "2023-12-31 23:39", "2090-05-05 05:05"];
        let commit = table.append(batch("ts", &times)).await.unwrap();
        let checkup = table.doctor().await.unwrap();
        let strays = checkup.findings.iter().find(|it| it.kind == "stray-partitions").unwrap();
        let named = ["1969", "2009", "2023", "2024", "2090"].map(|it| strays.evidence.contains(it));
        assert_eq!(named, [true, true, false, false, true], "{strays}");
        assert_eq!(table.review(&commit).await.unwrap()[0].evidence, strays.evidence);

        let Action::Delete(filter) = &strays.actions[1] else { unreachable!("{strays}") };
        assert_eq!(table.delete(filter).await.unwrap().deleted_rows(), 3, "{filter}");
        assert!(!kinds(&table).await.contains(&"stray-partitions"));
    }
}

#[tokio::test]
async fn an_append_is_told_of_many_tiny_files_and_otherwise_of_nothing() {
    let table = table("hour(ts)", []).await;
    let few = table.append(events(0..1, 240)).await.unwrap();
    assert_eq!(table.review(&few).await.unwrap(), []);
    let many = table.append(events(1..4, 240)).await.unwrap();
    assert!(table.review(&many).await.unwrap()[0].evidence.starts_with("72 files with a median"));
}

#[tokio::test]
async fn a_column_without_bounds_is_found_but_not_one_added_later_or_all_null() {
    let creating = Warehouse::new().create(SCHEMA);
    let table = creating.property("write.metadata.metrics.column.key", "none").await.unwrap();
    table.append(batch("id, key", &["1, 2"])).await.unwrap();
    table.alter(Alter::new().add_column("note string")).await.unwrap();
    let finding = only_finding(&table, "missing-statistics").await;
    assert_eq!(finding.evidence, "No filter can skip by key: bounds are missing from 1 of 1 file");

    let (key, value) = ("write.metadata.metrics.column.key", "truncate(16)");
    let set = Action::SetProperties([(key.into(), value.into())].into());
    assert_eq!(finding.actions, [set, Action::CompactAll]);
    table.alter(Alter::new().set_property(key, value)).await.unwrap();
    table.compact().all().await.unwrap();
    assert_eq!(kinds(&table).await, [""; 0]);
}

#[tokio::test]
async fn piled_up_deletes_are_found() {
    let table = table("", [events(0..1, 1000)]).await;
    table.alter(Alter::new().set_property("write.delete.mode", "merge-on-read")).await.unwrap();
    table.delete("id < 50").await.unwrap();
    assert_eq!(kinds(&table).await, [""; 0]);
    table.delete("id < 150").await.unwrap();
    only_finding(&table, "deletes").await;
    table.compact().await.unwrap();
    assert_eq!(kinds(&table).await, [""; 0]);
}

#[tokio::test]
async fn snapshots_and_metadata_files_that_only_grow_are_found() {
    let table = table("", (0..101).map(|day| events(day..day + 1, 1))).await;
    table.compact().await.unwrap();
    assert_eq!(kinds(&table).await, ["snapshots"]);
    let keeping = Alter::new().unset_property("write.metadata.delete-after-commit.enabled");
    table.alter(keeping).await.unwrap();
    assert_eq!(kinds(&table).await, ["snapshots", "growing-metadata"]);
    table.expire().older_than(Duration::ZERO).keep(50).await.unwrap();
    let deleting = Alter::new().set_property("write.metadata.delete-after-commit.enabled", "true");
    table.alter(deleting).await.unwrap();
    assert_eq!(kinds(&table).await, [""; 0]);
}

#[tokio::test]
async fn names_and_values_stay_text_in_the_page() {
    let (name, value) = ("<img src=x>", "</title><script>alert(1)</script>&\"");
    let creating = Warehouse::new().create(format!("\"{name}\" string"));
    let table = creating.partition_by(format!("\"{name}\"")).await.unwrap();
    table.append(batch(name, &[value])).await.unwrap();
    let page = table.doctor().await.unwrap().to_html(Action::to_string);
    assert!(page.contains("&#60;img src=x&#62;") && page.contains("&#60;script&#62;alert(1)"));
    assert!(!page.contains("<img") && !page.contains("<script") && !page.contains("http:"));
}

#[tokio::test]
async fn a_late_row_among_those_of_an_older_spec_is_no_stray() {
    let table = table("", [events(-365..0, 10)]).await;
    table.alter(Alter::new().partition_by("day(ts)")).await.unwrap();
    table.append(events(0..10, 100)).await.unwrap();
    let late = table.append(batch("ts", &["2023-06-01"])).await.unwrap();
    assert_eq!(table.review(&late).await.unwrap(), []);
    assert_eq!(kinds(&table).await, ["older-spec"]);

    table.append(batch("ts", &["2002-06-01"])).await.unwrap();
    let strays = table.doctor().await.unwrap().findings.remove(0);
    assert!(strays.evidence.ends_with("ts: 2002-06-01 (1 row)"), "{strays}");
}

#[tokio::test]
async fn a_table_that_cannot_be_written_can_be_examined() {
    let warehouse = Warehouse::new();
    warehouse.create(SCHEMA).await.unwrap().append(events(0..1, 10)).await.unwrap();
    warehouse
        .edit_metadata(|it| it["properties"]["write.parquet.compression-codec"] = "lzo".into())
        .await;
    assert_eq!(kinds(&warehouse.open().await).await, [""; 0]);
}

#[tokio::test]
async fn a_review_counts_only_the_stray_rows_that_the_append_added() {
    let table = Warehouse::new().create("day date").partition_by("day").await.unwrap();
    let mut days = vec!["2024-01-05"; 1000];
    table.append(batch("day", &days)).await.unwrap();
    days.truncate(5);
    days.push("2009-01-01");
    table.append(batch("day", &days)).await.unwrap();
    let again = table.append(batch("day", &days)).await.unwrap();
    assert!(table.review(&again).await.unwrap()[0].evidence.ends_with("2009-01-01 (1 row)"));
}
