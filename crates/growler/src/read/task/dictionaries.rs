//! Filtering text by its dictionary, so that each distinct value is tested once and none is copied.

use growler_format::{FieldPath, PrimitiveType};
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

use super::TaskReader;
use crate::read::file::RowGroupRows;

/// The fewest rows for which dictionaries are kept. With fewer, rebuilding the file's Arrow
/// metadata costs more than the dictionaries save.
const FEWEST_ROWS: u64 = 1000;

impl TaskReader {
    /// Makes a text column decode as a dictionary if only the filter needs it, and it is fully
    /// dictionary-encoded in all of `row_groups`.
    pub(super) fn keep_dictionaries(&mut self, row_groups: &[RowGroupRows]) {
        if row_groups.iter().map(RowGroupRows::count).sum::<u64>() < FEWEST_ROWS {
            return;
        }
        let is_top_level_text = |path: &&FieldPath| {
            path.parents.is_empty() && path.field.ty.as_primitive() == Some(&PrimitiveType::String)
        };
        let texts = self.rows.filter_columns.iter().filter(is_top_level_text);
        let only_tested = texts.filter(|path| {
            self.rows.needed().filter(|needed| needed.field.id == path.field.id).count() == 1
        });
        let mut leaves = self.rows.file_columns.leaves(only_tested);
        let chunk =
            |rows: &RowGroupRows, leaf| self.file.parquet().row_group(rows.index).column(leaf);
        leaves.retain(|leaf| row_groups.iter().all(|rows| is_all_keys(chunk(rows, *leaf))));
        if !leaves.is_empty() {
            self.file.keep_dictionaries(&leaves);
        }
    }
}

fn is_all_keys(chunk: &ColumnChunkMetaData) -> bool {
    chunk.page_encoding_stats_mask().is_some_and(|encodings| {
        encodings.is_only(Encoding::RLE_DICTIONARY) || encodings.is_only(Encoding::PLAIN_DICTIONARY)
    })
}
