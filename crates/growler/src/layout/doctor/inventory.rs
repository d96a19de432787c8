//! Collecting the facts about a table's files from which `Table::doctor` finds layout problems.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use futures::TryStreamExt;
use growler_format::manifest::{DataFile, ManifestFile};
use growler_format::properties::MetricsMode;
use growler_format::{
    Partition, PartitionField, PartitionSpec, PrimitiveType, Result, TableMetadata, Transform,
    Value, ValueRef, properties,
};

use super::thresholds::SMALL_DIVISOR;
use crate::commit::TableOperations;
use crate::curves::cluster_keys;
use crate::index::data_bytes;
use crate::scan::Scan;
use crate::write::leaves;

/// About how many files are drawn in the HTML report's chart of column bounds.
const MAPPED_FILES: u64 = 200;

#[derive(Debug)]
pub(super) struct Inventory {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) now_ms: i64,
    pub(super) target_bytes: u64,
    pub(super) manifests: Vec<ManifestFile>,
    /// The data files, sorted by spec and partition.
    pub(super) files: Vec<FileInfo>,
    /// The columns that can have bounds.
    pub(super) columns: Vec<ColumnInfo>,
    /// The field ids that rows are ordered by: all the cluster keys if the table is clustered, and
    /// otherwise the first sort key.
    pub(super) order_keys: Vec<i32>,
    pub(super) is_clustered: bool,
    pub(super) delete_files: u64,
    pub(super) deleted_rows: u64,
    /// The total size of the manifests that are missing from the plan index, a columnar copy of the
    /// manifests that speeds up planning. `None` if too little is missing to matter.
    pub(super) unindexed_bytes: Option<u64>,
}

#[derive(Debug)]
pub(super) struct FileInfo {
    pub(super) spec_id: i32,
    pub(super) partition: Partition,
    pub(super) bytes: u64,
    pub(super) rows: u64,
    pub(super) has_deletes: bool,
    /// Whether the file is drawn in the HTML report's chart of column bounds.
    pub(super) is_mapped: bool,
    /// Lower and upper bounds by field id. If `is_mapped` is true, every column is included.
    /// Otherwise only `Inventory::order_keys` are, plus the current spec's source columns if the
    /// file has an older spec.
    pub(super) bounds: BTreeMap<i32, [Value; 2]>,
}

#[derive(Debug)]
pub(super) struct ColumnInfo {
    pub(super) id: i32,
    pub(super) name: String,
    pub(super) ty: PrimitiveType,
    /// Whether the table's metrics mode makes writers record bounds for the column.
    pub(super) is_measured: bool,
    pub(super) files_without_bounds: u64,
}

impl Inventory {
    pub(super) async fn of(table: &TableOperations) -> Result<Self> {
        let mut inventory = Self::empty(table)?;
        let metadata = inventory.metadata.clone();
        if let Some(snapshot) = metadata.current_snapshot() {
            (inventory.manifests, _) = table.context().manifest_list(&metadata, snapshot).await?;
        }
        let index = table.index(metadata.clone());
        if index.is_enabled() && data_bytes(&inventory.manifests) >= index.min_bytes() {
            let missing = index.missing_bytes(&inventory.manifests).await;
            inventory.unindexed_bytes = (missing >= index.min_bytes().max(1)).then_some(missing);
        }
        let manifests = inventory.manifests.iter();
        let listed = manifests.filter_map(|manifest| u64::try_from(manifest.files.live()?).ok());
        let step = listed.fold(0, u64::saturating_add).div_ceil(MAPPED_FILES).max(1) as usize;
        let scan = Scan::new(table, metadata).with_column_metrics().split_size(u64::MAX);
        let mut tasks = scan.tasks();
        let mut deletes_seen = HashSet::default();
        while let Some(task) = tasks.try_next().await? {
            for delete in task.deletes() {
                if deletes_seen.insert((delete.file().path.clone(), delete.file().content_offset)) {
                    let rows = delete.file().record_count.max(0) as u64;
                    inventory.deleted_rows = inventory.deleted_rows.saturating_add(rows);
                }
            }
            let is_mapped = inventory.files.len() % step == 0;
            inventory.add(task.file(), !task.deletes().is_empty(), is_mapped);
        }
        inventory.delete_files = tasks.metrics().indexed_delete_files;
        inventory.files.sort_by(|a, b| (a.spec_id, &a.partition).cmp(&(b.spec_id, &b.partition)));
        Ok(inventory)
    }

    pub(super) fn empty(table: &TableOperations) -> Result<Self> {
        let metadata = table.metadata();
        let mut measured = leaves(&metadata, metadata.schema())?;
        let cluster_keys = cluster_keys(&metadata)?;
        measured.retain(|leaf| matches!(leaf.mode, MetricsMode::Bounds(_)));
        let columns = metadata.schema().columns().into_iter().filter_map(|column| {
            let ty = column.scalar_type().ok().filter(|ty| **ty != PrimitiveType::Unknown)?;
            Some(ColumnInfo {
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
            target_bytes: metadata.get(properties::TARGET_FILE_SIZE)? as u64,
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
            unindexed_bytes: None,
            metadata,
        })
    }

    pub(super) fn add(&mut self, file: &DataFile, has_deletes: bool, is_mapped: bool) {
        let mut bounds = BTreeMap::new();
        let spec = self.metadata.spec_by_id(file.spec_id).ok();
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
                let ends = lower.zip(upper).map(|(a, b)| [a.to_value(), b.to_value()]);
                bounds.extend(ends.map(|ends| (column.id, ends)));
            }
        }
        self.files.push(FileInfo {
            spec_id: file.spec_id,
            partition: file.partition.clone(),
            // The caps keep sums of sizes and rows from overflowing, whatever a manifest claims.
            bytes: file.content_bytes().min(1 << 42),
            rows: file.record_count.clamp(0, 1 << 36) as u64,
            has_deletes,
            is_mapped,
            bounds,
        });
    }

    /// The files of each partition.
    pub(super) fn partitions(&self) -> impl Iterator<Item = &[FileInfo]> {
        self.files.chunk_by(|a, b| a.spec_id == b.spec_id && a.partition == b.partition)
    }

    /// The files of each partition of the current spec.
    pub(super) fn current_partitions(&self) -> Vec<&[FileInfo]> {
        self.partitions().filter(|files| files[0].spec_id == self.spec().spec_id).collect()
    }

    pub(super) fn spec(&self) -> &PartitionSpec {
        self.metadata.spec()
    }

    pub(super) fn small_bytes(&self) -> u64 {
        self.target_bytes / SMALL_DIVISOR
    }

    /// The partition of `file`, as in `day=2026-03-14, country=NO`.
    pub(super) fn partition_name(&self, file: &FileInfo) -> String {
        let Ok(spec) = self.metadata.spec_by_id(file.spec_id) else { return String::new() };
        let fields = spec.fields.iter().zip(self.metadata.partition_types(spec));
        let named = fields.zip(&file.partition).map(|((field, ty), value)| {
            format!("{}={}", field.name, field.display(&ty, value.as_ref().map(Value::as_ref)))
        });
        named.collect::<Vec<_>>().join(", ")
    }

    /// A column's name, in quotes if a filter or a partition spec would need them.
    pub(super) fn column_name(&self, id: Option<i32>) -> Option<String> {
        Some(self.metadata.schema().column_by_id(id?)?.quoted_name())
    }
}

impl ColumnInfo {
    /// Whether `file` ought to have bounds for this column. No bounds are expected if the column
    /// holds only nulls and NaNs, was added after the file was written, or is an identity partition
    /// column.
    fn needs_bounds_in(&self, file: &DataFile, partition_fields: &[PartitionField]) -> bool {
        let metrics = file.metrics(self.id);
        let others = metrics.null_count.map(|it| it.saturating_add(metrics.nan_count.unwrap_or(0)));
        let is_newer =
            self.is_measured && file.columns.last().is_some_and(|it| it.field_id < self.id);
        let is_partition_value = partition_fields.iter().any(|field| {
            field.source_id == Some(self.id) && field.transform == Transform::Identity
        });
        let has_values =
            file.record_count != 0 && (others.is_none() || others != metrics.value_count);
        has_values && !is_newer && !is_partition_value
    }
}

pub(super) fn bytes(files: &[FileInfo]) -> u64 {
    files.iter().map(|file| file.bytes).fold(0, u64::saturating_add)
}

pub(super) fn rows(files: &[FileInfo]) -> u64 {
    files.iter().map(|file| file.rows).sum()
}
