//! Reading the file given to `growler advise --queries`, which has one SQL filter on each line.

use std::path::Path;

use growler::{Error, Result};
use growler_files::{ReadOptions, read_lines};

/// Reads the filters in the file at `path`, and returns each with its line number.
pub(super) fn read_filters(path: &Path, options: &ReadOptions) -> Result<Vec<(u64, String)>> {
    let lines = (1..).zip(read_lines(path, options)?);
    let filters = lines.filter_map(|(number, line)| Some((number, filter_in(&line)?.to_owned())));
    let filters: Vec<_> = filters.collect();
    if filters.is_empty() { Err(Error::invalid("it has no filters")) } else { Ok(filters) }
}

/// Returns the filter on a line, without any leading `WHERE` or final `;`. Returns `None` for a
/// blank line or a comment.
fn filter_in(line: &str) -> Option<&str> {
    let statement = line.rsplit_once("; --").filter(|(_, comment)| !comment.contains('\''));
    let line = statement.map_or(line, |(filter, _)| filter).trim().trim_end_matches(';');
    let has_keyword = line.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("where "));
    let is_filter = !(line.is_empty() || line.starts_with("--") || line.starts_with('#'));
    is_filter.then(|| &line[if has_keyword { 6 } else { 0 }..])
}
