//! Recording a commit's conflict rules in its snapshot, so that they can be checked when its branch
//! is published.

use growler_format::Snapshot;
use serde::{Deserialize, Serialize};

use super::ConflictRules;

pub(crate) const RULES_KEY: &str = "growler.conflict-rules";
/// The longest filter to record. A longer one is replaced by a coarser one, because every metadata
/// file repeats each snapshot's summary.
const MOST_FILTER_BYTES: usize = 4096;

/// Which rows a commit read, and which concurrent changes to those rows conflict with it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct RecordedRules {
    pub(crate) forbids_added_rows: bool,
    pub(crate) forbids_added_deletes: bool,
    pub(crate) forbids_removed_files: bool,
    /// A filter on the snapshot's schema, which matches every row that the commit read.
    pub(crate) filter: String,
}

impl RecordedRules {
    /// Reads the rules from a snapshot's summary. There are none if the commit read no rows, was a
    /// compaction, was made on main, or came from another engine.
    pub(crate) fn of(snapshot: &Snapshot) -> Option<Self> {
        serde_json::from_str(snapshot.summary.get(RULES_KEY)?).ok()
    }
}

impl ConflictRules {
    pub(super) fn summary_entry(&self) -> (String, String) {
        let predicate = self.scope.planner.filter();
        let mut texts = [usize::MAX, 1]
            .into_iter()
            .map(|most| predicate.with_ranges_for_lists(most).to_string());
        let recorded = RecordedRules {
            forbids_added_rows: self.forbids_added_rows,
            forbids_added_deletes: self.forbids_added_deletes,
            forbids_removed_files: self.forbids_removed_files,
            filter: texts.find(|text| text.len() <= MOST_FILTER_BYTES).unwrap_or("true".to_owned()),
        };
        (RULES_KEY.to_owned(), serde_json::json!(recorded).to_string())
    }
}
