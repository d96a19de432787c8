//! Printing a metadata table, such as `snapshots`, for `growler inspect`. JSON output has every
//! column, and text output has only the main columns.

use growler::arrow::array::{AsArray, RecordBatch};
use growler::{Error, Inspect, MetadataTable, Result, TableMetadata, TryStreamExt, Value};
use growler_files::{json_lines, texts};
use serde_json::Value as Json;

use crate::commands::files::Partitions;
use crate::output::{Console, Grid};
use crate::units::size;

const READABLE_METRICS: &str = "readable_metrics";

/// Prints a JSON object with the rows in an array under the key `name`. Each row is printed on its
/// own line as it is read.
pub(super) async fn print_json(inspect: Inspect, name: &str, console: Console) -> Result<()> {
    let mut batches = inspect.read();
    // A line is held back until the next one shows whether a comma follows it.
    let mut held = format!("{{\"{name}\": [");
    let mut separator = "";
    while let Some(batch) = batches.try_next().await? {
        for row in String::from_utf8_lossy(&json_lines(&batch)?).lines() {
            console.print_json_text(held + std::mem::replace(&mut separator, ","))?;
            held = format!("  {row}");
        }
    }
    console.print_json_text(held + "\n]}")
}

/// Prints the main columns of the metadata table `listed`, and the files' bounds for the `bounded` columns.
pub(super) async fn print(
    inspect: Inspect,
    metadata: &TableMetadata,
    listed: MetadataTable,
    bounded: &[&str],
    console: Console,
) -> Result<()> {
    let schema = inspect.arrow_schema()?;
    if !bounded.is_empty() && schema.index_of(READABLE_METRICS).is_err() {
        return Err(Error::invalid("--bounds goes with a list of files or entries"));
    }
    let name_of = |text: &&str| Ok(metadata.schema().column(text)?.name());
    let bounded: Vec<String> = bounded.iter().map(name_of).collect::<Result<_>>()?;
    let is_needed = |name: &&String| match name.as_str() {
        READABLE_METRICS => !bounded.is_empty(),
        name => !["_sizes", "_counts", "_bounds"].iter().any(|ending| name.ends_with(ending)),
    };
    let names = schema.fields().iter().map(|field| field.name());
    let mut batches = inspect.select(names.filter(is_needed)).read();

    let partitions = Partitions::new(metadata);
    let columns = grid_columns(listed);
    let mut lines: Vec<Vec<String>> = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        let rows = json_lines(&batch)?;
        for (index, json) in serde_json::Deserializer::from_slice(&rows).into_iter().enumerate() {
            let json = json.map_err(Error::invalid)?;
            let row = Row { json, batch: &batch, index, metadata, partitions: &partitions };
            let bounds = bounded.iter().map(|column| row.bounds(column));
            lines.push(columns.iter().map(|(_, cell)| cell(&row)).chain(bounds).collect());
        }
    }
    let header = columns.iter().map(|(heading, _)| *heading).chain(bounded.iter().map(|it| &**it));
    console.print(&Grid::new(header, lines.into_iter()).to_string())
}

/// A column of the text output: its heading, and a function that formats its cell for a row.
type Column = (&'static str, fn(&Row<'_>) -> String);

fn grid_columns(listed: MetadataTable) -> &'static [Column] {
    match listed {
        MetadataTable::Snapshots => &[
            ("snapshot", |row| row.text("/snapshot_id")),
            ("committed", |row| row.text("/committed_at")),
            ("operation", |row| row.text("/operation")),
            ("rows added", |row| row.text("/summary/added-records")),
            ("rows removed", |row| row.text("/summary/deleted-records")),
            ("rows", |row| row.text("/summary/total-records")),
            ("files", |row| row.text("/summary/total-data-files")),
        ],
        MetadataTable::History => &[
            ("made current", |row| row.text("/made_current_at")),
            ("snapshot", |row| row.text("/snapshot_id")),
            ("", |row| {
                if row.json["is_current_ancestor"] == true { "" } else { "rolled back" }.into()
            }),
        ],
        MetadataTable::Refs => &[
            ("name", |row| row.text("/name")),
            ("type", |row| row.text("/type").to_lowercase()),
            ("snapshot", |row| row.text("/snapshot_id")),
            ("", |row| row.retention()),
        ],
        MetadataTable::Manifests => &[
            ("manifest", |row| row.text("/path").rsplit('/').next().unwrap_or_default().into()),
            ("content", |row| row.content()),
            ("files", |row| row.live_files()),
            ("partitions", |row| row.partition_ranges()),
        ],
        MetadataTable::AllManifests => &[
            ("snapshot", |row| row.text("/reference_snapshot_id")),
            ("manifest", |row| row.text("/path").rsplit('/').next().unwrap_or_default().into()),
            ("content", |row| row.content()),
            ("files", |row| row.live_files()),
        ],
        MetadataTable::MetadataLogEntries => &[
            ("written", |row| row.text("/timestamp")),
            ("snapshot", |row| row.text("/latest_snapshot_id")),
            ("file", |row| row.relative_path("/file")),
        ],
        MetadataTable::Entries | MetadataTable::AllEntries => &[
            ("status", |row| match row.json["status"].as_u64() {
                Some(0) => "existing".into(),
                Some(1) => "added".into(),
                _ => "deleted".into(),
            }),
            ("snapshot", |row| row.text("/snapshot_id")),
            ("sequence number", |row| row.text("/sequence_number")),
            ("rows", |row| row.text("/data_file/record_count")),
            ("path", |row| row.relative_path("/data_file/file_path")),
        ],
        MetadataTable::PositionDeletes => &[
            ("data file", |row| row.relative_path("/file_path")),
            ("position", |row| row.text("/pos")),
            ("delete file", |row| row.relative_path("/delete_file_path")),
        ],
        MetadataTable::Files
        | MetadataTable::DataFiles
        | MetadataTable::DeleteFiles
        | MetadataTable::AllFiles
        | MetadataTable::AllDataFiles
        | MetadataTable::AllDeleteFiles => &[
            ("partition", |row| row.partition()),
            ("content", |row| row.content()),
            ("rows", |row| row.text("/record_count")),
            ("size", |row| row.size("file_size_in_bytes")),
            ("path", |row| row.relative_path("/file_path")),
        ],
        MetadataTable::Loads => &[
            ("loaded", |row| row.text("/loaded_at")),
            ("snapshot", |row| row.text("/snapshot_id")),
            ("size", |row| row.size("file_size_in_bytes")),
            ("file", |row| row.text("/file_path").trim_start_matches("file://").into()),
            ("", |row| if row.json["is_read"] == true { "" } else { "not read" }.into()),
        ],
        _ => &[
            ("partition", |row| row.partition()),
            ("files", |row| row.text("/file_count")),
            ("rows", |row| row.text("/record_count")),
            ("size", |row| row.size("total_data_file_size_in_bytes")),
        ],
    }
}

struct Row<'a> {
    json: Json,
    batch: &'a RecordBatch,
    index: usize,
    metadata: &'a TableMetadata,
    partitions: &'a Partitions<'a>,
}

impl Row<'_> {
    /// Returns the value at a JSON pointer as text, which is empty for a null or missing value.
    fn text(&self, pointer: &str) -> String {
        match self.json.pointer(pointer) {
            None | Some(Json::Null) => String::new(),
            Some(Json::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }

    fn size(&self, column: &str) -> String {
        size(self.json[column].as_u64().unwrap_or(0))
    }

    /// Returns how many files a manifest lists as added or existing, or `?` if a count is unknown.
    fn live_files(&self) -> String {
        let kinds = ["added_data", "existing_data", "added_delete", "existing_delete"];
        let counts = kinds
            .iter()
            .map(|kind| self.json[format!("{kind}_files_count")].as_i64().map(i128::from));
        counts.sum::<Option<i128>>().map_or("?".to_owned(), |sum| sum.to_string())
    }

    /// Formats a branch's or tag's own retention rules as the flags that would set them.
    fn retention(&self) -> String {
        let age = |column: &str| Some(format!("{}s", self.json[column].as_f64()? / 1000.0));
        let rules = [
            ("--max-ref-age", age("max_reference_age_in_ms")),
            ("--max-snapshot-age", age("max_snapshot_age_in_ms")),
            (
                "--min-snapshots",
                self.json["min_snapshots_to_keep"].as_i64().map(|it| it.to_string()),
            ),
        ];
        let given =
            rules.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", value?)));
        Vec::from_iter(given).join(" ")
    }

    fn content(&self) -> String {
        if self.json["content"] == 0 { "data" } else { "deletes" }.to_owned()
    }

    /// Formats a file's bounds for a column, as in `3..17`.
    fn bounds(&self, column: &str) -> String {
        let column = column.replace('~', "~0").replace('/', "~1");
        let bound = |end| self.text(&format!("/{READABLE_METRICS}/{column}/{end}_bound"));
        Some(["lower", "upper"].map(bound).join("..")).filter(|it| it != "..").unwrap_or_default()
    }

    fn relative_path(&self, pointer: &str) -> String {
        let path = self.text(pointer);
        path.strip_prefix(&format!("{}/", self.metadata.location())).unwrap_or(&path).to_owned()
    }

    /// Formats the row's partition values, as in `ts_month=2026-03, kind=sale`. Shows only the
    /// fields of the row's own partition spec.
    fn partition(&self) -> String {
        let column = self.batch.column_by_name("partition");
        let Some(values) = column.and_then(|it| it.as_struct_opt()) else { return String::new() };
        let fields = self.partitions.fields(self.json["spec_id"].as_i64().unwrap_or(0) as i32);
        let texts = fields.iter().map(|(field, ty)| {
            let id = field.field_id.to_string();
            let value = values.fields().iter().zip(values.columns()).find_map(|(child, array)| {
                let is_field = child.metadata().get(MetadataTable::PARTITION_FIELD_ID) == Some(&id);
                let text =
                    is_field.then(|| texts(child, &array.slice(self.index, 1)))?.ok()?.pop()??;
                Value::parse(ty, &text).ok()
            });
            format!("{}={}", field.name, field.display(ty, value.as_ref().map(Value::as_ref)))
        });
        texts.collect::<Vec<_>>().join(", ")
    }

    /// Formats a manifest's bounds for each partition field, as in `ts_month=2026-03..2026-05`.
    fn partition_ranges(&self) -> String {
        let spec_id = self.json["partition_spec_id"].as_i64().unwrap_or(0) as i32;
        let summaries = self.json["partition_summaries"].as_array().into_iter().flatten();
        let texts =
            self.partitions.fields(spec_id).iter().zip(summaries).map(|((field, _), range)| {
                let bound = |key: &str| range[key].as_str().unwrap_or("null");
                format!("{}={}..{}", field.name, bound("lower_bound"), bound("upper_bound"))
            });
        texts.collect::<Vec<_>>().join(", ")
    }
}
