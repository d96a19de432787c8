//! Schemas, and finding their columns by name or id.

mod change;
pub mod reserved;
mod text;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use change::ColumnChange;
pub(crate) use text::parse_primitive;

use crate::error::Remedy;
use crate::limits::Limits;
use crate::syntax::{Scanner, did_you_mean, quoted};
use crate::types::{Field, PrimitiveType, Type};
use crate::version::FormatVersion;
use crate::{Error, ErrorKind, Result};

/// The hard cap on a schema's nesting, whatever [`Limits::schema_depth`] is set to. Schemas are
/// walked recursively, so a deeper schema could overflow the caller's stack.
pub(crate) const MAX_DEPTH: usize = 250;

/// A table's columns.
///
/// It parses from text such as `id long not null, tags list<string>, at struct<x int, y int>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Schema {
    #[serde(rename = "type")]
    tag: StructTag,
    #[serde(default)]
    schema_id: i32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    identifier_field_ids: Vec<i32>,
    fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StructTag {
    Struct,
}

/// A field together with the fields it is nested in.
#[derive(Clone, Debug)]
pub struct Column<'a> {
    /// The enclosing fields, outermost first.
    pub parents: Vec<&'a Field>,
    /// The field itself.
    pub field: &'a Field,
}

/// An owned copy of a [`Column`], which can be used without the schema. The column is never inside
/// a list or map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldPath {
    /// The enclosing structs, outermost first, each emptied of its fields.
    pub parents: Vec<Field>,
    /// The field itself.
    pub field: Field,
}

impl FieldPath {
    /// Borrows the path.
    pub fn as_column(&self) -> Column<'_> {
        Column { parents: self.parents.iter().collect(), field: &self.field }
    }
}

impl From<Field> for FieldPath {
    fn from(field: Field) -> Self {
        Self { parents: Vec::new(), field }
    }
}

impl<'a> Column<'a> {
    /// Returns an owned copy of the column. Fails if it is inside a list or a map.
    pub fn to_path(&self) -> Result<FieldPath> {
        if self.is_repeated() {
            return Err(repeated().in_column(self.name()));
        }
        let emptied = |parent: &&Field| Field { ty: Type::Struct(Vec::new()), ..(*parent).clone() };
        let parents = self.parents.iter().map(emptied).collect();
        Ok(FieldPath { parents, field: self.field.clone() })
    }

    /// The enclosing fields, then the field itself.
    pub fn path(&self) -> impl Iterator<Item = &'a Field> + '_ {
        self.parents.iter().copied().chain([self.field])
    }

    /// The full name, with dots between levels.
    pub fn name(&self) -> String {
        self.path().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".")
    }

    /// The full name as it has to be typed in a filter or a partition spec.
    pub fn quoted_name(&self) -> String {
        self.path().map(|field| quoted(&field.name)).collect::<Vec<_>>().join(".")
    }

    /// Whether the column can be null, because the field or any enclosing field is optional.
    pub fn is_nullable(&self) -> bool {
        self.path().any(|field| !field.required)
    }

    /// Whether the field is inside a list or a map.
    pub fn is_repeated(&self) -> bool {
        self.parents.iter().any(|parent| !matches!(parent.ty, Type::Struct(_)))
    }

    /// Returns the column's primitive type. Fails if the type is not an ordered primitive, or if
    /// the column is inside a list or a map.
    pub fn scalar_type(&self) -> Result<&'a PrimitiveType> {
        match &self.field.ty {
            _ if self.is_repeated() => Err(repeated()),
            Type::Primitive(PrimitiveType::Unsupported(name)) => {
                Err(Error::unsupported(format!("{name} columns are not supported")))
            }
            Type::Primitive(primitive) if primitive.is_ordered() => Ok(primitive),
            Type::Primitive(other) => Err(Error::invalid(format!(
                "it is a {other}, whose values cannot be compared or ordered"
            ))),
            nested => Err(Error::invalid(format!("it is a {nested}, not a single value"))),
        }
        .map_err(|error| error.in_column(self.name()))
    }
}

impl Schema {
    /// A schema of these fields, with their ids as they are.
    pub fn new(fields: Vec<Field>) -> Self {
        Self { tag: StructTag::Struct, schema_id: 0, identifier_field_ids: Vec::new(), fields }
    }

    /// A schema of these fields, with new ids from 1. As in Java, all fields of a struct are
    /// numbered before their children.
    pub fn numbered(mut fields: Vec<Field>) -> Result<Self> {
        assign_ids(&mut fields, &mut 0);
        let schema = Self::new(fields);
        schema.validate()?;
        Ok(schema)
    }

    /// The id by which snapshots refer to this schema.
    pub fn id(&self) -> i32 {
        self.schema_id
    }

    /// The top-level columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The ids of the fields that identify a row, if the table declares any.
    pub fn identifier_field_ids(&self) -> &[i32] {
        &self.identifier_field_ids
    }

    /// Every field at every level, parents before their children.
    pub fn columns(&self) -> Vec<Column<'_>> {
        let mut columns = Vec::new();
        let mut pending: Vec<Column<'_>> =
            self.fields.iter().rev().map(|field| Column { parents: Vec::new(), field }).collect();
        while let Some(column) = pending.pop() {
            let children = column.field.ty.children().iter().rev();
            pending
                .extend(children.map(|field| Column { parents: column.path().collect(), field }));
            columns.push(column);
        }
        columns
    }

    /// The field with this id, at any level.
    pub fn column_by_id(&self, id: i32) -> Option<Column<'_>> {
        fn search(fields: &[Field], id: i32) -> Option<Column<'_>> {
            fields.iter().find_map(|field| {
                if field.id == id {
                    return Some(Column { parents: Vec::new(), field });
                }
                let mut column = search(field.ty.children(), id)?;
                column.parents.insert(0, field);
                Some(column)
            })
        }
        search(&self.fields, id)
    }

    /// Finds a field by its top-level name, or by a path such as `home."zip code"`.
    pub fn column(&self, name: &str) -> Result<Column<'_>> {
        let mut scanner = Scanner::new(name);
        let is_own_name = self.fields.iter().any(|field| field.name == name);
        match scanner.path() {
            Ok(path) if scanner.is_done() && !is_own_name => self.column_at(&path),
            _ => self.column_at(&[name]),
        }
    }

    /// Splits a path such as `home."zip code"` into its names. Other text is taken as one name.
    pub fn path_of(text: &str) -> Vec<String> {
        let mut scanner = Scanner::new(text);
        scanner.path().ok().filter(|_| scanner.is_done()).unwrap_or_else(|| vec![text.to_owned()])
    }

    /// The field at a path of names. Each name is matched as by [`Schema::position`].
    pub fn column_at(&self, path: &[impl AsRef<str>]) -> Result<Column<'_>> {
        let name = path.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(".");
        let mut found: Vec<&Field> = Vec::new();
        for part in path {
            let fields = found.last().map_or(self.fields(), |parent| parent.ty.children());
            let Some(index) = Self::position(fields, part.as_ref())? else {
                // The path leads nowhere, but a column's own name may contain dots. So try the
                // joined path as the name of a top-level column.
                let index =
                    Self::position(&self.fields, &name)?.ok_or_else(|| self.unknown(&name))?;
                return Ok(Column { parents: Vec::new(), field: &self.fields[index] });
            };
            found.push(&fields[index]);
        }
        let field = found.pop().ok_or_else(|| self.unknown(&name))?;
        Ok(Column { parents: found, field })
    }

    /// Returns the position of the field called `name`. If no field matches exactly, letter case is
    /// ignored. It is an error if two fields then match.
    pub fn position(fields: &[Field], name: &str) -> Result<Option<usize>> {
        if let Some(exact) = fields.iter().position(|field| field.name == name) {
            return Ok(Some(exact));
        }
        let lower = name.to_lowercase();
        let mut alike =
            fields.iter().enumerate().filter(|(_, field)| field.name.to_lowercase() == lower);
        match (alike.next(), alike.next()) {
            (Some((_, a)), Some((_, b))) => {
                Err(Error::invalid(format!("it could mean `{}` or `{}`", a.name, b.name))
                    .in_column(name))
            }
            (only, _) => Ok(only.map(|(index, _)| index)),
        }
    }

    /// Returns the error for an unknown column `name`. The message suggests the most similar name.
    pub fn unknown(&self, name: &str) -> Error {
        let names: Vec<String> = self.columns().iter().map(Column::name).collect();
        let mut hint = did_you_mean(name, names.iter().map(String::as_str));
        if hint.is_empty() {
            let first: Vec<&str> =
                self.fields.iter().take(20).map(|field| field.name.as_str()).collect();
            let more = if self.fields.len() > first.len() { ", …" } else { "" };
            hint = format!("; the columns are {}{more}", first.join(", "));
        }
        Error::unknown_column(name, format!("the table has no such column{hint}"))
    }

    pub(crate) fn highest_id(&self) -> i32 {
        self.columns().iter().map(|column| column.field.id).max().unwrap_or(0)
    }

    /// Refuses a schema that nests deeper than `limits` allow.
    pub fn check_depth(&self, limits: &Limits) -> Result<()> {
        fn exceeds(fields: &[Field], levels: usize) -> bool {
            fields.iter().any(|field| levels == 0 || exceeds(field.ty.children(), levels - 1))
        }
        if exceeds(&self.fields, MAX_DEPTH) {
            Err(too_deep())
        } else if exceeds(&self.fields, limits.schema_depth) {
            Err(Limits::exceeded("the nesting of the schema", "schema-depth", limits.schema_depth))
        } else {
            Ok(())
        }
    }

    /// Checks that a table of format `version` may have this schema.
    pub(crate) fn check_version(&self, version: FormatVersion) -> Result<()> {
        for column in self.columns().iter().filter(|_| version < FormatVersion::V3) {
            let field = column.field;
            let feature = match field.ty.as_primitive() {
                Some(primitive) if primitive.needs_v3() => format!("type {primitive}"),
                _ if field.initial_default.is_some() => "a default value".to_owned(),
                _ => continue,
            };
            return Err(Error::invalid(format!("{feature} needs format version 3"))
                .in_column(column.name()));
        }
        Ok(())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.fields.is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        let mut ids = HashSet::new();
        let mut names = HashSet::new();
        for column in self.columns() {
            let field = column.field;
            let fault = if column.parents.len() >= MAX_DEPTH {
                return Err(too_deep());
            } else if field.name.is_empty() {
                "a name cannot be empty"
            } else if !ids.insert(field.id) {
                "its field id is used twice"
            } else if !names.insert(column.name()) {
                "the name is used twice"
            } else if field.ty == Type::Struct(Vec::new()) {
                "a struct needs at least one field"
            } else if field.required && field.ty == PrimitiveType::Unknown.into() {
                "a column of type unknown cannot be required"
            } else {
                continue;
            };
            return Err(Error::invalid(fault).in_column(column.name()));
        }
        Ok(())
    }
}

fn repeated() -> Error {
    Error::invalid("it is inside a list or map, so a row has no single value")
}

pub(crate) fn too_deep() -> Error {
    Error::new(ErrorKind::LimitExceeded, format!("the schema nests deeper than {MAX_DEPTH} levels"))
        .with_remedy(Remedy::StayWithinLimit { name: "schema-depth" })
}

fn assign_ids(fields: &mut [Field], last_id: &mut i32) {
    for field in fields.iter_mut() {
        *last_id = last_id.saturating_add(1);
        field.id = *last_id;
    }
    for field in fields {
        assign_ids(field.ty.children_mut(), last_id);
    }
}
