//! The Parquet and metrics settings for new data files, derived from a table's schema and
//! properties.

use std::sync::Arc;

use foldhash::HashMap;
use growler_format::properties::{self, MetricsMode, PageVersion, ParquetCodec};
use growler_format::{Column, PrimitiveType as T, Result, Schema, TableMetadata, reserved};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::schema::types::SchemaDescriptor;

use super::parquet_schema::parquet_schema;
use super::shredding::ShreddedColumns;
use crate::batch::extension::METADATA;
use crate::io::failure::WithKind;

/// About what the `parquet` crate holds for each column chunk until the file ends.
const FOOTER_BYTES_PER_CHUNK: usize = 1 << 10;
/// A footer may take this much memory whatever the budget.
const FEWEST_FOOTER_BYTES: usize = 16 << 20;
/// Parquet numbers a file's row groups with 16 bits.
const MOST_ROW_GROUPS: usize = i16::MAX as usize;

pub(crate) struct Settings {
    pub(super) schema: Arc<SchemaDescriptor>,
    pub(crate) properties: Arc<WriterProperties>,
    /// One for each Parquet column.
    pub(crate) leaves: Vec<Leaf>,
    pub(super) shredded: ShreddedColumns,
    pub(crate) target_file_bytes: usize,
    pub(super) row_group_bytes: usize,
}

/// A primitive field at any depth of the schema. Parquet stores a variant as several columns, and
/// any other such field as one.
#[derive(Clone)]
pub(crate) struct Leaf {
    pub(crate) field_id: i32,
    pub(crate) ty: T,
    pub(crate) mode: MetricsMode,
    pub(crate) is_repeated: bool,
}

impl Settings {
    pub(crate) fn new(metadata: &TableMetadata) -> Result<Self> {
        Self::for_schema(metadata, metadata.schema())
    }

    /// Returns the length to which manifests truncate the column's bounds, or `None` if they record
    /// no bounds for it.
    pub(crate) fn bound_width(&self, field_id: i32) -> Option<usize> {
        match self.leaves.iter().find(|leaf| leaf.field_id == field_id)?.mode {
            MetricsMode::Bounds(width) => Some(width),
            _ => None,
        }
    }

    /// The number of row groups at which a file ends, because its footer, which stays in memory,
    /// then takes a quarter of the budget `memory`.
    pub(crate) fn most_row_groups(&self, memory: usize) -> usize {
        let footer_bytes = (memory / 4).max(FEWEST_FOOTER_BYTES);
        let fitting = footer_bytes.div_ceil(FOOTER_BYTES_PER_CHUNK * self.leaves.len().max(1));
        fitting.min(MOST_ROW_GROUPS)
    }

    pub(super) fn for_schema(metadata: &TableMetadata, schema: &Schema) -> Result<Self> {
        let shredded = ShreddedColumns::new(metadata, schema)?;
        let descriptor = parquet_schema(schema, &shredded)?;
        let leaves = per_parquet_column(leaves(metadata, schema)?, &descriptor);

        // A manifest's bounds are derived from the Parquet footer's, so the footer must keep at
        // least as much of each bound as the manifest does. The footer's limit is in bytes, but the
        // manifest's is in characters, which take up to four bytes each.
        let widths = leaves.iter().map(|leaf| match (leaf.mode, &leaf.ty) {
            (_, T::Fixed(length)) => *length as usize,
            (MetricsMode::Bounds(width), _) => width.saturating_add(1).saturating_mul(4),
            _ => 0,
        });
        let version = match metadata.get(properties::PARQUET_PAGE_VERSION)? {
            PageVersion::V1 => WriterVersion::PARQUET_1_0,
            PageVersion::V2 => WriterVersion::PARQUET_2_0,
        };
        let page_rows = metadata.get(properties::PARQUET_PAGE_ROW_LIMIT)?;
        let mut builder = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(compression(metadata)?)
            .set_data_page_size_limit(metadata.get(properties::PARQUET_PAGE_SIZE)?)
            .set_dictionary_page_size_limit(metadata.get(properties::PARQUET_DICT_SIZE)?)
            .set_statistics_truncate_length(Some(widths.fold(64, usize::max)))
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows.min(1024));

        let bloom_bytes = metadata.get(properties::BLOOM_FILTER_MAX_BYTES)? as f64;
        let names: HashMap<i32, String> =
            schema.columns().iter().map(|it| (it.field.id, it.name())).collect();
        for (leaf, stored) in
            leaves.iter().zip(descriptor.columns()).filter(|(leaf, _)| leaf.ty.is_ordered())
        {
            let name = &names[&leaf.field_id];
            if metadata.get(properties::BLOOM_FILTER_ENABLED.of(name))? {
                let false_share = metadata.get(properties::BLOOM_FILTER_FPP.of(name))?;
                // The `parquet` crate sizes a filter by its number of distinct values. So work out
                // how many a filter of `bloom_bytes` can hold at this false-positive rate.
                let values = -bloom_bytes * (1.0 - false_share.powf(1.0 / 8.0)).ln();
                builder = builder
                    .set_column_bloom_filter_fpp(stored.path().clone(), false_share)
                    .set_column_bloom_filter_max_ndv(stored.path().clone(), (values as u64).max(1));
            }
        }

        Ok(Self {
            schema: Arc::new(descriptor),
            properties: Arc::new(builder.build()),
            leaves,
            shredded,
            target_file_bytes: metadata.get(properties::TARGET_FILE_SIZE)?,
            row_group_bytes: metadata.get(properties::PARQUET_ROW_GROUP_SIZE)?,
        })
    }
}

/// Returns one leaf for each Parquet column, by repeating a variant's leaf for each of its columns.
/// Only the first of those columns, `metadata`, gets metrics, and it supplies the variant's counts.
fn per_parquet_column(leaves: Vec<Leaf>, descriptor: &SchemaDescriptor) -> Vec<Leaf> {
    let mut leaves = leaves.into_iter();
    let mut all: Vec<Leaf> = Vec::new();
    for column in descriptor.columns() {
        let starts_field =
            column.self_type().get_basic_info().has_id() || column.name() == METADATA;
        let further = all.last().map(|leaf| Leaf { mode: MetricsMode::None, ..leaf.clone() });
        all.extend(if starts_field { leaves.next() } else { further });
    }
    all
}

fn primitive_columns(schema: &Schema) -> Vec<Column<'_>> {
    let mut columns = schema.columns();
    columns.retain(|column| column.field.ty.as_primitive().is_some());
    columns
}

fn compression(metadata: &TableMetadata) -> Result<Compression> {
    let level = metadata.get(properties::PARQUET_COMPRESSION_LEVEL)?;
    match metadata.get(properties::PARQUET_CODEC)? {
        ParquetCodec::Zstd => ZstdLevel::try_new(level.unwrap_or(1).into()).map(Compression::ZSTD),
        ParquetCodec::Gzip => GzipLevel::try_new(level.unwrap_or(6).into()).map(Compression::GZIP),
        ParquetCodec::Brotli => {
            BrotliLevel::try_new(level.unwrap_or(1).into()).map(Compression::BROTLI)
        }
        ParquetCodec::Snappy => Ok(Compression::SNAPPY),
        ParquetCodec::Lz4 => Ok(Compression::LZ4_RAW),
        ParquetCodec::Uncompressed => Ok(Compression::UNCOMPRESSED),
    }
    .or_invalid()
}

/// The schema's primitive columns in order, each with the metrics that the table keeps for it.
pub(crate) fn leaves(metadata: &TableMetadata, schema: &Schema) -> Result<Vec<Leaf>> {
    let default = metadata.get(properties::METRICS_DEFAULT)?;
    let inferred_columns = metadata.get(properties::METRICS_MAX_INFERRED_COLUMNS)?;
    let cluster_keys = crate::curves::cluster_keys(metadata).unwrap_or_default();
    let leaf = |(position, column): (usize, &Column<'_>)| {
        let keys = &metadata.sort_order().fields;
        let is_sorted = keys
            .iter()
            .any(|key| key.source_id == Some(column.field.id) && key.transform.preserves_order());
        let inferred =
            if position < inferred_columns { MetricsMode::DEFAULT } else { MetricsMode::None };
        let mode = match default.unwrap_or(inferred) {
            // The row lineage columns get no metrics. Most rows store null in them and inherit the
            // real value, so bounds on the stored values would be wrong.
            _ if column.field.id >= reserved::LAST_UPDATED_SEQUENCE_NUMBER => MetricsMode::None,
            mode if cluster_keys.contains(&column.field.id) => mode.max(MetricsMode::CLUSTER_KEY),
            MetricsMode::None | MetricsMode::Counts if is_sorted => MetricsMode::DEFAULT,
            mode => mode,
        };
        Ok(Leaf {
            field_id: column.field.id,
            ty: column.field.ty.as_primitive().cloned().unwrap_or(T::Unknown),
            mode: metadata.get(properties::METRICS_COLUMN.of(&column.name()))?.unwrap_or(mode),
            is_repeated: column.is_repeated(),
        })
    };
    primitive_columns(schema).iter().enumerate().map(leaf).collect()
}
