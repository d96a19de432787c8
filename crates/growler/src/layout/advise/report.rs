//! Choosing among the simulated layouts.

use std::cmp::Ordering;

use growler_format::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::simulate::Simulator;

/// What a finer layout must save a query to be worth its files: about one row group, within which
/// an order does the skipping, and this share of the cost.
const WORTH_SAVING_BYTES: u64 = 128 << 20;
const WORTH_SAVING_SHARE: f64 = 0.1;
/// The order in which rows happen to come may not last, so what it skips counts for less.
const UNORDERED_HANDICAP: f64 = 1.5;

/// The layouts that [`Table::advise`](crate::Table::advise) tried, and the one it chose.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Advice {
    /// The chosen layout, and then each other spec with its best order, cheapest first.
    pub layouts: Vec<Layout>,
    /// Whether some partitioning prunes, but by too little at this size to be worth its files.
    pub is_too_small_to_partition: bool,
    /// The rows that were read.
    pub records: u64,
    /// Those that the simulation used.
    pub sampled_records: u64,
    /// The size of the table that was simulated.
    pub table_size_in_bytes: u64,
    /// What opening a file was taken to cost.
    pub open_file_cost_in_bytes: u64,
}

/// A spec and an order, with what they are predicted to give. A query's figures are means.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Layout {
    /// The partition spec; empty for none.
    pub partition_by: String,
    /// The sort order; empty for none.
    pub sort_by: String,
    /// The cluster keys.
    pub cluster_by: Vec<String>,
    /// The table's partitions.
    pub partitions: u64,
    /// Its files, when it is written at once or compacted.
    pub files: u64,
    /// The size of the middle one.
    pub median_file_size_in_bytes: u64,
    /// The files that a query's plan keeps.
    pub files_opened: f64,
    /// Their share of the table's bytes, from 0 to 1.
    pub share_scanned: f64,
    /// The share of the table's rows that is left once pages are skipped too.
    pub share_of_rows_read: f64,
    /// The bytes in the files that a query opens, and the cost of opening each.
    pub cost_in_bytes: u64,
}

impl Advice {
    pub(super) fn new(simulator: &Simulator) -> Result<Self> {
        let orders = simulator.orders();
        let arranged: Vec<Vec<u32>> =
            orders.par_iter().map(|order| simulator.arrange(order)).collect::<Result<_>>()?;
        // A spec that the rows or the schema do not allow is no candidate.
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
            is_too_small_to_partition: chosen
                .is_some_and(|it| it.partition_by.is_empty() && (is_small || prunes_better(&it))),
            layouts,
            records: simulator.input_rows,
            sampled_records: simulator.sampled_rows() as u64,
            table_size_in_bytes: simulator.table_bytes as u64,
            open_file_cost_in_bytes: simulator.open_file_bytes,
        })
    }
}

/// Of the layouts that cost little more than the cheapest, the coarsest by `fineness`; and of those,
/// the one that reads the fewest rows, and then the simplest.
fn best<'a>(
    layouts: impl Iterator<Item = &'a Layout> + Clone,
    fineness: impl Fn(&Layout) -> u64,
) -> Option<&'a Layout> {
    let cheapest = layouts.clone().map(|layout| layout.cost_in_bytes).min()?;
    let margin = WORTH_SAVING_BYTES.max((cheapest as f64 * WORTH_SAVING_SHARE) as u64);
    let rows_read = |it: &Layout| match it.sort_by.is_empty() && it.cluster_by.is_empty() {
        true => (it.share_of_rows_read * UNORDERED_HANDICAP).min(1.0),
        false => it.share_of_rows_read,
    };
    layouts.filter(|layout| layout.cost_in_bytes - cheapest <= margin).min_by(|a, b| {
        let by_rows = rows_read(a).partial_cmp(&rows_read(b)).unwrap_or(Ordering::Equal);
        let terms = |it: &Layout| it.partition_by.len();
        fineness(a).cmp(&fineness(b)).then(by_rows).then(terms(a).cmp(&terms(b)))
    })
}
