//! Laying the sample out as files, and planning each filter on them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::UInt32Array;
use arrow::compute::take_arrays;
use foldhash::HashMap;
use growler_format::{
    Error, PartitionSpec, PartitionTerm, PrimitiveType, Result, TableMetadata, Value, ValueRef,
};
use growler_plan::{BoundColumn, Predicate, Projection, Statistics, Summary, Verdict};
use rayon::prelude::*;

use super::Layout;
use super::candidates::{Order, Spec};
use super::column::{Extent, Partitioned, Ranked};
use super::sample::Sample;
use super::sizes::Sizes;
use crate::curves::{Curve, CurvePositions};
use crate::io::failure::Blame;
use crate::layout::median;
use crate::maintain::usual_group_bytes;
use crate::write::Settings;

/// Java's `read.split.open-file-cost`: opening a file takes about as long as reading this much.
const OPEN_FILE_BYTES: u64 = 4 << 20;
/// Fewer sampled rows would give bounds far narrower than those of the rows they stand for.
const FEWEST_ROWS_FOR_BOUNDS: usize = 64;
/// The writer ends a file by an estimate, which leaves it about this full.
const FILL: f64 = 0.9;
const MOST_PAGES: usize = 4096;
const QUANTILE_SAMPLE_ROWS: usize = 1 << 14;

pub(super) struct Simulator {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) queries: Vec<Predicate>,
    /// In the order in which the queries first use them.
    pub(super) columns: Vec<Ranked>,
    pub(super) table_bytes: f64,
    pub(super) target_bytes: f64,
    pub(super) open_file_bytes: u64,
    pub(super) input_rows: u64,
    /// The rows of the table that one of the sample stands for.
    pub(super) weight: f64,
    /// The table is larger than the data, so that it is chance which rows a partition's last and
    /// smaller file would hold. Its files are then taken to be alike.
    is_grown: bool,
    /// Its times reach further back than the data's.
    is_stretched: bool,
    settings: Settings,
    sizes: Sizes,
}

/// The sample's rows, grouped by a spec.
pub(super) struct Grouping {
    spec: PartitionSpec,
    /// The values of each partition, and where its rows are once they are in order.
    partitions: Vec<(Vec<Option<Value>>, Range<usize>)>,
    numbers: Vec<u32>,
}

/// Some rows of one partition, which stand for one file or, in a large table, several alike.
struct Stretch {
    partition: usize,
    files: f64,
    bytes: f64,
    /// For each column, as the manifest has them.
    bounds: Vec<(Extent, [Option<Value>; 2])>,
    /// The sampled rows of each page, and what it has in each column.
    pages: Vec<(usize, Vec<Extent>)>,
}

/// Statistics that a function gives.
struct Known<'a>(&'a dyn Fn(&BoundColumn) -> Option<Summary<'a>>);

impl Statistics for Known<'_> {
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
        sizes: Sizes,
        bytes: Option<u64>,
        span: Option<Duration>,
    ) -> Result<Self> {
        let periods = span.map_or(Ok(1), |span| sample.stretch(&columns, span))?;
        let rows = bytes.map_or(sample.rows as f64 * periods as f64, |it| sizes.rows(it as f64));
        let settings = Settings::new(&metadata)?;
        Ok(Self {
            table_bytes: sizes.bytes(rows),
            target_bytes: settings.target_file_bytes as f64,
            open_file_bytes: metadata
                .property("read.split.open-file-cost")?
                .unwrap_or(OPEN_FILE_BYTES),
            input_rows: sample.rows,
            is_grown: bytes.is_some() || periods > 1,
            is_stretched: periods > 1,
            weight: rows / sample.columns[0].len().max(1) as f64,
            columns: (columns.into_par_iter().zip(sample.columns))
                .map(|(column, array)| Ranked::new(column, array))
                .collect(),
            metadata,
            queries,
            settings,
            sizes,
        })
    }

    /// A filter that lies outside all the rows costs nothing under any layout, which would mislead.
    pub(super) fn check_queries(&self) -> Result<()> {
        let rows: Vec<u32> = (0..self.sampled_rows() as u32).collect();
        let extents: Vec<Extent> = self.columns.iter().map(|it| it.extent(&rows)).collect();
        match self.queries.iter().find(|query| !self.may_match(query, &extents)) {
            Some(query) => Err(Error::invalid(format!(
                "the filter `{query}` lies outside all of the rows; give it values that they have"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn sampled_rows(&self) -> usize {
        self.columns[0].ranks.len()
    }

    /// The rows as `order` puts them.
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
        let (mut numbers, mut tuples) = (vec![0_u32; self.sampled_rows()], vec![Vec::new()]);
        for (position, transform) in spec {
            let Partitioned { values, numbers: own } =
                self.columns[*position].partitioned(transform)?;
            let (mut seen, before) = (HashMap::default(), std::mem::take(&mut tuples));
            for (number, own) in numbers.iter_mut().zip(own) {
                *number = *seen.entry((*number, own)).or_insert_with(|| {
                    tuples.push(
                        [&before[*number as usize][..], &values[own as usize..][..1]].concat(),
                    );
                    tuples.len() as u32 - 1
                });
            }
        }
        let (mut counts, mut end) = (vec![0; tuples.len()], 0);
        numbers.iter().for_each(|number| counts[*number as usize] += 1);
        let ranges = counts.into_iter().map(|count| {
            end += count;
            end - count..end
        });
        Ok(Grouping { spec: bound, partitions: tuples.into_iter().zip(ranges).collect(), numbers })
    }

    /// What the table would be like with `grouping`, and with its rows `arranged` by `order`.
    pub(super) fn simulate(&self, grouping: &Grouping, order: &Order, arranged: &[u32]) -> Layout {
        let mut next: Vec<usize> = grouping.partitions.iter().map(|(_, rows)| rows.start).collect();
        let mut rows = vec![0; arranged.len()];
        for row in arranged {
            let place = &mut next[grouping.numbers[*row as usize] as usize];
            rows[*place] = *row;
            *place += 1;
        }
        let mut stretches = Vec::new();
        for (number, (_, range)) in grouping.partitions.iter().enumerate() {
            for run in self.runs(&mut rows[range.clone()], order) {
                stretches.extend(self.cut(number, run));
            }
        }

        let (mut opened, mut scanned, mut rows_read) = (0.0, 0.0, 0);
        let growth = self.growth_to_come(grouping);
        for query in &self.queries {
            let projection = Projection::new(query, &grouping.spec);
            for stretch in
                stretches.iter().filter(|it| self.is_planned(query, &projection, grouping, it))
            {
                opened += stretch.files;
                let full = stretch.bytes.max(stretch.files * self.target_bytes * FILL);
                scanned += full.min(stretch.bytes * growth[stretch.partition]);
                rows_read += self.rows_read(query, stretch);
            }
        }
        let files: f64 = stretches.iter().map(|it| it.files).sum();
        let bytes: f64 = stretches.iter().map(|it| it.bytes).sum();
        stretches.sort_by(|a, b| (a.bytes / a.files).total_cmp(&(b.bytes / b.files)));
        let mut below = 0.0;
        let middle = stretches.iter().find(|stretch| {
            below += stretch.files;
            below > files / 2.0
        });
        let (queries, names) = (
            self.queries.len() as f64,
            order.iter().map(|it| self.columns[*it].column.name.clone()),
        );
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

    /// For each partition, how many times its rows a typical one of its grain has. The filters ask
    /// for the latest rows, and a year that has just begun would seem as small as a month.
    fn growth_to_come(&self, grouping: &Grouping) -> Vec<f64> {
        /// One with less than a day of a year is a stray.
        const MOST_GROWTH: f64 = 400.0;
        let by_time = grouping.spec.fields.iter().position(|field| field.transform.is_temporal());
        let Some(field) = by_time.filter(|_| self.is_stretched) else {
            return vec![1.0; grouping.partitions.len()];
        };
        let mut rows: HashMap<&Option<Value>, u64> = HashMap::default();
        for (values, range) in &grouping.partitions {
            *rows.entry(&values[field]).or_default() += range.len() as u64;
        }
        let most = rows.values().copied().max().unwrap_or(0) as f64;
        let typical = median(rows.values().copied().filter(|it| *it as f64 * MOST_GROWTH > most));
        let growth = grouping
            .partitions
            .iter()
            .map(|(values, _)| typical as f64 / rows[&values[field]] as f64);
        growth
            .map(|growth| if (1.0..MOST_GROWTH).contains(&growth) { growth } else { 1.0 })
            .collect()
    }

    /// Compaction orders a large partition in groups, each of rows that came at about the same time.
    fn runs<'a>(&self, rows: &'a mut [u32], order: &Order) -> impl Iterator<Item = &'a [u32]> {
        let most_bytes = usual_group_bytes(order.len() > 1, self.target_bytes as u64) as f64;
        let runs = (self.sizes.bytes(rows.len() as f64 * self.weight) / most_bytes).ceil() as u64;
        let runs = runs.min((rows.len() / FEWEST_ROWS_FOR_BOUNDS) as u64).max(1);
        let (first, last) =
            rows.iter().fold((u32::MAX, 0), |(a, b), row| (a.min(*row), b.max(*row)));
        let run = move |row: &u32| u64::from(row - first) * runs / (u64::from(last - first) + 1);
        if runs > 1 {
            rows.sort_by_cached_key(run);
        }
        rows.chunk_by(move |a, b| runs == 1 || run(a) == run(b))
    }

    /// Cuts a partition as the writer does: into full files, and one with what is left.
    fn cut(&self, partition: usize, rows: &[u32]) -> Vec<Stretch> {
        let mut per_file = self.sizes.rows(self.target_bytes * FILL);
        if self.is_grown {
            let all = rows.len() as f64 * self.weight;
            per_file = all / (all / per_file).ceil();
        }
        let files_at_once = (FEWEST_ROWS_FOR_BOUNDS as f64 * self.weight / per_file).ceil();
        let per_stretch = ((files_at_once * per_file / self.weight).ceil() as usize).max(1);
        let per_page = ((self.settings.properties.data_page_row_count_limit() as f64 / self.weight)
            as usize)
            .max(FEWEST_ROWS_FOR_BOUNDS)
            .max(self.sampled_rows() / MOST_PAGES);
        let stretches = rows.chunks(per_stretch).map(|rows| {
            let extents = |page: &[u32]| self.columns.iter().map(|it| it.extent(page)).collect();
            let pages: Vec<(usize, Vec<Extent>)> =
                rows.chunks(per_page).map(|page| (page.len(), extents(page))).collect();
            let bounds = self.columns.iter().enumerate().map(|(position, ranked)| {
                let extent =
                    pages.iter().fold(Extent::EMPTY, |all, (_, it)| all.join(it[position]));
                (extent, self.as_recorded(&ranked.column, ranked.bounds(extent)))
            });
            let real_rows = rows.len() as f64 * self.weight;
            let files = (real_rows / per_file).ceil().clamp(1.0, files_at_once);
            let bytes = files * self.sizes.bytes(real_rows / files);
            Stretch { partition, files, bytes, bounds: bounds.collect(), pages }
        });
        stretches.collect()
    }

    fn as_recorded(
        &self,
        column: &BoundColumn,
        [lower, upper]: [Option<ValueRef<'_>>; 2],
    ) -> [Option<Value>; 2] {
        let (ty, width): (&PrimitiveType, _) = (&column.ty, self.settings.bound_width(column.id));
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
        it: &Stretch,
    ) -> bool {
        let partition = Known(&|field: &BoundColumn| {
            let position = grouping.spec.fields.iter().position(|it| it.field_id == field.id)?;
            Some(Summary::constant(
                grouping.partitions[it.partition].0[position].as_ref().map(Value::as_ref),
            ))
        });
        let file = Known(&|column: &BoundColumn| {
            let position = self.position(column)?;
            let (extent, bounds) = &it.bounds[position];
            Some(
                self.columns[position]
                    .summary(*extent, bounds.each_ref().map(|it| it.as_ref().map(Value::as_ref))),
            )
        });
        projection.inclusive().evaluate(&partition) != Verdict::None
            && query.evaluate(&file) != Verdict::None
    }

    fn rows_read(&self, query: &Predicate, stretch: &Stretch) -> usize {
        let read = stretch.pages.iter().filter(|(_, extents)| self.may_match(query, extents));
        read.map(|(rows, _)| rows).sum()
    }

    fn may_match(&self, query: &Predicate, extents: &[Extent]) -> bool {
        let rows = Known(&|column: &BoundColumn| {
            let position = self.position(column)?;
            let (ranked, extent) = (&self.columns[position], extents[position]);
            Some(ranked.summary(extent, ranked.bounds(extent)))
        });
        query.evaluate(&rows) != Verdict::None
    }
}
