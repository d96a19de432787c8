//! [`MetadataTable`]: which metadata tables there are, and their names.

use super::partition_column;

/// One of Iceberg's metadata tables. Each has the columns of the metadata table with the same name
/// in Iceberg Java. Those whose name starts with `All` cover every snapshot that has not expired.
///
/// A `partition` column is a struct of the fields of all partition specs. The column is absent if
/// the table was never partitioned. Each field of the struct has its partition field id in its
/// Arrow metadata, under [`MetadataTable::PARTITION_FIELD_ID`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MetadataTable {
    /// Each snapshot that has not expired.
    Snapshots,
    /// Each time that a snapshot became the current one.
    History,
    /// Each metadata file in the log, and the current one.
    MetadataLogEntries,
    /// Each branch and tag.
    Refs,
    /// The manifests of one snapshot.
    Manifests,
    /// The entries of one snapshot's manifests, including the entries for removed files.
    Entries,
    /// The data files of one snapshot, followed by its delete files.
    Files,
    /// The data files of one snapshot.
    DataFiles,
    /// The delete files of one snapshot.
    DeleteFiles,
    /// The positions in one snapshot's position delete files and deletion vectors.
    PositionDeletes,
    /// The totals of one snapshot's files, for each partition of each spec.
    Partitions,
    /// Each manifest, once for each snapshot that has it.
    AllManifests,
    /// The entries of each manifest.
    AllEntries,
    /// Each file, once for each manifest that lists it as live.
    AllFiles,
    /// The data files among [`AllFiles`](Self::AllFiles).
    AllDataFiles,
    /// The delete files among [`AllFiles`](Self::AllFiles).
    AllDeleteFiles,
    /// The source files that had been [loaded](crate::Table::loads) as of one snapshot. Only
    /// Growler has this table.
    Loads,
}

impl MetadataTable {
    /// The key of Arrow field metadata that holds a partition field's id.
    pub const PARTITION_FIELD_ID: &str = partition_column::FIELD_ID_KEY;

    /// Every metadata table, with its name.
    pub const ALL: &[(&str, Self)] = &[
        ("snapshots", Self::Snapshots),
        ("history", Self::History),
        ("metadata_log_entries", Self::MetadataLogEntries),
        ("refs", Self::Refs),
        ("manifests", Self::Manifests),
        ("entries", Self::Entries),
        ("files", Self::Files),
        ("data_files", Self::DataFiles),
        ("delete_files", Self::DeleteFiles),
        ("position_deletes", Self::PositionDeletes),
        ("partitions", Self::Partitions),
        ("all_manifests", Self::AllManifests),
        ("all_entries", Self::AllEntries),
        ("all_files", Self::AllFiles),
        ("all_data_files", Self::AllDataFiles),
        ("all_delete_files", Self::AllDeleteFiles),
        ("loads", Self::Loads),
    ];

    /// The metadata table with this lower-case name, such as `snapshots`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(known, _)| *known == name).map(|(_, table)| *table)
    }
}
