//! The `Table` methods for maintenance, and for adoption: making a table from existing Parquet or
//! ORC files, which stay in place.

use std::path::Path;

use growler_format::Result;
use growler_plan::Filter;

use super::Table;
use crate::curves;
use crate::maintain::{
    Adopt, Adopted, Clean, Compact, CopyTable, Erase, Expire, Index, Maintain, Relocate,
};

impl Table {
    /// Runs compaction, indexing, snapshot expiry and orphan file removal, each only if it is
    /// worthwhile. On a healthy table it reads little and commits nothing. Await the result to do
    /// it.
    pub fn maintain(&self) -> Maintain {
        Maintain::of_table(&self.0)
    }

    /// Permanently removes the rows that match `filter` from every snapshot, branch, tag and file.
    /// The snapshots that had those rows are lost. Await the result to do it.
    ///
    /// The erasure ends with a check. If the rows remain in a file that Growler is not allowed to
    /// delete, it fails with [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed) and names
    /// that file. The erasure can be run again.
    pub fn erase(&self, filter: impl Into<Filter>) -> Erase {
        Erase::new(&self.0, filter.into())
    }

    /// Copies the table with its history and refs to `target`, where any engine can open it. If `target` is an
    /// earlier copy without commits of its own, only what is new is copied. Await the result to do it.
    pub fn copy_to(&self, target: impl AsRef<Path>) -> CopyTable {
        CopyTable::new(&self.0, target.as_ref())
    }

    /// Rewrites the paths in the metadata and position deletes of a table whose files another tool
    /// has moved to `location`, so that the table is writable there. Await the result to do it.
    pub fn relocate(location: impl AsRef<Path>) -> Relocate {
        Relocate::new(location.as_ref())
    }

    /// Compacts the table. This rewrites small files, files with deletes, and files that do not
    /// follow the current partition spec, sort order or clustering. Then it regroups the manifests.
    ///
    /// The files are committed in groups, so a run that fails or is dropped keeps its finished
    /// groups. If another writer changes a group's files meanwhile, that group is compacted again.
    pub fn compact(&self) -> Compact {
        Compact::new(&self.0)
    }

    /// Removes the snapshots and refs that are past the table's retention rules, and then deletes
    /// the files that only those snapshots need. Await the result to do it.
    pub fn expire(&self) -> Expire {
        Expire::new(&self.0)
    }

    /// Deletes orphan files, such as those of killed writers: files in the table's data and
    /// metadata folders that nothing refers to and that are at least three days old. Await the
    /// result to do it.
    pub fn clean(&self) -> Clean {
        Clean::new(&self.0)
    }

    /// Builds or extends the plan index, a copy of the manifests' entries that is stored by column.
    /// With the index, planning a scan of a large table reads only the statistics that the filter
    /// needs. Nothing is committed. Await the result to do it.
    ///
    /// Growler's own commits and maintenance keep the index current. Call this for a table that
    /// other engines write.
    pub fn index(&self) -> Index {
        Index::new(&self.0)
    }

    /// The current names of the columns by which [`Table::compact`] clusters rows.
    pub fn cluster_keys(&self) -> Result<Vec<String>> {
        curves::cluster_key_names(&self.metadata())
    }

    /// Creates a table at `table` from the Parquet or ORC files in `folder`, which may have
    /// Hive-style partition folders. If the table exists, it is updated to match the files. Await
    /// the result to run it.
    ///
    /// Nothing in `folder` changes. Files stay in place, but a file that other engines would
    /// misread is copied into the table. For a Parquet file, usually only the footer is read. An
    /// ORC file is read whole.
    pub fn adopt(folder: impl AsRef<Path>, table: impl AsRef<Path>) -> Adopt {
        Adopt::new(folder.as_ref(), table.as_ref())
    }
}

impl Adopted {
    /// The table that was created or updated, or `None` after a dry run.
    pub fn table(&self) -> Option<Table> {
        self.table.clone().map(Table)
    }
}
