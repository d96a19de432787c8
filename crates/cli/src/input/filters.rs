//! A file of filters, one on each line.

use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};
use growler::{Error, Result};

/// Each filter, with the number of its line.
pub(crate) fn read_filters(path: &Path) -> Result<Vec<(usize, String)>> {
    let bytes = std::fs::read(path)?;
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    let text = if is_malformed { WINDOWS_1252.decode(&bytes).0 } else { text };
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r'])).filter_map(|(number, line)| {
        let statement = line.rsplit_once("; --").filter(|(_, comment)| !comment.contains('\''));
        let line = statement.map_or(line, |(filter, _)| filter).trim().trim_end_matches(';');
        let has_keyword = line.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("where "));
        let is_filter = !(line.is_empty() || line.starts_with("--") || line.starts_with('#'));
        is_filter.then(|| (number, line[if has_keyword { 6 } else { 0 }..].to_owned()))
    });
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() { Err(Error::invalid("it has no filters")) } else { Ok(lines) }
}
