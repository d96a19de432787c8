//! The columns that a scan returns.

use arrow::datatypes::SchemaRef;
use growler_format::{Field, FieldPath, Result, Schema, reserved};

use crate::batch::arrow_schema;

#[derive(Clone)]
pub(crate) struct Selection {
    pub(crate) columns: Vec<FieldPath>,
    pub(crate) schema: SchemaRef,
}

impl Selection {
    /// Selects the columns called `names`, which may include metadata columns. If `names` is
    /// `None`, selects all of the table's columns.
    pub(crate) fn new(table: &Schema, names: Option<&[String]>) -> Result<Self> {
        let find = |name: &String| match table.column(name) {
            Ok(column) => column.to_path(),
            Err(unknown) => {
                let mut metadata_columns = reserved::metadata_columns().into_iter();
                metadata_columns.find(|field| field.name == *name).map(Into::into).ok_or(unknown)
            }
        };
        let columns: Vec<FieldPath> = match names {
            Some(names) => names.iter().map(find).collect::<Result<_>>()?,
            None => table.fields().iter().cloned().map(Into::into).collect(),
        };
        Self::of(columns)
    }

    pub(crate) fn of(columns: Vec<FieldPath>) -> Result<Self> {
        let flattened = columns.iter().map(|path| {
            let column = path.as_column();
            Field::new(path.field.id, column.name(), path.field.ty.clone(), !column.is_nullable())
        });
        Ok(Self { schema: arrow_schema(&flattened.collect::<Vec<_>>())?, columns })
    }
}
