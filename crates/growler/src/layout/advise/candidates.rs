//! The partition specs and row orders that `Table::advise` tries when it recommends a layout. They
//! are built from the columns that the user's example filters test.

use std::cmp::Reverse;

use growler_format::{PrimitiveType, Transform};
use growler_plan::{Predicate, Test};

use super::column::RankedColumn;
use super::sample::units_per_day;
use super::simulate::Simulator;

/// Candidates use only this many columns: the ones that the filters test most often.
const MAX_COLUMNS: usize = 3;
/// A column with more distinct values than this is not tried as an identity partition.
const MAX_IDENTITY_VALUES: usize = 256;
const USUAL_BUCKETS: u32 = 16;
const MAX_BUCKETS: u32 = 4096;

/// A candidate partition spec. Each field is an index into `Simulator::columns`, and a transform.
pub(super) type Spec = Vec<(usize, Transform)>;

/// A candidate row order, as indexes into `Simulator::columns`. One index means a sort by that
/// column. Several mean clustering by those columns along a space-filling curve.
pub(super) type Order = Vec<usize>;

impl Simulator {
    fn leading_columns(&self) -> Vec<usize> {
        let uses = |ranked: &RankedColumn| {
            let id = ranked.column.id;
            self.queries.iter().filter(|query| query.field_ids().contains(&id)).count()
        };
        let mut columns: Vec<usize> = (0..self.columns.len()).collect();
        columns.retain(|position| self.columns[*position].column.ty != PrimitiveType::Unknown);
        columns.sort_by_cached_key(|position| Reverse(uses(&self.columns[*position])));
        columns.truncate(MAX_COLUMNS);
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
        let by_time = times.iter().flat_map(|time| grains.clone().map(|grain| (*time, grain)));
        let mut by_key = Vec::new();
        for key in others {
            let transforms = self.transforms_for(&self.columns[key]);
            by_key.extend(transforms.into_iter().map(|transform| (key, transform)));
        }
        let both = times.first().zip(by_key.first()).into_iter().flat_map(|(time, key)| {
            [Transform::Month, Transform::Day].map(|grain| vec![(*time, grain), key.clone()])
        });
        let singles = by_time.chain(by_key.iter().cloned()).map(|field| vec![field]);
        let fits = |(position, transform): &(usize, Transform)| {
            transform.result_type(&self.columns[*position].column.ty).is_ok()
        };
        let specs = [Vec::new()].into_iter().chain(singles).chain(both);
        specs.filter(|spec| spec.iter().all(fits)).collect()
    }

    /// The partition transforms to try on a column that is not a date or a timestamp.
    fn transforms_for(&self, ranked: &RankedColumn) -> Vec<Transform> {
        let values = ranked.distinct_values();
        // Identity partitioning suits only a column with few distinct values. If values seldom
        // repeat in the sample, the table probably has many more that the sample missed. So also
        // require an average of 100 sampled rows per value.
        let is_few = values <= MAX_IDENTITY_VALUES.min(ranked.ranks.len() / 100);
        let identity = (is_few && !ranked.column.ty.is_floating()).then_some(Transform::Identity);
        let is_sought = self.queries.iter().flat_map(Predicate::conditions).any(|condition| {
            condition.column.id == ranked.column.id && matches!(condition.test, Test::In(_))
        });
        let files = (self.table_bytes / self.target_bytes).min(MAX_BUCKETS.into()) as u32;
        let rounded = |count: u32| count.next_power_of_two().clamp(USUAL_BUCKETS, MAX_BUCKETS);
        let mut buckets = vec![USUAL_BUCKETS, rounded(files), rounded(files * 4)];
        buckets.dedup();
        buckets.retain(|buckets| is_sought && values > *buckets as usize);
        buckets.into_iter().map(Transform::Bucket).chain(identity).collect()
    }
}
