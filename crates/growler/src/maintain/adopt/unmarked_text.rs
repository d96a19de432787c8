//! Adopting unmarked text: Parquet columns of bytes that hold UTF-8 but do not say so, as Impala
//! and old versions of Hive write them. Such a column is taken as a string if the table or the user
//! says that it is one. The file is then copied, since Spark and DuckDB cannot read the original's
//! bytes as a string column.

use growler_format::{Field, NameMapping, PrimitiveType as T, Result, Schema, Type};

use super::schema_merge::{Match, find, inside};

/// The column types that say which of a file's byte columns hold text. `by_table` has the table's
/// columns. `by_user` has those that the user gave or that a Hive-style catalog declares.
#[derive(Default)]
pub(super) struct Declared {
    pub(super) by_table: Vec<Field>,
    pub(super) mapping: NameMapping,
    pub(super) by_user: Vec<Field>,
}

impl Declared {
    /// Changes each `binary` field in a file's `fields`, at any depth, to `string` if it is
    /// declared as one. Returns whether any field changed.
    pub(super) fn mark_text(&self, fields: &mut [Field]) -> Result<bool> {
        let is_new = |it: &&Field| matches!(Schema::position(&self.by_table, &it.name), Ok(None));
        let given: Vec<Field> = self.by_user.iter().filter(is_new).cloned().collect();
        Ok(mark(fields, &self.by_table, Some(&self.mapping))? | mark(fields, &given, None)?)
    }
}

fn mark(fields: &mut [Field], declared: &[Field], mapping: Option<&NameMapping>) -> Result<bool> {
    let mut has_marked = false;
    for field in fields {
        let Match::Column(column) = find(&field.name, declared, mapping)? else { continue };
        let children = match &mut field.ty {
            Type::Primitive(ty @ T::Binary) if column.ty == T::String.into() => {
                *ty = T::String;
                has_marked = true;
                continue;
            }
            Type::Primitive(_) => continue,
            Type::Struct(fields) => &mut fields[..],
            Type::List(element) => std::slice::from_mut(&mut **element),
            Type::Map(entry) => &mut entry[..],
        };
        has_marked |= mark(children, column.ty.children(), inside(mapping, column))?;
    }
    Ok(has_marked)
}
