//! An explanation, as values and as text.

use std::fmt::{self, Write};

use growler_format::words::{count, grouped};
use serde::Serialize;

use crate::Finding;

/// A long list of values is cut short in the text.
const MOST_CHARACTERS: usize = 400;

/// What each condition of a filter rules out when it is judged alone, on the whole table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Explanation {
    /// The filter, with its names and values resolved.
    pub filter: String,
    /// The data manifests that hold a file.
    pub data_manifests: u64,
    /// The data files in them.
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
    /// Whether it rules files out only because Growler sees through its functions.
    pub rewritten: bool,
    /// The same condition without functions, for other engines, if there is one.
    pub plain: Option<String>,
    /// What it became under each partition field on its columns.
    pub partition_fields: Vec<PartitionCondition>,
    /// Manifests ruled out by their partition ranges.
    pub skipped_manifests: u64,
    /// The files in those.
    pub skipped_files_in_manifests: u64,
    /// Other files, ruled out by their partition value.
    pub skipped_files_by_partition: u64,
    /// Other files, ruled out by their columns' bounds and counts.
    pub skipped_files_by_bounds: u64,
    /// Why it rules out no files, or fewer than it could.
    pub findings: Vec<Finding>,
    /// The sides of an OR, or the conditions of an AND within one.
    pub parts: Vec<ExplainedCondition>,
}

/// A condition as one partition field sees it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PartitionCondition {
    /// The field, such as `month(order_ts)`.
    pub field: String,
    /// Whether new files are partitioned by it.
    pub is_current: bool,
    /// The test of its value; none if every value may hold a match.
    pub becomes: Option<String>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.conditions.is_empty() {
            return f.write_str(match self.filter.as_str() {
                "false" => "No row can match the filter, whatever the table holds.",
                _ => "Every row matches, so there is no condition to explain.",
            });
        }
        let each = self.conditions.iter().map(|condition| self.text(condition));
        f.write_str(&each.collect::<Result<Vec<_>, _>>()?.join("\n\n"))
    }
}

impl Explanation {
    fn text(&self, it: &ExplainedCondition) -> Result<String, fmt::Error> {
        let mut text = shortened(&it.condition);
        let mut line = |label: &str, content: &str| {
            write!(text, "\n  {label:<11}{}", content.replace('\n', &format!("\n  {:11}", "")))
        };
        match (&it.plain, it.rewritten) {
            (Some(plain), true) => line(
                "rewritten",
                &format!("It prunes because Growler rewrote it. For other engines, write\n{plain}"),
            )?,
            (Some(plain), false) => line("same as", &shortened(plain))?,
            (None, true) => line(
                "rewritten",
                "It prunes because Growler works its functions out on partitions and bounds.\n\
                    No plain range says the same, so other engines may read every file.",
            )?,
            (None, false) => {}
        }
        for PartitionCondition { field, is_current, becomes } in &it.partition_fields {
            let age = if *is_current { "" } else { ", of an older spec" };
            let becomes = becomes.as_deref().map_or("any partition may match".into(), shortened);
            line("partition", &format!("under {field}{age}: {becomes}"))?;
        }
        let levels = [
            it.skipped_files_in_manifests,
            it.skipped_files_by_partition,
            it.skipped_files_by_bounds,
        ];
        let [in_manifests, by_partition, by_bounds] = levels.map(grouped);
        let (files, manifests) =
            (count(self.data_files, "file"), count(self.data_manifests, "manifest"));
        line(
            "rules out",
            &match levels.iter().sum() {
                0 => format!("none of {files}"),
                skipped => format!(
                    "{} of {files}: {in_manifests} with {} of {manifests}, \
                        {by_partition} by partition value, {by_bounds} by column bounds",
                    grouped(skipped),
                    grouped(it.skipped_manifests)
                ),
            },
        )?;
        for finding in &it.findings {
            line("why", &finding.to_string())?;
        }
        for part in &it.parts {
            write!(text, "\n  - {}", self.text(part)?.replace('\n', "\n    "))?;
        }
        Ok(text)
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
