//! Finding the rows by which two snapshots differ, in order to replay or undo a commit.

use std::sync::Arc;

use growler_format::{FieldPath, Result, Snapshot};

use super::compare::Comparison;
use super::{Label, Part, Step, files};
use crate::read::{ChosenRows, RowReader};
use crate::scan::Scan;
use crate::write::WriteOptions;

/// The rows that are removed and added between two snapshots.
#[derive(Clone, Default)]
pub(crate) struct Difference {
    pub(crate) removed: Vec<ChosenRows>,
    pub(crate) added: Vec<ChosenRows>,
}

impl Difference {
    pub(crate) fn reversed(self) -> Self {
        Self { removed: self.added, added: self.removed }
    }

    fn of(parts: Vec<Part>) -> Self {
        let mut difference = Self::default();
        for Part { rows, label } in parts {
            if label.is_added { &mut difference.added } else { &mut difference.removed }.push(rows);
        }
        difference
    }
}

impl Scan {
    /// Returns the rows that were removed from files and added to files between two snapshots. A
    /// row that moved to another file counts as both removed and added.
    pub(crate) async fn difference(
        &self,
        reader: &RowReader,
        before: Option<&Arc<Snapshot>>,
        after: &Arc<Snapshot>,
    ) -> Result<Difference> {
        let step = Step { before: before.cloned(), after: after.clone(), ordinal: 0 };
        files::changed_parts(self, reader, &step).await.map(Difference::of)
    }

    /// Cancels each removed row against one added row that has the same values in `columns`, and returns
    /// the rest.
    pub(crate) async fn cancel(
        &self,
        reader: &RowReader,
        difference: Difference,
        columns: &[FieldPath],
        options: &WriteOptions,
    ) -> Result<Difference> {
        if difference.removed.is_empty() || difference.added.is_empty() {
            return Ok(difference);
        }
        let parts = |rows: Vec<ChosenRows>, is_added| {
            let label = Label { is_added, ordinal: 0, snapshot_id: 0, is_update: false };
            rows.into_iter().map(move |rows| Part { rows, label })
        };
        let parts =
            Vec::from_iter(parts(difference.removed, false).chain(parts(difference.added, true)));
        let seed = self.table.runtime().random_id() as u64;
        let comparison = Comparison::new(columns.to_vec(), Vec::new(), options, seed)?;
        comparison.run(self, reader, parts).await.map(Difference::of)
    }
}
