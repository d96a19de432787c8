//! Testing a column for many prefixes at once, as `left(s, 5) IN (…)` does.

use arrow::array::{Array, BinaryArray};
use arrow::buffer::BooleanBuffer;
use growler_plan::{Predicate, Test};

/// The fewest prefixes that are worth testing together. Fewer are as quick to test one by one.
const FEWEST: usize = 4;

/// Prefixes in ascending order, none of which starts with another.
pub(super) struct Prefixes<'a> {
    pub(super) column: i32,
    sorted: Vec<&'a [u8]>,
    /// If true, a row passes when it has one of the prefixes. If false, it passes when it has none.
    is_wanted: bool,
}

impl<'a> Prefixes<'a> {
    /// Gathers the prefix tests on one column from `parts`, and also returns the other parts. If
    /// `is_wanted` is set, `parts` are joined by OR and the tests are `LIKE 'text%'`. Otherwise
    /// they are joined by AND and the tests are `NOT LIKE 'text%'`.
    pub(super) fn among(
        parts: &'a [Predicate],
        is_wanted: bool,
    ) -> (Option<Self>, Vec<&'a Predicate>) {
        let prefix = |part: &'a Predicate| {
            let Predicate::Condition(condition) = part else { return None };
            match (&condition.test, is_wanted) {
                (Test::Like(pattern), true) | (Test::NotLike(pattern), false) => pattern
                    .is_prefix_only()
                    .then(|| (condition.column.id, pattern.prefix().as_bytes())),
                _ => None,
            }
        };
        let first = parts.iter().find_map(prefix).map(|(column, _)| column);
        let own = |part: &'a Predicate| prefix(part).filter(|(column, _)| Some(*column) == first);
        let mut sorted = Vec::from_iter(parts.iter().filter_map(own).map(|(_, text)| text));
        let Some(column) = first.filter(|_| sorted.len() >= FEWEST) else {
            return (None, parts.iter().collect());
        };
        sorted.sort_unstable();
        sorted.dedup_by(|longer, kept| longer.starts_with(kept));
        let others = parts.iter().filter(|part| own(part).is_none());
        (Some(Self { column, sorted, is_wanted }), others.collect())
    }

    pub(super) fn passing(&self, texts: &BinaryArray) -> BooleanBuffer {
        BooleanBuffer::collect_bool(texts.len(), |row| {
            let text = texts.value(row);
            let not_above = &self.sorted[..self.sorted.partition_point(|it| *it <= text)];
            let has_prefix = not_above.last().is_some_and(|it| text.starts_with(it));
            texts.is_valid(row) && has_prefix == self.is_wanted
        })
    }
}
