//! What to do about a condition that rules out too little.

use growler_format::Transform;

use super::evidence::Evidence;
use crate::{BoundColumn, Finding};

/// No command is offered that would split files smaller than this.
const WORTH_SPLITTING_BYTES: u64 = 256 << 20;

impl Evidence<'_> {
    pub(super) fn set_metrics(&self, column: &BoundColumn, mode: &str) -> [String; 2] {
        let name = self.schema().column_by_id(column.id).map(|it| it.name()).unwrap_or_default();
        let setting = format!("write.metadata.metrics.column.{name}={mode}");
        [self.commands.run("alter", &["--set", &setting]), self.commands.run("compact", &["--all"])]
    }

    /// Adds the remedy of ordering by `column`, or of partitioning by `split` of it.
    pub(super) fn with_order(
        &self,
        finding: Finding,
        column: &BoundColumn,
        split: Option<Transform>,
    ) -> Finding {
        let keys = self.metadata().cluster_key_ids().unwrap_or_default();
        let is_ordered = match keys.is_empty() {
            false => keys.contains(&column.id),
            true => (self.metadata().sort_order().fields.first())
                .is_some_and(|key| key.source_id == Some(column.id)),
        };
        let cluster = self.commands.run("compact", &["--cluster-by", &column.name]);
        let (remedy, cluster) = match is_ordered {
            true => (
                "The table is already ordered by it, so a read skips pages within these files",
                None,
            ),
            false => (
                "Cluster by it, which skips pages at once and files where a partition has several",
                Some(cluster),
            ),
        };
        let repartition = split.as_ref().and_then(|split| self.repartition(column, split));
        let other = match split {
            Some(Transform::Bucket(_)) => "; or bucket it",
            Some(_) => "; or partition by its month",
            None => "",
        };
        let when = if !other.is_empty() && repartition.is_none() {
            " once the files are large"
        } else {
            ""
        };
        finding.remedy(
            format!("{remedy}{other}{when}"),
            Vec::from_iter(cluster.into_iter().chain(repartition)),
        )
    }

    /// The command that partitions by `transform` of `column`, in place of any other of its own;
    /// none if the files are too small to be split.
    pub(super) fn repartition(
        &self,
        column: &BoundColumn,
        transform: &Transform,
    ) -> Option<String> {
        if self.tally.bytes / self.tally.files.max(1) < WORTH_SPLITTING_BYTES {
            return None;
        }
        let fields = self.metadata().spec().fields.iter();
        let others =
            fields.filter(|it| it.source_id != Some(column.id) && it.transform != Transform::Void);
        let terms =
            others.map(|it| it.describe(self.schema())).chain([transform.applied_to(&column.name)]);
        let spec = terms.collect::<Vec<_>>().join(", ");
        let alter = self.commands.run("alter", &["--partition-by", &spec]);
        Some(format!("{alter} && {}", self.commands.run("compact", &[])))
    }
}
