//! Faults in a table's data files and their statistics.

use growler_format::Value;
use growler_format::words::{count, grouped, size};
use growler_plan::Finding;

use super::survey::File;
use super::thresholds::{OVERLAP, SPARE_FILES};
use super::{Examination, Fault};
use crate::layout::median;

const MOST_NAMED: usize = 8;

impl Examination<'_> {
    pub(super) fn small_files(&self) -> Option<Fault> {
        let (mut small, mut packed) = (Vec::new(), 0);
        for files in self.survey.partitions() {
            let sizes = files.iter().map(|file| file.bytes);
            let sizes: Vec<u64> = sizes.filter(|size| *size < self.survey.small_bytes()).collect();
            if sizes.len() > 1 {
                packed += sizes.iter().sum::<u64>().div_ceil(self.survey.target_bytes).max(1);
                small.extend(sizes);
            }
        }
        let (spare, all) = (small.len() as u64 - packed, self.survey.files.len() as u64);
        if spare < SPARE_FILES.max(all / 4) {
            return None;
        }
        let evidence = format!(
            "{} with a median of {} share partitions, and would pack into {}",
            count(small.len() as u64, "file"),
            size(median(small)),
            grouped(packed)
        );
        let finding = Finding::new("small-files", evidence)
            .remedy("Pack them", [self.commands.run("compact", &[])]);
        Some(Fault(0.5 + (spare as f64).log10().min(5.0) / 10.0, finding))
    }

    pub(super) fn overlapping_files(&self) -> Option<Fault> {
        let keys = &self.survey.order_keys;
        let overlaps = keys.iter().map(|key| {
            let (mut found, mut needed, mut number) = (0.0, 0.0, 0.0);
            for files in self.survey.partitions() {
                let bounds: Vec<_> =
                    files.iter().filter_map(|it: &File| it.bounds.get(key)).collect();
                let files = bounds.len() as f64;
                // A perfect order lays the files out as a cube, with a side for each key.
                needed += files * files.powf(1.0 - 1.0 / keys.len() as f64);
                found += files * depth(&bounds);
                number += files;
            }
            (*key, found / number, needed / number)
        });
        let (key, found, needed) = overlaps
            .filter(|(_, found, needed)| *found >= OVERLAP * needed)
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        let role = if self.survey.is_clustered { "clustered" } else { "sorted" };
        let evidence = format!(
            "The table is {role} by {}, but a value of it lies within the bounds of {found:.0} files \
                of its partition, where about {needed:.0} would do",
            self.survey.column_name(Some(key))?
        );
        let remedy = "Each write orders only its own rows; order them all together";
        let finding = Finding::new("overlapping-files", evidence);
        let finding = finding.remedy(remedy, [self.commands.run("compact", &["--all"])]);
        Some(Fault(0.7 * (1.0 - needed / found), finding))
    }

    pub(super) fn missing_statistics(&self) -> Option<Fault> {
        let columns = &self.survey.columns;
        let lacking: Vec<_> = columns.iter().filter(|it| it.files_without_bounds > 0).collect();
        let (most, files) = (
            lacking.iter().map(|it| it.files_without_bounds).max()?,
            self.survey.files.len() as u64,
        );
        let mut names: Vec<String> = lacking
            .iter()
            .take(MOST_NAMED)
            .filter_map(|it| self.survey.column_name(Some(it.id)))
            .collect();
        names.extend(
            lacking.get(MOST_NAMED).map(|_| format!("{} more", lacking.len() - MOST_NAMED)),
        );
        let evidence = format!(
            "No filter can skip by {}: bounds are missing from {} of {}",
            names.join(", "),
            grouped(most),
            count(files, "file")
        );
        let properties = self.survey.metadata.properties();
        let settings = lacking.iter().filter(|column| !column.is_measured).map(|column| {
            let own = format!("write.metadata.metrics.column.{}", column.name);
            let is_own = properties.contains_key(&own);
            format!("{}=truncate(16)", if is_own { &own } else { "write.metadata.metrics.default" })
        });
        let settings: std::collections::BTreeSet<String> = settings.collect();
        let arguments: Vec<&str> = settings.iter().flat_map(|it| ["--set", it]).collect();
        let alter = (!arguments.is_empty()).then(|| self.commands.run("alter", &arguments));
        let commands = alter.into_iter().chain([self.commands.run("compact", &["--all"])]);
        let finding = Finding::new("missing-statistics", evidence)
            .remedy("If queries filter by these, write the files again", Vec::from_iter(commands));
        let share = (most as f64 / files as f64) * (lacking.len() as f64 / columns.len() as f64);
        Some(Fault(0.2 + 0.5 * share, finding))
    }
}

/// On average, how many of `ranges` hold the middle of one. Ranges that only touch do not count, as
/// a value that fills several files makes them do in any order.
pub(super) fn depth(ranges: &[&[Value; 2]]) -> f64 {
    let mut ends: Vec<&Value> = ranges.iter().flat_map(|range| range.iter()).collect();
    ends.sort_unstable();
    ends.dedup();
    let rank = |end: &Value| 2 * ends.partition_point(|other| *other < end);
    let ranges: Vec<[usize; 2]> = ranges.iter().map(|range| range.each_ref().map(rank)).collect();
    let [mut lowers, mut uppers] = [0, 1].map(|side| {
        Vec::from_iter(ranges.iter().filter(|[low, high]| low < high).map(|range| range[side]))
    });
    lowers.sort_unstable();
    uppers.sort_unstable();
    let holding = ranges.iter().map(|[lower, upper]| {
        let middle = lower.midpoint(*upper);
        let begun = lowers.partition_point(|lower| *lower < middle);
        begun.saturating_sub(uppers.partition_point(|upper| *upper <= middle)).max(1)
    });
    holding.sum::<usize>() as f64 / ranges.len().max(1) as f64
}
