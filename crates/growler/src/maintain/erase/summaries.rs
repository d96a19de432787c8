//! Finding traces of erased rows in snapshot summaries. A commit to a branch other than main can
//! record its filter in the summary, and the filter can contain an erased value.

use std::collections::BTreeSet;

use growler_format::{Limits, Snapshot, TableMetadata};
use growler_plan::{Filter, Predicate};

use crate::commit::RecordedRules;

/// Whether the filter that `snapshot` records has a column and a value in common with `erased`.
pub(super) fn names_a_value(
    metadata: &TableMetadata,
    snapshot: &Snapshot,
    erased: &Predicate,
    limits: &Limits,
) -> bool {
    let Some(RecordedRules { filter, .. }) = RecordedRules::of(snapshot) else { return false };
    let tested = erased.field_ids();
    let shares_a_column = |it: Predicate| it.field_ids().iter().any(|id| tested.contains(id));
    !values_in(&filter).is_disjoint(&values_in(&erased.to_string()))
        && Filter::from(&filter)
            .bind(metadata.schema_of(snapshot), limits)
            .map_or(true, shares_a_column)
}

/// Returns the string literals and the numbers in the text of a filter.
fn values_in(filter: &str) -> BTreeSet<&str> {
    let texts = filter.split('\'').skip(1).step_by(2);
    let words = filter.split('\'').step_by(2).flat_map(|it| it.split([' ', ',', '(', ')']));
    texts.filter(|it| !it.is_empty()).chain(words.filter(|it| it.parse::<f64>().is_ok())).collect()
}
