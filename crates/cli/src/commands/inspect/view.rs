//! `growler inspect` for a view.

use growler::{Error, Result, View};
use serde_json::json;

use crate::output::{Console, is_secret};

pub(super) fn show(view: &View, part: Option<&str>, console: Console) -> Result<()> {
    if let Some(part) = part.filter(|part| *part != "schema") {
        return Err(Error::invalid(format!("it is a view, which has no {part}")));
    }
    let mut view = view.clone();
    view.properties
        .iter_mut()
        .filter(|(key, value)| is_secret(key, value))
        .for_each(|(_, value)| *value = "***".into());
    console.result(&json!(view), || {
        let names = view.default_catalog.iter().chain(&view.default_namespace).map(String::as_str);
        let mut lines = vec![
            ("view".to_owned(), format!("version {}", view.version_id)),
            ("columns".to_owned(), view.schema.to_string()),
            ("tables in".to_owned(), Vec::from_iter(names).join(".")),
        ];
        lines.extend(
            view.properties
                .iter()
                .map(|(key, value)| ("property".to_owned(), format!("{key}={value}"))),
        );
        lines.extend(
            view.queries.iter().map(|query| (format!("{} SQL", query.dialect), query.sql.clone())),
        );
        lines.retain(|(_, value)| !value.is_empty());
        Vec::from_iter(lines.iter().map(|(label, value)| format!("{label:<15} {value}"))).join("\n")
    })
}
