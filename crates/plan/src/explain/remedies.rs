//! Suggesting changes to a table's layout or metrics when a filter's condition prunes too few
//! files.

use growler_format::{Transform, properties};

use super::diagnosis::Diagnosis;
use crate::condition::BoundColumn;
use crate::finding::{Action, Finding};

/// A finer partitioning is recommended only if the mean file is at least this large.
const WORTH_SPLITTING_BYTES: u64 = 256 << 20;

impl Diagnosis<'_> {
    /// Returns two actions: setting the metrics mode of `column` to `mode`, and rewriting every
    /// file so that the new mode applies.
    pub(super) fn set_metrics(&self, column: &BoundColumn, mode: &str) -> [Action; 2] {
        let name = self.schema().column_by_id(column.id).map(|it| it.name()).unwrap_or_default();
        let setting = (properties::METRICS_COLUMN.of(&name).key, mode.to_owned());
        [Action::SetProperties([setting].into()), Action::CompactAll]
    }

    /// Adds a remedy to `finding`: cluster the rows by `column`, unless the table is already
    /// ordered by it. If `transform` is given, the remedy also offers partitioning by that
    /// transform of `column`.
    pub(super) fn suggest_order(
        &self,
        finding: Finding,
        column: &BoundColumn,
        transform: Option<Transform>,
    ) -> Finding {
        let keys = self.metadata().get(properties::CLUSTER_BY).unwrap_or_default();
        let is_ordered = match keys.is_empty() {
            false => keys.contains(&column.id),
            true => (self.metadata().sort_order().fields.first())
                .is_some_and(|key| key.source_id == Some(column.id)),
        };
        let remedy = match is_ordered {
            true => "The table is already ordered by it, so a read skips pages within these files",
            false => {
                "Cluster by it, which skips pages at once and files where a partition has several"
            }
        };
        let cluster = (!is_ordered).then(|| Action::ClusterBy(column.name.clone()));
        let repartition = transform.as_ref().and_then(|it| self.repartition(column, it));
        let other = match transform {
            Some(Transform::Bucket(_)) => "; or bucket it",
            Some(_) => "; or partition by its month",
            None => "",
        };
        let is_too_early = transform.is_some() && repartition.is_none();
        let when = if is_too_early { " once the files are large" } else { "" };
        finding
            .with_remedy(format!("{remedy}{other}{when}"), cluster.into_iter().chain(repartition))
    }

    /// Returns the action that partitions by `transform` of `column`, in place of the current
    /// partition fields on that column. Returns `None` if the files are too small to be worth
    /// splitting.
    pub(super) fn repartition(
        &self,
        column: &BoundColumn,
        transform: &Transform,
    ) -> Option<Action> {
        if self.totals.bytes / self.totals.files.max(1) < WORTH_SPLITTING_BYTES {
            return None;
        }
        let fields = self.metadata().spec().fields.iter();
        let others = fields.filter(|field| {
            field.source_id != Some(column.id) && field.transform != Transform::Void
        });
        let terms = others.map(|field| field.describe(self.schema()));
        let terms: Vec<String> = terms.chain([transform.applied_to(&column.name)]).collect();
        Some(Action::Repartition(terms.join(", ")))
    }
}
