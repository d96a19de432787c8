//! Every table property that Growler reads or writes, with its key, type, default and check.
//!
//! [`TableMetadata::get`](crate::TableMetadata::get) reads a property. A bad value fails only the
//! operations that read that property. The exceptions are creating and altering a table, which
//! check all properties.
//!
//! To add a property, add a line to `declare!` below, describe it in `docs/tables.md`, and run
//! `api/list`. The line goes under `settings` if users set it, `column_settings` if they set it for
//! each column, and `records` if only Growler writes it.

mod parse;
mod shredding;
mod spelling;
mod values;

use std::collections::BTreeMap;

use parse::{
    field_ids, json, optional, page_version, parsed, positive, probability, shredded_paths, text,
};
pub use shredding::Shredding;
pub use spelling::check_key;
pub use values::{Curve, IsolationLevel, MetricsMode, PageVersion, ParquetCodec, RowLevelMode};

use crate::Result;
use crate::avro::Codec;
use crate::name_mapping::NameMapping;

/// A table property whose value has the type `T`.
#[derive(Clone, Copy, Debug)]
pub struct Property<T, Key = &'static str> {
    /// The key in the table's metadata.
    pub key: Key,
    /// The value when the table does not set one.
    pub default: T,
    parse: fn(key: &str, text: &str) -> Result<T>,
}

impl<T, Key: AsRef<str>> Property<T, Key> {
    pub(crate) fn read(self, properties: &BTreeMap<String, String>) -> Result<T> {
        let key = self.key.as_ref();
        properties.get(key).map_or(Ok(self.default), |text| (self.parse)(key, text))
    }
}

/// A family of properties whose keys end in the name of a column or ref.
#[derive(Clone, Copy, Debug)]
pub struct PerName<T> {
    /// The start of each key, with its final dot.
    pub prefix: &'static str,
    default: T,
    parse: fn(key: &str, text: &str) -> Result<T>,
}

impl<T> PerName<T> {
    /// The property for the column or ref called `name`.
    pub fn of(self, name: &str) -> Property<T, String> {
        Property { key: format!("{}{name}", self.prefix), default: self.default, parse: self.parse }
    }
}

/// Declares a constant for each property, from a line `NAME: type = key, default, parser;`. Also
/// generates `check_value`, and the lists of keys that `check_key` uses.
macro_rules! declare {
    (
        settings { $($(#[$doc:meta])* $name:ident: $ty:ty = $key:literal, $default:expr, $parse:expr;)* }
        column_settings { $($(#[$column_doc:meta])* $column_name:ident: $column_ty:ty =
            $prefix:literal, $column_default:expr, $column_parse:expr;)* }
        records { $($(#[$record_doc:meta])* $record_name:ident = $record_key:literal;)* }
    ) => {
        $($(#[$doc])* #[doc = concat!("\n\nThe key is `", $key, "`.")]
        pub const $name: Property<$ty> = Property { key: $key, default: $default, parse: $parse };)*

        $($(#[$column_doc])* #[doc = concat!("\n\nThe key is `", $prefix, "COLUMN`.")]
        pub const $column_name: PerName<$column_ty> =
            PerName { prefix: $prefix, default: $column_default, parse: $column_parse };)*

        $($(#[$record_doc])* #[doc = concat!("\n\nThe key is `", $record_key, "`.")]
        pub const $record_name: Property<Option<String>> =
            Property { key: $record_key, default: None, parse: text };)*

        const SETTING_KEYS: &[&str] = &[$($key),*];
        pub(crate) const COLUMN_PREFIXES: &[&str] = &[$($prefix),*];

        /// Refuses `value` if it is wrong for the setting `key`. Other keys may have any value.
        pub(crate) fn check_value(key: &str, value: &str) -> Result<()> {
            match key {
                $($key => ($name.parse)(key, value).map(drop),)*
                $(_ if key.starts_with($prefix) => ($column_name.parse)(key, value).map(drop),)*
                _ => Ok(()),
            }
        }
    };
}

declare! {
    settings {
        /// Asks for a format version when a table is created or altered. This property is never
        /// stored.
        FORMAT_VERSION: Option<String> = "format-version", None, text;
        /// The name mapping, which gives field ids to the columns of data files that lack ids.
        NAME_MAPPING: Option<NameMapping> = "schema.name-mapping.default", None, json;
        /// The id of the table's encryption key. Growler refuses to write to a table that has one.
        ENCRYPTION_KEY_ID: Option<String> = "encryption.key-id", None, text;

        /// The size in bytes at which a data file is split into several scan tasks.
        SPLIT_SIZE: u64 = "read.split.target-size", 128 << 20, parsed;
        /// The cost of opening a file, as a number of bytes read.
        SPLIT_OPEN_FILE_COST: u64 = "read.split.open-file-cost", 4 << 20, parsed;
        /// Whether Spark reads Parquet in batches. Its batch reader cannot decode every file.
        PARQUET_VECTORIZATION: Option<bool> = "read.parquet.vectorization.enabled", None, optional;
        /// Whether a manifest list is checked against the totals in its snapshot's summary.
        CHECK_SNAPSHOT_TOTALS: bool = "growler.check-snapshot-totals", true, parsed;

        /// Whether commits and maintenance add to the plan index, a columnar copy of the manifests'
        /// entries that speeds up scan planning.
        INDEX_ENABLED: bool = "growler.index.enabled", true, parsed;
        /// The total size in bytes of data manifests at which the plan index becomes worth its
        /// cost.
        INDEX_MIN_MANIFEST_BYTES: u64 = "growler.index.min-manifest-bytes", 4 << 20, parsed;

        /// The folder for new data files, in place of `data` in the table's folder.
        DATA_PATH: Option<String> = "write.data.path", None, text;
        /// Whether the paths of data files start with a hash, to spread the load on a store.
        OBJECT_STORAGE: bool = "write.object-storage.enabled", false, parsed;
        /// Whether paths that start with a hash also have partition folders.
        OBJECT_STORAGE_PARTITIONED_PATHS: bool = "write.object-storage.partitioned-paths", true, parsed;
        /// The size in bytes at which a data file is closed.
        TARGET_FILE_SIZE: usize = "write.target-file-size-bytes", 512 << 20, positive;
        /// The compression of data files.
        PARQUET_CODEC: ParquetCodec = "write.parquet.compression-codec", ParquetCodec::Gzip, parsed;
        /// The compression level of data files. Each codec has its own range and default.
        PARQUET_COMPRESSION_LEVEL: Option<u8> = "write.parquet.compression-level", None, optional;
        /// The size in bytes at which a row group is closed.
        PARQUET_ROW_GROUP_SIZE: usize = "write.parquet.row-group-size-bytes", 128 << 20, positive;
        /// The size in bytes at which a data page is closed.
        PARQUET_PAGE_SIZE: usize = "write.parquet.page-size-bytes", 1 << 20, positive;
        /// The number of rows at which a data page is closed.
        PARQUET_PAGE_ROW_LIMIT: usize = "write.parquet.page-row-limit", 20_000, positive;
        /// The layout of data pages.
        PARQUET_PAGE_VERSION: PageVersion = "write.parquet.page-version", PageVersion::V1, page_version;
        /// The size in bytes past which a column stops using a dictionary.
        PARQUET_DICT_SIZE: usize = "write.parquet.dict-size-bytes", 2 << 20, positive;
        /// The largest size of a bloom filter, in bytes.
        BLOOM_FILTER_MAX_BYTES: usize = "write.parquet.bloom-filter-max-bytes", 1 << 20, positive;
        /// The metrics of each column that has no setting of its own.
        METRICS_DEFAULT: Option<MetricsMode> = "write.metadata.metrics.default", None, optional;
        /// How many leading columns get metrics when [`METRICS_DEFAULT`] is not set.
        METRICS_MAX_INFERRED_COLUMNS: usize = "write.metadata.metrics.max-inferred-column-defaults", 100, parsed;

        /// How a delete or overwrite removes rows.
        DELETE_MODE: RowLevelMode = "write.delete.mode", RowLevelMode::CopyOnWrite, parsed;
        /// Which concurrent commits conflict with a delete or overwrite.
        DELETE_ISOLATION: IsolationLevel = "write.delete.isolation-level", IsolationLevel::Serializable, parsed;
        /// How an update removes rows.
        UPDATE_MODE: RowLevelMode = "write.update.mode", RowLevelMode::CopyOnWrite, parsed;
        /// Which concurrent commits conflict with an update.
        UPDATE_ISOLATION: IsolationLevel = "write.update.isolation-level", IsolationLevel::Serializable, parsed;
        /// How an upsert or merge removes rows.
        MERGE_MODE: RowLevelMode = "write.merge.mode", RowLevelMode::CopyOnWrite, parsed;
        /// Which concurrent commits conflict with an upsert or merge.
        MERGE_ISOLATION: IsolationLevel = "write.merge.isolation-level", IsolationLevel::Serializable, parsed;

        /// The folder for new metadata, in place of `metadata` in the table's folder.
        METADATA_PATH: Option<String> = "write.metadata.path", None, text;
        /// How many earlier metadata files the metadata log lists.
        PREVIOUS_VERSIONS_MAX: usize = "write.metadata.previous-versions-max", 100, parsed;
        /// Whether a commit deletes the metadata files that drop out of the metadata log.
        DELETE_OLD_VERSIONS: bool = "write.metadata.delete-after-commit.enabled", false, parsed;
        /// The compression of manifests and manifest lists.
        MANIFEST_CODEC: Codec = "write.manifest.compression-codec", Codec::Deflate, parsed;
        /// Whether a commit merges small manifests.
        MANIFEST_MERGE: bool = "commit.manifest-merge.enabled", true, parsed;
        /// How many manifests there must be before a commit merges them.
        MANIFEST_MIN_COUNT_TO_MERGE: usize = "commit.manifest.min-count-to-merge", 100, parsed;
        /// The size in bytes up to which manifests are merged.
        MANIFEST_TARGET_SIZE: usize = "commit.manifest.target-size-bytes", 8 << 20, parsed;
        /// How many times a commit is retried. If this is not set, only the timeout ends the
        /// retries.
        COMMIT_RETRIES: Option<u32> = "commit.retry.num-retries", None, optional;
        /// The wait before a commit's first retry.
        COMMIT_MIN_WAIT_MS: u64 = "commit.retry.min-wait-ms", 100, parsed;
        /// The longest wait between two tries of a commit.
        COMMIT_MAX_WAIT_MS: u64 = "commit.retry.max-wait-ms", 5000, parsed;
        /// The time after which a commit is not retried.
        COMMIT_TIMEOUT_MS: u64 = "commit.retry.total-timeout-ms", 1_800_000, parsed;

        /// Whether maintenance may delete files.
        GC_ENABLED: bool = "gc.enabled", true, parsed;
        /// Whether unattended maintenance may run on the table.
        MAINTAIN_ENABLED: bool = "growler.maintain.enabled", true, parsed;
        /// The age at which a snapshot may expire.
        MAX_SNAPSHOT_AGE_MS: u64 = "history.expire.max-snapshot-age-ms", 5 * 24 * 3_600_000, parsed;
        /// How many snapshots of each branch are kept whatever their age.
        MIN_SNAPSHOTS_TO_KEEP: usize = "history.expire.min-snapshots-to-keep", 1, positive;
        /// The age at which a tag or a branch other than `main` may expire.
        MAX_REF_AGE_MS: u64 = "history.expire.max-ref-age-ms", u64::MAX, parsed;
        /// The columns by which compaction clusters rows, so that similar rows share a file. The
        /// columns are given as field ids, which survive a rename.
        CLUSTER_BY: Vec<i32> = "growler.cluster-by", Vec::new(), field_ids;
        /// The space-filling curve along which compaction orders rows when it clusters them.
        CLUSTER_CURVE: Curve = "growler.cluster-curve", Curve::Hilbert, parsed;
    }

    column_settings {
        /// A column's metrics, in place of [`METRICS_DEFAULT`].
        METRICS_COLUMN: Option<MetricsMode> = "write.metadata.metrics.column.", None, optional;
        /// Whether a column gets a bloom filter.
        BLOOM_FILTER_ENABLED: bool = "write.parquet.bloom-filter-enabled.column.", false, parsed;
        /// The false positive probability of a column's bloom filter.
        BLOOM_FILTER_FPP: f64 = "write.parquet.bloom-filter-fpp.column.", 0.01, probability;
        /// The paths within a variant column that are shredded, that is, get their own Parquet
        /// columns and bounds.
        SHREDDED_PATHS: Option<Shredding> = "growler.shred.column.", None, shredded_paths;
    }

    // Only Growler writes these properties, so `check_key` never suggests one as the correction for
    // a misspelt key.
    records {
        /// The catalog in which the table was created.
        CREATED_IN = "growler.created-in";
        /// The table's name in the catalog in which it was created.
        CREATED_AS = "growler.created-as";
        /// The name under which a folder table (a table with no catalog) was registered in a
        /// catalog. While this is set, the table is read-only when it is opened by its folder.
        REGISTERED_AS = "growler.registered-as";
        /// For a table that is a copy, a JSON record of which table it came from, with a hash of
        /// the copy's metadata as the last copying left it.
        COPIED_FROM = "growler.copied-from";
        /// For each snapshot whose parent has expired, the nearest ancestor that was kept, as JSON.
        KEPT_ANCESTORS = "growler.kept-ancestors";
        /// Set to `adopt` if [`GC_ENABLED`] was turned off by adopting files, and not by the user.
        GC_DISABLED_BY = "growler.gc-disabled-by";
        /// The folder whose Parquet files the table has adopted, that is, added without copying
        /// them.
        ADOPTED_FOLDER = "growler.adopted-folder";
        /// The path of the newest ledger, a file that records which files the table has adopted. A
        /// rollback does not change this property.
        ADOPTED_VERSIONS = "growler.adopted-versions";
        /// The field ids of the columns that come from `key=value` folder names in the adopted
        /// folder, and whose types the user has declared.
        ADOPTED_TYPED_KEYS = "growler.adopted-typed-keys";
    }
}

/// Copies of a ref's checkpoints, as JSON. A checkpoint is a named value, such as a queue offset,
/// that is stored in a snapshot's summary. The copies remain after the snapshots have expired.
pub const CHECKPOINT_COPIES: PerName<Option<String>> =
    PerName { prefix: "growler.checkpoints.", default: None, parse: text };
