//! The result of `Table::advise`: simulating each candidate layout (a partition spec and a row
//! order), and choosing the one to recommend.

use std::cmp::Ordering;

use growler_format::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::simulate::Simulator;

/// A layout with more partitions is chosen only if it cuts the average query's cost by more than
/// this many bytes. This is about one row group: below that size, sorting the rows skips data well
/// enough.
const WORTH_SAVING_BYTES: u64 = 128 << 20;
/// A layout with more partitions must also save this share of an average query's cost.
const WORTH_SAVING_SHARE: f64 = 0.1;
/// When layouts are ranked, one with no sort order or cluster keys has its `share_of_rows_read`
/// multiplied by this. Its rows may arrive in a useful order today, but that may not last.
const UNORDERED_HANDICAP: f64 = 1.5;

/// The layouts that [`Table::advise`](crate::Table::advise) tried, and the one it chose.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Advice {
    /// The recommended layout comes first. The other partition specs follow, cheapest first, each
    /// with its best row order. The list also has the layout with no partitioning and no row order.
    pub layouts: Vec<Layout>,
    /// Whether the table is too small to partition, because the extra files would cost more than
    /// pruning saves.
    pub is_too_small_to_partition: bool,
    /// The number of rows that the sample was taken from.
    pub records: u64,
    /// The number of rows in the sample.
    pub sampled_records: u64,
    /// The size of the table that was simulated.
    pub table_size_in_bytes: u64,
    /// The assumed cost of opening a file, as a number of bytes read.
    pub open_file_cost_in_bytes: u64,
}

/// A partition spec and a row order, with their predicted effects. Each of the filters given to
/// `Table::advise` counts as one query, and figures about a query are averages over all of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Layout {
    /// The partition spec; empty for none.
    pub partition_by: String,
    /// The sort order; empty for none.
    pub sort_by: String,
    /// The cluster keys: the columns by which rows are ordered along a space-filling curve.
    pub cluster_by: Vec<String>,
    /// The number of partitions.
    pub partitions: u64,
    /// The number of files, if the table is written at once or compacted.
    pub files: u64,
    /// The median size of a file.
    pub median_file_size_in_bytes: u64,
    /// The number of files that a query opens after pruning.
    pub files_opened: f64,
    /// The share of the table's bytes that is in the files that a query opens, from 0 to 1.
    pub share_scanned: f64,
    /// The share of the table's rows that a query reads after skipping both files and pages.
    pub share_of_rows_read: f64,
    /// A query's cost: the size of the files that it opens, plus a fixed cost for opening each.
    pub cost_in_bytes: u64,
}

impl Advice {
    pub(super) fn new(simulator: &Simulator) -> Result<Self> {
        let orders = simulator.orders();
        let arranged: Vec<Vec<u32>> =
            orders.par_iter().map(|order| simulator.arrange(order)).collect::<Result<_>>()?;
        // Skip a spec whose transforms cannot be applied to the schema or to the sampled values.
        let by_spec = simulator.specs().into_par_iter().filter_map(|spec| {
            let grouping = simulator.group(&spec).ok()?;
            let each = orders.iter().zip(&arranged);
            Some(each.map(|(order, rows)| simulator.simulate(&grouping, order, rows)).collect())
        });
        let by_spec: Vec<Vec<Layout>> = by_spec.collect();
        let plain = by_spec.first().and_then(|orders| orders.first()).cloned();
        let mut layouts: Vec<Layout> =
            by_spec.iter().filter_map(|orders| best(orders.iter(), |_| 0).cloned()).collect();
        layouts.extend(plain.filter(|plain| !layouts.contains(plain)));
        layouts.sort_by_key(|layout| layout.cost_in_bytes);

        let chosen = best(layouts.iter(), |layout| layout.partitions).cloned();
        layouts.sort_by_key(|layout| Some(layout) != chosen.as_ref());
        let prunes_better = |chosen: &Layout| {
            layouts.iter().any(|other| other.share_scanned < chosen.share_scanned / 2.0)
        };
        let is_small = simulator.table_bytes < 2.0 * WORTH_SAVING_BYTES as f64;
        Ok(Self {
            is_too_small_to_partition: chosen.is_some_and(|chosen| {
                chosen.partition_by.is_empty() && (is_small || prunes_better(&chosen))
            }),
            layouts,
            records: simulator.input_rows,
            sampled_records: simulator.sampled_rows() as u64,
            table_size_in_bytes: simulator.table_bytes as u64,
            open_file_cost_in_bytes: simulator.open_file_bytes,
        })
    }
}

/// Chooses among the layouts that cost little more than the cheapest. The layout for which
/// `fineness` returns the lowest number wins. Ties go to the layout that reads the fewest rows, and
/// then to the one whose partition spec has the shortest text.
fn best<'a>(
    layouts: impl Iterator<Item = &'a Layout> + Clone,
    fineness: impl Fn(&Layout) -> u64,
) -> Option<&'a Layout> {
    let cheapest = layouts.clone().map(|layout| layout.cost_in_bytes).min()?;
    let margin = WORTH_SAVING_BYTES.max((cheapest as f64 * WORTH_SAVING_SHARE) as u64);
    let rows_read =
        |layout: &Layout| match layout.sort_by.is_empty() && layout.cluster_by.is_empty() {
            true => (layout.share_of_rows_read * UNORDERED_HANDICAP).min(1.0),
            false => layout.share_of_rows_read,
        };
    layouts.filter(|layout| layout.cost_in_bytes - cheapest <= margin).min_by(|a, b| {
        let by_rows = rows_read(a).partial_cmp(&rows_read(b)).unwrap_or(Ordering::Equal);
        let by_length = a.partition_by.len().cmp(&b.partition_by.len());
        fineness(a).cmp(&fineness(b)).then(by_rows).then(by_length)
    })
}
