//! The report that explains a filter: how many files each condition prunes, and why not more.

use std::fmt;

use growler_format::words::{count, grouped};
use serde::Serialize;

use crate::finding::{Action, Finding};

/// The report truncates a condition to this length, since an IN list can be very long.
const MAX_CHARACTERS: usize = 400;

/// What each condition of a filter rules out when it is evaluated alone, on the whole table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Explanation {
    /// The filter, with its names and values resolved.
    pub filter: String,
    /// The number of data manifests that have a live file.
    pub data_manifests: u64,
    /// The number of live data files.
    pub data_files: u64,
    /// The conditions that the filter joins by AND.
    pub conditions: Vec<ExplainedCondition>,
}

/// One condition of an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ExplainedCondition {
    /// The condition, as SQL.
    pub condition: String,
    /// Whether the condition has functions and still rules files out. Growler does that by
    /// rewriting a function as a range of its column, or by evaluating it on partition values and
    /// bounds. Other engines may not.
    pub rewritten: bool,
    /// An equivalent condition without functions, which other engines can prune with. `None` if the
    /// condition has no functions, or if they cannot all be removed.
    pub plain: Option<String>,
    /// The condition's projection onto each partition field of its columns.
    pub partition_fields: Vec<PartitionCondition>,
    /// Manifests ruled out by their partition ranges.
    pub skipped_manifests: u64,
    /// The files in the manifests that were ruled out.
    pub skipped_files_in_manifests: u64,
    /// Files in the remaining manifests that were ruled out by their partition value.
    pub skipped_files_by_partition: u64,
    /// Files that passed the partition checks, but were ruled out by their columns' bounds and
    /// counts.
    pub skipped_files_by_bounds: u64,
    /// Why the condition rules out no files, or fewer than it could.
    pub findings: Vec<Finding>,
    /// The operands of this condition, each explained on its own, if it is an OR or an AND. Empty
    /// if the condition is explained only as a whole.
    pub parts: Vec<ExplainedCondition>,
}

/// A condition, projected onto one partition field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PartitionCondition {
    /// The field, such as `month(order_ts)`.
    pub field: String,
    /// Whether the field is in the current spec.
    pub is_current: bool,
    /// The test of the field's value, or `None` if every partition may hold a match.
    pub becomes: Option<String>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_string_with(Action::to_string))
    }
}

impl Explanation {
    /// Formats the explanation as `Display` does, but calls `word_action` for the text of each
    /// suggested action. A command-line tool can use this to show its own commands.
    pub fn to_string_with(&self, word_action: impl Fn(&Action) -> String) -> String {
        match (self.conditions.as_slice(), self.filter.as_str()) {
            ([], "false") => "No row can match the filter, whatever the table holds.".to_owned(),
            ([], _) => "Every row matches, so there is no condition to explain.".to_owned(),
            (conditions, _) => {
                let each = conditions.iter().map(|condition| self.text(condition, &word_action));
                each.collect::<Vec<_>>().join("\n\n")
            }
        }
    }

    fn text(
        &self,
        explained: &ExplainedCondition,
        word_action: &dyn Fn(&Action) -> String,
    ) -> String {
        let mut text = shortened(&explained.condition);
        let mut line = |label: &str, content: &str| {
            text += &format!("\n  {label:<11}{}", content.replace('\n', &format!("\n  {:11}", "")));
        };
        match (&explained.plain, explained.rewritten) {
            (Some(plain), true) => line(
                "rewritten",
                &format!("It prunes because Growler rewrote it. For other engines, write\n{plain}"),
            ),
            (Some(plain), false) => line("same as", &shortened(plain)),
            (None, true) => line(
                "rewritten",
                "It prunes because Growler works its functions out on partitions and bounds.\n\
                    No plain range says the same, so other engines may read every file.",
            ),
            (None, false) => {}
        }
        for PartitionCondition { field, is_current, becomes } in &explained.partition_fields {
            let age = if *is_current { "" } else { ", of an older spec" };
            let becomes = becomes.as_deref().map_or("any partition may match".into(), shortened);
            line("partition", &format!("under {field}{age}: {becomes}"));
        }
        let levels = [
            explained.skipped_files_in_manifests,
            explained.skipped_files_by_partition,
            explained.skipped_files_by_bounds,
        ];
        let [in_manifests, by_partition, by_bounds] = levels.map(grouped);
        let files = count(self.data_files, "file");
        let manifests = count(self.data_manifests, "manifest");
        let ruled_out = match levels.iter().sum() {
            0 => format!("none of {files}"),
            skipped => format!(
                "{} of {files}: {in_manifests} with {} of {manifests}, \
                    {by_partition} by partition value, {by_bounds} by column bounds",
                grouped(skipped),
                grouped(explained.skipped_manifests)
            ),
        };
        line("rules out", &ruled_out);
        for finding in &explained.findings {
            line("why", &finding.to_string_with(word_action));
        }
        for part in &explained.parts {
            text += &format!("\n  - {}", self.text(part, word_action).replace('\n', "\n    "));
        }
        text
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
