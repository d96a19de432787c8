//! Writing rows as CSV that loads back exactly.
//!
//! Null is an empty field and empty text is `""`, a difference that CSV libraries do not keep.

use std::sync::OnceLock;

use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{DataType, Schema};
use growler::{PrimitiveType as T, Result};

use super::cells::Cells;
use crate::text::is_null_word;

/// Characters that a CSV reader might take for the separator instead of the comma. They could
/// mislead it in the header, or in any line of a one-column file. So in those places, text that
/// contains one is quoted.
const OTHER_SEPARATORS: [char; 3] = [';', '\t', '|'];

/// Encodes batches as CSV. Several threads can use one at once.
#[derive(Debug)]
pub struct CsvEncoder {
    for_spreadsheet: bool,
    formula_column: OnceLock<String>,
}

impl CsvEncoder {
    /// Creates an encoder. If `for_spreadsheet` is set, it puts `'` before any text that a
    /// spreadsheet would run as a formula.
    pub fn new(for_spreadsheet: bool) -> Self {
        Self { for_spreadsheet, formula_column: OnceLock::new() }
    }

    /// Returns the start of the file, with the names of the columns.
    pub fn header(&self, schema: &Schema) -> Vec<u8> {
        // Without a byte-order mark, Excel assumes a local encoding.
        let mut out = Vec::from(if self.for_spreadsheet { "\u{feff}" } else { "" });
        for (index, field) in schema.fields().iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            let start = out.len();
            out.extend_from_slice(field.name().as_bytes());
            self.protect(&mut out, start, Some(field.name()), true);
        }
        out.push(b'\n');
        out
    }

    /// Returns a line for each row.
    pub fn rows(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let fields = batch.schema_ref().fields();
        let mut columns = Vec::new();
        for (field, array) in fields.iter().zip(batch.columns()) {
            let cells = Cells::new(field, array)?;
            let is_text = cells.ty() == Some(&T::String);
            let is_free_form = matches!(cells.ty(), None | Some(T::String | T::Binary));
            columns.push((cells, is_free_form, is_text.then_some(field.name().as_str())));
        }
        // A line that has only commas is skipped when it is loaded, so an all-null row needs something
        // on its line. It gets `""` in the first column that is not text or bytes. In such a column,
        // `""` also reads as null.
        let null_marker = fields.iter().position(|field| !has_empty_value(field.data_type()));
        let mut out = Vec::with_capacity(8 * batch.num_rows() * fields.len());
        for row in 0..batch.num_rows() {
            let row_start = out.len();
            for (cells, is_free_form, text_column) in &mut columns {
                if !cells.is_null(row) {
                    let start = out.len();
                    cells.write_text(row, &mut out);
                    if *is_free_form {
                        self.protect(&mut out, start, *text_column, fields.len() == 1);
                    }
                }
                out.push(b',');
            }
            if let Some(marker) = null_marker.filter(|_| out.len() - row_start == fields.len()) {
                out.splice(row_start + marker..row_start + marker, *b"\"\"");
            }
            out.truncate(row_start.max(out.len().saturating_sub(1)));
            out.push(b'\n');
        }
        Ok(out)
    }

    /// Returns the name of the first column found to have text that a spreadsheet would run as a
    /// formula, if any such text has been written unescaped.
    pub fn formula_column(&self) -> Option<&str> {
        self.formula_column.get().map(String::as_str)
    }

    /// Quotes and escapes the field at `out[start..]` where needed. `text_column` is the column's
    /// name if the field is a string value or a header cell, and so could be a formula.
    fn protect(
        &self,
        out: &mut Vec<u8>,
        start: usize,
        text_column: Option<&str>,
        could_split: bool,
    ) {
        let text = String::from_utf8_lossy(&out[start..]);
        let formula_column = text_column.filter(|_| is_formula(&text));
        if let Some(column) = formula_column.filter(|_| !self.for_spreadsheet) {
            self.formula_column.get_or_init(|| column.to_owned());
        }
        let escape = if formula_column.is_some() && self.for_spreadsheet { "'" } else { "" };
        // Some spreadsheets split fields at semicolons, so in an unquoted `a;=1+1` they would find a
        // formula. For a spreadsheet, therefore, quote any text that contains another separator.
        let could_split = (could_split || self.for_spreadsheet) && text.contains(OTHER_SEPARATORS);
        let field = match could_split || needs_quotes(&text) {
            true => format!("\"{escape}{}\"", text.replace('"', "\"\"")),
            false if escape.is_empty() => return,
            false => format!("{escape}{text}"),
        };
        out.truncate(start);
        out.extend_from_slice(field.as_bytes());
    }
}

fn is_formula(text: &str) -> bool {
    let is_number =
        || text.starts_with('-') && text[1..].bytes().all(|it| b".0123456789".contains(&it));
    text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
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
        || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | 0))
        || (!text.is_ascii() && text.contains('\u{feff}'))
        || is_null_word(text)
}
