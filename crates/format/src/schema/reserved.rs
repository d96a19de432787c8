//! The field ids that the spec reserves, and the metadata columns that a scan can select.

use crate::{Field, PrimitiveType};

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

/// The columns in which a rewritten row keeps its lineage (v3).
pub fn lineage_columns() -> [Field; 2] {
    let [.., row_id, last_updated] = metadata_columns();
    [row_id, last_updated]
}

/// The metadata columns.
pub fn metadata_columns() -> [Field; 5] {
    [
        Field::new(FILE, "_file", PrimitiveType::String, true),
        Field::new(POS, "_pos", PrimitiveType::Long, true),
        Field::new(SPEC_ID, "_spec_id", PrimitiveType::Int, true),
        Field::new(ROW_ID, "_row_id", PrimitiveType::Long, false),
        Field::new(
            LAST_UPDATED_SEQUENCE_NUMBER,
            "_last_updated_sequence_number",
            PrimitiveType::Long,
            false,
        ),
    ]
}

/// The columns of a position delete file.
pub fn position_delete_columns() -> [Field; 2] {
    [
        Field::new(DELETE_FILE_PATH, "file_path", PrimitiveType::String, true),
        Field::new(DELETE_POS, "pos", PrimitiveType::Long, true),
    ]
}
