//! Growler's SQL session settings, which users change with `SET growler.NAME = VALUE`.

use datafusion::catalog::Session;
use datafusion::common::extensions_options;
use datafusion::config::ConfigExtension;
use datafusion::prelude::SessionConfig;

extensions_options! {
    /// Growler's part of a session's settings.
    pub(crate) struct Settings {
        /// INSERT OVERWRITE replaces only the partitions that it writes, not the whole table.
        pub overwrite_partitions: bool, default = false
        /// Like `overwrite_partitions`, but as if the table were partitioned by these terms, such
        /// as `day(ts)`.
        pub overwrite_by: Option<String>, default = None
        /// The bytes of memory that each writer may use, past which rows wait on disk.
        pub write_memory: Option<usize>, default = None
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = "growler";
}

impl Settings {
    pub(crate) fn of(state: &dyn Session) -> Self {
        state.config_options().extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

/// Returns DataFusion's settings for a session that runs on one machine, with no memory limit.
pub(crate) fn for_one_machine() -> SessionConfig {
    let mut config = SessionConfig::new();
    let options = config.options_mut();
    // Let joins with larger build sides use one hash table that all cores share. The join's large
    // side then needs no shuffle, and its scan can look keys up in that table. A single core builds
    // the table while the others wait, so the size limit falls as the number of cores grows.
    let rows = ((8 << 20) / options.execution.target_partitions).max(128 << 10);
    options.optimizer.hash_join_single_partition_threshold_rows = rows;
    options.optimizer.hash_join_single_partition_threshold = 32 * rows;
    // A join's integer keys go in an array if they span up to this many values. That takes at most
    // 32 MiB, and is several times faster to search than a hash table, however few keys there are.
    options.execution.perfect_hash_join_small_build_threshold = 8 << 20;
    // Shuffling rows costs little within one process. So a first round of grouping on each core is
    // worthwhile only if it leaves well under half of the rows.
    options.execution.skip_partial_aggregation_probe_ratio_threshold = 0.4;
    // Where a sort is skipped, DataFusion buffers each partition's rows for the merge, by default
    // up to 1 GiB. A scan reads ahead by itself.
    options.execution.sort_pushdown_buffer_capacity = 16 << 20;
    config
}

/// A marker in the config of a session whose plans run on a Ballista cluster.
#[derive(Debug)]
pub(crate) struct Distributed;
