//! The fields of a data file, as a tree in which they are found by field id.

use std::ops::{Deref, Range};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType as A, Field as ArrowField, Fields};
use foldhash::HashMap;
use growler_format::{Error, Field, NameMapping, PrimitiveType, Type};

use crate::batch::field_id;

/// The most sibling fields that are searched linearly. A longer list gets hash maps.
const FEW_FIELDS: usize = 32;

/// A field as it is stored in the file.
pub(super) struct StoredField {
    id: Option<i32>,
    pub(super) name: String,
    pub(super) data_type: A,
    /// The positions of the Parquet leaf columns that make up this field.
    pub(super) leaves: Range<usize>,
    pub(super) children: Siblings,
}

/// The columns of a file, or the fields of a struct, in the file's order.
#[derive(Default)]
pub(super) struct Siblings {
    fields: Vec<StoredField>,
    /// An index of `fields`, if there are more than `FEW_FIELDS`.
    positions: Option<Box<Positions>>,
}

/// For each field id and each name, the position of the first field that has it.
struct Positions {
    by_id: HashMap<i32, usize>,
    by_name: HashMap<String, usize>,
}

impl FromIterator<StoredField> for Siblings {
    fn from_iter<I: IntoIterator<Item = StoredField>>(fields: I) -> Self {
        let fields = Vec::from_iter(fields);
        let last_first = || fields.iter().enumerate().rev();
        let positions = (fields.len() > FEW_FIELDS).then(|| {
            let by_id = last_first().filter_map(|(at, field)| Some((field.id?, at)));
            let by_name = last_first().map(|(at, field)| (field.name.clone(), at));
            Box::new(Positions { by_id: by_id.collect(), by_name: by_name.collect() })
        });
        Self { fields, positions }
    }
}

impl Deref for Siblings {
    type Target = [StoredField];

    fn deref(&self) -> &[StoredField] {
        &self.fields
    }
}

impl Siblings {
    /// Finds `field` by its id. A field of type `unknown` is never found, so that it reads as null.
    pub(super) fn find(&self, field: &Field) -> Option<&StoredField> {
        match self.positions.as_deref() {
            _ if field.ty.as_primitive() == Some(&PrimitiveType::Unknown) => None,
            Some(Positions { by_id, .. }) => Some(&self.fields[*by_id.get(&field.id)?]),
            None => self.fields.iter().find(|stored| stored.id == Some(field.id)),
        }
    }

    /// Finds the array of the field `stored` among `arrays`, by name. `decoded` describes `arrays`,
    /// one field for each. Those fields are usually in the file's order, which allows a binary
    /// search.
    pub(super) fn pick<'a>(
        &self,
        stored: &StoredField,
        decoded: &Fields,
        arrays: &'a [ArrayRef],
    ) -> Option<&'a ArrayRef> {
        let by_order = self.positions.as_deref().and_then(|Positions { by_name, .. }| {
            let wanted = by_name.get(&stored.name);
            decoded.binary_search_by_key(&wanted, |field| by_name.get(field.name())).ok()
        });
        arrays.get(by_order.or_else(|| Some(decoded.find(&stored.name)?.0))?)
    }

    pub(super) fn within<'a>(
        &self,
        stored: &StoredField,
        parent: &'a ArrayRef,
    ) -> Option<&'a ArrayRef> {
        let parent = parent.as_struct_opt()?;
        self.pick(stored, parent.fields(), parent.columns())
    }
}

impl StoredField {
    /// Describes `field` and its children. `role` is the name to look up in the name mapping. For
    /// the parts of a list or map, `role` is `element`, `key` or `value`, whatever the file calls
    /// them.
    pub(super) fn new(
        field: &ArrowField,
        role: &str,
        mapping: Option<&NameMapping>,
        next_leaf: &mut usize,
    ) -> Self {
        let mapped = mapping.and_then(|mapping| mapping.get(role));
        let inner = mapped.and_then(|mapped| mapped.fields.as_ref());
        let first_leaf = *next_leaf;
        let mut child = |field: &ArrowField, role: &str| Self::new(field, role, inner, next_leaf);
        let children = match field.data_type() {
            A::Struct(fields) => fields.iter().map(|field| child(field, field.name())).collect(),
            A::List(element) => Siblings::from_iter([child(element, "element")]),
            A::Map(entries, _) => match entries.data_type() {
                A::Struct(pair) => {
                    let parts = pair.iter().zip(["key", "value"]);
                    parts.map(|(field, role)| child(field, role)).collect()
                }
                _ => Siblings::default(),
            },
            _ => {
                *next_leaf += 1;
                Siblings::default()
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

    pub(super) fn add_leaves(&self, field: &Field, leaves: &mut Vec<usize>) {
        if field.ty == PrimitiveType::Variant.into() {
            return leaves.extend(self.leaves.clone());
        }
        let before = leaves.len();
        for (position, child) in field.ty.children().iter().enumerate() {
            let stored = match field.ty {
                Type::Struct(_) => self.children.find(child),
                _ => self.children.get(position),
            };
            stored.into_iter().for_each(|stored| stored.add_leaves(child, leaves));
        }
        if leaves.len() == before {
            self.add_any_leaf(leaves);
        }
    }

    /// Adds to `leaves` enough Parquet columns to show in which rows this field is null. For a
    /// struct, one child is enough.
    pub(super) fn add_any_leaf(&self, leaves: &mut Vec<usize>) {
        match (&self.data_type, &self.children[..]) {
            (A::Struct(_), [first, ..]) => first.add_any_leaf(leaves),
            _ => leaves.extend(self.leaves.clone()),
        }
    }

    pub(super) fn mismatch(&self, field: &Field) -> Error {
        Error::corrupt(format!("the table has {}, but the file has {}", field.ty, self.data_type))
    }
}
