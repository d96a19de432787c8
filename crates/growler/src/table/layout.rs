//! The `Table` methods that check a table's layout and recommend a better one. The layout is how
//! rows are partitioned, ordered and divided into files.

use growler_format::Result;
use growler_plan::{Filter, Finding};

use super::Table;
use crate::commit::Commit;
use crate::layout::{self, Advise, Checkup};

impl Table {
    /// Recommends a layout for queries that use these filters. Await the result to get the
    /// [`Advice`](crate::Advice). This reads the filtered columns of every row, and changes
    /// nothing.
    pub fn advise(&self, filters: impl IntoIterator<Item: Into<Filter>>) -> Advise {
        Advise::new(&self.0, filters.into_iter().map(Into::into).collect())
    }

    /// Looks for what makes the table slow or large, reading its metadata and no data.
    pub async fn doctor(&self) -> Result<Checkup> {
        layout::doctor(&self.0).await
    }

    /// Reports whether an append has just made many tiny files, or stray partitions: partitions
    /// with a few rows whose times lie far from the rest. Unlike [`Table::doctor`], this reads only
    /// the manifests that the append wrote.
    pub async fn review(&self, append: &Commit) -> Result<Vec<Finding>> {
        layout::review(&self.0, append).await
    }
}
