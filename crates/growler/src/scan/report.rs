//! Building the scan report that is sent to a REST catalog's metrics endpoint after planning.

use growler_plan::ScanMetrics;
use serde_json::{Value as Json, json};

use super::Scan;
use super::expression::{Purpose, to_json};

impl Scan {
    pub(super) fn report(&self, metrics: &ScanMetrics) {
        tracing::info!(
            table = self.metadata.location(),
            manifests = metrics.scanned_data_manifests,
            files = metrics.result_data_files,
            took = ?metrics.total_planning_duration,
            "planned a scan"
        );
        self.table.report_scan(&|| self.describe(metrics));
    }

    fn describe(&self, metrics: &ScanMetrics) -> Option<Json> {
        let snapshot = self.scanned_snapshot().ok()??;
        let schema = self.table_schema().ok()?;
        let filter = self.filter_at_start().bind(schema, &self.table.limits());
        let (ids, names): (Vec<i32>, Vec<String>) = match &self.columns {
            Some(names) => (names.iter().filter_map(|name| schema.column(name).ok()))
                .map(|column| (column.field.id, column.name()))
                .unzip(),
            None => schema.fields().iter().map(|field| (field.id, field.name.clone())).unzip(),
        };
        let Json::Object(mut counters) = json!(metrics) else { return None };
        for (name, value) in &mut counters {
            *value = match name.as_str() {
                "total-planning-duration" => {
                    json!({"count": 1, "time-unit": "nanoseconds", "total-duration": value})
                }
                _ if name.contains("bytes") => json!({"unit": "bytes", "value": value}),
                _ => json!({"unit": "count", "value": value}),
            };
        }
        Some(json!({
            "report-type": "scan-report",
            "snapshot-id": snapshot.snapshot_id,
            "filter": to_json(&filter.ok()?, Purpose::Report),
            "schema-id": schema.id(),
            "projected-field-ids": ids,
            "projected-field-names": names,
            "metrics": counters,
            "metadata": {"engine-name": "growler", "engine-version": env!("CARGO_PKG_VERSION")},
        }))
    }
}
