//! The Arrow schema that a footer may embed, to tell readers more than Parquet's types do.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;

use super::decode::with_children;

/// The deepest nesting of fields in an embedded schema. Arrow's reader refuses more than 64 nested
/// FlatBuffers tables, and a few of those levels are not fields.
const MOST_LEVELS: usize = 60;

/// Whether the `parquet` crate could read back an embedded schema of these fields.
pub(crate) fn fits_in_footer(fields: &Fields) -> bool {
    fields.iter().all(|field| levels(field.data_type()) <= MOST_LEVELS)
}

fn levels(ty: &DataType) -> usize {
    let mut deepest = 0;
    with_children(ty, |child: &FieldRef| {
        deepest = deepest.max(levels(child.data_type()));
        child.clone()
    });
    1 + deepest
}

/// Gives the file's columns their Arrow types. An embedded schema that is too deep to read is ignored.
pub(super) fn with_arrow_types(footer: ParquetMetaData) -> Result<ArrowReaderMetadata> {
    let footer = Arc::new(footer);
    ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new()).or_else(|error| {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let plain = ArrowReaderMetadata::try_new(footer, options).ok();
        plain.filter(|it| !fits_in_footer(it.schema().fields())).ok_or(error)
    })
}
