//! Choosing the columns that are decoded as dictionaries.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::Result;

use super::with_children;

/// Makes `metadata` decode each dictionary-typed column as plain values, unless the values are text
/// or bytes. The `parquet` crate cannot build dictionaries of some other types, such as booleans,
/// and such dictionaries would save little memory.
pub(crate) fn with_only_byte_dictionaries(
    metadata: ArrowReaderMetadata,
) -> Result<ArrowReaderMetadata> {
    let fields: Fields = metadata.schema().fields().iter().map(unpacked).collect();
    if fields == *metadata.schema().fields() {
        return Ok(metadata);
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

/// Makes `metadata` decode the top-level text columns among `leaves` as dictionaries.
pub(crate) fn with_text_dictionaries(
    metadata: &ArrowReaderMetadata,
    leaves: &[usize],
) -> Result<ArrowReaderMetadata> {
    let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let mut fields = metadata.schema().fields().to_vec();
    for leaf in leaves {
        let root = metadata.parquet_schema().get_column_root_idx(*leaf);
        if let Some(field) = fields.get_mut(root).filter(|it| *it.data_type() == DataType::Utf8) {
            Arc::make_mut(field).set_data_type(coded.clone());
        }
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

fn unpacked(field: &FieldRef) -> FieldRef {
    use DataType::{Binary, Dictionary, LargeBinary, LargeUtf8, Utf8};
    let data_type = match field.data_type() {
        Dictionary(_, values) if !matches!(**values, Utf8 | LargeUtf8 | Binary | LargeBinary) => {
            values.as_ref().clone()
        }
        other => with_children(other, unpacked).unwrap_or_else(|| other.clone()),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
