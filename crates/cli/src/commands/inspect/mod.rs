//! `growler inspect`

mod listing;
mod view;

use std::collections::BTreeMap;

use clap::Args;
use growler::{Catalog, ErrorKind, MetadataTable, Options, Result, Scan, Table};
use growler_shell::remedy;
use serde_json::json;

use crate::args::TableVersion;
use crate::output::{Console, Grid, is_secret};
use crate::units::{column_lists, count, size, time};

/// Describe a table or a view, or list one part of a table
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Inspect {
    #[command(flatten)]
    version: TableVersion,
    /// What to list [default: a summary]
    #[arg(value_parser = parts())]
    part: Option<String>,
    /// With a list of files, show the lowest and highest value of these columns in each
    #[arg(long, value_name = "COLUMNS", requires = "part")]
    bounds: Vec<String>,
}

const EXAMPLES: &str = "Examples:
  growler inspect orders
  growler inspect orders snapshots
  growler inspect orders files --bounds order_ts,total
  growler inspect orders partitions --json";

fn parts() -> Vec<&'static str> {
    ["schema"].into_iter().chain(MetadataTable::ALL.iter().map(|(name, _)| *name)).collect()
}

impl Inspect {
    pub(crate) async fn run(
        self,
        options: Options,
        catalog: Option<Catalog>,
        console: Console,
    ) -> Result<()> {
        let (table, scan) = match self.version.open(options).await {
            Err(missing)
                if missing.kind() == ErrorKind::NotFound
                    && let Some(catalog) = catalog =>
            {
                let view = catalog.load_view(&self.version.table.to_string_lossy()).await;
                return view::show(
                    &view.ok().flatten().ok_or(missing)?,
                    self.part.as_deref(),
                    console,
                );
            }
            opened => opened?,
        };
        let Some(part) = &self.part else { return summary(&table, &scan, console) };
        let Some(listed) = MetadataTable::named(part) else { return schema(&scan, console) };
        let inspect = table.inspect(listed).version_of(scan.clone());
        if console.json {
            return listing::print_json(inspect, part, console).await;
        }
        let bounds = column_lists(&self.bounds);
        listing::print(inspect, scan.table_metadata(), listed, &bounds, console).await
    }
}

pub(super) fn summary(table: &Table, scan: &Scan, console: Console) -> Result<()> {
    let metadata = table.metadata();
    let schema = scan.table_schema()?;
    let snapshot = scan.scanned_snapshot()?;
    let total = |key: &str| snapshot.map_or(Some(0), |snapshot| snapshot.count(key));
    let spec = metadata.spec().describe(metadata.schema());
    let order = metadata.sort_order().describe(metadata.schema());
    let cluster_keys = table.cluster_keys().unwrap_or_default();
    let checkpoints =
        table.checkpoints("main").inspect_err(|it| console.warn(&remedy::describe(it))).ok();
    let properties: BTreeMap<&str, &str> = (metadata.properties().iter())
        .map(|(key, value)| (key.as_str(), if is_secret(key, value) { "***" } else { value }))
        .collect();
    let report = json!({
        "location": metadata.location(),
        "metadata-location": table.metadata_location(),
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
        let delete_files = total("total-delete-files").filter(|files| *files > 0);
        let contents = [
            total("total-records").map(|rows| count(rows, "row")),
            total("total-data-files").map(|files| count(files, "file")),
            delete_files.map(|files| count(files, "delete file")),
            total("total-files-size").map(size),
        ];
        let version = snapshot.map(|it| {
            let time = time(it.timestamp_ms);
            format!("{} of {time}, one of {}", it.snapshot_id, metadata.snapshots().len())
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
        let checkpoints = checkpoints.iter().flatten();
        lines.extend(checkpoints.map(|(name, value)| ("checkpoint", format!("{name}={value}"))));
        lines.retain(|(_, value)| !value.is_empty());
        let lines = lines.iter().map(|(label, value)| format!("{label:<16}{value}"));
        lines.collect::<Vec<_>>().join("\n")
    })
}

fn schema(scan: &Scan, console: Console) -> Result<()> {
    let schema = scan.table_schema()?;
    let rows = schema.columns().into_iter().map(|column| {
        let field = column.field;
        let kind = field.ty.to_string().split('<').next().unwrap_or_default().to_owned();
        let required = if field.required { "not null" } else { "" }.to_owned();
        [field.id.to_string(), column.name(), kind, required, field.doc.clone().unwrap_or_default()]
    });
    let grid = Grid::new(["id", "column", "type", "nulls", "comment"], rows);
    console.result(&json!({"schema": schema}), || grid.to_string())
}
