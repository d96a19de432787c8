//! Settling a manifest from the cache, without reading it.

use growler_format::manifest::ManifestFile;

use super::Planner;
use crate::cache::Kept;
use crate::{ManifestCache, ScanMetrics, Verdict};

impl Planner {
    /// True, and counted in `metrics`, if the cache shows that a data manifest has no file to read.
    /// It then need not be fetched for [`Planner::tasks`].
    pub fn skip_cached(&self, manifest: &ManifestFile, metrics: &mut ScanMetrics) -> bool {
        let skipped = self.skipped_by_cache(manifest);
        if let Some([by_partition, by_bounds]) = skipped {
            metrics.skipped_data_files += by_partition + by_bounds;
            metrics.skipped_data_files_by_partition += by_partition;
            metrics.skipped_data_files_by_bounds += by_bounds;
        }
        skipped.is_some()
    }

    fn skipped_by_cache(&self, manifest: &ManifestFile) -> Option<[u64; 2]> {
        let (cache, inclusive) =
            (self.usable_cache()?, self.projections.get(&manifest.spec_id)?.inclusive());
        let fields = inclusive.columns();
        let partitions = Kept {
            predicate: inclusive,
            columns: cache.get(&manifest.path, true, &fields)?,
            names: &fields,
        };
        let bounds = Kept {
            predicate: &self.filter,
            columns: cache.get(&manifest.path, false, &self.columns)?,
            names: &self.columns,
        };

        let (files, all_out_of_bounds) = (bounds.files()?, bounds.evaluate(None) == Verdict::None);
        if all_out_of_bounds && partitions.evaluate(None) == Verdict::All {
            return Some([0, files as u64]);
        }
        let mut by_bounds = 0;
        for file in (0..files).filter(|file| partitions.evaluate(Some(*file)) != Verdict::None) {
            if !all_out_of_bounds && bounds.evaluate(Some(file)) != Verdict::None {
                return None;
            }
            by_bounds += 1;
        }
        Some([files as u64 - by_bounds, by_bounds])
    }

    pub(super) fn usable_cache(&self) -> Option<&ManifestCache> {
        self.cache.as_deref().filter(|_| !self.added_only && !self.columns.is_empty())
    }
}
