//! What the doctor keeps of a table's manifests.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use futures::TryStreamExt;
use growler_format::manifest::{DataFile, ManifestFile};
use growler_format::{
    Partition, PartitionField, PartitionSpec, PrimitiveType, Result, TableMetadata, Transform,
    Value, ValueRef,
};

use super::thresholds::SMALL_DIVISOR;
use crate::commit::TableOperations;
use crate::curves::cluster_keys;
use crate::scan::Scan;
use crate::write::{MetricsMode, leaves, target_file_bytes};

/// About this many files keep their bounds in every column, for the map.
const MAPPED_FILES: u64 = 200;

#[derive(Debug)]
pub(super) struct Survey {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) now_ms: i64,
    pub(super) target_bytes: u64,
    pub(super) manifests: Vec<ManifestFile>,
    /// By spec and partition.
    pub(super) files: Vec<File>,
    /// Those that can have bounds.
    pub(super) columns: Vec<Column>,
    /// The ids of the cluster keys, or else of the first sort key.
    pub(super) order_keys: Vec<i32>,
    pub(super) is_clustered: bool,
    pub(super) delete_files: u64,
    pub(super) deleted_rows: u64,
}

#[derive(Debug)]
pub(super) struct File {
    pub(super) spec_id: i32,
    pub(super) partition: Partition,
    pub(super) bytes: u64,
    pub(super) rows: u64,
    pub(super) has_deletes: bool,
    pub(super) is_mapped: bool,
    /// By field id: of the order's keys, of the current spec's sources if the file is under another,
    /// and of every column if it is mapped.
    pub(super) bounds: BTreeMap<i32, [Value; 2]>,
}

#[derive(Debug)]
pub(super) struct Column {
    pub(super) id: i32,
    pub(super) name: String,
    pub(super) ty: PrimitiveType,
    /// Whether the table's properties give new files bounds for it.
    pub(super) is_measured: bool,
    pub(super) files_without_bounds: u64,
}

impl Survey {
    pub(super) async fn of(table: &TableOperations) -> Result<Self> {
        let mut survey = Self::empty(table)?;
        let metadata = survey.metadata.clone();
        if let Some(snapshot) = metadata.current_snapshot() {
            survey.manifests = table.context().manifest_list(&metadata, snapshot).await?.0;
        }
        let listed = survey.manifests.iter().filter_map(|it| u64::try_from(it.files.live()?).ok());
        let step = listed.fold(0, u64::saturating_add).div_ceil(MAPPED_FILES).max(1) as usize;
        let scan = Scan::new(table, metadata).with_column_metrics().split_size(u64::MAX);
        let (mut tasks, mut deletes_seen) = (scan.tasks(), HashSet::default());
        while let Some(task) = tasks.try_next().await? {
            for delete in task.deletes() {
                if deletes_seen.insert((delete.file().path.clone(), delete.file().content_offset)) {
                    let rows = delete.file().record_count.max(0) as u64;
                    survey.deleted_rows = survey.deleted_rows.saturating_add(rows);
                }
            }
            survey.add(task.file(), !task.deletes().is_empty(), survey.files.len() % step == 0);
        }
        survey.delete_files = tasks.metrics().indexed_delete_files;
        survey.files.sort_by(|a, b| (a.spec_id, &a.partition).cmp(&(b.spec_id, &b.partition)));
        Ok(survey)
    }

    pub(super) fn empty(table: &TableOperations) -> Result<Self> {
        let metadata = table.metadata();
        let (mut measured, cluster_keys) =
            (leaves(&metadata, metadata.schema())?, cluster_keys(&metadata)?);
        measured.retain(|leaf| matches!(leaf.mode, MetricsMode::Bounds(_)));
        let columns = metadata.schema().columns().into_iter().filter_map(|column| {
            let ty = column.scalar_type().ok().filter(|ty| **ty != PrimitiveType::Unknown)?;
            Some(Column {
                id: column.field.id,
                name: column.name(),
                ty: ty.clone(),
                is_measured: measured.iter().any(|leaf| leaf.field_id == column.field.id),
                files_without_bounds: 0,
            })
        });
        let sort_key = metadata.sort_order().fields.first();
        let sort_key = sort_key.filter(|key| key.transform == Transform::Identity);
        Ok(Self {
            now_ms: table.runtime().now_ms(),
            target_bytes: target_file_bytes(&metadata)? as u64,
            manifests: Vec::new(),
            files: Vec::new(),
            columns: columns.collect(),
            is_clustered: !cluster_keys.is_empty(),
            order_keys: match cluster_keys.is_empty() {
                true => Vec::from_iter(sort_key.and_then(|key| key.source_id)),
                false => cluster_keys,
            },
            delete_files: 0,
            deleted_rows: 0,
            metadata,
        })
    }

    pub(super) fn add(&mut self, file: &DataFile, has_deletes: bool, is_mapped: bool) {
        let (spec, mut bounds) = (self.metadata.spec_by_id(file.spec_id).ok(), BTreeMap::new());
        let partition_fields = spec.map_or(&[][..], |spec| &spec.fields);
        for column in &mut self.columns {
            let metrics = file.metrics(column.id);
            let [lower, upper] = [metrics.lower_bound, metrics.upper_bound]
                .map(|bound| ValueRef::from_bytes(&column.ty, bound?).filter(|it| !it.is_nan()));
            if lower.is_none() && column.needs_bounds_in(file, partition_fields) {
                column.files_without_bounds += 1;
            }
            let is_source =
                self.metadata.spec().fields.iter().any(|it| it.source_id == Some(column.id));
            let is_older = file.spec_id != self.metadata.spec().spec_id;
            if is_mapped || self.order_keys.contains(&column.id) || (is_source && is_older) {
                bounds.extend(
                    lower.zip(upper).map(|(a, b)| (column.id, [a.to_value(), b.to_value()])),
                );
            }
        }
        self.files.push(File {
            spec_id: file.spec_id,
            partition: file.partition.clone(),
            // No sum of these overflows, whatever a manifest claims.
            bytes: file.content_bytes().min(1 << 42),
            rows: file.record_count.clamp(0, 1 << 36) as u64,
            has_deletes,
            is_mapped,
            bounds,
        });
    }

    /// The files of each partition.
    pub(super) fn partitions(&self) -> impl Iterator<Item = &[File]> {
        self.files.chunk_by(|a, b| a.spec_id == b.spec_id && a.partition == b.partition)
    }

    /// Those under the current spec.
    pub(super) fn current_partitions(&self) -> Vec<&[File]> {
        self.partitions().filter(|files| files[0].spec_id == self.spec().spec_id).collect()
    }

    pub(super) fn spec(&self) -> &PartitionSpec {
        self.metadata.spec()
    }

    pub(super) fn bytes(&self) -> u64 {
        bytes(&self.files)
    }

    pub(super) fn small_bytes(&self) -> u64 {
        self.target_bytes / SMALL_DIVISOR
    }

    /// The partition of `file`, as in `day=2026-03-14, country=NO`.
    pub(super) fn partition_name(&self, file: &File) -> String {
        let Ok(spec) = self.metadata.spec_by_id(file.spec_id) else { return String::new() };
        let fields = spec.fields.iter().zip(self.metadata.partition_types(spec));
        let named = fields.zip(&file.partition).map(|((field, ty), value)| {
            format!("{}={}", field.name, field.display(&ty, value.as_ref().map(Value::as_ref)))
        });
        named.collect::<Vec<_>>().join(", ")
    }

    /// The column's name as it is typed.
    pub(super) fn column_name(&self, id: Option<i32>) -> Option<String> {
        Some(self.metadata.schema().column_by_id(id?)?.quoted_name())
    }
}

impl Column {
    /// Not if the file has only nulls and NaNs in it, is older than it, or is filed under its value.
    fn needs_bounds_in(&self, file: &DataFile, partition_fields: &[PartitionField]) -> bool {
        let metrics = file.metrics(self.id);
        let others = metrics.null_count.map(|it| it.saturating_add(metrics.nan_count.unwrap_or(0)));
        let is_newer =
            self.is_measured && file.columns.last().is_some_and(|it| it.field_id < self.id);
        let is_filed = partition_fields
            .iter()
            .any(|it| it.source_id == Some(self.id) && it.transform == Transform::Identity);
        let has_values =
            file.record_count != 0 && (others.is_none() || others != metrics.value_count);
        has_values && !is_newer && !is_filed
    }
}

pub(super) fn bytes(files: &[File]) -> u64 {
    files.iter().map(|file| file.bytes).fold(0, u64::saturating_add)
}

pub(super) fn rows(files: &[File]) -> u64 {
    files.iter().map(|file| file.rows).sum()
}
