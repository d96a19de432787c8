//! The doctor's report as one web page.

use std::fmt::{self, Write};

use super::{Checkup, charts};

/// The page may load nothing and run nothing, whatever slips into it.
const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

/// Text from a table, which prints as HTML that shows just that text.
pub(super) struct Text<'a>(pub(super) &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}

pub(super) fn page(checkup: &Checkup) -> String {
    fmt::from_fn(|f| write_page(f, checkup)).to_string()
}

fn write_page(f: &mut fmt::Formatter<'_>, checkup: &Checkup) -> fmt::Result {
    let (survey, metadata) = (&checkup.survey, &checkup.survey.metadata);
    let name = Text(metadata.location().trim_end_matches('/').rsplit('/').next().unwrap_or(""));
    let spec = match survey.spec().is_unpartitioned() {
        true => "Not partitioned".to_owned(),
        false => format!("Partitioned by {}", survey.spec().describe(metadata.schema())),
    };
    writeln!(f, "{HEAD}\n<title>{name}</title>\n<style>\n{}</style>", include_str!("page.css"))?;
    writeln!(f, "<h1>{name}</h1>\n<p>{}: {}.</p>", Text(&spec), checkup.summary())?;

    writeln!(f, "<h2>Findings</h2>")?;
    if checkup.findings.is_empty() {
        writeln!(f, "<p>None.</p>")?;
    }
    for finding in &checkup.findings {
        writeln!(f, "<section><h3>{}</h3><p>{}.</p>", finding.kind, Text(&finding.evidence))?;
        finding.remedy.iter().try_for_each(|remedy| writeln!(f, "<p>{}.</p>", Text(remedy)))?;
        finding.commands.iter().try_for_each(|it| writeln!(f, "<pre>{}</pre>", Text(it)))?;
        writeln!(f, "</section>")?;
    }

    if !survey.files.is_empty() {
        writeln!(f, "<div class=pair><div>")?;
        charts::partition_sizes(f, survey)?;
        writeln!(f, "</div><div>")?;
        charts::file_sizes(f, survey)?;
        writeln!(f, "</div></div>")?;
        charts::bounds(f, survey)?;
    }

    writeln!(f, "<h2>Thresholds</h2>\n<table>")?;
    for (kind, rule) in &checkup.thresholds {
        writeln!(f, "<tr><th>{kind}</th><td>{}</td></tr>", Text(rule))?;
    }
    writeln!(f, "</table>\n</html>")
}
