//! Choosing the columns of a new table, and those that an input adds to an existing one.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use growler::arrow::datatypes::{
    DataType as A, Field as ArrowField, FieldRef, Fields, Schema as ArrowSchema,
};
use growler::{
    Error, Field, PrimitiveType, Result, Schema, Table, Type, arrow_field, iceberg_schema,
};

use super::Input;
use crate::file::{InputFile, Opened, open_all};
use crate::merge::{merge_by_name, merge_fields, same_name};
use crate::source::{Origin, infer_folder_fields};
use crate::target::Reading;

impl Input {
    /// Returns the columns of `files` and of their folders, each with a type that holds all its values.
    /// A column of a text file is left out if `known` has it with a primitive type.
    pub(super) async fn columns(&self, files: &[Opened], known: &[Field]) -> Result<Fields> {
        let options = &self.context.options;
        let typed = options.types.as_deref().map(str::parse::<Schema>).transpose()?;
        let typed = typed.as_ref().map_or(&[][..], Schema::fields);
        let inferred = self.text_columns(files, known, typed).await?;
        let each = files.iter().map(|file| match file {
            Opened::Binary(file) => file.fields(known),
            Opened::Text(_) => inferred.clone(),
        });
        let mut fields =
            each.reduce(|merged, own| merge_fields(&merged, &own)).unwrap_or_default().to_vec();
        if fields.is_empty() && known.is_empty() {
            return Ok(Fields::empty());
        }

        // An existing table gets no column from a folder that the user named, such as `exports/run=7`.
        let origins = [
            Origin::BelowArgument,
            if known.is_empty() { Origin::InArgument } else { Origin::BelowArgument },
        ];
        let folders = files.iter().flat_map(|file| &file.source().folder_columns);
        for field in infer_folder_fields(folders.filter(|it| origins.contains(&it.origin))) {
            if !fields.iter().any(|it| same_name(it.name(), &field.name)) {
                fields.push(without_id(&field)?);
            }
        }
        if options.timezone.is_some() {
            fields = fields.iter().map(with_zones).collect();
        }
        for given in typed {
            match fields.iter_mut().find(|it| same_name(it.name(), &given.name)) {
                Some(field) => {
                    *field =
                        without_id(&Field::new(0, field.name(), given.ty.clone(), given.required))?;
                    // Mark the type as declared by the user. A table before format version 3 then
                    // refuses a v3 type, rather than substituting an older type.
                    Arc::make_mut(field)
                        .metadata_mut()
                        .insert("growler.declared".into(), String::new());
                }
                None if Schema::position(known, &given.name)?.is_some() => {}
                None => {
                    let cause =
                        format!("{} names it, but the input lacks it", options.wording.of("types"));
                    return Err(Error::invalid(cause).in_column(&given.name));
                }
            }
        }
        Ok(fields.into())
    }

    async fn text_columns(
        &self,
        files: &[Opened],
        known: &[Field],
        typed: &[Field],
    ) -> Result<Fields> {
        let given = Arc::new((known.to_vec(), typed.to_vec()));
        let surveys = files.iter().filter_map(|file| {
            let Opened::Text(file) = file.clone() else { return None };
            let given = given.clone();
            let bytes = file.text_bytes();
            let survey = async move {
                let (known, typed) = &*given;
                file.evidence(known, typed)
                    .map_err(|error| error.in_file(&file.source().name))
                    .await
            };
            Some((bytes, move || survey.into_stream().boxed()))
        });
        let mut surveys = self.context.in_turn(surveys.collect());
        let mut columns = Vec::new();
        while let Some(own) = surveys.try_next().await? {
            merge_by_name(&mut columns, own, |merged, it| merged.merge(&it));
        }
        let fields = columns.into_iter().map(|(name, evidence)| match evidence.has_values() {
            true => without_id(&Field::new(0, name, evidence.ty(), false)),
            false => Ok(ArrowField::new(name, A::Null, true).into()),
        });
        fields.collect()
    }

    /// Returns the schema that `files` are read into: the table's columns, those that a change
    /// feed's `delete_when` tests, and any that `add_columns` adds.
    pub(crate) async fn target_schema(
        &self,
        files: &[Arc<InputFile>],
        table: &Table,
        reading: &Reading,
    ) -> Result<Arc<Schema>> {
        let metadata = table.metadata();
        let Reading { envelope, keys, .. } = reading;
        let adds_columns = self.context.options.add_columns;
        if !adds_columns && !envelope.has_deletes {
            return Ok(metadata.schema().clone());
        }
        let mut fields = metadata.schema().fields().to_vec();
        let is_new =
            |name: &str| matches!(Schema::position(metadata.schema().fields(), name), Ok(None));
        if adds_columns || envelope.tested.iter().any(|name| is_new(name)) {
            // Treat an ignored column as known, so that no note or error is raised about its type.
            let ignored =
                envelope.ignored.iter().filter(|name| is_new(name) && envelope.ignores(name));
            let ignored = ignored.map(|name| Field::new(0, name, PrimitiveType::String, false));
            let known = Vec::from_iter(fields.iter().cloned().chain(ignored));
            for given in &self.columns(&open_all(files).await?, &known).await? {
                let name = given.name();
                if envelope.is_tested(name) && is_new(name) && *given.data_type() == A::Null {
                    fields.push(Field::new(0, name, PrimitiveType::Unknown, false));
                } else if (adds_columns && !envelope.ignores(name))
                    || (envelope.is_tested(name) && is_new(name))
                {
                    let given = iceberg_schema(
                        &ArrowSchema::new([given.clone()]),
                        metadata.format_version(),
                    )?;
                    add_missing(&mut fields, given.fields())?;
                }
            }
        }
        for field in fields.iter_mut().filter(|_| envelope.has_deletes) {
            field.required &= keys.iter().any(|key| same_name(key, &field.name));
        }
        Ok(Schema::new(fields).into())
    }
}

fn without_id(field: &Field) -> Result<FieldRef> {
    let mut arrow = arrow_field(field)?;
    arrow.metadata_mut().remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
    Ok(arrow.into())
}

/// Gives a zone to each timestamp that lacks one, at any depth.
fn with_zones(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        A::Timestamp(unit, None) => A::Timestamp(*unit, Some("UTC".into())),
        A::Struct(fields) => A::Struct(fields.iter().map(with_zones).collect()),
        A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => A::List(with_zones(item)),
        A::Map(entries, is_sorted) => A::Map(with_zones(entries), *is_sorted),
        other => other.clone(),
    };
    field.as_ref().clone().with_data_type(data_type).into()
}

/// Adds to `known` the `given` fields that it lacks, at any depth.
fn add_missing(known: &mut Vec<Field>, given: &[Field]) -> Result<()> {
    for field in given {
        match Schema::position(known, &field.name)? {
            Some(position) => add_within(&mut known[position].ty, &field.ty)?,
            None => known.push(Field::new(0, &field.name, field.ty.clone(), false)),
        }
    }
    Ok(())
}

fn add_within(known: &mut Type, given: &Type) -> Result<()> {
    match (known, given) {
        (Type::Struct(known), Type::Struct(given)) => add_missing(known, given),
        (Type::List(known), Type::List(given)) => add_within(&mut known.ty, &given.ty),
        (Type::Map(known), Type::Map(given)) => add_within(&mut known[1].ty, &given[1].ty),
        // In JSON, a map looks like a struct that has a field for each key.
        (Type::Map(known), Type::Struct(values)) => {
            values.iter().try_for_each(|value| add_within(&mut known[1].ty, &value.ty))
        }
        _ => Ok(()),
    }
}
