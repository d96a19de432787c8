//! Simulating a candidate layout (a partition spec and a row order) for `Table::advise`.
//!
//! A sample of the rows is divided into the files that a writer would make. Each of the user's
//! example filters, called a query here, is then planned on those files to see what it would read.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::UInt32Array;
use arrow::compute::take_arrays;
use foldhash::HashMap;
use growler_format::{
    Error, PartitionSpec, PartitionTerm, Result, TableMetadata, Value, ValueRef, properties,
};
use growler_plan::{BoundColumn, Predicate, Projection, Statistics, Summary, Verdict};
use rayon::prelude::*;

use super::Layout;
use super::candidates::{Order, Spec};
use super::column::{Partitioned, RankRange, RankedColumn};
use super::sample::Sample;
use super::sizes::SizeModel;
use crate::curves::{Curve, CurvePositions};
use crate::io::failure::WithKind;
use crate::layout::median;
use crate::maintain::usual_group_bytes;
use crate::write::Settings;

/// The fewest sampled rows from which to compute the bounds of a file or page. With fewer, the
/// bounds would be far narrower than in the real table.
const MIN_ROWS_FOR_BOUNDS: usize = 64;
/// The size of a full file, as a share of the target file size. The share is under 1 because the
/// writer has only an estimate of a file's size when it decides to close the file.
const FILL: f64 = 0.9;
const MAX_PAGES: usize = 4096;
const QUANTILE_SAMPLE_ROWS: usize = 1 << 14;

pub(super) struct Simulator {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) queries: Vec<Predicate>,
    /// The queries' columns, in the order of their first use.
    pub(super) columns: Vec<RankedColumn>,
    pub(super) table_bytes: f64,
    pub(super) target_bytes: f64,
    pub(super) open_file_bytes: u64,
    pub(super) input_rows: u64,
    /// How many rows of the table each sampled row stands for.
    pub(super) weight: f64,
    /// Whether the user asked to simulate a table of a given size, or a longer span of time than
    /// the input's. If so, a partition's rows are divided into files of equal size, since nothing
    /// shows which rows would end up in its last, smaller file.
    is_grown: bool,
    /// Whether the simulated table's times reach further back than the input's.
    is_spread: bool,
    settings: Settings,
    sizes: SizeModel,
}

/// The sampled rows, grouped into the partitions of one partition spec.
pub(super) struct Grouping {
    spec: PartitionSpec,
    partitions: Vec<SampledPartition>,
    /// For each sampled row, the index of its partition in `partitions`.
    numbers: Vec<u32>,
}

struct SampledPartition {
    values: Vec<Option<Value>>,
    /// The positions of the partition's rows, after all rows have been sorted by partition.
    rows: Range<usize>,
}

/// One simulated file or, in a large table, several files of equal size. Files are merged in this
/// way when each has too few sampled rows to give realistic bounds.
struct SimulatedFiles {
    partition: usize,
    files: f64,
    bytes: f64,
    /// For each column, the range of its values, and its bounds as a manifest would record them.
    bounds: Vec<(RankRange, [Option<Value>; 2])>,
    /// For each page, its number of sampled rows and the range of its values in each column.
    pages: Vec<(usize, Vec<RankRange>)>,
}

/// Makes a closure into [`Statistics`].
struct StatisticsFn<'a>(&'a dyn Fn(&BoundColumn) -> Option<Summary<'a>>);

impl Statistics for StatisticsFn<'_> {
    fn summary(&self, column: &BoundColumn) -> Summary<'_> {
        self.0(column).unwrap_or(Summary::UNKNOWN)
    }
}

impl Simulator {
    pub(super) fn new(
        metadata: Arc<TableMetadata>,
        queries: Vec<Predicate>,
        columns: Vec<BoundColumn>,
        mut sample: Sample,
        sizes: SizeModel,
        bytes: Option<u64>,
        span: Option<Duration>,
    ) -> Result<Self> {
        let periods = span.map_or(Ok(1), |span| sample.spread_over(&columns, span))?;
        let rows =
            bytes.map_or(sample.rows as f64 * periods as f64, |bytes| sizes.rows(bytes as f64));
        let settings = Settings::new(&metadata)?;
        Ok(Self {
            table_bytes: sizes.bytes(rows),
            target_bytes: settings.target_file_bytes as f64,
            open_file_bytes: metadata.get(properties::SPLIT_OPEN_FILE_COST)?,
            input_rows: sample.rows,
            is_grown: bytes.is_some() || periods > 1,
            is_spread: periods > 1,
            weight: rows / sample.columns[0].len().max(1) as f64,
            columns: (columns.into_par_iter().zip(sample.columns))
                .map(|(column, array)| RankedColumn::new(column, array))
                .collect(),
            metadata,
            queries,
            settings,
            sizes,
        })
    }

    /// Fails if the bounds of the whole sample show that a filter matches no row. Such a filter
    /// would read nothing under any layout, so it would make the advice misleading.
    pub(super) fn check_queries(&self) -> Result<()> {
        let rows: Vec<u32> = (0..self.sampled_rows() as u32).collect();
        let ranges: Vec<RankRange> = self.columns.iter().map(|it| it.range(&rows)).collect();
        match self.queries.iter().find(|query| !self.may_match(query, &ranges)) {
            Some(query) => Err(Error::invalid(format!(
                "the filter `{query}` lies outside all of the rows; give it values that they have"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn sampled_rows(&self) -> usize {
        self.columns[0].ranks.len()
    }

    /// Returns the indexes of the sampled rows, sorted by `order`.
    pub(super) fn arrange(&self, order: &Order) -> Result<Vec<u32>> {
        let mut rows: Vec<u32> = (0..self.sampled_rows() as u32).collect();
        match order.as_slice() {
            [] => {}
            [key] => rows.sort_by_cached_key(|row| self.columns[*key].ranks[*row as usize]),
            keys => {
                let arrays: Vec<_> =
                    keys.iter().map(|key| self.columns[*key].array.clone()).collect();
                let step = rows.len().div_ceil(QUANTILE_SAMPLE_ROWS).max(1);
                let picks: UInt32Array = rows.iter().step_by(step).copied().collect();
                let samples = take_arrays(&arrays, &picks, None);
                let curve = CurvePositions::new(Curve::default(), &samples.or_invalid()?);
                let positions = curve.of(&arrays);
                rows.sort_by_cached_key(|row| positions.value(*row as usize));
            }
        }
        Ok(rows)
    }

    pub(super) fn group(&self, spec: &Spec) -> Result<Grouping> {
        let terms = spec.iter().map(|(position, transform)| {
            PartitionTerm::new(transform.clone(), &self.columns[*position].column.name)
        });
        let bound = PartitionSpec::new(&terms.collect::<Vec<_>>(), self.metadata.schema())?;
        let mut numbers = vec![0_u32; self.sampled_rows()];
        let mut tuples = vec![Vec::new()];
        for (position, transform) in spec {
            let Partitioned { values, numbers: own } =
                self.columns[*position].partitioned(transform)?;
            let mut seen = HashMap::default();
            let before = std::mem::take(&mut tuples);
            for (number, own) in numbers.iter_mut().zip(own) {
                *number = *seen.entry((*number, own)).or_insert_with(|| {
                    let value = &values[own as usize..][..1];
                    tuples.push([&before[*number as usize], value].concat());
                    tuples.len() as u32 - 1
                });
            }
        }
        let mut counts = vec![0; tuples.len()];
        numbers.iter().for_each(|number| counts[*number as usize] += 1);
        let mut end = 0;
        let partitions = tuples.into_iter().zip(counts).map(|(values, count)| {
            end += count;
            SampledPartition { values, rows: end - count..end }
        });
        Ok(Grouping { spec: bound, partitions: partitions.collect(), numbers })
    }

    /// Predicts the table's files and the queries' costs under `grouping` and `order`. `arranged`
    /// is the result of [`Self::arrange`] for that order.
    pub(super) fn simulate(&self, grouping: &Grouping, order: &Order, arranged: &[u32]) -> Layout {
        let mut next: Vec<usize> =
            grouping.partitions.iter().map(|partition| partition.rows.start).collect();
        let mut rows = vec![0; arranged.len()];
        for row in arranged {
            let place = &mut next[grouping.numbers[*row as usize] as usize];
            rows[*place] = *row;
            *place += 1;
        }
        let mut simulated = Vec::new();
        for (number, partition) in grouping.partitions.iter().enumerate() {
            for group in self.compaction_groups(&mut rows[partition.rows.clone()], order) {
                simulated.extend(self.cut(number, group));
            }
        }

        let mut opened = 0.0;
        let mut scanned = 0.0;
        let mut rows_read = 0;
        let growth = self.growth_to_come(grouping);
        for query in &self.queries {
            let projection = Projection::new(query, &grouping.spec);
            let is_planned = |part: &&_| self.is_planned(query, &projection, grouping, part);
            for part in simulated.iter().filter(is_planned) {
                opened += part.files;
                let full = part.bytes.max(part.files * self.target_bytes * FILL);
                scanned += full.min(part.bytes * growth[part.partition]);
                rows_read += self.rows_read(query, part);
            }
        }
        let files: f64 = simulated.iter().map(|it| it.files).sum();
        let bytes: f64 = simulated.iter().map(|it| it.bytes).sum();
        simulated.sort_by(|a, b| (a.bytes / a.files).total_cmp(&(b.bytes / b.files)));
        let mut below = 0.0;
        let middle = simulated.iter().find(|part| {
            below += part.files;
            below > files / 2.0
        });
        let queries = self.queries.len() as f64;
        let names = order.iter().map(|key| self.columns[*key].column.name.clone());
        Layout {
            partition_by: grouping.spec.describe(self.metadata.schema()),
            sort_by: names.clone().filter(|_| order.len() == 1).collect(),
            cluster_by: names.filter(|_| order.len() > 1).collect(),
            partitions: grouping.partitions.len() as u64,
            files: files.round() as u64,
            median_file_size_in_bytes: middle.map_or(0.0, |it| it.bytes / it.files) as u64,
            files_opened: opened / queries,
            share_scanned: (scanned / queries / bytes).min(1.0),
            share_of_rows_read: rows_read as f64 / queries / rows.len() as f64,
            cost_in_bytes: ((scanned + opened * self.open_file_bytes as f64) / queries) as u64,
        }
    }

    /// Returns a factor for each partition: how much its time period (such as its year) must still
    /// grow to have as many rows as a typical period.
    ///
    /// Filters tend to ask for the latest rows, whose period is still filling. Without this factor,
    /// a year that has just begun would seem as cheap to scan as a month.
    fn growth_to_come(&self, grouping: &Grouping) -> Vec<f64> {
        /// A period that would need a larger factor, such as a year with less than a day of rows,
        /// is assumed to hold only outlying times. Its factor is 1.
        const MAX_GROWTH: f64 = 400.0;
        let by_time = grouping.spec.fields.iter().position(|field| field.transform.is_temporal());
        let Some(field) = by_time.filter(|_| self.is_spread) else {
            return vec![1.0; grouping.partitions.len()];
        };
        let mut rows: HashMap<&Option<Value>, u64> = HashMap::default();
        for partition in &grouping.partitions {
            *rows.entry(&partition.values[field]).or_default() += partition.rows.len() as u64;
        }
        let most = rows.values().copied().max().unwrap_or(0) as f64;
        let typical =
            median(rows.values().copied().filter(|rows| *rows as f64 * MAX_GROWTH > most));
        let growth = |partition: &SampledPartition| {
            let growth = typical as f64 / rows[&partition.values[field]] as f64;
            if (1.0..MAX_GROWTH).contains(&growth) { growth } else { 1.0 }
        };
        grouping.partitions.iter().map(growth).collect()
    }

    /// Splits a partition's rows into groups, as compaction does. Compaction does not sort a large
    /// partition as a whole: it sorts each group of rows that arrived at about the same time.
    fn compaction_groups<'a>(
        &self,
        rows: &'a mut [u32],
        order: &Order,
    ) -> impl Iterator<Item = &'a [u32]> {
        let most_bytes = usual_group_bytes(order.len() > 1, self.target_bytes as u64) as f64;
        let groups = (self.sizes.bytes(rows.len() as f64 * self.weight) / most_bytes).ceil() as u64;
        let groups = groups.min((rows.len() / MIN_ROWS_FOR_BOUNDS) as u64).max(1);
        let (first, last) =
            rows.iter().fold((u32::MAX, 0), |(a, b), row| (a.min(*row), b.max(*row)));
        let group_of =
            move |row: &u32| u64::from(row - first) * groups / (u64::from(last - first) + 1);
        if groups > 1 {
            rows.sort_by_cached_key(group_of);
        }
        rows.chunk_by(move |a, b| groups == 1 || group_of(a) == group_of(b))
    }

    /// Divides `rows` into files as the writer does: full files, and a last one for the remainder.
    fn cut(&self, partition: usize, rows: &[u32]) -> Vec<SimulatedFiles> {
        let mut per_file = self.sizes.rows(self.target_bytes * FILL);
        if self.is_grown {
            let all = rows.len() as f64 * self.weight;
            per_file = all / (all / per_file).ceil();
        }
        let files_at_once = (MIN_ROWS_FOR_BOUNDS as f64 * self.weight / per_file).ceil();
        let per_part = ((files_at_once * per_file / self.weight).ceil() as usize).max(1);
        let page_rows = self.settings.properties.data_page_row_count_limit() as f64 / self.weight;
        let fewest_per_page = MIN_ROWS_FOR_BOUNDS.max(self.sampled_rows() / MAX_PAGES);
        let per_page = (page_rows as usize).max(fewest_per_page);
        let simulated = rows.chunks(per_part).map(|rows| {
            let ranges = |page: &[u32]| self.columns.iter().map(|it| it.range(page)).collect();
            let pages: Vec<(usize, Vec<RankRange>)> =
                rows.chunks(per_page).map(|page| (page.len(), ranges(page))).collect();
            let bounds = self.columns.iter().enumerate().map(|(position, ranked)| {
                let range =
                    pages.iter().fold(RankRange::EMPTY, |all, (_, page)| all.join(page[position]));
                (range, self.as_recorded(&ranked.column, ranked.bounds(range)))
            });
            let real_rows = rows.len() as f64 * self.weight;
            let files = (real_rows / per_file).ceil().clamp(1.0, files_at_once);
            let bytes = files * self.sizes.bytes(real_rows / files);
            SimulatedFiles { partition, files, bytes, bounds: bounds.collect(), pages }
        });
        simulated.collect()
    }

    fn as_recorded(
        &self,
        column: &BoundColumn,
        [lower, upper]: [Option<ValueRef<'_>>; 2],
    ) -> [Option<Value>; 2] {
        let ty = &column.ty;
        let width = self.settings.bound_width(column.id);
        [
            lower.zip(width).map(|(lower, width)| lower.shortened_lower_bound(ty, width)),
            upper.zip(width).and_then(|(upper, width)| upper.shortened_upper_bound(ty, width)),
        ]
    }

    fn position(&self, column: &BoundColumn) -> Option<usize> {
        self.columns.iter().position(|ranked| ranked.column.id == column.id)
    }

    fn is_planned(
        &self,
        query: &Predicate,
        projection: &Projection,
        grouping: &Grouping,
        part: &SimulatedFiles,
    ) -> bool {
        let partition = StatisticsFn(&|field: &BoundColumn| {
            let position = grouping.spec.fields.iter().position(|it| it.field_id == field.id)?;
            let value = &grouping.partitions[part.partition].values[position];
            Some(Summary::constant(value.as_ref().map(Value::as_ref)))
        });
        let file = StatisticsFn(&|column: &BoundColumn| {
            let position = self.position(column)?;
            let (range, bounds) = &part.bounds[position];
            let bounds = bounds.each_ref().map(|bound| bound.as_ref().map(Value::as_ref));
            Some(self.columns[position].summary(*range, bounds))
        });
        projection.inclusive().evaluate(&partition) != Verdict::None
            && query.evaluate(&file) != Verdict::None
    }

    fn rows_read(&self, query: &Predicate, part: &SimulatedFiles) -> usize {
        let read = part.pages.iter().filter(|(_, ranges)| self.may_match(query, ranges));
        read.map(|(rows, _)| rows).sum()
    }

    fn may_match(&self, query: &Predicate, ranges: &[RankRange]) -> bool {
        let rows = StatisticsFn(&|column: &BoundColumn| {
            let position = self.position(column)?;
            let ranked = &self.columns[position];
            let range = ranges[position];
            Some(ranked.summary(range, ranked.bounds(range)))
        });
        query.evaluate(&rows) != Verdict::None
    }
}
