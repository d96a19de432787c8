//! What all the blocks of one text file share while it is read into a table's columns.

use std::sync::{Arc, OnceLock};

use super::file::TextFile;
use super::survey::Marks;
use crate::target::Target;

pub(super) struct FileReader {
    pub(super) file: Arc<TextFile>,
    pub(super) target: Target,
    /// For CSV, the name under which to look up each field's column. For JSON, the keys that every
    /// batch has a column for.
    pub(super) names: Vec<String>,
    pub(super) keeps_empty_rows: bool,
    /// The file's votes for a decimal mark, once a value has needed them.
    pub(super) marks: OnceLock<Marks>,
}
