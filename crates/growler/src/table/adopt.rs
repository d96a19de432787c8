//! Making a table of files that exist.

use std::path::Path;

use super::Table;
use crate::maintain::{Adopt, Adopted};

impl Table {
    /// Makes `table` of the Parquet files in `folder`, Hive-style or flat, or brings it up to date
    /// with them. Nothing in `folder` changes. Files stay in place and only their footers are read,
    /// but a file that other engines would misread is copied into the table. Await the result to
    /// run it.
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
