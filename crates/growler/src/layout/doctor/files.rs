//! The checks of `Table::doctor` that look at data files: small files, files whose bounds overlap,
//! and missing statistics.

use std::collections::BTreeMap;

use growler_format::words::{count, grouped, size};
use growler_format::{Value, properties};
use growler_plan::{Action, Finding};

use super::Problem;
use super::inventory::Inventory;
use super::thresholds::{OVERLAP, SPARE_FILES};
use crate::layout::median;

const MAX_NAMED: usize = 8;

impl Inventory {
    pub(super) fn small_files(&self) -> Option<Problem> {
        let mut small = Vec::new();
        let mut packed = 0;
        for files in self.partitions() {
            let sizes = files.iter().map(|file| file.bytes);
            let sizes: Vec<u64> = sizes.filter(|size| *size < self.small_bytes()).collect();
            if sizes.len() > 1 {
                packed += sizes.iter().sum::<u64>().div_ceil(self.target_bytes).max(1);
                small.extend(sizes);
            }
        }
        let spare = small.len() as u64 - packed;
        if spare < SPARE_FILES.max(self.files.len() as u64 / 4) {
            return None;
        }
        let evidence = format!(
            "{} with a median of {} share partitions, and would pack into {}",
            count(small.len() as u64, "file"),
            size(median(small)),
            grouped(packed)
        );
        let finding =
            Finding::new("small-files", evidence).with_remedy("Pack them", [Action::Compact]);
        Some(Problem { severity: 0.5 + (spare as f64).log10().min(5.0) / 10.0, finding })
    }

    pub(super) fn overlapping_files(&self) -> Option<Problem> {
        let keys = &self.order_keys;
        let overlaps = keys.iter().map(|key| {
            let mut found = 0.0;
            let mut needed = 0.0;
            let mut number = 0.0;
            for files in self.partitions() {
                let bounds: Vec<_> = files.iter().filter_map(|file| file.bounds.get(key)).collect();
                let files = bounds.len() as f64;
                // With k sort or cluster keys, perfectly ordered rows form a k-dimensional grid of
                // n files. One value of one key then falls in one slice of the grid, which has
                // n^(1-1/k) files: 10 of 100 files, with two keys.
                needed += files * files.powf(1.0 - 1.0 / keys.len() as f64);
                found += files * overlap(&bounds);
                number += files;
            }
            (*key, found / number, needed / number)
        });
        let (key, found, needed) = overlaps
            .filter(|(_, found, needed)| *found >= OVERLAP * needed)
            .max_by(|(_, a, _), (_, b, _)| a.total_cmp(b))?;
        let role = if self.is_clustered { "clustered" } else { "sorted" };
        let evidence = format!(
            "The table is {role} by {}, but a value of it lies within the bounds of {found:.0} files \
                of its partition, where about {needed:.0} would do",
            self.column_name(Some(key))?
        );
        let remedy = "Each write orders only its own rows; order them all together";
        let finding = Finding::new("overlapping-files", evidence);
        let finding = finding.with_remedy(remedy, [Action::CompactAll]);
        Some(Problem { severity: 0.7 * (1.0 - needed / found), finding })
    }

    pub(super) fn missing_statistics(&self) -> Option<Problem> {
        let columns = &self.columns;
        let lacking: Vec<_> = columns.iter().filter(|it| it.files_without_bounds > 0).collect();
        let most = lacking.iter().map(|column| column.files_without_bounds).max()?;
        let files = self.files.len() as u64;
        let mut names: Vec<String> =
            lacking.iter().take(MAX_NAMED).filter_map(|it| self.column_name(Some(it.id))).collect();
        names.extend(lacking.get(MAX_NAMED).map(|_| format!("{} more", lacking.len() - MAX_NAMED)));
        let evidence = format!(
            "No filter can skip by {}: bounds are missing from {} of {}",
            names.join(", "),
            grouped(most),
            count(files, "file")
        );
        let settings = lacking.iter().filter(|column| !column.is_measured).map(|column| {
            let own_key = properties::METRICS_COLUMN.of(&column.name).key;
            let has_own_key = self.metadata.properties().contains_key(&own_key);
            let key =
                if has_own_key { own_key } else { properties::METRICS_DEFAULT.key.to_owned() };
            (key, "truncate(16)".to_owned())
        });
        let settings: BTreeMap<String, String> = settings.collect();
        let set = (!settings.is_empty()).then_some(Action::SetProperties(settings));
        let actions = set.into_iter().chain([Action::CompactAll]);
        let finding = Finding::new("missing-statistics", evidence)
            .with_remedy("If queries filter by these, write the files again", actions);
        let share = (most as f64 / files as f64) * (lacking.len() as f64 / columns.len() as f64);
        Some(Problem { severity: 0.2 + 0.5 * share, finding })
    }
}

/// Returns how many of the `ranges` contain the midpoint of one range, on average.
///
/// Ranges that share only an endpoint do not count as overlapping. Even perfectly sorted files
/// share an endpoint when one value spans several files.
pub(super) fn overlap(ranges: &[&[Value; 2]]) -> f64 {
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
