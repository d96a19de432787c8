//! The specs and orders that are worth trying.

use std::cmp::Reverse;

use growler_format::{PrimitiveType, Transform};
use growler_plan::{Predicate, Test};

use super::column::Ranked;
use super::sample::units_per_day;
use super::simulate::Simulator;

/// Of the columns that the filters test most often.
const MOST_COLUMNS: usize = 3;
/// A column with more values is never partitioned by as it is.
const MOST_IDENTITY_VALUES: usize = 256;
const USUAL_BUCKETS: u32 = 16;
const MOST_BUCKETS: u32 = 4096;

/// Transforms of the simulator's columns, given by position.
pub(super) type Spec = Vec<(usize, Transform)>;

/// One key is a sort order, and more are cluster keys.
pub(super) type Order = Vec<usize>;

impl Simulator {
    fn leading_columns(&self) -> Vec<usize> {
        let uses = |it: &Ranked| {
            self.queries.iter().filter(|query| query.field_ids().contains(&it.column.id)).count()
        };
        let mut columns: Vec<usize> = (0..self.columns.len()).collect();
        columns.retain(|it| self.columns[*it].column.ty != PrimitiveType::Unknown);
        columns.sort_by_cached_key(|position| Reverse(uses(&self.columns[*position])));
        columns.truncate(MOST_COLUMNS);
        columns
    }

    pub(super) fn orders(&self) -> Vec<Order> {
        let columns = self.leading_columns();
        let sorted = columns.iter().map(|column| vec![*column]);
        let clustered = (2..=columns.len()).map(|keys| columns[..keys].to_vec());
        [Vec::new()].into_iter().chain(sorted).chain(clustered).collect()
    }

    pub(super) fn specs(&self) -> Vec<Spec> {
        let (times, others): (Vec<usize>, Vec<usize>) = (self.leading_columns().into_iter())
            .partition(|position| units_per_day(&self.columns[*position].column.ty).is_some());
        let grains = [Transform::Year, Transform::Month, Transform::Day, Transform::Hour];
        let by_time = times.iter().flat_map(|it| grains.clone().map(|grain| (*it, grain)));
        let by_key: Vec<(usize, Transform)> = others
            .iter()
            .flat_map(|it| self.splits_of(&self.columns[*it]).into_iter().map(|split| (*it, split)))
            .collect();
        let both = times.first().zip(by_key.first()).into_iter().flat_map(|(time, key)| {
            [Transform::Month, Transform::Day].map(|grain| vec![(*time, grain), key.clone()])
        });
        let singles = by_time.chain(by_key.iter().cloned()).map(|field| vec![field]);
        let fits = |(position, transform): &(usize, Transform)| {
            transform.result_type(&self.columns[*position].column.ty).is_ok()
        };
        [Vec::new()]
            .into_iter()
            .chain(singles)
            .chain(both)
            .filter(|it| it.iter().all(fits))
            .collect()
    }

    /// The transforms to try on a column that is not a time.
    fn splits_of(&self, ranked: &Ranked) -> Vec<Transform> {
        let values = ranked.distinct_values();
        // A sample in which values hardly repeat has missed many more.
        let is_few = values <= MOST_IDENTITY_VALUES.min(ranked.ranks.len() / 100);
        let identity = (is_few && !ranked.column.ty.is_floating()).then_some(Transform::Identity);
        let is_sought = self.queries.iter().flat_map(Predicate::conditions).any(|condition| {
            condition.column.id == ranked.column.id && matches!(condition.test, Test::In(_))
        });
        let files = (self.table_bytes / self.target_bytes).min(MOST_BUCKETS.into()) as u32;
        let mut buckets = vec![USUAL_BUCKETS];
        buckets.extend(
            [files, files * 4].map(|it| it.next_power_of_two().clamp(USUAL_BUCKETS, MOST_BUCKETS)),
        );
        buckets.dedup();
        buckets.retain(|buckets| is_sought && values > *buckets as usize);
        buckets.into_iter().map(Transform::Bucket).chain(identity).collect()
    }
}
