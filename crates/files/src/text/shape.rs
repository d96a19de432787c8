//! The shape of an input row: which columns and struct fields its JSON supplies. An upsert needs
//! the shape to tell an absent value from a null.

use growler::{Field, Schema, Type};

use super::json;
use super::row::{Cell, Form};

/// One flag for each column, which is true if the row has the column. If a struct is present, its
/// flag is followed by the flags of its fields, depth first.
pub(super) type Shape = Vec<bool>;

pub(super) fn note_shape(field: &Field, cell: Cell<'_>, shape: &mut Shape) {
    shape.push(cell.form != Form::Absent);
    let Type::Struct(fields) = &field.ty else { return };
    if cell.form == Form::Absent {
        return;
    }
    // A null or any other value that is not a JSON object counts as having every field. If the
    // value is invalid, building the column reports that later.
    let text = cell.text.trim();
    let parts = text.starts_with('{').then(|| json::parts(text).ok()).flatten();
    let other = if parts.is_some() { Cell::ABSENT } else { Cell { form: Form::Null, text: "" } };
    let parts = parts.unwrap_or_default();
    let mut cells = vec![other; fields.len()];
    for [key, value] in parts.as_chunks().0 {
        if let Ok(Some(position)) = Schema::position(fields, &key.text) {
            cells[position] = value.cell();
        }
    }
    fields.iter().zip(cells).for_each(|(field, cell)| note_shape(field, cell, shape));
}

/// Returns `field` without the struct fields that `shape` marks absent, or `None` if `field` itself
/// is absent.
pub(super) fn narrowed(field: &Field, shape: &mut impl Iterator<Item = bool>) -> Option<Field> {
    let mut own = shape.next()?.then(|| field.clone())?;
    if let Type::Struct(fields) = &field.ty {
        own.ty = Type::Struct(fields.iter().filter_map(|field| narrowed(field, shape)).collect());
    }
    Some(own)
}
