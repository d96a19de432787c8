//! A row of a CSV or JSON Lines file, with its cells still as text.

use std::ops::Range;

use growler::Result;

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
    pub(super) text: String,
    pub(super) spans: Vec<(Form, Range<usize>)>,
}

impl Row {
    pub(super) fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.spans.clear();
    }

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

    pub(super) fn has_cells_of(&self, other: &Self) -> bool {
        self.text == other.text && self.spans == other.spans
    }

    /// Whether the row has nothing but separators and spaces.
    pub(super) fn is_empty(&self) -> bool {
        self.cells().all(|cell| cell.form != Form::Quoted && cell.is_blank())
    }
}

/// One pass over the rows of a file.
pub(super) trait Rows {
    /// Reads the next row into `row`. Returns false at the end of the file.
    fn read(&mut self, row: &mut Row) -> Result<bool>;

    /// Returns the names of the columns seen so far, in the order of each row's cells.
    fn names(&self) -> &[String];
}
