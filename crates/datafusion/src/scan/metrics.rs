//! Recording an Iceberg scan's metrics in DataFusion, so that `EXPLAIN ANALYZE` shows them.

use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, Gauge, MetricBuilder};
use growler::{ReadMetrics, ScanMetrics};

pub(super) fn record_planning(into: &ExecutionPlanMetricsSet, planning: &ScanMetrics) {
    let counters = [
        ("scanned_data_manifests", planning.scanned_data_manifests),
        ("skipped_data_manifests", planning.skipped_data_manifests),
        ("indexed_manifests", planning.indexed_manifests),
        ("result_data_files", planning.result_data_files),
        ("skipped_data_files_by_partition", planning.skipped_data_files_by_partition),
        ("skipped_data_files_by_bounds", planning.skipped_data_files_by_bounds),
        ("result_delete_files", planning.result_delete_files),
        ("total_file_size_in_bytes", planning.total_file_size_in_bytes),
    ];
    for (name, count) in counters {
        MetricBuilder::new(into).global_counter(name).add(count as usize);
    }
    let time = MetricBuilder::new(into).subset_time("total_planning_duration", 0);
    time.add_duration(planning.total_planning_duration);
}

type Counter = fn(&ReadMetrics) -> u64;

const READ_COUNTERS: [(&str, Counter); 6] = [
    ("row_groups_read", |it| it.row_groups_read),
    ("row_groups_skipped", |it| it.row_groups_skipped),
    ("bytes_read", |it| it.bytes_read),
    ("bytes_skipped", |it| it.bytes_skipped),
    ("rows_read", |it| it.rows_read),
    ("rows_skipped", |it| it.rows_skipped),
];

pub(super) struct ReadGauges {
    gauges: [(Gauge, Counter); READ_COUNTERS.len()],
}

impl ReadGauges {
    pub(super) fn new(within: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let gauge = |(name, counter)| (MetricBuilder::new(within).gauge(name, partition), counter);
        Self { gauges: READ_COUNTERS.map(gauge) }
    }

    pub(super) fn show(&self, metrics: &ReadMetrics) {
        for (gauge, counter) in &self.gauges {
            gauge.set(counter(metrics) as usize);
        }
    }
}
