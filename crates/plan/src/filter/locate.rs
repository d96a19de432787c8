//! Showing where in a filter's text a mistake is.

use std::error::Error as _;
use std::fmt;

use growler_format::{Error, ErrorKind};
use sqlparser::ast::{Expr, Spanned};
use sqlparser::tokenizer::Location;

/// The line and column of a mistake, carried as an error's source until the text is at hand.
#[derive(Clone, Copy, Debug)]
pub(super) struct At(u64, u64);

impl At {
    pub(super) fn error(self, message: impl fmt::Display) -> Error {
        Error::invalid(message).with_source(self)
    }

    /// Places `error` here, unless it has a place already.
    pub(super) fn blame(self, error: Error) -> Error {
        if error.source().is_some() { error } else { error.with_source(self) }
    }
}

impl From<Location> for At {
    fn from(place: Location) -> Self {
        Self(place.line, place.column)
    }
}

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.0, self.1)
    }
}

impl std::error::Error for At {}

/// Where `expr` starts. Unlike its span, this takes no stack for a long chain of operators.
pub(super) fn start(mut expr: &Expr) -> At {
    loop {
        expr = match expr {
            Expr::BinaryOp { left: inner, .. }
            | Expr::Nested(inner)
            | Expr::UnaryOp { expr: inner, .. }
            | Expr::Cast { expr: inner, .. }
            | Expr::Extract { expr: inner, .. }
            | Expr::Substring { expr: inner, .. }
            | Expr::Trim { expr: inner, .. }
            | Expr::AtTimeZone { timestamp: inner, .. }
            | Expr::ILike { expr: inner, .. }
            | Expr::In { expr: inner, .. } => inner,
            Expr::Interval(interval) => &interval.value,
            Expr::Function(function) => return function.name.span().start.into(),
            Expr::Identifier(_)
            | Expr::CompoundIdentifier(_)
            | Expr::Value(_)
            | Expr::TypedString(_) => return expr.span().start.into(),
            _ => return At(1, 1),
        }
    }
}

/// The parser gives the place only in its message, and leaves it out at the end of the text.
pub(super) fn syntax_error(message: &str) -> Error {
    let located = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, At(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, place) = located.unwrap_or((message, At(u64::MAX, u64::MAX)));
    place.error(
        message
            .replace("Expected: ", "expected ")
            .replace("found: EOF", "found the end")
            .replace("found: ", "found "),
    )
}

/// Adds to an error the line of `text` that it is about, with a mark under the place.
pub(super) fn point_at(error: Error, text: &str) -> Error {
    const CONTEXT: usize = 40;
    let Some(At(line, column)) = error.source().and_then(|source| source.downcast_ref()) else {
        return error;
    };
    let line: Vec<char> = text.lines().take(*line as usize).last().unwrap_or("").chars().collect();
    let index = (column.saturating_sub(1) as usize).min(line.len());
    let from = index.saturating_sub(CONTEXT);
    let shown = line[from..line.len().min(index + CONTEXT)]
        .iter()
        .map(|c| if c.is_control() { ' ' } else { *c });
    let (shown, indent): (String, _) = (shown.collect(), " ".repeat(index - from));
    let what = if error.kind() == ErrorKind::InvalidInput && error.column().is_none() {
        "in the filter: "
    } else {
        ""
    };
    let mut located =
        Error::new(error.kind(), format!("{what}{}\n  {shown}\n  {indent}^", error.message()));
    if let Some(column) = error.column() {
        located = located.in_column(column);
    }
    match error.value() {
        Some(value) => located.with_value(value),
        None => located,
    }
}
