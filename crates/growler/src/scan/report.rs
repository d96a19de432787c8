//! Building the scan report that is sent to a REST catalog's metrics endpoint after planning.

use growler_plan::{Comparison, Predicate, ScanMetrics, Test};
use serde_json::{Value as Json, json};

use super::Scan;

/// Replaces every value in a reported filter, since values can be personal data.
const MASK: &str = "(masked)";
/// The most operands that a report lists for one AND or OR. It also limits the values listed for
/// one IN.
const MAX_PARTS: usize = 64;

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
            "filter": masked(&filter.ok()?),
            "schema-id": schema.id(),
            "projected-field-ids": ids,
            "projected-field-names": names,
            "metrics": counters,
            "metadata": {"engine-name": "growler", "engine-version": env!("CARGO_PKG_VERSION")},
        }))
    }
}

fn masked(predicate: &Predicate) -> Json {
    let condition = match predicate {
        Predicate::And(parts) => return joined("and", &parts[..parts.len().min(MAX_PARTS)]),
        Predicate::Or(parts) if parts.len() <= MAX_PARTS => return joined("or", parts),
        Predicate::Condition(condition) => condition,
        other => return json!(*other != Predicate::False),
    };
    let term = &condition.column.name;
    let unary = |kind| json!({"type": kind, "term": term});
    let binary = |kind| json!({"type": kind, "term": term, "value": MASK});
    let set = |kind, count: usize| {
        let values = vec![MASK; count.min(MAX_PARTS)];
        json!({"type": kind, "term": term, "values": values})
    };
    match &condition.test {
        Test::IsNull => unary("is-null"),
        Test::NotNull => unary("not-null"),
        Test::IsNan => unary("is-nan"),
        Test::NotNan => unary("not-nan"),
        Test::Compare(Comparison::Less, _) => binary("lt"),
        Test::Compare(Comparison::LessOrEqual, _) => binary("lt-eq"),
        Test::Compare(Comparison::Greater, _) => binary("gt"),
        Test::Compare(Comparison::GreaterOrEqual, _) => binary("gt-eq"),
        Test::In(values) if values.len() == 1 => binary("eq"),
        Test::NotIn(values) if values.len() == 1 => binary("not-eq"),
        Test::In(values) => set("in", values.len()),
        Test::NotIn(values) => set("not-in", values.len()),
        Test::Like(pattern) if !pattern.prefix().is_empty() => binary("starts-with"),
        Test::NotLike(pattern) if pattern.is_prefix_only() => binary("not-starts-with"),
        // The REST protocol has no expression for the other tests, so report them as always true.
        _ => json!(true),
    }
}

fn joined(kind: &str, parts: &[Predicate]) -> Json {
    match parts {
        [] => json!(kind == "and"),
        [only] => masked(only),
        _ => {
            let (left, right) = parts.split_at(parts.len() / 2);
            json!({"type": kind, "left": joined(kind, left), "right": joined(kind, right)})
        }
    }
}
