//! Printing a command's output. Results go to stdout, and notes, warnings and errors to stderr.

mod grid;
mod progress;
mod rows;
mod secret;
mod stdout;

use std::borrow::Cow;
use std::io::Write;

use growler::{Error, ErrorKind, Result};
use growler_shell::remedy;
use serde_json::{Value as Json, json};

pub(crate) use grid::{Grid, before_and_after};
pub(crate) use progress::{Progress, read_progress};
pub(crate) use rows::RowSink;
pub(crate) use secret::is_secret;
pub(crate) use stdout::Stdout;

#[derive(Clone, Copy)]
pub(crate) struct Console {
    pub(crate) json: bool,
}

impl Console {
    pub(crate) fn result(self, report: &Json, text: impl FnOnce() -> String) -> Result<()> {
        if self.json { self.print_json(report) } else { self.print(&text()) }
    }

    pub(crate) fn print_json(self, report: &Json) -> Result<()> {
        self.print_json_text(format!("{report:#}"))
    }

    pub(crate) fn print_json_text(self, json: String) -> Result<()> {
        print_result(&escape_controls(json))
    }

    pub(crate) fn print(self, text: &str) -> Result<()> {
        print_result(&printable_lines(text))
    }

    /// Prints extra information about the result to stderr, such as the output of `scan --metrics`.
    pub(crate) fn aside(self, text: &str) {
        let _ = writeln!(std::io::stderr(), "{}", printable_lines(text));
    }

    pub(crate) fn note(self, text: &str) {
        let _ = writeln!(std::io::stderr(), "note: {}", printable_lines(text));
    }

    pub(crate) fn warn(self, line: &str) {
        let _ = writeln!(std::io::stderr(), "warning: {}", printable(line));
    }

    pub(crate) fn error(self, error: &Error) {
        let message = remedy::describe(error);
        let report = json!({"error": {
            "kind": format!("{:?}", error.kind()),
            "message": message,
            "file": error.file(),
            "row": error.row(),
            "column": error.column(),
            "value": error.value(),
        }});
        let text = match self.json {
            true => escape_controls(report.to_string()),
            false => format!("error: {}", printable_lines(&message)),
        };
        let _ = writeln!(std::io::stderr(), "{text}");
    }
}

fn print_result(text: &str) -> Result<()> {
    writeln!(Stdout, "{text}").map_err(|error| {
        Error::new(ErrorKind::Io, format!("the result could not be printed: {error}"))
    })
}

/// Escapes the control characters in `text`, which a terminal would otherwise interpret.
fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}

fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Escapes DEL and the C1 control characters. JSON allows them unescaped, but a terminal would
/// interpret them.
fn escape_controls(json: String) -> String {
    let is_bare = |c: char| c.is_control() && c != '\n';
    if !json.contains(is_bare) {
        return json;
    }
    let shown = |c| if is_bare(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(shown).collect()
}
