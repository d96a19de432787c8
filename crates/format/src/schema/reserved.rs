//! The field ids that the spec reserves, and the metadata columns that a scan can select.

use crate::types::{Field, PrimitiveType};
use crate::{Error, Result};

/// `_file`: the path of the row's data file.
pub const FILE: i32 = i32::MAX - 1;
/// `_pos`: the row's position in its data file.
pub const POS: i32 = i32::MAX - 2;
/// `_spec_id`: the partition spec of the row's data file.
pub const SPEC_ID: i32 = i32::MAX - 4;
/// `file_path` in a position delete file.
pub const DELETE_FILE_PATH: i32 = i32::MAX - 101;
/// `pos` in a position delete file.
const DELETE_POS: i32 = i32::MAX - 102;
/// `_row_id`: the row's lasting identity (v3).
pub const ROW_ID: i32 = i32::MAX - 107;
/// `_last_updated_sequence_number`: the commit that last changed the row (v3).
pub const LAST_UPDATED_SEQUENCE_NUMBER: i32 = i32::MAX - 108;

/// The two row lineage columns, which v3 stores in a data file when rows are rewritten into it.
pub fn lineage_columns() -> [Field; 2] {
    let [.., row_id, last_updated] = metadata_columns();
    [row_id, last_updated]
}

/// The metadata columns.
pub fn metadata_columns() -> [Field; 5] {
    let last_updated = "_last_updated_sequence_number";
    [
        Field::new(FILE, "_file", PrimitiveType::String, true),
        Field::new(POS, "_pos", PrimitiveType::Long, true),
        Field::new(SPEC_ID, "_spec_id", PrimitiveType::Int, true),
        Field::new(ROW_ID, "_row_id", PrimitiveType::Long, false),
        Field::new(LAST_UPDATED_SEQUENCE_NUMBER, last_updated, PrimitiveType::Long, false),
    ]
}

/// The columns of a position delete file.
pub fn position_delete_columns() -> [Field; 2] {
    [
        Field::new(DELETE_FILE_PATH, "file_path", PrimitiveType::String, true),
        Field::new(DELETE_POS, "pos", PrimitiveType::Long, true),
    ]
}

/// Refuses top-level columns that have the name of a metadata column. Engines mistake such a column
/// for the metadata column, and then fail or read the wrong values.
pub(crate) fn check_names<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Result<()> {
    let columns = metadata_columns();
    let names = columns.iter().map(|column| column.name.as_str());
    refuse(fields, &names.chain(["_partition", "_deleted"]).collect::<Vec<_>>())
}

/// Refuses top-level columns named like the lineage columns, which v3 adds to rewritten files.
pub fn check_lineage_names<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Result<()> {
    let [row_id, last_updated] = lineage_columns();
    refuse(fields, &[&row_id.name, &last_updated.name])
}

fn refuse<'a>(fields: impl IntoIterator<Item = &'a Field>, names: &[&str]) -> Result<()> {
    let is_reserved = |field: &&Field| names.iter().any(|it| it.eq_ignore_ascii_case(&field.name));
    let Some(field) = fields.into_iter().find(is_reserved) else { return Ok(()) };
    let cause = "Iceberg has reserved this name for a metadata column; rename the column";
    Err(Error::invalid(cause).in_column(&field.name))
}
