//! Counts, sizes, times and lists as people type and read them.

use growler::{PrimitiveType, Value};
pub(crate) use growler_format::words::{count, size};

pub(crate) fn time(timestamp_ms: i64) -> String {
    Value::Integer(timestamp_ms.saturating_mul(1000)).as_ref().to_text(&PrimitiveType::Timestamptz)
}

/// Splits a list of column names at the commas that are not in quotes.
pub(crate) fn column_list(text: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let names = text.split(move |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    names.map(str::trim).filter(|name| !name.is_empty()).collect()
}

/// Returns the column names from every use of a repeatable option, as in `--on a,b --on c`.
pub(crate) fn column_lists(texts: &[String]) -> Vec<&str> {
    texts.iter().flat_map(|text| column_list(text)).collect()
}
