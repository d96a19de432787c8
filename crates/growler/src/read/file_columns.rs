//! Finding a table's columns in a data file. The file may have been written under an older
//! schema, or without Iceberg's field ids.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ListArray, RecordBatch, StructArray, new_null_array,
};
use arrow::datatypes::{DataType as A, FieldRef, Fields};
use growler_format::{
    Error, Field, FieldPath, NameMapping, PrimitiveType, Result, Type, Value, properties,
};

use super::stored_fields::{Siblings, StoredField};
use crate::batch::{
    Variants, arrow_field, arrow_type, constant, convert, default_values, field_id, map_array,
    masked,
};
use crate::io::failure::WithKind;

/// The columns of one file, by field id.
pub(crate) struct FileColumns {
    columns: Siblings,
    /// The file's identity partition values, by source column id. They fill in for source columns
    /// that the file does not store.
    constants: Vec<(i32, Option<Value>)>,
}

/// Where a column's values come from.
pub(super) enum ValueSource<'a> {
    Stored(&'a StoredField),
    /// Every row has this value.
    Constant(ArrayRef),
}

impl FileColumns {
    pub(crate) fn new(
        fields: &Fields,
        mapping: Option<&NameMapping>,
        constants: Vec<(i32, Option<Value>)>,
    ) -> Result<Self> {
        let has_ids = fields.iter().any(|field| field_id(field).is_some());
        if !has_ids && mapping.is_none() {
            let property = properties::NAME_MAPPING.key;
            let cause = format!("the file has no field ids, and the table has no {property}");
            return Err(Error::corrupt(cause));
        }
        let mapping = mapping.filter(|_| !has_ids);
        let mut next_leaf = 0;
        let stored =
            |field: &FieldRef| StoredField::new(field, field.name(), mapping, &mut next_leaf);
        let columns = fields.iter().map(stored).collect();
        Ok(Self { columns, constants })
    }

    /// The positions of the Parquet columns that are needed to read `paths`.
    pub(super) fn leaves<'a>(&self, paths: impl IntoIterator<Item = &'a FieldPath>) -> Vec<usize> {
        let mut leaves = Vec::new();
        for path in paths {
            match self.stored_path(path).as_slice() {
                [] => {}
                stored_path @ [.., last] if stored_path.len() > path.parents.len() => {
                    last.add_leaves(&path.field, &mut leaves)
                }
                [.., parent] => parent.add_any_leaf(&mut leaves),
            }
        }
        leaves.sort_unstable();
        leaves.dedup();
        leaves
    }

    /// The positions of the top-level columns that are needed to read `paths`.
    pub(super) fn roots<'a>(&self, paths: impl IntoIterator<Item = &'a FieldPath>) -> Vec<usize> {
        let root = |leaf: usize| self.columns.partition_point(|column| column.leaves.end <= leaf);
        Vec::from_iter(BTreeSet::from_iter(self.leaves(paths).into_iter().map(root)))
    }

    pub(super) fn is_stored(&self, path: &FieldPath) -> bool {
        self.stored_path(path).len() > path.parents.len()
    }

    /// Says where a column's values come from. Returns `None` if the file stores an enclosing
    /// struct but not this field, since the field's value then depends on whether the struct is
    /// null.
    pub(super) fn source(&self, path: &FieldPath) -> Option<ValueSource<'_>> {
        match self.stored_path(path).as_slice() {
            [] => self.missing_column(path, 0, 1).ok().map(ValueSource::Constant),
            stored_path => stored_path.get(path.parents.len()).copied().map(ValueSource::Stored),
        }
    }

    /// Returns the values of the column `path`. `batch` must hold the Parquet columns that
    /// [`FileColumns::leaves`] lists for `path`.
    pub(crate) fn column(&self, path: &FieldPath, batch: &RecordBatch) -> Result<ArrayRef> {
        let stored_path = self.stored_path(path);
        let mut outer: Option<ArrayRef> = None;
        let mut siblings = &self.columns;
        for stored in &stored_path {
            let array = match &outer {
                None => {
                    siblings.pick(stored, batch.schema_ref().fields(), batch.columns()).cloned()
                }
                Some(parent) => siblings
                    .within(stored, parent)
                    .map(|it| masked(it, parent.nulls()))
                    .transpose()?,
            };
            siblings = &stored.children;
            outer = Some(array.ok_or_else(|| stored.mismatch(&path.field))?);
        }
        match (stored_path.get(path.parents.len()), &outer) {
            (Some(stored), Some(array)) => self.adapt(&path.field, stored, array),
            _ => masked(
                &self.missing_column(path, stored_path.len(), batch.num_rows())?,
                outer.as_ref().and_then(|it| it.nulls()),
            ),
        }
        .map_err(|error| error.in_column(path.as_column().name()))
    }

    /// The stored fields along `path`, from the top down to the last one that the file has.
    fn stored_path(&self, path: &FieldPath) -> Vec<&StoredField> {
        let mut siblings = &self.columns;
        let stored_path = path.parents.iter().chain([&path.field]).map_while(|field| {
            let stored = siblings.find(field)?;
            siblings = &stored.children;
            Some(stored)
        });
        stored_path.collect()
    }

    /// Returns the values of a column that the file lacks. `depth` is how many of the column's
    /// enclosing structs the file does store, counted from the outermost.
    fn missing_column(&self, path: &FieldPath, depth: usize, rows: usize) -> Result<ArrayRef> {
        let is_constant = self.constants.iter().any(|(id, _)| *id == path.field.id);
        let is_parent_null = path.parents[depth..].iter().any(|it| it.initial_default.is_none());
        if is_parent_null && !is_constant {
            return Ok(new_null_array(arrow_field(&path.field)?.data_type(), rows));
        }
        self.missing_field(&path.field, rows)
    }

    /// The values of a field that the file lacks: its partition value, its default or null.
    fn missing_field(&self, field: &Field, rows: usize) -> Result<ArrayRef> {
        match (self.constants.iter().find(|(id, _)| *id == field.id), &field.ty) {
            (Some((_, value)), Type::Primitive(ty)) => constant(ty, value.clone(), rows),
            _ if field.required && field.initial_default.is_none() => {
                Err(Error::corrupt("the table requires it, but the file lacks it"))
            }
            _ => default_values(field, |field| field.initial_default.as_ref(), rows),
        }
    }

    /// Converts a stored array to the table's current type for `field`.
    fn adapt(&self, field: &Field, stored: &StoredField, array: &ArrayRef) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        let child = |field: &Field, stored: &StoredField, array: &ArrayRef| {
            self.adapt(field, stored, array).map_err(|error| error.in_column(&field.name))
        };
        if let Type::Primitive(ty) = &field.ty {
            // If the file has text where the table has binary, take the text's bytes as they are.
            // `convert` would parse the text as hexadecimal.
            let array = match (array.as_string_opt::<i32>(), ty) {
                (Some(text), PrimitiveType::Binary | PrimitiveType::Fixed(_)) => {
                    &(Arc::new(BinaryArray::from(text.clone())) as ArrayRef)
                }
                (_, PrimitiveType::Variant) if array.data_type() != &A::Null => {
                    let variants =
                        Variants::new(array).map_err(|error| Error::corrupt(error.message()));
                    return variants.map(Variants::into_array);
                }
                // Keep a dictionary array as it is. A column is decoded as a dictionary only if
                // nothing but the filter needs it, and filters accept dictionaries.
                (_, PrimitiveType::String) if matches!(array.data_type(), A::Dictionary(..)) => {
                    return Ok(array.clone());
                }
                _ if ty.is_geospatial() && array.data_type() == &A::Binary => {
                    return Ok(array.clone());
                }
                // A decimal array of the right type is returned as it is. `convert` would check
                // each value's precision, which is slow and was done when the file was written.
                (_, PrimitiveType::Decimal { .. }) if *array.data_type() == arrow_type(ty)? => {
                    return Ok(array.clone());
                }
                _ => array,
            };
            return convert(array, ty, true).map_err(|error| Error::corrupt(error.message()));
        }
        let target = arrow_field(field)?.data_type().clone();
        let rows = array.len();
        match (&field.ty, target, array.data_type(), &stored.children[..]) {
            (_, target, A::Null, _) => Ok(new_null_array(&target, rows)),
            (Type::Struct(fields), A::Struct(targets), A::Struct(_), _) => {
                let children = &stored.children;
                let columns = fields.iter().map(|field| match children.find(field) {
                    Some(stored) => {
                        let column =
                            children.within(stored, array).ok_or_else(|| stored.mismatch(field))?;
                        child(field, stored, column)
                    }
                    None => self.missing_field(field, rows).map_err(|it| it.in_column(&field.name)),
                });
                let columns = columns.collect::<Result<_>>()?;
                let structs = StructArray::try_new_with_length(targets, columns, nulls, rows);
                Ok(Arc::new(structs.or_corrupt()?))
            }
            (Type::List(element), A::List(target), A::List(_), [stored]) => {
                let list = array.as_list::<i32>();
                let values = child(element, stored, list.values())?;
                let lists = ListArray::try_new(target, list.offsets().clone(), values, nulls);
                Ok(Arc::new(lists.or_corrupt()?))
            }
            (Type::Map(entry), A::Map(target, _), A::Map(..), [key, value]) => {
                let map = array.as_map();
                let keys = child(&entry[0], key, map.keys())?;
                let values = child(&entry[1], value, map.values())?;
                map_array(target, map.offsets().clone(), vec![keys, values], nulls)
            }
            _ => Err(stored.mismatch(field)),
        }
    }
}
