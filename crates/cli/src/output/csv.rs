//! Rows as CSV that `append` reads back exactly.
//!
//! Null is an empty field and empty text is `""`, a difference that CSV libraries do not keep.

use std::io::Write;

use growler::Result;
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{DataType, Schema};

use super::cell;
use crate::input::is_null_word;

pub(super) struct CsvWriter<W> {
    out: W,
    for_spreadsheet: bool,
    /// A column of the first formula that was written as it is.
    formula_column: Option<String>,
}

impl<W: Write> CsvWriter<W> {
    pub(super) fn new(out: W, schema: &Schema, for_spreadsheet: bool) -> Result<Self> {
        let mut writer = Self { out, for_spreadsheet, formula_column: None };
        if for_spreadsheet {
            // Excel takes a file without this mark to be in a local encoding.
            writer.out.write_all("\u{feff}".as_bytes())?;
        }
        for (index, field) in schema.fields().iter().enumerate() {
            let name = writer.guarded(field.name().clone(), field.name());
            writer.field(index, &name, needs_quotes(&name) || name.contains(OTHER_SEPARATORS))?;
        }
        writeln!(writer.out)?;
        Ok(writer)
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let fields = batch.schema_ref().fields();
        // A row of bare separators is skipped on input. Outside text, `""` reads as null too.
        let marked = fields
            .iter()
            .position(|it| !matches!(it.data_type(), DataType::Utf8 | DataType::Binary));
        for row in 0..batch.num_rows() {
            let is_all_null = batch.columns().iter().all(|array| cell::is_null(array, row));
            for (index, (field, array)) in fields.iter().zip(batch.columns()).enumerate() {
                let Some(mut text) = cell::text(field, array, row) else {
                    self.field(index, "", is_all_null && marked == Some(index))?;
                    continue;
                };
                if field.data_type() == &DataType::Utf8 {
                    text = self.guarded(text, field.name());
                }
                let could_split = fields.len() == 1 && text.contains(OTHER_SEPARATORS);
                self.field(index, &text, could_split || needs_quotes(&text))?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    /// Returns a warning if a spreadsheet would run some of the text.
    pub(super) fn finish(mut self) -> Result<Option<String>> {
        self.out.flush()?;
        Ok(self.formula_column.map(|column| {
            format!(
                "column `{column}` has text that a spreadsheet would run as a formula; \
                 `--for-spreadsheet` keeps it as text"
            )
        }))
    }

    fn guarded(&mut self, mut text: String, column: &str) -> String {
        let is_number =
            || text.starts_with('-') && text[1..].bytes().all(|it| b".0123456789".contains(&it));
        if text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number() {
            match self.for_spreadsheet {
                true => text.insert(0, '\''),
                false => _ = self.formula_column.get_or_insert_with(|| column.to_owned()),
            }
        }
        text
    }

    fn field(&mut self, index: usize, text: &str, is_quoted: bool) -> Result<()> {
        if index > 0 {
            self.out.write_all(b",")?;
        }
        // Where a spreadsheet splits at semicolons, a bare `a;=1+1` would hold a formula.
        match is_quoted || (self.for_spreadsheet && text.contains(OTHER_SEPARATORS)) {
            true => write!(self.out, "\"{}\"", text.replace('"', "\"\""))?,
            false => self.out.write_all(text.as_bytes())?,
        }
        Ok(())
    }
}

/// Bare in a header or a lone column, these could be taken for the separator.
const OTHER_SEPARATORS: [char; 3] = [';', '\t', '|'];

fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.trim().len() < text.len()
        || text.contains([',', '"', '\n', '\r', '\0', '\u{feff}'])
        || is_null_word(text)
}
