//! Schema evolution: the changes to a schema that are possible without rewriting data files.

use super::{Column, Schema, assign_ids, text};
use crate::syntax::Scanner;
use crate::types::{Field, Type};
use crate::value::Value;
use crate::version::FormatVersion;
use crate::{Error, Result};

/// One change to a schema. Columns are named as in [`Schema::column`]. In a path, the parts of a
/// list or map are called `element`, `key` and `value`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ColumnChange {
    /// Adds a field to the struct at the given path. An empty path adds a top-level column. The
    /// field and any fields nested in it get new ids.
    Add(Vec<String>, Box<Field>),
    /// Drops a column.
    Drop(String),
    /// Renames a column. The new name is given without the names of its parents.
    Rename(String, String),
    /// Moves a column to just after the named sibling. With `None`, the column becomes the first.
    Move(String, Option<String>),
    /// Promotes a column to a type given as text.
    Widen(String, String),
    /// Lets a column be null.
    MakeOptional(String),
    /// Sets or clears the default for new rows that give no value for the column (v3).
    SetDefault(String, Option<String>),
    /// Sets the identifier fields, whose values identify a row, and makes them required. The caller
    /// must know that no row has a null in them.
    Identify(Vec<String>),
}

impl ColumnChange {
    /// Parses an `Add` change from text such as `address.zip string not null default '0000'`.
    pub fn add(definition: &str) -> Result<Self> {
        let mut scanner = Scanner::new(definition);
        let mut path = scanner.path()?;
        let field = text::field_named(path.pop().unwrap_or_default(), &mut scanner, path.len())?;
        let addition = Self::Add(path, field.into());
        if scanner.is_done() { Ok(addition) } else { Err(scanner.expected("the end")) }
    }
}

impl Schema {
    pub(crate) fn change(
        &mut self,
        change: &ColumnChange,
        last_id: &mut i32,
        version: FormatVersion,
    ) -> Result<()> {
        let name = match change {
            ColumnChange::Add(parent, field) => {
                return self.add(parent, Field::clone(field), last_id);
            }
            ColumnChange::Identify(names) => return self.identify_by(names),
            ColumnChange::Drop(name)
            | ColumnChange::Rename(name, _)
            | ColumnChange::Move(name, _)
            | ColumnChange::Widen(name, _)
            | ColumnChange::MakeOptional(name)
            | ColumnChange::SetDefault(name, _) => name,
        };
        let column = self.column(name)?;
        let refuse = |why: &str| Err(Error::invalid(why).in_column(name));
        let id = column.field.id;
        let parents = column.parents.iter().map(|parent| parent.id).collect::<Vec<_>>();
        let in_struct =
            column.parents.last().is_none_or(|parent| matches!(parent.ty, Type::Struct(_)));
        let holds_identifier = |identifier: &i32| {
            self.column_by_id(*identifier)
                .is_some_and(|column| column.path().any(|field| field.id == id))
        };
        let is_identifier = self.identifier_field_ids.iter().any(holds_identifier);
        let in_key = is_in_map_key(&column);

        let siblings = self.children_mut(&parents);
        let position = siblings.iter().position(|field| field.id == id).unwrap_or(0);
        let field = &mut siblings[position];
        match change {
            _ if in_key => return refuse("the key of a map cannot change"),
            ColumnChange::Drop(_) | ColumnChange::MakeOptional(_) if is_identifier => {
                return refuse("it identifies the table's rows");
            }
            ColumnChange::MakeOptional(_) => field.required = false,
            ColumnChange::Widen(_, wider) => {
                let wider = text::whole_type(wider)?;
                let both = field.ty.as_primitive().zip(wider.as_primitive());
                if !both.is_some_and(|(from, to)| from.promotes_to(to, version)) {
                    return refuse(&format!(
                        "{} cannot become {wider}; Iceberg widens int to long, float to double, \
                         a decimal to more digits, and in v3 date to timestamp",
                        field.ty
                    ));
                }
                field.ty = wider;
                convert_defaults(field)?;
            }
            _ if !in_struct => {
                return refuse("it is part of a list or map, not a field of a struct");
            }
            ColumnChange::SetDefault(..) if version < FormatVersion::V3 => {
                return refuse("a default value needs format version 3");
            }
            ColumnChange::SetDefault(_, value) => {
                let default = value.as_ref().map(|text| text::default_value(&field.ty, text));
                field.write_default = default.transpose().map_err(|error| error.in_column(name))?;
            }
            ColumnChange::Rename(_, new_name) => field.name.clone_from(new_name),
            ColumnChange::Move(_, after) => {
                let sibling = |after: &String| {
                    let last_level = after.rsplit('.').next().unwrap_or(after);
                    let found =
                        Self::position(siblings, after)?.or(Self::position(siblings, last_level)?);
                    found.filter(|it| *it != position).ok_or_else(|| {
                        Error::invalid(format!("`{after}` is not beside it")).in_column(name)
                    })
                };
                match after.as_ref().map(sibling).transpose()? {
                    Some(after) if after > position => siblings[position..=after].rotate_left(1),
                    after => {
                        siblings[after.map_or(0, |after| after + 1)..=position].rotate_right(1)
                    }
                }
            }
            ColumnChange::Drop(_) | ColumnChange::Add(..) | ColumnChange::Identify(_) => {
                _ = self.struct_mut(&parents).map(|fields| fields.remove(position))
            }
        }
        self.validate()
    }

    /// Makes the named columns the identifier fields. They become required, as do the structs that
    /// hold them.
    pub fn identify_by(&mut self, names: &[String]) -> Result<()> {
        self.identifier_field_ids.clear();
        for name in names {
            let column = self.column(name)?;
            if column.scalar_type()?.is_floating() {
                return Err(
                    Error::invalid("a float or double cannot identify a row").in_column(name)
                );
            }
            let path: Vec<i32> = column.path().map(|field| field.id).collect();
            self.identifier_field_ids.push(column.field.id);
            for (depth, id) in path.iter().enumerate() {
                let siblings = self.children_mut(&path[..depth]).iter_mut();
                siblings.filter(|field| field.id == *id).for_each(|field| field.required = true);
            }
        }
        self.identifier_field_ids.sort_unstable();
        self.identifier_field_ids.dedup();
        Ok(())
    }

    fn add(&mut self, parent: &[String], mut field: Field, last_id: &mut i32) -> Result<()> {
        let name = parent.iter().chain([&field.name]).cloned().collect::<Vec<_>>().join(".");
        let refuse = |why: &str| Err(Error::invalid(why).in_column(&name));
        let column = (!parent.is_empty()).then(|| self.column_at(parent)).transpose()?;
        if column.as_ref().is_some_and(is_in_map_key) {
            return refuse("the key of a map cannot change");
        }
        let parents: Vec<i32> =
            column.iter().flat_map(|column| column.path()).map(|field| field.id).collect();
        let Some(siblings) = self.struct_mut(&parents) else {
            return refuse(
                "only a struct takes new fields; for one in a list or \
                    map, name its `element` or `value`",
            );
        };
        if Self::position(siblings, &field.name)?.is_some() {
            return refuse("the table has such a column already");
        }
        if field.required && field.initial_default.is_none() {
            return refuse(
                "the table's rows have no value for it, so it must be optional or have a default",
            );
        }
        assign_ids(std::slice::from_mut(&mut field), last_id);
        siblings.push(field);
        self.validate()
    }

    /// Returns the children of the field that `ids` leads to. `ids` are field ids, outermost first.
    fn children_mut(&mut self, ids: &[i32]) -> &mut [Field] {
        ids.iter().fold(self.fields.as_mut_slice(), |fields, id| {
            let field = fields.iter_mut().find(|field| field.id == *id);
            field.map_or(&mut [], |field| field.ty.children_mut())
        })
    }

    fn struct_mut(&mut self, ids: &[i32]) -> Option<&mut Vec<Field>> {
        let Some((last, above)) = ids.split_last() else { return Some(&mut self.fields) };
        match &mut self.children_mut(above).iter_mut().find(|field| field.id == *last)?.ty {
            Type::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    /// The columns that are optional in this schema and required in `next`.
    pub fn newly_required_in<'a>(&self, next: &'a Self) -> Vec<Column<'a>> {
        let optional = self.columns().into_iter().filter(|it| !it.field.required);
        let optional: std::collections::BTreeSet<i32> = optional.map(|it| it.field.id).collect();
        let mut columns = next.columns();
        columns.retain(|it| it.field.required && optional.contains(&it.field.id));
        columns
    }

    pub(crate) fn has_same_columns(&self, other: &Self) -> bool {
        self.fields == other.fields && self.identifier_field_ids == other.identifier_field_ids
    }

    pub(crate) fn with_id(self, schema_id: i32) -> Self {
        Self { schema_id, ..self }
    }
}

fn is_in_map_key(column: &Column<'_>) -> bool {
    let mut steps = column.path().zip(column.path().skip(1));
    steps.any(|(outer, inner)| matches!(&outer.ty, Type::Map(entry) if entry[0].id == inner.id))
}

/// Rewrites the defaults for the field's new type: a date's text differs from a timestamp's.
fn convert_defaults(field: &mut Field) -> Result<()> {
    let Type::Primitive(ty) = &field.ty else { return Ok(()) };
    for default in [&mut field.initial_default, &mut field.write_default].into_iter().flatten() {
        *default = Value::from_json(ty, default)?.as_ref().to_json(ty);
    }
    Ok(())
}
