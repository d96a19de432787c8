//! A row of a CSV or JSON Lines file, with its cells still as text.

use std::ops::Range;

use growler::Error;

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) form: Form,
    pub(super) text: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A key that a JSON object lacks.
    Absent,
    Null,
    /// A CSV field without quotes.
    Bare,
    Quoted,
    /// The contents of a JSON string.
    JsonString,
    /// A JSON number, boolean, array or object, as written.
    Json,
}

impl Cell<'_> {
    pub(super) const ABSENT: Self = Self { form: Form::Absent, text: "" };

    pub(super) fn is_blank(self) -> bool {
        self.text.trim().is_empty()
    }
}

#[derive(Clone, Default)]
pub(super) struct Row {
    /// The line on which the row starts.
    pub(super) line: u64,
    /// Where the row is in its block, without its line break.
    pub(super) source: Range<usize>,
    pub(super) text: String,
    pub(super) spans: Vec<(Form, Range<usize>)>,
}

impl Row {
    pub(super) fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.spans.clear();
    }

    #[inline]
    pub(super) fn cell(&self, index: usize) -> Cell<'_> {
        match self.spans.get(index) {
            None => Cell::ABSENT,
            Some((Form::Null, _)) => Cell { form: Form::Null, text: "" },
            Some((form, span)) => Cell { form: *form, text: &self.text[span.clone()] },
        }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        (0..self.spans.len()).map(|index| self.cell(index))
    }

    /// Drops the spaces around each cell that has no quotes.
    pub(super) fn trim_bare_cells(&mut self) {
        for (form, span) in self.spans.iter_mut().filter(|(form, _)| *form == Form::Bare) {
            let text = self.text[span.clone()].trim_start();
            let start = span.end - text.len();
            *span = start..start + text.trim_end().len();
            *form = if text.is_empty() { Form::Null } else { Form::Bare };
        }
    }

    /// Whether the row has nothing but separators and spaces.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.cells().all(|cell| cell.form != Form::Quoted && cell.is_blank())
    }
}

/// Why a row cannot be read. The errors do not include the row's line number yet.
pub(super) enum Fault {
    /// Something is wrong with this row alone.
    BadRow(Error),
    /// The row shows that the whole file cannot be trusted, or needs an option.
    BadFile(Error),
    /// A value's meaning depends on the rest of the file, so the whole file must be surveyed first.
    NeedsSurvey,
}

impl Fault {
    pub(super) fn map(self, change: impl FnOnce(Error) -> Error) -> Self {
        match self {
            Self::BadRow(error) => Self::BadRow(change(error)),
            Self::BadFile(error) => Self::BadFile(change(error)),
            Self::NeedsSurvey => self,
        }
    }

    pub(super) fn into_error(self) -> Error {
        match self {
            Self::BadRow(error) | Self::BadFile(error) => error,
            Self::NeedsSurvey => Error::invalid("a value is ambiguous"),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::BadRow(error)
    }
}

/// Cuts a long value short for a message.
pub(super) fn shortened(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
