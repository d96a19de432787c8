//! The report of a run of unattended maintenance, and its conversion to Prometheus metrics.

use std::fmt::Write;

use growler_format::{Error, TableMetadata};
use serde::{Serialize, Serializer};

use crate::index::Indexed;
use crate::maintain::{Cleaned, Compacted, Expired};

/// What a run of [`Maintain`](crate::Maintain) did, or, after a dry run, would do.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Maintained {
    /// Every table that was found, in the order of their names.
    pub tables: Vec<MaintainedTable>,
    /// When the run ended, in milliseconds since 1970.
    pub finished_ms: i64,
    /// How long the run took.
    pub duration_ms: u64,
}

/// What maintenance did to one table. A step that had nothing to do is `None`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct MaintainedTable {
    /// The table's name or location.
    pub table: String,
    /// Why the table was left alone: it has opted out, or its catalog maintains it.
    pub skipped: Option<String>,
    /// The compaction of files and manifests.
    pub compacted: Option<Compacted>,
    /// The expiry of snapshots.
    pub expired: Option<Expired>,
    /// The update of the plan index. `None` if another step has already updated the index.
    pub indexed: Option<Indexed>,
    /// The removal of orphan files.
    pub cleaned: Option<Cleaned>,
    /// Whether the limit on time or bytes left work for a later run.
    pub is_unfinished: bool,
    /// The first failure.
    #[serde(serialize_with = "error_as_json")]
    pub error: Option<Error>,
    /// Notes that explain why some files were not deleted.
    pub notes: Vec<String>,
    /// The number of snapshots afterwards.
    pub snapshots: Option<u64>,
    /// The number of data files in the main branch afterwards.
    pub data_files: Option<u64>,
    /// The number of delete files in the main branch afterwards.
    pub delete_files: Option<u64>,
    /// The total size of the main branch's files afterwards.
    pub bytes: Option<u64>,
}

fn error_as_json<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    let json = |it: &Error| serde_json::json!({"kind": format!("{:?}", it.kind()), "message": it.to_string()});
    error.as_ref().map(json).serialize(serializer)
}

impl MaintainedTable {
    pub(super) fn describe(&mut self, metadata: &TableMetadata) {
        let total = |key| metadata.current_snapshot().map_or(Some(0), |it| it.count(key));
        self.snapshots = Some(metadata.snapshots().len() as u64);
        self.data_files = total("total-data-files");
        self.delete_files = total("total-delete-files");
        self.bytes = total("total-files-size");
    }

    fn deleted_files(&self) -> u64 {
        let deletions = self
            .expired
            .iter()
            .map(|it| &it.deleted)
            .chain(self.cleaned.iter().map(|it| &it.deleted));
        deletions.map(|it| it.files()).sum()
    }
}

/// A gauge's name, its description, and its value for one table.
type Gauge = (&'static str, &'static str, fn(&MaintainedTable) -> Option<u64>);

const GAUGES: [Gauge; 10] = [
    ("maintain_failed", "Whether the last run failed on the table", |it| {
        Some(it.error.is_some().into())
    }),
    ("maintain_unfinished", "Whether a limit left work for a later run", |it| {
        Some(it.is_unfinished.into())
    }),
    ("maintain_rewritten_files", "Data files that the last run rewrote", |it| {
        Some(it.compacted.as_ref().map_or(0, |it| it.rewritten_files))
    }),
    ("maintain_rewritten_bytes", "Bytes that the last run rewrote", |it| {
        Some(it.compacted.as_ref().map_or(0, |it| it.rewritten_bytes))
    }),
    ("maintain_expired_snapshots", "Snapshots that the last run expired", |it| {
        Some(it.expired.as_ref().map_or(0, |it| it.snapshot_ids.len() as u64))
    }),
    ("maintain_deleted_files", "Files that the last run deleted", |it| Some(it.deleted_files())),
    ("table_snapshots", "Snapshots of the table", |it| it.snapshots),
    ("table_data_files", "Data files of main", |it| it.data_files),
    ("table_delete_files", "Delete files of main", |it| it.delete_files),
    ("table_size_bytes", "Size of the files of main", |it| it.bytes),
];

impl Maintained {
    /// The tables on which something failed, each with its error.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.tables.iter().filter_map(|it| Some((it.table.as_str(), it.error.as_ref()?)))
    }

    /// The report as gauges in Prometheus's text format. Their names start with `growler_`.
    pub fn to_prometheus(&self) -> String {
        let mut text = String::new();
        let mut gauge = |name: &str, help: &str, samples: Vec<(String, f64)>| {
            let _ = writeln!(text, "# HELP growler_{name} {help}.\n# TYPE growler_{name} gauge");
            for (labels, value) in samples {
                let _ = writeln!(text, "growler_{name}{labels} {value}");
            }
        };
        let seconds = |ms: f64| vec![(String::new(), ms / 1000.0)];
        gauge(
            "maintain_finished_timestamp_seconds",
            "When the last run ended",
            seconds(self.finished_ms as f64),
        );
        gauge(
            "maintain_duration_seconds",
            "How long the last run took",
            seconds(self.duration_ms as f64),
        );
        for (name, help, value) in GAUGES {
            let sample = |table: &MaintainedTable| {
                let label =
                    table.table.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                Some((format!("{{table=\"{label}\"}}"), value(table)? as f64))
            };
            gauge(name, help, self.tables.iter().filter_map(sample).collect());
        }
        text
    }
}
