//! Building the manifest entries for the existing Parquet files that `Table::adopt` adds to a
//! table.
//!
//! Each entry comes from the file's footer, and is given the table's field ids and a partition. A
//! partition key is a column whose value comes from a `key=value` folder in the file's path.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use growler_format::manifest::{ColumnMetrics, DataFile};
use growler_format::properties::{ADOPTED_TYPED_KEYS, MetricsMode};
use growler_format::{
    Column, Error, Field, NameMapping, PartitionSpec, PrimitiveType as T, Remedy, Result, Schema,
    TableMetadata, Transform, Type, Value, ValueRef,
};

use super::declared::DeclaredTable;
use super::footers::{Footer, lacks_bounds, set_bounds};
use super::hive::{self, Key};
use super::quirks::Quirk;
use super::schema_merge::{Binder, Match, as_declared, find, merge, typed};
use crate::parquet_file::conventions::hive::{is_plain, means_null};
use crate::write::{Leaf, Settings};

const NEW_TABLE: &str = "only a new table can give the column another type";

/// What was read from the footers of the files that one commit adds.
#[derive(Default)]
pub(super) struct Footers {
    /// Each distinct file schema, with the path of the first file that has it.
    schemas: Vec<(Vec<Field>, String)>,
    /// Each file, with the position of its schema in `schemas`.
    pub(super) files: Vec<(usize, DataFile)>,
    pub(super) quirks: BTreeSet<(Quirk, String)>,
}

impl Footers {
    pub(super) fn push(&mut self, Footer { fields, file, quirks, copy_reason, .. }: Footer) {
        self.quirks.extend(quirks.into_iter().filter(|_| copy_reason.is_none()));
        let known = self.schemas.iter().rposition(|(schema, _)| *schema == fields);
        let schema_index = known.unwrap_or_else(|| {
            self.schemas.push((fields, file.path.clone()));
            self.schemas.len() - 1
        });
        self.files.push((schema_index, file));
    }

    /// Returns columns that can hold the data and the partition values of all the files. `given`
    /// has the types that the user gave for partition keys. `table` is the existing table's schema
    /// and name mapping, or `None` for a new table.
    pub(super) fn columns(
        &self,
        keys: &[Key],
        given: &[Field],
        declared: Option<&DeclaredTable>,
        table: Option<(&Schema, &NameMapping)>,
    ) -> Result<Vec<Field>> {
        let mut merged = Vec::new();
        for (fields, file) in &self.schemas {
            merge(&mut merged, fields).map_err(|error| error.in_file(file))?;
        }
        if let Some(declared) = declared {
            merged.retain(|column| declared.has_column(&column.name));
            merged = as_declared(merged, &declared.columns)?;
        }
        for Key { name, inferred } in keys {
            let known = table.map(|(schema, mapping)| find(name, schema.fields(), Some(mapping)));
            let ty = match (Schema::position(given, name)?, known.transpose()?) {
                (Some(position), Some(Match::Column(column)))
                    if given[position].ty == T::String.into() && column.ty != T::String.into() =>
                {
                    let message = format!("it is of type {}, and {NEW_TABLE}", column.ty);
                    return Err(Error::invalid(message).in_column(name));
                }
                (Some(position), _) => given[position].ty.clone(),
                (_, Some(Match::Column(column)))
                    if (&column.ty, inferred) != (&T::Int.into(), &T::Long) =>
                {
                    column.ty.clone()
                }
                _ => inferred.clone().into(),
            };
            match Schema::position(&merged, name)? {
                Some(position) if merged[position].ty != T::Unknown.into() => {}
                _ => merge(&mut merged, &[Field::new(0, name, ty, false)])?,
            }
        }
        check_given(given, &merged, keys, table.map(|(schema, _)| schema))?;
        Ok(merged.into_iter().filter_map(typed).collect())
    }
}

/// Checks the types that the user has `given` for columns that are neither partition keys nor in
/// `table` yet. Each must match the type in `columns`, which come from the files, since adoption
/// does not convert values. A byte column that was declared as text is already a string in
/// `columns`.
fn check_given(
    given: &[Field],
    columns: &[Field],
    keys: &[Key],
    table: Option<&Schema>,
) -> Result<()> {
    let is_key = |name: &str| keys.iter().any(|key| key.name.to_lowercase() == name.to_lowercase());
    for field in given.iter().filter(|field| !is_key(&field.name)) {
        let named = |fields: &[Field]| {
            Ok::<_, Error>(Schema::position(fields, &field.name)?.map(|at| fields[at].ty.clone()))
        };
        let known = table.map(|schema| named(schema.fields())).transpose()?.flatten();
        let message = match (known, named(columns)?) {
            (None, Some(ty)) if !has_types_of(&ty, &field.ty) => format!(
                "the files store it as {ty}, and only bytes can be taken as another type, string; \
                 `append` converts the rest"
            ),
            (None, None) => {
                let names: Vec<&str> = keys.iter().map(|key| key.name.as_str()).collect();
                format!(
                    "it is no column of the files, and none of the folder's partition keys ({})",
                    names.join(", ")
                )
            }
            _ => continue,
        };
        return Err(Error::invalid(message).in_column(&field.name));
    }
    Ok(())
}

/// Fails if a `given` type differs from the one that the `table` already has for that column.
pub(super) fn check_given_against(given: &[Field], table: &Schema) -> Result<()> {
    for field in given {
        if let Some(known) =
            Schema::position(table.fields(), &field.name)?.map(|at| &table.fields()[at])
            && !has_types_of(&known.ty, &field.ty)
        {
            let cause = format!("it is of type {}, and {NEW_TABLE}", known.ty);
            return Err(Error::invalid(cause).in_column(&field.name));
        }
    }
    Ok(())
}

/// Whether `ty` has every part of the `given` type, which may leave out fields of structs.
fn has_types_of(ty: &Type, given: &Type) -> bool {
    let has = |part: &Field| match Schema::position(ty.children(), &part.name) {
        Ok(Some(position)) => has_types_of(&ty.children()[position].ty, &part.ty),
        _ => false,
    };
    if given.as_primitive().is_some() { ty == given } else { given.children().iter().all(has) }
}

/// A partition key, matched to a column and a partition field of the table.
struct BoundKey {
    /// The position of the key's field in the partition spec.
    position: usize,
    column_id: i32,
    ty: T,
}

/// Fills in the table's field ids and partition values in the files' manifest entries. The table's
/// schema must already have the files' columns.
pub(super) struct EntryBuilder {
    schema: Arc<Schema>,
    spec: Arc<PartitionSpec>,
    keys: Vec<BoundKey>,
    /// The field ids of the partition keys whose type the user gave. For these keys, `month=03` may
    /// become the integer 3. If an integer key's type was only inferred, `03` is an error, since
    /// the leading zero would be lost.
    typed_keys: BTreeSet<i32>,
    /// For each file schema, the table's field id for each Parquet column.
    ids: Vec<Vec<Option<i32>>>,
    leaves: HashMap<i32, Leaf>,
    pub(super) mapping: NameMapping,
    pub(super) without_bounds: BTreeSet<String>,
    pub(super) notes: BTreeSet<String>,
}

impl EntryBuilder {
    pub(super) fn new(
        metadata: &TableMetadata,
        files: &Footers,
        keys: &[Key],
        given: &[Field],
    ) -> Result<Self> {
        let schema = metadata.schema().clone();
        let mut notes = BTreeSet::new();
        let is_map_key = |column: &Column<'_>| {
            column.field.name == "key"
                && column.parents.last().is_some_and(|parent| matches!(parent.ty, Type::Map(_)))
        };
        let is_required = |column: &&Column<'_>| column.field.required && !is_map_key(column);
        if let Some(column) = schema.columns().iter().find(is_required) {
            let message = "it is required, which adopted files cannot promise; make it optional";
            return Err(Error::invalid(message).in_column(column.name()));
        }
        let mut mapping = metadata.name_mapping()?.unwrap_or_default();
        mapping.cover(schema.fields());
        let mut ids = Vec::new();
        for (fields, file) in &files.schemas {
            for column in fields.iter().cloned().filter_map(typed) {
                let found = find(&column.name, schema.fields(), Some(&mapping))?;
                if matches!(found, Match::New | Match::Undeclared) {
                    mapping.hide(&column);
                }
            }
            let binder =
                Binder::new(fields, &schema, &mapping).map_err(|error| error.in_file(file))?;
            binder.names.iter().for_each(|(id, name)| mapping.add_name(*id, name));
            notes.extend(binder.notes);
            ids.push(binder.ids);
        }
        let (spec, bound_keys) = spec_for(metadata, &mapping, keys)?;
        let remembered = metadata.get(ADOPTED_TYPED_KEYS)?.unwrap_or_default();
        let mut typed_keys: BTreeSet<i32> =
            remembered.split(',').filter_map(|id| id.parse().ok()).collect();
        for (key, bound) in keys.iter().zip(&bound_keys) {
            typed_keys.extend(Schema::position(given, &key.name)?.map(|_| bound.column_id));
        }
        let leaves = Settings::new(metadata)?.leaves.into_iter().map(|it| (it.field_id, it));
        Ok(Self {
            schema,
            spec,
            keys: bound_keys,
            typed_keys,
            ids,
            leaves: leaves.collect(),
            mapping,
            without_bounds: BTreeSet::new(),
            notes,
        })
    }

    /// Formats `typed_keys` as the value of the table property [`ADOPTED_TYPED_KEYS`].
    pub(super) fn typed_keys(&self) -> String {
        Vec::from_iter(self.typed_keys.iter().map(i32::to_string)).join(",")
    }

    /// Sets the partition of `file` from the `key=value` folders in `path`, which is relative to
    /// the adopted folder.
    pub(super) fn set_partition(
        &self,
        schema_index: usize,
        path: &str,
        file: &mut DataFile,
    ) -> Result<()> {
        file.spec_id = self.spec.spec_id;
        file.partition = vec![None; self.spec.fields.len()];
        for ((name, text), BoundKey { position, column_id: id, ty }) in
            hive::pairs(path).zip(&self.keys)
        {
            let mut stored = file.columns.iter().zip(&self.ids[schema_index]);
            let own = stored.find(|(_, stored_id)| **stored_id == Some(*id));
            // A folder named `key=NULL` is ambiguous for a string key. Take it as null only if the
            // file also stores the column, and all its values there are null.
            let is_all_null = own.is_some_and(|(it, _)| it.null_count == Some(file.record_count));
            let text =
                text.filter(|text| !means_null(if is_all_null { &T::Unknown } else { ty }, text));
            let value = text.as_ref().map(|text| Value::parse(ty, text)).transpose();
            let value = value.map_err(|error| {
                let text = text.as_deref().unwrap_or_default();
                Error::new(error.kind(), format!("`{text}` is not of type {ty}, and {NEW_TABLE}"))
                    .in_column(&name)
            })?;
            if let Some(text) =
                text.filter(|it| matches!(ty, T::Int | T::Long) && !is_plain(ty, it))
                && own.is_none()
                && !self.typed_keys.contains(id)
            {
                let message = format!(
                    "it is of type {ty}, so `{text}` would lose its spelling, and {NEW_TABLE}"
                );
                let remedy =
                    Remedy::DeclarePartitionType { column: name.clone(), ty: ty.to_string() };
                return Err(Error::invalid(message).in_column(name).with_remedy(remedy));
            }
            if own.is_some_and(|(metrics, _)| contradicts(metrics, ty, value.as_ref())) {
                let message = "the file has other values in it than its folder's name says";
                return Err(Error::invalid(message).in_column(name));
            }
            file.partition[*position] = value;
        }
        Ok(())
    }

    /// Gives the metrics of `file` the table's field ids. Returns whether the file has all the
    /// bounds that the table's metrics modes ask for.
    pub(super) fn bind_metrics(&mut self, schema_index: usize, file: &mut DataFile) -> bool {
        let stored = std::mem::take(&mut file.columns).into_iter().zip(&self.ids[schema_index]);
        let stored = stored.filter_map(|(metrics, id)| Some((metrics, self.leaves.get(&(*id)?)?)));
        let mut has_bounds = true;
        for (metrics, leaf) in stored {
            let is_key = self.keys.iter().any(|key| key.column_id == leaf.field_id);
            if matches!(leaf.mode, MetricsMode::Bounds(_)) && lacks_bounds(&metrics) && !is_key {
                has_bounds = false;
                self.without_bounds
                    .extend(self.schema.column_by_id(leaf.field_id).map(|it| it.name()));
            }
            file.columns.extend(apply_metrics_mode(metrics, leaf));
        }
        file.columns.sort_by_key(|column| column.field_id);
        has_bounds
    }
}

/// Finds the table's spec that partitions by exactly `keys`. It need not be the current spec.
fn spec_for(
    metadata: &TableMetadata,
    mapping: &NameMapping,
    keys: &[Key],
) -> Result<(Arc<PartitionSpec>, Vec<BoundKey>)> {
    let bind = |spec: &PartitionSpec, key: &Key| {
        let found = find(&key.name, metadata.schema().fields(), Some(mapping));
        let Ok(Match::Column(column)) = found else { return None };
        let position = (spec.fields.iter()).position(|field| {
            field.source_id == Some(column.id) && field.transform == Transform::Identity
        });
        let ty = column.ty.as_primitive()?.clone();
        Some(BoundKey { position: position?, column_id: column.id, ty })
    };
    let found = [metadata.spec()].into_iter().chain(metadata.specs()).find_map(|spec| {
        let fields = spec.fields.iter().filter(|field| field.transform != Transform::Void);
        let bound: Option<Vec<_>> = keys.iter().map(|key| bind(spec, key)).collect();
        Some((spec.clone(), bound.filter(|bound| bound.len() == fields.count())?))
    });
    found.ok_or_else(|| {
        let names: Vec<&str> = keys.iter().map(|key| key.name.as_str()).collect();
        Error::invalid(format!(
            "the new files lie under the partition keys ({}), and the table has never been \
             partitioned by exactly those",
            names.join(", ")
        ))
    })
}

/// Whether a column's metrics show any value other than `value`. For a long string or binary value
/// only a prefix is compared, since the bounds may have been truncated.
fn contradicts(metrics: &ColumnMetrics, ty: &T, value: Option<&Value>) -> bool {
    let Some(value) = value.map(Value::as_ref) else { return metrics.lower_bound.is_some() };
    let cut = |value: ValueRef<'_>| value.shortened_lower_bound(ty, 8);
    let differs = |bound: &Option<Vec<u8>>| {
        let bound = bound.as_ref().and_then(|bound| ValueRef::from_bytes(ty, bound));
        bound.is_some_and(|bound| match value {
            ValueRef::Bytes(bytes) if bytes.len() > 32 => cut(bound) != cut(value),
            _ => bound.compare(value).is_some_and(|order| order.is_ne()),
        })
    };
    metrics.null_count > Some(0) || differs(&metrics.lower_bound) || differs(&metrics.upper_bound)
}

/// Reduces `metrics` to what the metrics mode of the column `leaf` records, and gives them that
/// column's field id.
fn apply_metrics_mode(mut metrics: ColumnMetrics, leaf: &Leaf) -> Option<ColumnMetrics> {
    let ty = &leaf.ty;
    metrics.field_id = leaf.field_id;
    let lower = metrics.lower_bound.take();
    let upper = metrics.upper_bound.take();
    if let MetricsMode::Bounds(width) = leaf.mode {
        let value = |bytes| ValueRef::from_bytes(ty, bytes);
        let low = lower.as_deref().and_then(value);
        let high = upper.as_deref().and_then(value);
        set_bounds(&mut metrics, ty, width, low, high);
    }
    (leaf.mode != MetricsMode::None).then_some(metrics)
}
