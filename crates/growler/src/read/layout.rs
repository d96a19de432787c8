//! Finding a table's columns in a file that may be older than its schema, or not Iceberg's at all.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ListArray, RecordBatch, StructArray, new_null_array,
};
use arrow::datatypes::{DataType as A, Field as ArrowField, Fields};
use growler_format::{Error, Field, FieldPath, NameMapping, PrimitiveType, Result, Type, Value};

use crate::batch::{
    arrow_field, arrow_type, constant, convert, default_values, field_id, map_array, masked,
};
use crate::io::failure::Blame;

/// The columns of one file, by field id.
pub(crate) struct Layout {
    columns: Vec<Stored>,
    /// The values of identity partition fields, by source column, which a file may leave out.
    constants: Vec<(i32, Option<Value>)>,
}

/// A field as the file has it.
pub(super) struct Stored {
    id: Option<i32>,
    name: String,
    pub(super) data_type: A,
    /// The Parquet columns that it spans.
    pub(super) leaves: Range<usize>,
    children: Vec<Stored>,
}

/// Where a column's values come from.
pub(super) enum Source<'a> {
    Stored(&'a Stored),
    /// Every row has this value.
    Constant(ArrayRef),
}

impl Layout {
    pub(crate) fn new(
        fields: &Fields,
        mapping: Option<&NameMapping>,
        constants: Vec<(i32, Option<Value>)>,
    ) -> Result<Self> {
        let has_ids = fields.iter().any(|field| field_id(field).is_some());
        if !has_ids && mapping.is_none() {
            let property = NameMapping::PROPERTY;
            return Err(Error::corrupt(format!(
                "the file has no field ids, and the table has no {property}"
            )));
        }
        let (mapping, mut next_leaf) = (mapping.filter(|_| !has_ids), 0);
        let columns = fields
            .iter()
            .map(|field| Stored::new(field, field.name(), mapping, &mut next_leaf))
            .collect();
        Ok(Self { columns, constants })
    }

    /// The Parquet columns that it takes to read `paths`.
    pub(super) fn leaves<'a>(&self, paths: impl IntoIterator<Item = &'a FieldPath>) -> Vec<usize> {
        let mut leaves = Vec::new();
        for path in paths {
            match self.trail(path).as_slice() {
                [] => {}
                trail @ [.., last] if trail.len() > path.parents.len() => {
                    last.add_leaves(&path.field, &mut leaves)
                }
                [.., parent] => parent.add_any_leaf(&mut leaves),
            }
        }
        leaves
    }

    pub(super) fn is_stored(&self, path: &FieldPath) -> bool {
        self.trail(path).len() > path.parents.len()
    }

    /// `None` if the values depend on which rows' structs are null.
    pub(super) fn source(&self, path: &FieldPath) -> Option<Source<'_>> {
        match self.trail(path).as_slice() {
            [] => self.absent(path, 0, 1).ok().map(Source::Constant),
            trail => trail.get(path.parents.len()).map(|stored| Source::Stored(stored)),
        }
    }

    /// The values of `path`, from a batch that has its [leaves](Layout::leaves).
    pub(crate) fn column(&self, path: &FieldPath, batch: &RecordBatch) -> Result<ArrayRef> {
        let (trail, mut outer) = (self.trail(path), None::<ArrayRef>);
        for stored in &trail {
            let array = match &outer {
                None => batch.column_by_name(&stored.name).cloned(),
                Some(parent) => {
                    stored.within(parent).map(|it| masked(it, parent.nulls())).transpose()?
                }
            };
            outer = Some(array.ok_or_else(|| stored.mismatch(&path.field))?);
        }
        match (trail.get(path.parents.len()), &outer) {
            (Some(stored), Some(array)) => self.adapt(&path.field, stored, array),
            _ => masked(
                &self.absent(path, trail.len(), batch.num_rows())?,
                outer.as_ref().and_then(|it| it.nulls()),
            ),
        }
        .map_err(|error| error.in_column(path.as_column().name()))
    }

    /// As much of `path`, from the top, as the file has.
    fn trail(&self, path: &FieldPath) -> Vec<&Stored> {
        let mut siblings = &self.columns;
        let trail = path.parents.iter().chain([&path.field]).map_while(|field| {
            let stored = find(siblings, field)?;
            siblings = &stored.children;
            Some(stored)
        });
        trail.collect()
    }

    /// The values of `path`, of which the file has only the first `depth` levels.
    fn absent(&self, path: &FieldPath, depth: usize, rows: usize) -> Result<ArrayRef> {
        let is_constant = self.constants.iter().any(|(id, _)| *id == path.field.id);
        if !is_constant
            && path.parents[depth..].iter().any(|parent| parent.initial_default.is_none())
        {
            return Ok(new_null_array(arrow_field(&path.field)?.data_type(), rows));
        }
        self.substitute(&path.field, rows)
    }

    fn substitute(&self, field: &Field, rows: usize) -> Result<ArrayRef> {
        match (self.constants.iter().find(|(id, _)| *id == field.id), &field.ty) {
            (Some((_, value)), Type::Primitive(ty)) => constant(ty, value.clone(), rows),
            _ if field.required && field.initial_default.is_none() => {
                Err(Error::corrupt("the table requires it, but the file lacks it"))
            }
            _ => default_values(field, |field| field.initial_default.as_ref(), rows),
        }
    }

    fn adapt(&self, field: &Field, stored: &Stored, array: &ArrayRef) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        let child = |field: &Field, stored: &Stored, array: &ArrayRef| {
            self.adapt(field, stored, array).map_err(|error| error.in_column(&field.name))
        };
        if let Type::Primitive(ty) = &field.ty {
            // Bytes that a writer marked as text are those bytes, not digits that spell others.
            let array = match (array.as_string_opt::<i32>(), ty) {
                (Some(text), PrimitiveType::Binary | PrimitiveType::Fixed(_)) => {
                    &(Arc::new(BinaryArray::from(text.clone())) as ArrayRef)
                }
                // Their writer has checked their digits, and a rewrite checks them again.
                (_, PrimitiveType::Decimal { .. }) if *array.data_type() == arrow_type(ty)? => {
                    return Ok(array.clone());
                }
                _ => array,
            };
            return convert(array, ty, true).map_err(|error| Error::corrupt(error.message()));
        }
        match (
            &field.ty,
            arrow_field(field)?.data_type().clone(),
            array.data_type(),
            stored.children.as_slice(),
        ) {
            (_, target, A::Null, _) => Ok(new_null_array(&target, array.len())),
            (Type::Struct(fields), A::Struct(targets), A::Struct(_), children) => {
                let columns = fields.iter().map(|field| match find(children, field) {
                    Some(stored) => child(
                        field,
                        stored,
                        stored.within(array).ok_or_else(|| stored.mismatch(field))?,
                    ),
                    None => self
                        .substitute(field, array.len())
                        .map_err(|error| error.in_column(&field.name)),
                });
                let columns = columns.collect::<Result<_>>()?;
                Ok(Arc::new(
                    StructArray::try_new_with_length(targets, columns, nulls, array.len())
                        .or_corrupt()?,
                ))
            }
            (Type::List(element), A::List(target), A::List(_), [stored]) => {
                let list = array.as_list::<i32>();
                let values = child(element, stored, list.values())?;
                Ok(Arc::new(
                    ListArray::try_new(target, list.offsets().clone(), values, nulls)
                        .or_corrupt()?,
                ))
            }
            (Type::Map(entry), A::Map(target, _), A::Map(..), [key, value]) => {
                let map = array.as_map();
                let parts = vec![
                    child(&entry[0], key, map.keys())?,
                    child(&entry[1], value, map.values())?,
                ];
                map_array(target, map.offsets().clone(), parts, nulls)
            }
            _ => Err(stored.mismatch(field)),
        }
    }
}

/// A column of type `unknown` is null, whatever the file holds.
fn find<'a>(siblings: &'a [Stored], field: &Field) -> Option<&'a Stored> {
    siblings.iter().find(|it| {
        it.id == Some(field.id) && field.ty.as_primitive() != Some(&PrimitiveType::Unknown)
    })
}

impl Stored {
    /// Lists and maps name their levels in many ways, so `role` is the name that a mapping uses.
    fn new(
        field: &ArrowField,
        role: &str,
        mapping: Option<&NameMapping>,
        next_leaf: &mut usize,
    ) -> Self {
        let mapped = mapping.and_then(|mapping| mapping.get(role));
        let (inner, first_leaf) = (mapped.and_then(|mapped| mapped.fields.as_ref()), *next_leaf);
        let mut child = |field: &ArrowField, role: &str| Self::new(field, role, inner, next_leaf);
        let children = match field.data_type() {
            A::Struct(fields) => fields.iter().map(|field| child(field, field.name())).collect(),
            A::List(element) => vec![child(element, "element")],
            A::Map(entries, _) => match entries.data_type() {
                A::Struct(pair) => pair
                    .iter()
                    .zip(["key", "value"])
                    .map(|(field, role)| child(field, role))
                    .collect(),
                _ => Vec::new(),
            },
            _ => {
                *next_leaf += 1;
                Vec::new()
            }
        };
        Self {
            id: field_id(field).or(mapped.and_then(|mapped| mapped.field_id)),
            name: field.name().clone(),
            data_type: field.data_type().clone(),
            leaves: first_leaf..*next_leaf,
            children,
        }
    }

    fn add_leaves(&self, field: &Field, leaves: &mut Vec<usize>) {
        let before = leaves.len();
        match &field.ty {
            Type::Struct(fields) => {
                fields.iter().for_each(|field| {
                    find(&self.children, field)
                        .into_iter()
                        .for_each(|it| it.add_leaves(field, leaves))
                });
            }
            other => other
                .children()
                .iter()
                .zip(&self.children)
                .for_each(|(field, it)| it.add_leaves(field, leaves)),
        }
        if leaves.len() == before {
            self.add_any_leaf(leaves);
        }
    }

    /// It takes a column of a struct to tell where the struct is null, and both of a map.
    fn add_any_leaf(&self, leaves: &mut Vec<usize>) {
        match (&self.data_type, self.children.as_slice()) {
            (A::Struct(_), [first, ..]) => first.add_any_leaf(leaves),
            _ => leaves.extend(self.leaves.clone()),
        }
    }

    fn within<'a>(&self, parent: &'a ArrayRef) -> Option<&'a ArrayRef> {
        parent.as_struct_opt()?.column_by_name(&self.name)
    }

    fn mismatch(&self, field: &Field) -> Error {
        Error::corrupt(format!("the table has {}, but the file has {}", field.ty, self.data_type))
    }
}
