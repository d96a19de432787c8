//! Writing rows as JSON Lines.

use std::sync::Arc;

use growler::arrow::array::{Array, RecordBatch, StructArray};
use growler::arrow::datatypes::Field;
use growler::arrow::json::writer::make_encoder;
use growler::{Error, Result};
use memchr::memchr2_iter;

use super::cells::JSON;

/// Encodes each row as a JSON object on a line of its own. Decimals, NaN and the infinities are
/// strings.
pub fn json_lines(batch: &RecordBatch) -> Result<Vec<u8>> {
    let rows = StructArray::from(batch.clone());
    let field = Arc::new(Field::new("", rows.data_type().clone(), false));
    let mut encoder = make_encoder(&field, &rows, &JSON).map_err(Error::invalid)?;
    let mut lines = Vec::new();
    for row in 0..rows.len() {
        encoder.encode(row, &mut lines);
        lines.push(b'\n');
    }
    Ok(escape_controls(lines))
}

/// Escapes DEL and the C1 control characters. JSON allows them unescaped, but a terminal would
/// interpret them.
fn escape_controls(json: Vec<u8>) -> Vec<u8> {
    let mut escaped = Vec::new();
    let mut copied = 0;
    for at in memchr2_iter(0x7f, 0xc2, &json) {
        let (code, length) = match json[at..] {
            [0x7f, ..] => (0x7f, 1),
            [_, code @ 0x80..=0x9f, ..] => (code, 2),
            _ => continue,
        };
        escaped.extend_from_slice(&json[copied..at]);
        escaped.extend_from_slice(format!("\\u{code:04x}").as_bytes());
        copied = at + length;
    }
    if copied == 0 { json } else { [&escaped, &json[copied..]].concat() }
}
