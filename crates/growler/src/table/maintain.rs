//! The `Table` methods for maintenance, and for adoption: making a table from existing Parquet
//! files while they stay in place.

use std::path::Path;

use growler_format::Result;

use super::Table;
use crate::curves;
use crate::maintain::{Adopt, Adopted, Clean, Compact, Expire, Index};

impl Table {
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

    /// Creates a table at `table` from the Parquet files in `folder`, which may have Hive-style
    /// partition folders. If the table exists, it is updated to match the files. Await the result
    /// to run it.
    ///
    /// Nothing in `folder` changes. Files stay in place and only their footers are read, but a file
    /// that other engines would misread is copied into the table.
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
