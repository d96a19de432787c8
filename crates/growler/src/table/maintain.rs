//! The `Table` methods for maintenance, and for adopting existing Parquet files.

use std::path::Path;

use growler_format::Result;

use super::Table;
use crate::curves;
use crate::maintain::{Adopt, Adopted, Clean, Compact, Expire, Index};

impl Table {
    /// Rewrites the files that are worth it: small ones, those with deletes, and those that are not
    /// in the current partition spec, sort order or clustering. Then regroups the manifests.
    ///
    /// It commits in groups, so a run that fails or is dropped keeps what it has done. A group
    /// whose files another writer changes meanwhile is done again.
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

    /// Builds or extends the plan index, which lets a plan of a large table read only the
    /// statistics that its filter needs. It commits nothing. Await the result to do it.
    ///
    /// Growler's own commits and maintenance keep the index current. Call this for a table that
    /// other engines write.
    pub fn index(&self) -> Index {
        Index::new(&self.0)
    }

    /// The columns that [`Table::compact`] clusters rows by, under their present names.
    pub fn cluster_keys(&self) -> Result<Vec<String>> {
        curves::cluster_key_names(&self.metadata())
    }

    /// Creates a table at `table` from the Parquet files in `folder`, Hive-style or flat, or
    /// updates that table to match them. Nothing in `folder` changes. Files stay in place and only
    /// their footers are read, but a file that other engines would misread is copied into the
    /// table. Await the result to run it.
    pub fn adopt(folder: impl AsRef<Path>, table: impl AsRef<Path>) -> Adopt {
        Adopt::new(folder.as_ref(), table.as_ref())
    }
}

impl Adopted {
    /// The table; none after a dry run.
    pub fn table(&self) -> Option<Table> {
        self.table.clone().map(Table)
    }
}
