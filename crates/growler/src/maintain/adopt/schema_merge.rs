//! Merging the schemas of the Parquet files that `Table::adopt` adds to a table, and matching the
//! files' columns to the table's columns.
//!
//! The files are not rewritten. So a column's type may differ between files only by one of
//! Iceberg's type promotions, such as `int` to `long`.

use std::collections::BTreeSet;

use growler_format::{
    Column, ColumnChange, Error, Field, FormatVersion, NameMapping, PrimitiveType as T, Result,
    Schema, Type,
};

/// Merges one file's `fields` into `merged`, widening types as needed. If two types are
/// incompatible, the earlier type is kept, and [`Binder`] later rejects the file.
pub(super) fn merge(merged: &mut Vec<Field>, fields: &[Field]) -> Result<()> {
    for field in fields {
        match Schema::position(merged, &field.name)? {
            Some(position) => merge_type(&mut merged[position].ty, &field.ty)?,
            None => merged.push(field.clone()),
        }
    }
    Ok(())
}

/// Gives the files' `stored` columns the names and order of the `declared` ones. A column also gets
/// its declared type if the stored type can be promoted to it. A declared column that no file has
/// is added.
pub(super) fn as_declared(mut stored: Vec<Field>, declared: &[Field]) -> Result<Vec<Field>> {
    let mut columns = Vec::new();
    for column in declared {
        let mut ty = column.ty.clone();
        if let Some(position) = Schema::position(&stored, &column.name)? {
            ty = stored.remove(position).ty;
            merge_type(&mut ty, &column.ty)?;
        }
        columns.push(Field::new(0, &column.name, ty, false));
    }
    Ok([columns, stored].concat())
}

fn merge_type(merged: &mut Type, other: &Type) -> Result<()> {
    match (merged, other) {
        (Type::Struct(merged), Type::Struct(fields)) => merge(merged, fields)?,
        (Type::List(merged), Type::List(element)) => merge_type(&mut merged.ty, &element.ty)?,
        (Type::Map(merged), Type::Map(entry)) => {
            merged.iter_mut().zip(&**entry).try_for_each(|(a, b)| merge_type(&mut a.ty, &b.ty))?
        }
        (merged, _) if fits(merged, other) => *merged = other.clone(),
        _ => {}
    }
    Ok(())
}

/// Whether every engine can read a file's primitive type `stored` as the table's type `column`.
fn fits(stored: &Type, column: &Type) -> bool {
    match (stored, column) {
        (Type::Primitive(T::Unknown), _) => true,
        (Type::Primitive(from), Type::Primitive(to)) => from.promotes_to(to, FormatVersion::V2),
        _ => false,
    }
}

/// Removes the parts of `field` whose type is still `unknown`. Returns `None` if nothing is left.
pub(super) fn typed(mut field: Field) -> Option<Field> {
    match &mut field.ty {
        Type::Primitive(T::Unknown) => return None,
        Type::Primitive(_) => return Some(field),
        Type::Struct(fields) => *fields = fields.drain(..).filter_map(typed).collect(),
        Type::List(element) => **element = typed(Field::clone(element))?,
        Type::Map(entry) => **entry = [typed(entry[0].clone())?, typed(entry[1].clone())?],
    }
    (!field.ty.children().is_empty()).then_some(field)
}

/// The result of looking up a file's column in the table's schema.
pub(super) enum Match<'a> {
    Column(&'a Field),
    Dropped,
    /// The files have the column, but the Hive-style table's catalog does not declare it.
    Undeclared,
    New,
}

/// Finds the table's column for a file's column `name`. Checks the name mapping first, since the
/// mapping keeps the old names of renamed columns.
pub(super) fn find<'a>(
    name: &str,
    columns: &'a [Field],
    mapping: Option<&NameMapping>,
) -> Result<Match<'a>> {
    Ok(match mapping.and_then(|mapping| mapping.get(name)) {
        Some(mapped) if mapped.is_hidden() => Match::Undeclared,
        Some(mapped) => (columns.iter().find(|column| Some(column.id) == mapped.field_id))
            .map_or(Match::Dropped, Match::Column),
        None => {
            Schema::position(columns, name)?.map_or(Match::New, |at| Match::Column(&columns[at]))
        }
    })
}

/// Returns the column additions and widenings that let the table's `columns` hold the files'
/// `fields`. The `parents` are the fields that enclose `columns`, outermost first.
pub(super) fn changes(
    fields: &[Field],
    parents: &[&Field],
    columns: &[Field],
    mapping: Option<&NameMapping>,
) -> Result<Vec<ColumnChange>> {
    let mut all = Vec::new();
    for field in fields {
        match find(&field.name, columns, mapping)? {
            Match::New => {
                let path = parents.iter().map(|parent| parent.name.clone()).collect();
                all.push(ColumnChange::Add(path, field.clone().into()));
            }
            Match::Column(column) if fits(&column.ty, &field.ty) && column.ty != field.ty => {
                let name = Column { parents: parents.to_vec(), field: column }.quoted_name();
                all.push(ColumnChange::Widen(name, field.ty.to_string()));
            }
            Match::Column(column) if is_same_kind(&column.ty, &field.ty) => {
                let parents = [parents, &[column]].concat();
                let mapping = inside(mapping, column);
                all.extend(changes(field.ty.children(), &parents, column.ty.children(), mapping)?);
            }
            _ => {}
        }
    }
    Ok(all)
}

fn is_same_kind(a: &Type, b: &Type) -> bool {
    a.as_primitive().is_none() && std::mem::discriminant(a) == std::mem::discriminant(b)
}

pub(super) fn inside<'a>(
    mapping: Option<&'a NameMapping>,
    column: &Field,
) -> Option<&'a NameMapping> {
    mapping?.by_id(column.id)?.fields.as_ref()
}

/// Matches each column of one file to a table column, and rejects incompatible types or field ids.
#[derive(Default)]
pub(super) struct Binder {
    /// The table's field id for each Parquet column, in order, or `None` for a skipped column.
    pub(super) ids: Vec<Option<i32>>,
    /// For each matched column, its field id in the table and its name in the file.
    pub(super) names: Vec<(i32, String)>,
    pub(super) notes: BTreeSet<String>,
    has_ids: bool,
}

impl Binder {
    pub(super) fn new(fields: &[Field], schema: &Schema, mapping: &NameMapping) -> Result<Self> {
        let mut binder = Self { has_ids: fields.iter().any(|it| it.id != 0), ..Self::default() };
        binder.bind(fields, schema.fields(), Some(mapping))?;
        Ok(binder)
    }

    fn bind(
        &mut self,
        fields: &[Field],
        columns: &[Field],
        mapping: Option<&NameMapping>,
    ) -> Result<()> {
        for field in fields {
            let why = match find(&field.name, columns, mapping)? {
                Match::Column(column) => {
                    self.bind_one(field, column, mapping)
                        .map_err(|error| error.in_column(&field.name))?;
                    continue;
                }
                Match::Dropped => "the table has dropped it",
                Match::Undeclared => "the catalog does not declare it",
                Match::New => "no file gives it a type yet",
            };
            self.notes.insert(format!("left out the column `{}`, since {why}", field.name));
            self.skip(field);
        }
        Ok(())
    }

    fn bind_one(
        &mut self,
        field: &Field,
        column: &Field,
        mapping: Option<&NameMapping>,
    ) -> Result<()> {
        if let Some((_, other)) = self.names.iter().find(|(id, _)| *id == column.id) {
            let message = format!("both it and `{other}` would be the table's `{}`", column.name);
            return Err(Error::invalid(message));
        }
        // If a file has field ids, readers use those and ignore the name mapping, so the ids must
        // match the table's.
        if self.has_ids && field.id != column.id {
            return Err(Error::invalid(format!(
                "the file gives it the field id {}, but the table {}, so readers would mix up its \
                 columns; `append` copies such a file",
                field.id, column.id
            )));
        }
        self.names.push((column.id, field.name.clone()));
        if is_same_kind(&field.ty, &column.ty) {
            return self.bind(field.ty.children(), column.ty.children(), inside(mapping, column));
        }
        if !fits(&field.ty, &column.ty) {
            return Err(Error::invalid(format!(
                "it is {} here but {} in other files or the table, and no Iceberg column reads both",
                field.ty, column.ty
            )));
        }
        self.ids.push(column.ty.as_primitive().map(|_| column.id));
        Ok(())
    }

    fn skip(&mut self, field: &Field) {
        match field.ty.as_primitive() {
            Some(_) => self.ids.push(None),
            None => field.ty.children().iter().for_each(|child| self.skip(child)),
        }
    }
}
