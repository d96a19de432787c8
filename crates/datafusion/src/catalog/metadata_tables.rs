//! A table's metadata as tables, with the column names that Iceberg Java gives them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, MapBuilder, RecordBatch, StringArray,
    StringBuilder, StructArray, TimestampMillisecondArray, new_empty_array,
};
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::scalar::ScalarValue;
use growler::{Content, DataFile, FileTask, ManifestFile, RefKind, TableMetadata, Value};

use super::{OpenTable, Version};
use crate::error::External;
use crate::scalar::scalar;

type Columns = Vec<(&'static str, ArrayRef)>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Snapshots,
    History,
    Refs,
    Manifests,
    Files,
    Partitions,
}

impl Part {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "snapshots" => Self::Snapshots,
            "history" => Self::History,
            "refs" => Self::Refs,
            "manifests" => Self::Manifests,
            "files" => Self::Files,
            "partitions" => Self::Partitions,
            _ => return None,
        })
    }

    fn rows(
        self,
        metadata: &TableMetadata,
        manifests: &[ManifestFile],
        tasks: &[FileTask],
    ) -> Result<RecordBatch> {
        let columns = match self {
            Self::Snapshots => snapshots(metadata)?,
            Self::History => history(metadata),
            Self::Refs => refs(metadata),
            Self::Manifests => manifest_columns(manifests),
            Self::Files => files(metadata, tasks)?,
            Self::Partitions => partitions(metadata, tasks)?,
        };
        let nullable = columns.into_iter().map(|(name, column)| (name, column, true));
        Ok(RecordBatch::try_from_iter_with_nullable(nullable)?)
    }
}

#[derive(Debug)]
pub(super) struct MetadataTable {
    opened: Arc<OpenTable>,
    version: Version,
    part: Part,
    schema: SchemaRef,
}

impl MetadataTable {
    pub(super) fn new(opened: Arc<OpenTable>, version: Version, part: Part) -> Result<Self> {
        let schema = part.rows(&opened.table.metadata(), &[], &[])?.schema();
        Ok(Self { opened, version, part, schema })
    }
}

#[async_trait]
impl TableProvider for MetadataTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _conditions: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = self.version.apply(self.opened.scan(state).await?).split_size(u64::MAX);
        let metadata = scan.table_metadata();
        let rows = match (self.part, scan.scanned_snapshot().external()?) {
            (Part::Manifests, Some(snapshot)) => {
                let manifests = self.opened.table.manifests(snapshot).await.external()?;
                self.part.rows(metadata, &manifests, &[])
            }
            (Part::Files | Part::Partitions, _) => {
                self.part.rows(metadata, &[], scan.plan().await.external()?.tasks())
            }
            _ => self.part.rows(metadata, &[], &[]),
        };
        // This fails if the partitioning has changed since the lookup.
        let rows = vec![RecordBatch::try_new(self.schema(), rows?.columns().to_vec())?];
        Ok(MemorySourceConfig::try_new_exec(&[rows], self.schema(), projection.cloned())?)
    }
}

fn longs<T>(rows: &[T], value: impl Fn(&T) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Int64Array>())
}

fn ints<T>(rows: &[T], value: impl Fn(&T) -> i32) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(rows.iter().map(value)))
}

fn texts<T>(rows: &[T], value: impl Fn(&T) -> Option<String>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<StringArray>())
}

fn times<T>(rows: &[T], timestamp_ms: impl Fn(&T) -> i64) -> ArrayRef {
    let times = TimestampMillisecondArray::from_iter_values(rows.iter().map(timestamp_ms));
    Arc::new(times.with_timezone("UTC"))
}

fn snapshots(metadata: &TableMetadata) -> Result<Columns> {
    let rows = metadata.snapshots();
    let mut summaries = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for snapshot in rows {
        for (key, value) in snapshot.summary.iter().filter(|(key, _)| *key != "operation") {
            summaries.keys().append_value(key);
            summaries.values().append_value(value);
        }
        summaries.append(true)?;
    }
    Ok(vec![
        ("committed_at", times(rows, |it| it.timestamp_ms)),
        ("snapshot_id", longs(rows, |it| Some(it.snapshot_id))),
        ("parent_id", longs(rows, |it| it.parent_snapshot_id)),
        ("operation", texts(rows, |it| it.summary.get("operation").cloned())),
        ("manifest_list", texts(rows, |it| it.manifest_list.clone())),
        ("summary", Arc::new(summaries.finish())),
    ])
}

fn history(metadata: &TableMetadata) -> Columns {
    let rows = metadata.history();
    let current = metadata.current_snapshot();
    let ancestry = current.into_iter().flat_map(|current| metadata.ancestry(current));
    let ancestors: HashSet<i64> = ancestry.map(|snapshot| snapshot.snapshot_id).collect();
    let is_ancestor = rows.iter().map(|it| Some(ancestors.contains(&it.snapshot_id)));
    vec![
        ("made_current_at", times(rows, |it| it.timestamp_ms)),
        ("snapshot_id", longs(rows, |it| Some(it.snapshot_id))),
        ("parent_id", longs(rows, |it| metadata.snapshot(it.snapshot_id).ok()?.parent_snapshot_id)),
        ("is_current_ancestor", Arc::new(is_ancestor.collect::<BooleanArray>())),
    ]
}

fn refs(metadata: &TableMetadata) -> Columns {
    let rows = Vec::from_iter(metadata.refs());
    let kind = |kind| if kind == RefKind::Branch { "BRANCH" } else { "TAG" };
    vec![
        ("name", texts(&rows, |(name, _)| Some(name.to_string()))),
        ("type", texts(&rows, |(_, it)| Some(kind(it.kind).to_owned()))),
        ("snapshot_id", longs(&rows, |(_, it)| Some(it.snapshot_id))),
    ]
}

fn manifest_columns(rows: &[ManifestFile]) -> Columns {
    // Java counts the files of a manifest in the columns of its kind, and puts 0 in the others.
    let count = |content: i32, count: fn(&ManifestFile) -> Option<i64>| {
        longs(rows, |it| if it.content as i32 == content { count(it) } else { Some(0) })
    };
    vec![
        ("content", ints(rows, |it| it.content as i32)),
        ("path", texts(rows, |it| Some(it.path.clone()))),
        ("length", longs(rows, |it| Some(it.length))),
        ("partition_spec_id", ints(rows, |it| it.spec_id)),
        ("added_snapshot_id", longs(rows, |it| Some(it.added_snapshot_id))),
        ("added_data_files_count", count(0, |it| it.files.added)),
        ("existing_data_files_count", count(0, |it| it.files.existing)),
        ("deleted_data_files_count", count(0, |it| it.files.deleted)),
        ("added_delete_files_count", count(1, |it| it.files.added)),
        ("existing_delete_files_count", count(1, |it| it.files.existing)),
        ("deleted_delete_files_count", count(1, |it| it.files.deleted)),
    ]
}

/// The data files, and the delete files that apply to any of them.
fn live_files(tasks: &[FileTask]) -> Vec<&DataFile> {
    let mut seen = BTreeSet::new();
    let deletes = tasks.iter().flat_map(|task| task.deletes()).map(|it| it.file());
    let deletes = deletes.filter(|file| seen.insert((&file.path, file.content_offset)));
    tasks.iter().map(FileTask::file).chain(deletes).collect()
}

fn files(metadata: &TableMetadata, tasks: &[FileTask]) -> Result<Columns> {
    let rows = live_files(tasks);
    let mut columns = vec![
        ("content", ints(&rows, |it| it.content as i32)),
        ("file_path", texts(&rows, |it| Some(it.path.clone()))),
        ("file_format", texts(&rows, |it| Some(it.format.to_string()))),
        ("spec_id", ints(&rows, |it| it.spec_id)),
    ];
    columns.extend(partition_column(metadata, &rows)?);
    columns.push(("record_count", longs(&rows, |it| Some(it.record_count))));
    columns.push(("file_size_in_bytes", longs(&rows, |it| Some(it.file_size))));
    Ok(columns)
}

fn partitions(metadata: &TableMetadata, tasks: &[FileTask]) -> Result<Columns> {
    let mut groups = BTreeMap::<_, Vec<&DataFile>>::new();
    for file in live_files(tasks) {
        groups.entry((file.spec_id, &file.partition)).or_default().push(file);
    }
    let rows = Vec::from_iter(groups.into_values());
    let firsts: Vec<&DataFile> = rows.iter().map(|files| files[0]).collect();
    let sum = |content: Content, amount: fn(&DataFile) -> i64| {
        longs(&rows, |files| {
            let of_kind = files.iter().filter(|file| file.content == content);
            Some(of_kind.map(|file| amount(file)).fold(0, i64::saturating_add))
        })
    };
    let mut columns = Vec::from_iter(partition_column(metadata, &firsts)?);
    columns.extend([
        ("spec_id", ints(&firsts, |it| it.spec_id)),
        ("record_count", sum(Content::Data, |it| it.record_count)),
        ("file_count", sum(Content::Data, |_| 1)),
        ("total_data_file_size_in_bytes", sum(Content::Data, |it| it.file_size)),
        ("position_delete_record_count", sum(Content::PositionDeletes, |it| it.record_count)),
        ("position_delete_file_count", sum(Content::PositionDeletes, |_| 1)),
        ("equality_delete_record_count", sum(Content::EqualityDeletes, |it| it.record_count)),
        ("equality_delete_file_count", sum(Content::EqualityDeletes, |_| 1)),
    ]);
    Ok(columns)
}

/// A struct of the fields of every spec; none for a table that never had one.
fn partition_column(
    metadata: &TableMetadata,
    files: &[&DataFile],
) -> Result<Option<(&'static str, ArrayRef)>> {
    let mut fields = BTreeMap::new();
    for spec in metadata.specs() {
        for (field, ty) in spec.fields.iter().zip(metadata.partition_types(spec)) {
            fields.entry(field.field_id).or_insert((&field.name, ty));
        }
    }
    let mut children = Vec::new();
    for (id, (name, ty)) in fields {
        let values = files.iter().map(|file| {
            let spec = metadata.spec_by_id(file.spec_id).ok();
            let position = spec.and_then(|it| it.fields.iter().position(|it| it.field_id == id));
            let value = position.and_then(|position| file.partition.get(position)?.as_ref());
            scalar(&ty, value.map(Value::as_ref))
        });
        let data_type = scalar(&ty, None).data_type();
        let values = match files {
            [] => new_empty_array(&data_type),
            _ => ScalarValue::iter_to_array(values)?,
        };
        children.push((Arc::new(Field::new(name, data_type, true)), values));
    }
    Ok((!children.is_empty()).then(|| ("partition", Arc::new(StructArray::from(children)) as _)))
}
