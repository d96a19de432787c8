//! Skipping a manifest without reading it, when statistics cached by an earlier scan show that none
//! of its files can match.

use growler_format::manifest::ManifestFile;

use super::Planner;
use crate::cache::{ManifestCache, Source};
use crate::evaluate::Verdict;
use crate::metrics::ScanMetrics;

impl Planner {
    /// Returns true if the cache shows that a data manifest has no file to read. In that case its
    /// files are counted as skipped in `metrics`, and the caller need not fetch the manifest or
    /// pass it to [`Planner::tasks`].
    pub fn skip_cached(&self, manifest: &ManifestFile, metrics: &mut ScanMetrics) -> bool {
        let Some(Skipped { files, by_bounds }) = self.skipped_by_cache(manifest) else {
            return false;
        };
        metrics.skip_data_files(files - by_bounds, by_bounds);
        true
    }

    fn skipped_by_cache(&self, manifest: &ManifestFile) -> Option<Skipped> {
        let cache = self.usable_cache()?;
        let inclusive = self.projections.get(&manifest.spec_id)?.inclusive();
        let fields = inclusive.columns();
        let partitions = cache.get(&manifest.path, Source::PartitionValues, &fields)?;
        let bounds = cache.get(&manifest.path, Source::ColumnMetrics, &self.columns)?;

        let files = bounds.files()?;
        let all_out_of_bounds = bounds.evaluate(&self.filter, None) == Verdict::None;
        if all_out_of_bounds && partitions.evaluate(inclusive, None) == Verdict::All {
            return Some(Skipped { files, by_bounds: files });
        }
        let mut by_bounds = 0;
        for file in
            (0..files).filter(|file| partitions.evaluate(inclusive, Some(*file)) != Verdict::None)
        {
            if !all_out_of_bounds && bounds.evaluate(&self.filter, Some(file)) != Verdict::None {
                return None;
            }
            by_bounds += 1;
        }
        Some(Skipped { files, by_bounds })
    }

    pub(super) fn usable_cache(&self) -> Option<&ManifestCache> {
        self.cache.as_deref().filter(|_| !self.added_only && !self.columns.is_empty())
    }
}

struct Skipped {
    files: usize,
    /// How many files are skipped by column bounds. The rest are skipped by partition value.
    by_bounds: usize,
}
