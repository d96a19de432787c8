//! The rows of one block of a text file, whether it is CSV or JSON Lines.

use growler::Result;

use super::csv::CsvRows;
use super::file::TextFile;
use super::json_lines::JsonRows;
use super::lines::Block;
use super::row::{Fault, Row};

pub(super) struct Rows {
    text: String,
    splitter: Splitter,
}

enum Splitter {
    Csv(Box<CsvRows>),
    Json(JsonRows),
}

impl Rows {
    /// Starts reading `block`. For JSON, each row's first cells are the values of `keys`, in order.
    pub(super) fn new(
        file: &TextFile,
        block: Block,
        keys: &[String],
        keeps_empty_rows: bool,
    ) -> Result<Self> {
        let splitter = match &file.layout {
            Some(layout) => {
                Splitter::Csv(CsvRows::new(file.source(), layout, &block, keeps_empty_rows)?.into())
            }
            None => Splitter::Json(JsonRows::new(block.first_line, keys.to_vec())),
        };
        Ok(Self { text: block.text, splitter })
    }

    /// Reads the next row into `row`. Returns false at the end of the block. After
    /// [`Fault::BadRow`], the next call reads the next row.
    #[inline]
    pub(super) fn read(&mut self, row: &mut Row) -> Result<bool, Fault> {
        match &mut self.splitter {
            Splitter::Csv(rows) => rows.read(&self.text, row),
            Splitter::Json(rows) => rows.read(&self.text, row),
        }
    }

    /// The JSON keys seen so far, in the order of each row's cells. `None` for CSV.
    #[inline]
    pub(super) fn keys(&self) -> Option<&[String]> {
        match &self.splitter {
            Splitter::Csv(_) => None,
            Splitter::Json(rows) => Some(&rows.names),
        }
    }

    /// Returns the text of `row` exactly as it is in the file.
    pub(super) fn source_of(&self, row: &Row) -> &str {
        self.text.get(row.source.clone()).unwrap_or_default()
    }

    /// Returns how many rows with nothing but separators were seen since the last call.
    pub(super) fn take_empty_rows(&mut self) -> u64 {
        match &mut self.splitter {
            Splitter::Csv(rows) => std::mem::take(&mut rows.empty_rows),
            Splitter::Json(_) => 0,
        }
    }
}
