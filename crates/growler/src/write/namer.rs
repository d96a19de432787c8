//! Choosing the paths of new data files and delete files.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use growler_format::{PartitionSpec, PrimitiveType, Result, TableMetadata, Value, properties};
use uuid::Uuid;

use crate::io::Context;
use crate::io::storage::Location;

/// Gives the files of one write their locations.
pub(crate) struct FileNamer {
    paths: DataPaths,
    specs: Vec<(Arc<PartitionSpec>, Vec<PrimitiveType>)>,
    id: Uuid,
    files_started: AtomicU64,
}

impl FileNamer {
    pub(crate) fn new(context: &Context, metadata: &TableMetadata) -> Result<Self> {
        let specs = metadata.specs().iter();
        Ok(Self {
            paths: DataPaths::new(metadata)?,
            specs: specs.map(|spec| (spec.clone(), metadata.partition_types(spec))).collect(),
            id: context.runtime().uuid(),
            files_started: AtomicU64::new(0),
        })
    }

    /// Returns the location of a new file. An empty `partition` gives it no partition folder.
    pub(crate) fn next(&self, spec_id: i32, partition: &[Option<Value>], suffix: &str) -> String {
        let spec = self.specs.iter().find(|(spec, _)| {
            spec.spec_id == spec_id && !spec.is_unpartitioned() && !partition.is_empty()
        });
        let subfolder = spec.map(|(spec, types)| spec.folder(types, partition));
        let number = self.files_started.fetch_add(1, Ordering::Relaxed);
        self.paths.locate(subfolder, format!("{}-{number:05}{suffix}", self.id))
    }
}

/// The form of data file paths that a table's properties ask for.
struct DataPaths {
    folder: String,
    /// Whether paths include a hash, which spreads the files over many prefixes. Object stores
    /// limit the request rate of each prefix.
    is_hashed: bool,
    has_partition_folders: bool,
    /// The last two segments of the table's location, for use in hashed paths. It is set only if
    /// `folder` is outside the table's location, since other tables may then share the folder.
    table_name: Option<String>,
}

impl DataPaths {
    fn new(metadata: &TableMetadata) -> Result<Self> {
        let root = metadata.location();
        let folder = match metadata.get(properties::DATA_PATH)? {
            Some(folder) => folder.trim_end_matches('/').to_owned(),
            None => format!("{root}/data"),
        };
        let is_hashed = metadata.get(properties::OBJECT_STORAGE)?;
        let is_partitioned = metadata.get(properties::OBJECT_STORAGE_PARTITIONED_PATHS)?;
        let mut levels = Location::parse(root).path.rsplit('/');
        let table_name = match (levels.next(), levels.next()) {
            (Some(name), Some(parent)) if !parent.is_empty() => format!("{parent}/{name}"),
            (name, _) => name.unwrap_or_default().to_owned(),
        };
        Ok(Self {
            table_name: Some(table_name).filter(|it| !it.is_empty() && !folder.starts_with(root)),
            has_partition_folders: !is_hashed || is_partitioned,
            folder,
            is_hashed,
        })
    }

    fn locate(&self, partition: Option<String>, name: String) -> String {
        let Self { folder, .. } = self;
        let path = match partition.filter(|_| self.has_partition_folders) {
            Some(partition) => format!("{partition}/{name}"),
            None => name,
        };
        if !self.is_hashed {
            return format!("{folder}/{path}");
        }
        let bits = format!("{:020b}", murmur3::murmur3_32_of_slice(path.as_bytes(), 0) & 0xf_ffff);
        let hash = [&bits[..4], &bits[4..8], &bits[8..12], &bits[12..]].join("/");
        match &self.table_name {
            Some(table_name) => format!("{folder}/{hash}/{table_name}/{path}"),
            None if self.has_partition_folders => format!("{folder}/{hash}/{path}"),
            None => format!("{folder}/{hash}-{path}"),
        }
    }
}
