//! Metadata tables.

use growler::arrow::array::RecordBatch;
use growler::arrow::util::display::array_value_to_string;
use growler::{Alter, FormatVersion, Inspect, MetadataTable, Table, TryStreamExt};
use serde_json::json;

/// Each row as the values of `columns`, with spaces between them.
async fn rows(inspect: Inspect, columns: &[&str]) -> Vec<String> {
    let batches: Vec<RecordBatch> = inspect.read().try_collect().await.unwrap();
    let mut lines = Vec::new();
    for batch in batches {
        assert_eq!(batch.schema(), inspect.arrow_schema().unwrap());
        for row in 0..batch.num_rows() {
            let cells = columns.iter().map(|it| array_value_to_string(&batch[*it], row).unwrap());
            lines.push(Vec::from_iter(cells).join(" "));
        }
    }
    lines
}

async fn append_march_and_april(table: &Table) {
    let rows = [(1, "2026-03-14"), (2, "2026-03-15"), (3, "2026-04-01")];
    table.append_rows(rows.map(|(id, day)| json!({"id": id, "day": day}))).await.unwrap();
}

#[tokio::test]
async fn a_table_without_snapshots_has_empty_metadata_tables() {
    let folder = tempfile::tempdir().unwrap();
    let table = Table::create(&folder, "id long").await.unwrap();
    for (name, _) in MetadataTable::ALL.iter().filter(|(name, _)| *name != "metadata_log_entries") {
        let inspect = table.inspect(MetadataTable::named(name).unwrap());
        assert!(inspect.arrow_schema().unwrap().index_of("partition").is_err(), "{name}");
        assert_eq!(rows(inspect, &[]).await, [""; 0], "{name}");
    }
}

#[tokio::test]
async fn delete_files_are_listed_and_counted_apart_from_data() {
    let folder = tempfile::tempdir().unwrap();
    let create = Table::create(&folder, "id long, day date").partition_by("month(day)");
    let table = create.property("write.delete.mode", "merge-on-read").await.unwrap();
    append_march_and_april(&table).await;
    table.create_tag("whole", None).await.unwrap();
    table.delete("id = 1").await.unwrap();

    let files = table.inspect(MetadataTable::Files);
    let mut listed = rows(files.clone(), &["content", "partition", "record_count"]).await;
    listed[..2].sort();
    assert_eq!(listed, ["0 {day_month: 674} 2", "0 {day_month: 675} 1", "1 {day_month: 674} 1"]);
    let tagged = files.version_of(table.scan().reference("whole"));
    assert_eq!(rows(tagged, &["content"]).await, ["0", "0"]);

    let totals = ["partition", "record_count", "file_count", "position_delete_record_count"];
    assert_eq!(
        rows(table.inspect(MetadataTable::Partitions), &totals).await,
        ["{day_month: 674} 2 1 1", "{day_month: 675} 1 1 0"]
    );
    let counts = ["added_data_files_count", "added_delete_files_count", "partition_summaries"];
    let manifests = rows(table.inspect(MetadataTable::Manifests), &counts).await;
    assert!(manifests[0].starts_with("2 0 [{contains_null: false"), "{manifests:?}");
    assert!(
        manifests[0].ends_with("lower_bound: 2026-03, upper_bound: 2026-04}]"),
        "{manifests:?}"
    );
    assert!(manifests[1].starts_with("0 1 "), "{manifests:?}");
    let refs = rows(table.inspect(MetadataTable::Refs), &["name", "type"]).await;
    assert_eq!(refs, ["main BRANCH", "whole TAG"]);
}

#[tokio::test]
async fn the_partition_column_has_the_fields_of_every_spec() {
    for version in [FormatVersion::V1, FormatVersion::V2] {
        let folder = tempfile::tempdir().unwrap();
        let create = Table::create(&folder, "id long, day date").partition_by("month(day)");
        let table = create.format_version(version).await.unwrap();
        append_march_and_april(&table).await;
        table.alter(Alter::new().partition_by("truncate(10, id)")).await.unwrap();
        append_march_and_april(&table).await;

        let partitions = table.inspect(MetadataTable::Partitions);
        assert_eq!(
            rows(partitions, &["spec_id", "partition", "record_count"]).await,
            [
                "0 {day_month: 674, id_trunc: } 2",
                "0 {day_month: 675, id_trunc: } 1",
                "1 {day_month: , id_trunc: 0} 3"
            ]
        );
    }
}

#[tokio::test]
async fn bounds_are_shown_as_values_and_columns_can_be_selected() {
    let folder = tempfile::tempdir().unwrap();
    let table = Table::create(&folder, "id long, day date").await.unwrap();
    append_march_and_april(&table).await;
    let files = table.inspect(MetadataTable::Files);
    let metrics = rows(files.clone().select(["readable_metrics"]), &["readable_metrics"]).await;
    for bounds in
        ["lower_bound: 2026-03-14, upper_bound: 2026-04-01", "lower_bound: 1, upper_bound: 3"]
    {
        assert!(metrics[0].contains(bounds), "{metrics:?}");
    }
    let selected = files.clone().select(["record_count", "content"]);
    assert_eq!(selected.arrow_schema().unwrap().fields().len(), 2);
    assert_eq!(rows(selected, &["record_count", "content"]).await, ["3 0"]);
    assert_eq!(files.select(["size"]).arrow_schema().unwrap_err().column(), Some("size"));
}
