//! The state that all blocks of one text file share while the file is read into a table's columns.

use std::sync::{Arc, OnceLock};

use super::file::TextFile;
use super::survey::Marks;
use crate::target::Target;

pub(super) struct FileReader {
    pub(super) file: Arc<TextFile>,
    pub(super) target: Target,
    /// For CSV, the names by which the file's fields are matched to the table's columns. For JSON,
    /// the keys that get a column in every batch.
    pub(super) names: Vec<String>,
    pub(super) keeps_empty_rows: bool,
    /// The whole file's evidence for a decimal point or comma, computed when a value first needs
    /// it.
    pub(super) marks: OnceLock<Marks>,
}
