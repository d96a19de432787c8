//! `growler inspect`

use std::collections::{BTreeMap, HashSet};

use clap::{Args, ValueEnum};
use growler::{
    ManifestContent, ManifestFile, Options, RefKind, Result, Scan, Table, TableMetadata,
};
use growler_format::ValueRef;
use growler_shell::remedy;
use serde_json::{Value as Json, json};

use super::files::{self, Partitions};
use crate::args::TableVersion;
use crate::output::{Console, Grid, is_secret};
use crate::units::{count, size, time};

/// Describe a table, or list one part of it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Inspect {
    #[command(flatten)]
    version: TableVersion,
    /// What to list [default: a summary]
    part: Option<Part>,
}

const EXAMPLES: &str = "Examples:
  growler inspect orders
  growler inspect orders snapshots
  growler inspect orders partitions --json";

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Schema,
    Snapshots,
    History,
    Refs,
    Manifests,
    Files,
    Partitions,
}

impl Inspect {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let (table, scan) = self.version.open(options).await?;
        let metadata = table.metadata();
        let (report, grid) = match self.part {
            None => return summary(&table, &scan, console),
            Some(Part::Schema) => schema(&scan)?,
            Some(Part::Snapshots) => snapshots(&metadata),
            Some(Part::History) => history(&metadata),
            Some(Part::Refs) => refs(&metadata),
            Some(Part::Manifests) => manifests(&table, &scan).await?,
            Some(Part::Partitions) => partitions(&metadata, &scan).await?,
            Some(Part::Files) => {
                let plan = scan.plan().await?;
                (json!({"files": files::json(&plan, &metadata)}), files::grid(&plan, &metadata))
            }
        };
        console.result(&report, || grid.to_string())
    }
}

pub(super) fn summary(table: &Table, scan: &Scan, console: Console) -> Result<()> {
    let (metadata, schema, snapshot) =
        (table.metadata(), scan.table_schema()?, scan.scanned_snapshot()?);
    let total = |key: &str| snapshot.map_or(Some(0), |snapshot| snapshot.count(key));
    let (spec, order) = (
        metadata.spec().describe(metadata.schema()),
        metadata.sort_order().describe(metadata.schema()),
    );
    let cluster_keys = table.cluster_keys().unwrap_or_default();
    let checkpoints =
        table.checkpoints("main").inspect_err(|it| console.warn(&remedy::describe(it))).ok();
    let properties: BTreeMap<&str, &str> = (metadata.properties().iter())
        .map(|(key, value)| (key.as_str(), if is_secret(key, value) { "***" } else { value }))
        .collect();
    let report = json!({
        "location": metadata.location(),
        "format-version": metadata.format_version(),
        "table-uuid": metadata.table_uuid(),
        "schema": schema,
        "partition-by": spec,
        "sort-by": order,
        "cluster-by": cluster_keys,
        "snapshot-id": snapshot.map(|snapshot| snapshot.snapshot_id),
        "snapshot-count": metadata.snapshots().len(),
        "total-records": total("total-records"),
        "total-data-files": total("total-data-files"),
        "total-delete-files": total("total-delete-files"),
        "total-files-size": total("total-files-size"),
        "properties": properties,
        "checkpoints": checkpoints,
    });
    console.result(&report, || {
        let contents = [
            total("total-records").map(|rows| count(rows, "row")),
            total("total-data-files").map(|files| count(files, "file")),
            total("total-delete-files")
                .filter(|files| *files > 0)
                .map(|files| count(files, "delete file")),
            total("total-files-size").map(size),
        ];
        let version = snapshot.map(|it| {
            format!(
                "{} of {}, one of {}",
                it.snapshot_id,
                time(it.timestamp_ms),
                metadata.snapshots().len()
            )
        });
        let mut lines = vec![
            ("location", metadata.location().to_owned()),
            ("format", format!("Iceberg v{}", u8::from(metadata.format_version()))),
            ("columns", schema.to_string()),
            ("partitioned by", spec.clone()),
            ("sorted by", order.clone()),
            ("clustered by", cluster_keys.join(", ")),
            ("snapshot", version.unwrap_or_default()),
            ("holds", contents.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        ];
        lines.extend(properties.iter().map(|(key, value)| ("property", format!("{key}={value}"))));
        lines.extend(
            checkpoints
                .iter()
                .flatten()
                .map(|(name, value)| ("checkpoint", format!("{name}={value}"))),
        );
        lines.retain(|(_, value)| !value.is_empty());
        lines
            .iter()
            .map(|(label, value)| format!("{label:<16}{value}"))
            .collect::<Vec<_>>()
            .join("\n")
    })
}

fn schema(scan: &Scan) -> Result<(Json, Grid)> {
    let schema = scan.table_schema()?;
    let rows = schema.columns().into_iter().map(|column| {
        let field = column.field;
        let kind = field.ty.to_string().split('<').next().unwrap_or_default().to_owned();
        let required = if field.required { "not null" } else { "" }.to_owned();
        [field.id.to_string(), column.name(), kind, required, field.doc.clone().unwrap_or_default()]
    });
    Ok((json!({"schema": schema}), Grid::new(["id", "column", "type", "nulls", "comment"], rows)))
}

fn snapshots(metadata: &TableMetadata) -> (Json, Grid) {
    let keys =
        ["operation", "added-records", "deleted-records", "total-records", "total-data-files"];
    let rows = metadata.snapshots().iter().map(|snapshot| {
        let [operation, added, removed, rows, files] =
            keys.map(|key| snapshot.summary.get(key).cloned().unwrap_or_default());
        [
            snapshot.snapshot_id.to_string(),
            time(snapshot.timestamp_ms),
            operation,
            added,
            removed,
            rows,
            files,
        ]
    });
    let header =
        ["snapshot", "committed", "operation", "rows added", "rows removed", "rows", "files"];
    (json!({"snapshots": metadata.snapshots()}), Grid::new(header, rows))
}

fn history(metadata: &TableMetadata) -> (Json, Grid) {
    let ancestry =
        metadata.current_snapshot().into_iter().flat_map(|current| metadata.ancestry(current));
    let ancestors: HashSet<i64> = ancestry.map(|snapshot| snapshot.snapshot_id).collect();
    let entries = metadata.history().iter().map(|entry| {
        (entry.timestamp_ms, entry.snapshot_id, ancestors.contains(&entry.snapshot_id))
    });
    let report = entries.clone().map(|(at, id, is_ancestor)| {
        json!({"timestamp-ms": at, "snapshot-id": id, "is-current-ancestor": is_ancestor})
    });
    let rows = entries.map(|(at, id, is_ancestor)| {
        [time(at), id.to_string(), if is_ancestor { "" } else { "rolled back" }.to_owned()]
    });
    (
        json!({"history": report.collect::<Json>()}),
        Grid::new(["made current", "snapshot", ""], rows),
    )
}

fn refs(metadata: &TableMetadata) -> (Json, Grid) {
    let rows = metadata.refs().iter().map(|(name, reference)| {
        let kind = if reference.kind == RefKind::Branch { "branch" } else { "tag" };
        [name.clone(), kind.to_owned(), reference.snapshot_id.to_string()]
    });
    (json!({"refs": metadata.refs()}), Grid::new(["name", "type", "snapshot"], rows))
}

async fn manifests(table: &Table, scan: &Scan) -> Result<(Json, Grid)> {
    let manifests = match scan.scanned_snapshot()? {
        Some(snapshot) => table.manifests(snapshot).await?,
        None => Vec::new(),
    };
    let metadata = table.metadata();
    let partitions = Partitions::new(&metadata);
    let ranges = |manifest: &ManifestFile| -> Vec<(String, [Option<String>; 2], bool)> {
        let fields =
            partitions.fields(manifest.spec_id).iter().zip(manifest.partitions.iter().flatten());
        let ranges = fields.map(|((field, ty), range)| {
            let shown = |bound: &Option<Vec<u8>>| {
                Some(field.display(ty, Some(ValueRef::from_bytes(ty, bound.as_ref()?)?)))
            };
            (
                field.name.clone(),
                [shown(&range.lower_bound), shown(&range.upper_bound)],
                range.contains_null,
            )
        });
        ranges.collect()
    };
    let report = manifests.iter().map(|manifest| {
        let ranges = ranges(manifest).into_iter().map(|(name, [lower, upper], has_null)| {
            (name, json!({"lower": lower, "upper": upper, "contains-null": has_null}))
        });
        json!({
            "path": manifest.path,
            "length": manifest.length,
            "content": manifest.content,
            "spec-id": manifest.spec_id,
            "added-snapshot-id": manifest.added_snapshot_id,
            "sequence-number": manifest.sequence_number,
            "files": manifest.files,
            "rows": manifest.rows,
            "partitions": ranges.collect::<Json>(),
        })
    });
    let rows = manifests.iter().map(|manifest| {
        let known = |count: Option<i64>| count.map_or("?".to_owned(), |count| count.to_string());
        let ranges = ranges(manifest).into_iter().map(|(name, bounds, _)| {
            format!("{name}={}", bounds.map(|it| it.unwrap_or("null".to_owned())).join(".."))
        });
        let content = if manifest.content == ManifestContent::Data { "data" } else { "deletes" };
        let name = manifest.path.rsplit('/').next().unwrap_or_default();
        [
            name.to_owned(),
            content.to_owned(),
            known(manifest.files.live()),
            known(manifest.rows.live()),
            ranges.collect::<Vec<_>>().join(", "),
        ]
    });
    Ok((
        json!({"manifests": report.collect::<Json>()}),
        Grid::new(["manifest", "content", "files", "rows", "partitions"], rows),
    ))
}

async fn partitions(metadata: &TableMetadata, scan: &Scan) -> Result<(Json, Grid)> {
    let (plan, partitions) = (scan.plan().await?, Partitions::new(metadata));
    let mut totals = BTreeMap::new();
    for file in files::whole_files(&plan).map(|task| task.file()) {
        let (_, [files, rows, bytes]) =
            totals.entry((file.spec_id, &file.partition)).or_insert((file, [0_u64; 3]));
        (*files, *rows, *bytes) = (
            *files + 1,
            rows.saturating_add_signed(file.record_count),
            bytes.saturating_add(file.content_bytes()),
        );
    }
    let report = totals.values().map(|(file, [files, rows, bytes])| {
        json!({
            "spec-id": file.spec_id,
            "partition": partitions.json(file),
            "file-count": files,
            "record-count": rows,
            "total-file-size-in-bytes": bytes,
        })
    });
    let rows = totals.values().map(|(file, [files, rows, bytes])| {
        [partitions.text(file), files.to_string(), rows.to_string(), size(*bytes)]
    });
    Ok((
        json!({"partitions": report.collect::<Json>()}),
        Grid::new(["partition", "files", "rows", "size"], rows),
    ))
}
