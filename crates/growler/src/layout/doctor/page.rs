//! Writing the report of `Table::doctor`, which finds layout problems, as one HTML page.

use std::fmt::{self, Write};

use growler_plan::Action;

use super::{Checkup, charts};

/// The start of the page. Its security policy forbids scripts and network requests, as a second
/// defence in case text from a table reaches the page unescaped.
const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

/// Wraps text so that it prints with HTML's special characters escaped.
pub(super) struct Escaped<'a>(pub(super) &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}

pub(super) fn write_page(
    f: &mut fmt::Formatter<'_>,
    checkup: &Checkup,
    word_action: &dyn Fn(&Action) -> String,
) -> fmt::Result {
    let inventory = &checkup.inventory;
    let metadata = &inventory.metadata;
    let name = Escaped(metadata.location().rsplit('/').next().unwrap_or(""));
    let spec = match inventory.spec().is_unpartitioned() {
        true => "Not partitioned".to_owned(),
        false => format!("Partitioned by {}", inventory.spec().describe(metadata.schema())),
    };
    writeln!(f, "{HEAD}\n<title>{name}</title>\n<style>\n{}</style>", include_str!("page.css"))?;
    writeln!(f, "<h1>{name}</h1>\n<p>{}: {}.</p>", Escaped(&spec), checkup.summary())?;

    writeln!(f, "<h2>Findings</h2>")?;
    if checkup.findings.is_empty() {
        writeln!(f, "<p>None.</p>")?;
    }
    for finding in &checkup.findings {
        writeln!(f, "<section><h3>{}</h3><p>{}.</p>", finding.kind, Escaped(&finding.evidence))?;
        finding.remedy.iter().try_for_each(|remedy| writeln!(f, "<p>{}.</p>", Escaped(remedy)))?;
        for action in &finding.actions {
            writeln!(f, "<pre>{}</pre>", Escaped(&word_action(action)))?;
        }
        writeln!(f, "</section>")?;
    }

    if !inventory.files.is_empty() {
        writeln!(f, "<div class=pair><div>")?;
        charts::partition_sizes(f, inventory)?;
        writeln!(f, "</div><div>")?;
        charts::file_sizes(f, inventory)?;
        writeln!(f, "</div></div>")?;
        charts::bounds(f, inventory)?;
    }

    writeln!(f, "<h2>Thresholds</h2>\n<table>")?;
    for (kind, rule) in &checkup.thresholds {
        writeln!(f, "<tr><th>{kind}</th><td>{}</td></tr>", Escaped(rule))?;
    }
    writeln!(f, "</table>\n</html>")
}
