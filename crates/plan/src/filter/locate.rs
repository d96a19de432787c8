//! Showing where in a filter's text a mistake is.

use std::error::Error as _;
use std::fmt;

use growler_format::{Error, ErrorKind};
use sqlparser::ast::{Expr, Spanned};
use sqlparser::tokenizer::Location;

/// The line and column of a mistake in a filter's text. It is attached to an error as the error's
/// `source`, where [`point_at`] finds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Position {
    line: u64,
    column: u64,
}

impl Position {
    const END: Self = Self { line: u64::MAX, column: u64::MAX };

    pub(super) fn error(self, message: impl fmt::Display) -> Error {
        Error::invalid(message).with_source(self)
    }

    /// Attaches this position to `error` as its source, unless the error already has a source.
    pub(super) fn blame(self, error: Error) -> Error {
        if error.source().is_some() { error } else { error.with_source(self) }
    }
}

impl From<Location> for Position {
    fn from(Location { line, column }: Location) -> Self {
        Self { line, column }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::END => f.write_str("at the end of the filter"),
            Self { line, column } => write!(f, "at line {line}, column {column} of the filter"),
        }
    }
}

impl std::error::Error for Position {}

/// Finds where `expr` starts. Unlike `Expr::span`, it does not recurse along a chain of operators.
pub(super) fn start(mut expr: &Expr) -> Position {
    loop {
        expr = match expr {
            Expr::BinaryOp { left: inner, .. }
            | Expr::Nested(inner)
            | Expr::CompoundFieldAccess { root: inner, .. }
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
            _ => return Position { line: 1, column: 1 },
        }
    }
}

/// Converts a message from the SQL parser to an error with a position. The parser ends its message
/// with the line and column, except when the mistake is at the end of the filter.
pub(super) fn syntax_error(message: &str) -> Error {
    let located = message.rsplit_once(" at Line: ").and_then(|(message, position)| {
        let (line, column) = position.split_once(", Column: ")?;
        Some((message, Position { line: line.parse().ok()?, column: column.parse().ok()? }))
    });
    let (message, position) = located.unwrap_or((message, Position::END));
    let message = message.replace("Expected: ", "expected ").replace("found: EOF", "found the end");
    position.error(message.replace("found: ", "found "))
}

/// If `error` has a position, appends that line of the filter `text` to its message, with a `^`
/// under the mistake.
pub(super) fn point_at(error: Error, text: &str) -> Error {
    const CONTEXT: usize = 40;
    let position = error.source().and_then(|source| source.downcast_ref());
    let Some(Position { line, column }) = position else { return error };
    let line: Vec<char> = text.lines().take(*line as usize).last().unwrap_or("").chars().collect();
    let index = (column.saturating_sub(1) as usize).min(line.len());
    let from = index.saturating_sub(CONTEXT);
    let shown = &line[from..line.len().min(index + CONTEXT)];
    let shown: String = shown.iter().map(|c| if c.is_control() { ' ' } else { *c }).collect();
    let indent = " ".repeat(index - from);
    let names_no_column = error.kind() == ErrorKind::InvalidInput && error.column().is_none();
    let context = if names_no_column { "in the filter: " } else { "" };
    error.map_message(|cause| format!("{context}{cause}\n  {shown}\n  {indent}^"))
}
