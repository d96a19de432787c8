//! Server-side scan planning, for REST catalogs that require it. The catalog returns the files to
//! read, and may add a filter of its own.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler_format::manifest::{Content, DataFile, FileFormat};
use growler_format::{Error, Result, TableMetadata, Value};
use growler_plan::{Planner, Predicate};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Scan;
use super::expression::{Purpose, from_json, to_json};
use crate::catalog::ServerPlanner;
use crate::index::Planned;

/// The column that a server-planned scan cannot return. Rows inherit it from their file's sequence
/// number, which the REST protocol's tasks leave out.
const UNKNOWN_COLUMN: &str = "_last_updated_sequence_number";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ScanTasks {
    delete_files: Option<Vec<ContentFile>>,
    file_scan_tasks: Option<Vec<FileScanTask>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct FileScanTask {
    data_file: ContentFile,
    delete_file_references: Option<Vec<usize>>,
    residual_filter: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ContentFile {
    content: String,
    file_path: String,
    file_format: String,
    spec_id: i32,
    #[serde(default)]
    partition: Json,
    file_size_in_bytes: i64,
    record_count: i64,
    key_metadata: Option<String>,
    split_offsets: Option<Vec<i64>>,
    equality_ids: Option<Vec<i32>>,
    sort_order_id: Option<i32>,
    first_row_id: Option<i64>,
    referenced_data_file: Option<String>,
    content_offset: Option<i64>,
    content_size_in_bytes: Option<i64>,
}

pub(super) fn plan(
    scan: &Scan,
    server: &dyn ServerPlanner,
    planner: Arc<Planner>,
) -> Result<BoxStream<'static, Result<Planned>>> {
    if scan.columns.iter().flatten().any(|name| name.eq_ignore_ascii_case(UNKNOWN_COLUMN)) {
        return Err(Error::unsupported(format!(
            "the catalog's plans do not give {UNKNOWN_COLUMN}"
        )));
    }
    let (Some(head), false) = (scan.scanned_snapshot()?, scan.snapshots()?.is_empty()) else {
        return Ok(stream::empty().boxed());
    };
    let mut request = json!({
        "filter": to_json(planner.filter(), Purpose::Pruning),
        "use-snapshot-schema": scan.scanned_branch()?.is_none(),
    });
    match scan.since {
        Some(since) => {
            request["start-snapshot-id"] = since.into();
            request["end-snapshot-id"] = head.snapshot_id.into();
        }
        None => request["snapshot-id"] = head.snapshot_id.into(),
    }
    let replies = server.plan(request, scan.table.storage().clone());
    let scan = scan.clone();
    let sequence_number = head.sequence_number;
    let steps =
        replies.and_then(move |reply| {
            let runtime = scan.table.runtime().clone();
            let scan = scan.clone();
            let planner = planner.clone();
            async move {
                runtime.compute(move || tasks_of(reply, &scan, &planner, sequence_number)).await
            }
        });
    Ok(steps.boxed())
}

fn tasks_of(reply: Json, scan: &Scan, planner: &Planner, sequence_number: i64) -> Result<Planned> {
    let reply = ScanTasks::deserialize(reply).map_err(|error| malformed(&error.to_string()))?;
    let deletes = reply.delete_files.into_iter().flatten();
    let deletes = deletes.map(|file| planner.given_delete(file.read(&scan.metadata)?));
    let deletes = deletes.collect::<Result<Vec<_>>>()?;
    let schema = scan.table_schema()?;
    let mut planned = Planned::default();
    for task in reply.file_scan_tasks.into_iter().flatten() {
        let own = task.delete_file_references.iter().flatten().map(|at| deletes.get(*at).cloned());
        let own =
            own.collect::<Option<_>>().ok_or_else(|| malformed("a delete file is missing"))?;
        let residual = match &task.residual_filter {
            Some(json) => from_json(json, schema, false)?.bind(schema, &scan.table.limits())?,
            None => Predicate::True,
        };
        let file = task.data_file.read(&scan.metadata)?;
        let tasks = planner.given_file(file, own, sequence_number, &mut planned.metrics)?;
        planned.tasks.extend(tasks.into_iter().map(|task| task.filtered(&residual)));
    }
    Ok(planned)
}

impl ContentFile {
    fn read(self, metadata: &TableMetadata) -> Result<DataFile> {
        let mut file = DataFile::default();
        file.content = match self.content.to_lowercase().replace('_', "-").as_str() {
            "data" => Content::Data,
            "position-deletes" => Content::PositionDeletes,
            "equality-deletes" => Content::EqualityDeletes,
            other => return Err(malformed(&format!("a file holds `{other}`"))),
        };
        file.format = match self.file_format.to_lowercase().as_str() {
            "parquet" => FileFormat::Parquet,
            "puffin" => FileFormat::Puffin,
            "avro" => FileFormat::Avro,
            "orc" => FileFormat::Orc,
            other => return Err(malformed(&format!("a file is in the format `{other}`"))),
        };
        let spec = metadata.spec_by_id(self.spec_id)?;
        let types = metadata.partition_types(spec);
        for (position, (field, ty)) in spec.fields.iter().zip(&types).enumerate() {
            // Older servers send the partition as an object keyed by field id, and omit null
            // values.
            let value = match &self.partition {
                Json::Array(values) => values.get(position),
                Json::Object(values) => {
                    values.get(&field.field_id.to_string()).or(Some(&Json::Null))
                }
                _ => None,
            };
            let value = value.ok_or_else(|| malformed("a partition lacks a value"))?;
            file.partition
                .push((!value.is_null()).then(|| Value::from_json(ty, value)).transpose()?);
        }
        file.path = self.file_path;
        file.spec_id = self.spec_id;
        file.file_size = self.file_size_in_bytes;
        file.record_count = self.record_count;
        file.key_metadata = self.key_metadata.map(|text| text.into_bytes().into());
        file.split_offsets = self.split_offsets.unwrap_or_default();
        file.equality_ids = self.equality_ids.unwrap_or_default().into();
        file.sort_order_id = self.sort_order_id;
        file.first_row_id = self.first_row_id;
        file.referenced_data_file = self.referenced_data_file.map(Into::into);
        file.content_offset = self.content_offset;
        file.content_size = self.content_size_in_bytes;
        Ok(file)
    }
}

fn malformed(cause: &str) -> Error {
    Error::corrupt(format!("the catalog's plan is malformed: {cause}"))
}
