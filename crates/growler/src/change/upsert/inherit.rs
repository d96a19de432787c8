//! Handling the fields that an upsert's input row lacks. The new row either inherits their values
//! from earlier versions of its key, or leaves them empty. By default it is an error if leaving a
//! field empty would lose a value. (A version is a stored row or an input row with that key.)

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use growler_format::{Error, FieldPath, Remedy, Result};

use super::UpsertInput;
use super::versions::Tags;
use crate::batch::column_by_id;
use crate::io::failure::WithKind;
use crate::write::Missing;

/// Chooses, for each new row and each field that it may lack, the version that supplies the value.
pub(super) struct Inheritance<'a> {
    missing: Option<Missing>,
    tags: &'a Tags,
    fields: Vec<InheritedField<'a>>,
}

struct InheritedField<'a> {
    path: &'a FieldPath,
    /// The field's value in each version.
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    /// The versions in which the struct that holds the field is null.
    outer_nulls: Option<NullBuffer>,
    by_shape: Vec<Presence>,
    /// For each new row, the index of the version that supplies the value.
    givers: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    Given,
    Absent,
    /// The field is absent, and so is a struct that holds it.
    WithinAbsent,
}

impl<'a> Inheritance<'a> {
    pub(super) fn new(
        input: &UpsertInput,
        paths: &'a [FieldPath],
        columns: &[ArrayRef],
        tags: &'a Tags,
    ) -> Result<Self> {
        let column = |id| column_by_id(input.schema.fields(), columns, id);
        let field = |path: &'a FieldPath| {
            let parents = path.as_column().parents;
            let mut by_shape = vec![Presence::Given; input.shapes.len()];
            for (lacking, shape) in &input.shapes {
                if parents.iter().any(|parent| lacking.contains(&parent.id)) {
                    by_shape[*shape as usize] = Presence::WithinAbsent;
                } else if lacking.contains(&path.field.id) {
                    by_shape[*shape as usize] = Presence::Absent;
                }
            }
            let outer = parents.last().map(|parent| column(parent.id)).transpose()?;
            let values = column(path.field.id)?;
            let outer_nulls = outer.and_then(|it| it.logical_nulls());
            Ok(InheritedField {
                path,
                nulls: values.logical_nulls(),
                values,
                outer_nulls,
                by_shape,
                givers: Vec::new(),
            })
        };
        Ok(Self {
            missing: input.options.missing,
            tags,
            fields: paths.iter().map(field).collect::<Result<_>>()?,
        })
    }

    /// Adds a new row for one key. `stored` and `newer` index the key's stored rows and input rows,
    /// oldest first. The new row is the last of `newer`.
    pub(super) fn add_row(&mut self, stored: &[usize], newer: &[usize]) -> Result<()> {
        let Some(&last) = newer.last() else { return Ok(()) };
        for field in &mut self.fields {
            let presence = |row: &usize| field.presence(self.tags, *row);
            let latest = newer.iter().rev().copied().min_by_key(presence).unwrap_or(last);
            let givers = match presence(&latest) {
                Presence::Absent | Presence::WithinAbsent if !stored.is_empty() => stored,
                _ => &[latest][..],
            };
            let (giver, cause) = match self.missing {
                Some(Missing::Keep) => (
                    givers[0],
                    "the table has several rows with one of the input's keys, and they differ in this \
                     column, so it is unclear which value to keep",
                ),
                _ => (
                    last,
                    "the input lacks it, and a row that the upsert replaces has a value there",
                ),
            };
            if givers.iter().any(|other| !field.is_same(giver, *other)) {
                let error = Error::invalid(cause).in_column(field.path.as_column().name());
                let error = error.in_row(self.tags.position.value(last) + 1);
                return Err(if self.missing.is_none() {
                    error.with_remedy(Remedy::ChooseMissing)
                } else {
                    error
                });
            }
            field.givers.push(giver as u32);
        }
        Ok(())
    }

    /// Adds a tombstone, which takes each value from the latest version that has one.
    pub(super) fn add_tombstone(&mut self, stored: &[usize], newer: &[usize]) {
        let Some(&last) = newer.last() else { return };
        for field in &mut self.fields {
            let giver = stored.iter().chain(newer).rfind(|row| !field.is_null(**row));
            field.givers.push(*giver.unwrap_or(&last) as u32);
        }
    }

    /// Returns each field with its values in the new rows.
    pub(super) fn finish(self) -> Result<Vec<(&'a FieldPath, ArrayRef)>> {
        let fields = self.fields.into_iter();
        fields
            .map(|it| {
                Ok((it.path, take(&it.values, &UInt32Array::from(it.givers), None).or_invalid()?))
            })
            .collect()
    }
}

impl InheritedField<'_> {
    fn presence(&self, tags: &Tags, row: usize) -> Presence {
        match self.by_shape[tags.origin.value(row) as usize] {
            // An input row that sets a struct to null counts as giving all the struct's fields.
            Presence::Absent if self.outer_nulls.as_ref().is_some_and(|it| it.is_null(row)) => {
                Presence::Given
            }
            presence => presence,
        }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn is_same(&self, first: usize, second: usize) -> bool {
        first == second
            || (self.is_null(first) && self.is_null(second))
            || *self.values.slice(first, 1) == *self.values.slice(second, 1)
    }
}
