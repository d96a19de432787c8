//! Writing rows as CSV that `growler append` reads back exactly.
//!
//! Null is an empty field and empty text is `""`, a difference that CSV libraries do not keep.

use std::io::Write;

use growler::Result;
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{DataType, Schema};

use crate::cell;

/// Characters that a CSV reader might take for the separator instead of the comma. They could
/// mislead it in the header, or in any line of a one-column file. So in those places, text that
/// contains one is quoted.
const OTHER_SEPARATORS: [char; 3] = [';', '\t', '|'];
const NULL_WORDS: [&str; 8] = ["NA", "N/A", "#N/A", "<NA>", "NULL", "None", "NaT", "\\N"];

/// Whether `text` is a word that some programs write for null, such as `NA`.
#[inline]
pub fn is_null_word(text: &str) -> bool {
    text.len() <= 4 && NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Writes batches as CSV.
#[derive(Debug)]
pub struct CsvWriter<W> {
    out: W,
    for_spreadsheet: bool,
    formula_column: Option<String>,
}

impl<W: Write> CsvWriter<W> {
    /// Creates a writer. If `for_spreadsheet` is set, it puts `'` before any text that a
    /// spreadsheet would run as a formula.
    pub fn new(out: W, for_spreadsheet: bool) -> Self {
        Self { out, for_spreadsheet, formula_column: None }
    }

    /// Starts the file with the names of the columns.
    pub fn write_header(&mut self, schema: &Schema) -> Result<()> {
        if self.for_spreadsheet {
            // Without a byte-order mark, Excel assumes a local encoding.
            self.out.write_all("\u{feff}".as_bytes())?;
        }
        for (index, field) in schema.fields().iter().enumerate() {
            let name = self.escape_formula(field.name().clone(), field.name());
            self.write_field(index, &name, needs_quotes(&name) || name.contains(OTHER_SEPARATORS))?;
        }
        Ok(writeln!(self.out)?)
    }

    /// Writes a line for each row.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let fields = batch.schema_ref().fields();
        // `growler append` skips a line that has only commas, so an all-null row needs something on
        // its line. It gets `""` in the first column that is not text or bytes. In such a column,
        // `""` also reads as null.
        let null_marker = fields.iter().position(|field| !has_empty_value(field.data_type()));
        for row in 0..batch.num_rows() {
            let is_all_null = batch.columns().iter().all(|array| cell::is_null(array, row));
            for (index, (field, array)) in fields.iter().zip(batch.columns()).enumerate() {
                let Some(mut text) = cell::text(field, array, row)? else {
                    self.write_field(index, "", is_all_null && null_marker == Some(index))?;
                    continue;
                };
                if field.data_type() == &DataType::Utf8 {
                    text = self.escape_formula(text, field.name());
                }
                let could_split = fields.len() == 1 && text.contains(OTHER_SEPARATORS);
                self.write_field(index, &text, could_split || needs_quotes(&text))?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    /// Flushes the output. If any text that a spreadsheet would run as a formula was written
    /// unescaped, returns the name of the first column where that happened.
    pub fn finish(mut self) -> Result<Option<String>> {
        self.out.flush()?;
        Ok(self.formula_column)
    }

    fn escape_formula(&mut self, mut text: String, column: &str) -> String {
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

    fn write_field(&mut self, index: usize, text: &str, is_quoted: bool) -> Result<()> {
        if index > 0 {
            self.out.write_all(b",")?;
        }
        // Some spreadsheets split fields at semicolons, so in an unquoted `a;=1+1` they would find
        // a formula. For a spreadsheet, therefore, quote any text that contains another separator.
        match is_quoted || (self.for_spreadsheet && text.contains(OTHER_SEPARATORS)) {
            true => write!(self.out, "\"{}\"", text.replace('"', "\"\""))?,
            false => self.out.write_all(text.as_bytes())?,
        }
        Ok(())
    }
}

/// Whether the type is text or bytes, for which `""` means an empty value rather than null.
fn has_empty_value(ty: &DataType) -> bool {
    use DataType::{Binary, BinaryView, Dictionary, LargeBinary, LargeUtf8, Utf8, Utf8View};
    match ty {
        Dictionary(_, values) => has_empty_value(values),
        _ => matches!(ty, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView),
    }
}

fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.trim().len() < text.len()
        || text.contains([',', '"', '\n', '\r', '\0', '\u{feff}'])
        || is_null_word(text)
}
