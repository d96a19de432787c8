//! What a table's schema and properties say about its new data files.

use std::str::FromStr;
use std::sync::Arc;

use growler_format::{
    Column, Error, PrimitiveType as T, Result, Schema, TableMetadata, Transform, reserved,
};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::schema::types::SchemaDescriptor;

use super::parquet_schema::parquet_schema;
use crate::io::failure::Blame;

const BLOOM_FILTER: &str = "write.parquet.bloom-filter";

pub(crate) struct Settings {
    pub(super) schema: Arc<SchemaDescriptor>,
    pub(crate) properties: Arc<WriterProperties>,
    /// One for each Parquet column.
    pub(crate) leaves: Vec<Leaf>,
    pub(crate) target_file_bytes: usize,
    pub(super) row_group_bytes: usize,
}

pub(crate) struct Leaf {
    pub(crate) field_id: i32,
    pub(crate) ty: T,
    pub(crate) mode: MetricsMode,
    pub(crate) is_repeated: bool,
}

/// How much of a column's statistics goes into the manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MetricsMode {
    None,
    Counts,
    /// Bounds too, cut to this many characters or bytes.
    Bounds(usize),
}

impl MetricsMode {
    const DEFAULT: Self = Self::Bounds(16);
    /// Clustering is of no use if bounds end within a prefix that the keys share.
    const CLUSTER_KEY: Self = Self::Bounds(256);
}

impl FromStr for MetricsMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let width = || {
            text.strip_prefix("truncate(")?
                .strip_suffix(')')?
                .parse()
                .ok()
                .filter(|width| *width > 0)
        };
        match text {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Bounds(usize::MAX)),
            _ => {
                width().map(Self::Bounds).ok_or("the modes are none, counts, truncate(N) and full")
            }
        }
    }
}

impl Settings {
    pub(crate) fn new(metadata: &TableMetadata) -> Result<Self> {
        Self::for_schema(metadata, metadata.schema())
    }

    /// The length to which manifests cut the column's bounds; none if they record no bounds.
    pub(crate) fn bound_width(&self, field_id: i32) -> Option<usize> {
        match self.leaves.iter().find(|leaf| leaf.field_id == field_id)?.mode {
            MetricsMode::Bounds(width) => Some(width),
            _ => None,
        }
    }

    pub(super) fn for_schema(metadata: &TableMetadata, schema: &Schema) -> Result<Self> {
        let size = |key: &str, default: usize| size_property(metadata, key, default);
        let (descriptor, columns) = (parquet_schema(schema)?, primitive_columns(schema));
        let leaves = leaves(metadata, schema)?;

        // The manifest's bounds come from the footer's, which must be at least as long.
        let widths = leaves.iter().map(|leaf| match (leaf.mode, &leaf.ty) {
            (_, T::Fixed(length)) => *length as usize,
            (MetricsMode::Bounds(width), _) => width.saturating_add(1).saturating_mul(4),
            _ => 0,
        });
        let is_v2 =
            metadata.property::<String>("write.parquet.page-version")?.is_some_and(|it| it == "v2");
        let mut properties = WriterProperties::builder()
            .set_writer_version(if is_v2 {
                WriterVersion::PARQUET_2_0
            } else {
                WriterVersion::PARQUET_1_0
            })
            .set_compression(compression(metadata)?)
            .set_data_page_size_limit(size("write.parquet.page-size-bytes", 1 << 20)?)
            .set_dictionary_page_size_limit(size("write.parquet.dict-size-bytes", 2 << 20)?)
            .set_statistics_truncate_length(Some(widths.fold(64, usize::max)));
        let page_rows = size("write.parquet.page-row-limit", 20_000)?;
        properties = properties
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows.min(1024));

        let bloom_bits = size(&format!("{BLOOM_FILTER}-max-bytes"), 1 << 20)? as f64 * 8.0;
        for (column, descriptor) in columns.iter().zip(descriptor.columns()) {
            if metadata.property(&format!("{BLOOM_FILTER}-enabled.column.{}", column.name()))?
                == Some(true)
            {
                let key = format!("{BLOOM_FILTER}-fpp.column.{}", column.name());
                let false_share: f64 = metadata.property(&key)?.unwrap_or(0.01);
                if !(false_share > 0.0 && false_share < 1.0) {
                    return Err(Error::invalid(format!(
                        "table property {key} must lie between 0 and 1"
                    )));
                }
                // The values that a filter of the largest size can hold at that rate.
                let values = -bloom_bits / 8.0 * (1.0 - false_share.powf(1.0 / 8.0)).ln();
                properties = properties
                    .set_column_bloom_filter_fpp(descriptor.path().clone(), false_share)
                    .set_column_bloom_filter_max_ndv(
                        descriptor.path().clone(),
                        (values as u64).max(1),
                    );
            }
        }

        Ok(Self {
            schema: Arc::new(descriptor),
            properties: Arc::new(properties.build()),
            leaves,
            target_file_bytes: target_file_bytes(metadata)?,
            row_group_bytes: size("write.parquet.row-group-size-bytes", 128 << 20)?,
        })
    }
}

pub(crate) fn target_file_bytes(metadata: &TableMetadata) -> Result<usize> {
    size_property(metadata, "write.target-file-size-bytes", 512 << 20)
}

fn size_property(metadata: &TableMetadata, key: &str, default: usize) -> Result<usize> {
    Ok(metadata.property::<std::num::NonZeroUsize>(key)?.map_or(default, Into::into))
}

fn primitive_columns(schema: &Schema) -> Vec<Column<'_>> {
    let mut columns = schema.columns();
    columns.retain(|column| column.field.ty.as_primitive().is_some());
    columns
}

fn compression(metadata: &TableMetadata) -> Result<Compression> {
    const KEY: &str = "write.parquet.compression-codec";
    let level = metadata.property::<u8>("write.parquet.compression-level")?;
    Ok(match metadata.property::<String>(KEY)?.as_deref().unwrap_or("gzip") {
        "zstd" => Compression::ZSTD(ZstdLevel::try_new(level.unwrap_or(1).into()).or_invalid()?),
        "gzip" => Compression::GZIP(GzipLevel::try_new(level.unwrap_or(6).into()).or_invalid()?),
        "brotli" => {
            Compression::BROTLI(BrotliLevel::try_new(level.unwrap_or(1).into()).or_invalid()?)
        }
        "snappy" => Compression::SNAPPY,
        "lz4" | "lz4_raw" => Compression::LZ4_RAW,
        "uncompressed" | "none" => Compression::UNCOMPRESSED,
        other => {
            let codecs = "zstd, snappy, gzip, lz4, brotli and uncompressed";
            return Err(Error::invalid(format!(
                "table property {KEY} cannot be `{other}`: the codecs are {codecs}"
            )));
        }
    })
}

pub(crate) fn leaves(metadata: &TableMetadata, schema: &Schema) -> Result<Vec<Leaf>> {
    let default: Option<MetricsMode> = metadata.property("write.metadata.metrics.default")?;
    let inferred: usize =
        metadata.property("write.metadata.metrics.max-inferred-column-defaults")?.unwrap_or(100);
    let cluster_keys = crate::curves::cluster_keys(metadata).unwrap_or_default();
    let leaf = |(position, column): (usize, &Column<'_>)| {
        let keys = &metadata.sort_order().fields;
        let is_sorted = keys.iter().any(|it| {
            it.source_id == Some(column.field.id) && !matches!(it.transform, Transform::Bucket(_))
        });
        let mode = match default.unwrap_or(if position < inferred {
            MetricsMode::DEFAULT
        } else {
            MetricsMode::None
        }) {
            // Most of a row's lineage is inherited, so what a file stores of it bounds nothing.
            _ if column.field.id >= reserved::LAST_UPDATED_SEQUENCE_NUMBER => MetricsMode::None,
            mode if cluster_keys.contains(&column.field.id) => mode.max(MetricsMode::CLUSTER_KEY),
            MetricsMode::None | MetricsMode::Counts if is_sorted => MetricsMode::DEFAULT,
            mode => mode,
        };
        Ok(Leaf {
            field_id: column.field.id,
            ty: column.field.ty.as_primitive().cloned().unwrap_or(T::Unknown),
            mode: metadata
                .property(&format!("write.metadata.metrics.column.{}", column.name()))?
                .unwrap_or(mode),
            is_repeated: column.is_repeated(),
        })
    };
    primitive_columns(schema).iter().enumerate().map(leaf).collect()
}
