//! Converting the table's rows to the layout of its data files, by shredding variant columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use foldhash::HashMap;
use growler_format::properties::{SHREDDED_PATHS, Shredding};
use growler_format::{Error, PrimitiveType, Result, Schema, TableMetadata};

use crate::batch::{Variants, field_id, shred};
use crate::io::failure::WithKind;

/// How the variant columns are shredded, by field id.
#[derive(Default)]
pub(super) struct ShreddedColumns(HashMap<i32, Shredding>);

impl ShreddedColumns {
    pub(super) fn new(metadata: &TableMetadata, schema: &Schema) -> Result<Self> {
        let mut columns = HashMap::default();
        for column in schema.columns() {
            let property = SHREDDED_PATHS.of(&column.name());
            let key = property.key.clone();
            let Some(shredding) = metadata.get(property)? else { continue };
            if column.field.ty != PrimitiveType::Variant.into() || column.is_repeated() {
                let cause =
                    format!("table property {key} needs a variant that is in no list or map");
                return Err(Error::invalid(cause).in_column(column.name()));
            }
            columns.insert(column.field.id, shredding);
        }
        Ok(Self(columns))
    }

    pub(super) fn get(&self, field_id: i32) -> Option<&Shredding> {
        self.0.get(&field_id)
    }

    /// Shreds the variants of `batch`, which has the table's schema.
    pub(super) fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.0.is_empty() { Ok(batch) } else { self.within(&batch.into()).map(Into::into) }
    }

    fn within(&self, parent: &StructArray) -> Result<StructArray> {
        let columns = parent.fields().iter().zip(parent.columns()).map(|(field, array)| {
            let array: ArrayRef =
                match (field_id(field).and_then(|id| self.get(id)), array.as_struct_opt()) {
                    (Some(shredding), _) => shred(&Variants::new(array)?, shredding)?,
                    (None, Some(inner)) => Arc::new(self.within(inner)?),
                    (None, None) => array.clone(),
                };
            Ok((field.as_ref().clone().with_data_type(array.data_type().clone()), array))
        });
        let (fields, arrays): (Vec<_>, Vec<_>) = columns.collect::<Result<_>>()?;
        StructArray::try_new(fields.into(), arrays, parent.nulls().cloned()).or_invalid()
    }
}
