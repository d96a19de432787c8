//! The envelope of a change feed: the input columns that are not stored, because they only mark
//! rows as deletes or are ignored.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema as ArrowSchema};
use growler_format::{
    Error, Field, FormatVersion, Limits, PrimitiveType as T, Remedy, Result, Schema, Type,
};
use growler_plan::Filter;

use super::ChangeFeed;
use crate::batch::{Conformer, column_by_id, iceberg_schema, matching_rows, with_optional_fields};
use crate::io::failure::WithKind;

pub(in crate::change) struct Envelope {
    table: Arc<Schema>,
    limits: Limits,
    delete_when: Option<Filter>,
    /// The paths of the columns that `delete_when` names.
    tested: Vec<Vec<String>>,
    ignored: Vec<String>,
    /// If set, every column but these is ignored.
    only: Option<Vec<String>>,
    /// The columns that `delete_when` names, but that are neither in the table nor in any input so
    /// far.
    unseen: Vec<String>,
}

fn same_name(first: &str, second: &str) -> bool {
    first.to_lowercase() == second.to_lowercase()
}

impl Envelope {
    pub(in crate::change) fn new(
        feed: &ChangeFeed,
        table: &Arc<Schema>,
        limits: Limits,
        now_ms: i64,
    ) -> Result<Self> {
        let delete_when = feed.delete_when.clone().map(|filter| filter.at(now_ms));
        let tested = delete_when.as_ref().map_or(Ok(Vec::new()), |it| it.column_paths(&limits))?;
        let outermost =
            |key: &String| Ok(table.column(key)?.path().map(|it| it.name.clone()).next());
        let only = match feed.has_only_keys {
            true => feed.keys(table)?.iter().map(outermost).collect::<Result<_>>()?,
            false => None,
        };
        let ignored = feed.ignore_columns.clone();
        let mut envelope = Self {
            table: table.clone(),
            limits,
            delete_when,
            tested,
            ignored,
            only,
            unseen: Vec::new(),
        };
        let names = envelope.tested.iter().map(|path| path[0].clone());
        envelope.unseen =
            names.filter(|it| !envelope.is_in_table(it) && !envelope.is_ignored(it)).collect();
        Ok(envelope)
    }

    fn is_in_table(&self, name: &str) -> bool {
        !matches!(Schema::position(self.table.fields(), name), Ok(None))
    }

    fn is_tested(&self, name: &str) -> bool {
        self.tested.iter().any(|path| same_name(&path[0], name))
    }

    fn is_ignored(&self, name: &str) -> bool {
        let is_among = |names: &Vec<String>| names.iter().any(|it| same_name(it, name));
        is_among(&self.ignored) || self.only.as_ref().is_some_and(|only| !is_among(only))
    }

    /// Returns the columns of `batch` that are to be stored.
    pub(in crate::change) fn contents(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        columns_where(batch, |name| {
            !self.is_ignored(name) && (!self.is_tested(name) || self.is_in_table(name))
        })
    }

    /// Returns a bit for each row of `batch`, which is set if the row is a delete.
    pub(super) fn deletes(
        &mut self,
        batch: &RecordBatch,
        truncate_nanos: bool,
    ) -> Result<BooleanBuffer> {
        let Some(filter) = &self.delete_when else {
            return Ok(BooleanBuffer::new_unset(batch.num_rows()));
        };
        let tested = columns_where(batch, |name| self.is_tested(name))?;
        let given = tested.schema_ref().fields();
        self.unseen.retain(|name| !given.iter().any(|it| same_name(it.name(), name)));

        let mut fields = self.table.fields().to_vec();
        fields.retain(|field| self.is_tested(&field.name));
        let own = given
            .iter()
            .filter(|it| !self.is_in_table(it.name()) && *it.data_type() != DataType::Null);
        let own = ArrowSchema::new(Vec::from_iter(own.cloned()));
        if !own.fields().is_empty() {
            fields.extend_from_slice(iceberg_schema(&own, FormatVersion::V3)?.fields());
        }
        // If the filter names a column that is in neither the table nor this batch, treat the
        // column as null. Give it the type `unknown`, or `string` if the filter cannot be bound to
        // `unknown`.
        let bind = |ty: T| {
            let mut fields = fields.clone();
            self.tested.iter().try_for_each(|path| add_if_absent(&mut fields, path, &ty))?;
            let schema =
                if fields.is_empty() { Schema::new(fields) } else { Schema::numbered(fields)? };
            let schema = with_optional_fields(&schema);
            Ok::<_, Error>((filter.bind(&schema, &self.limits)?, Arc::new(schema)))
        };
        let (predicate, schema) = bind(T::Unknown).or_else(|_| bind(T::String))?;
        let columns = match schema.fields().is_empty() {
            true => Vec::new(),
            false => {
                Conformer::new(schema.clone(), truncate_nanos)?.conform(&tested, 0)?.into_parts().1
            }
        };
        matching_rows(&predicate, batch.num_rows(), &|id| {
            column_by_id(schema.fields(), &columns, id)
        })
    }

    /// Fails if `delete_when` names a column that neither the table nor any input row had. The name
    /// may be misspelt, and every delete would then be stored as a row.
    pub(super) fn check_all_seen(&self) -> Result<()> {
        self.unseen.first().map_or(Ok(()), |column| {
            let cause = format!("the condition for deletes names `{column}`, which neither the table nor the input has");
            Err(Error::invalid(cause).with_remedy(Remedy::IgnoreColumn { column: column.clone() }))
        })
    }
}

fn columns_where(batch: &RecordBatch, is_kept: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let fields = batch.schema_ref().fields();
    batch
        .project(&Vec::from_iter((0..fields.len()).filter(|at| is_kept(fields[*at].name()))))
        .or_invalid()
}

/// Adds a column of type `ty` at `path`, and any missing parent structs, unless `fields` already
/// has that column.
fn add_if_absent(fields: &mut Vec<Field>, path: &[String], ty: &T) -> Result<()> {
    let [name, rest @ ..] = path else { return Ok(()) };
    let position = Schema::position(fields, name)?.unwrap_or_else(|| {
        let ty = if rest.is_empty() { ty.clone().into() } else { Type::Struct(Vec::new()) };
        fields.push(Field::new(0, name, ty, false));
        fields.len() - 1
    });
    match &mut fields[position].ty {
        Type::Struct(children) => add_if_absent(children, rest, ty),
        _ => Ok(()),
    }
}
