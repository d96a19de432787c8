//! Fitting a table to some files, and describing those files in its terms.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use growler_format::manifest::{ColumnMetrics, DataFile};
use growler_format::{
    Error, Field, NameMapping, PartitionSpec, PrimitiveType as T, Result, Schema, TableMetadata,
    Transform, Type, Value, ValueRef,
};

use super::columns::{Binder, Match, find, merge, typed};
use super::footers::{Footer, lacks_bounds};
use super::hive::{self, Key};
use super::quirks::Quirk;
use crate::parquet_file::conventions::hive::is_plain;
use crate::write::{Leaf, MetricsMode, Settings};

/// The field ids of the partition keys that some run was given a type for.
pub(super) const TYPED_KEYS: &str = "growler.adopted-typed-keys";

const NEW_TABLE: &str = "only a new table can give the column another type";

/// Files whose footers have been read.
#[derive(Default)]
pub(super) struct Files {
    /// Each distinct set of columns, and the first file that has it.
    shapes: Vec<(Vec<Field>, String)>,
    /// Each with the position of its shape.
    pub(super) files: Vec<(usize, DataFile)>,
    pub(super) quirks: BTreeSet<(Quirk, String)>,
}

impl Files {
    pub(super) fn push(&mut self, Footer { fields, file, quirks, hazard, .. }: Footer) {
        self.quirks.extend(quirks.into_iter().filter(|_| hazard.is_none()));
        let known = self.shapes.iter().rposition(|(shape, _)| *shape == fields);
        let shape = known.unwrap_or_else(|| {
            self.shapes.push((fields, file.path.clone()));
            self.shapes.len() - 1
        });
        self.files.push((shape, file));
    }

    /// The columns that hold all of the files and their partition values.
    pub(super) fn columns(
        &self,
        keys: &[Key],
        given: &[Field],
        table: Option<(&Schema, &NameMapping)>,
    ) -> Result<Vec<Field>> {
        let mut merged = Vec::new();
        for (fields, file) in &self.shapes {
            merge(&mut merged, fields).map_err(|error| error.in_file(file))?;
        }
        for Key { name, inferred } in keys {
            let known = table.map(|(schema, mapping)| find(name, schema.fields(), Some(mapping)));
            let ty = match (Schema::position(given, name)?, known.transpose()?) {
                (Some(position), Some(Match::Column(it)))
                    if given[position].ty == T::String.into() && it.ty != T::String.into() =>
                {
                    let message = format!("it is of type {}, and {NEW_TABLE}", it.ty);
                    return Err(Error::invalid(message).in_column(name));
                }
                (Some(position), _) => given[position].ty.clone(),
                (_, Some(Match::Column(it)))
                    if (&it.ty, inferred) != (&T::Int.into(), &T::Long) =>
                {
                    it.ty.clone()
                }
                _ => inferred.clone().into(),
            };
            match Schema::position(&merged, name)? {
                Some(position) if merged[position].ty != T::Unknown.into() => {}
                _ => merge(&mut merged, &[Field::new(0, name, ty, false)])?,
            }
        }
        Ok(merged.into_iter().filter_map(typed).collect())
    }
}

/// A partition key's position in the spec, its column's id and its type.
type Place = (usize, i32, T);

/// A table that has the columns of some files.
pub(super) struct Fitting {
    schema: Arc<Schema>,
    spec: Arc<PartitionSpec>,
    keys: Vec<Place>,
    /// Those in which `03` may become 3.
    typed_keys: BTreeSet<i32>,
    /// For each shape, the table's id of each Parquet column.
    ids: Vec<Vec<Option<i32>>>,
    leaves: HashMap<i32, Leaf>,
    pub(super) mapping: NameMapping,
    pub(super) without_bounds: BTreeSet<String>,
    pub(super) notes: BTreeSet<String>,
}

impl Fitting {
    pub(super) fn new(
        metadata: &TableMetadata,
        files: &Files,
        keys: &[Key],
        given: &[Field],
    ) -> Result<Self> {
        let (schema, mut notes) = (metadata.schema().clone(), BTreeSet::new());
        let is_map_key = |it: &growler_format::Column<'_>| {
            it.field.name == "key"
                && it.parents.last().is_some_and(|it| matches!(it.ty, Type::Map(_)))
        };
        if let Some(it) = schema.columns().iter().find(|it| it.field.required && !is_map_key(it)) {
            let message = "it is required, which adopted files cannot promise; make it optional";
            return Err(Error::invalid(message).in_column(it.name()));
        }
        let mut mapping = metadata.name_mapping()?.unwrap_or_default();
        mapping.cover(schema.fields());
        let mut ids = Vec::new();
        for (fields, file) in &files.shapes {
            let binder = Binder::new(fields, &schema, &mapping).map_err(|it| it.in_file(file))?;
            binder.names.iter().for_each(|(id, name)| mapping.add_name(*id, name));
            notes.extend(binder.notes);
            ids.push(binder.ids);
        }
        let (spec, places) = spec_for(metadata, &mapping, keys)?;
        let remembered = metadata.properties().get(TYPED_KEYS).map_or("", String::as_str);
        let mut typed_keys: BTreeSet<i32> =
            remembered.split(',').filter_map(|id| id.parse().ok()).collect();
        for (key, (_, id, _)) in keys.iter().zip(&places) {
            typed_keys.extend(Schema::position(given, &key.name)?.map(|_| *id));
        }
        let leaves = Settings::new(metadata)?.leaves.into_iter().map(|it| (it.field_id, it));
        let (leaves, without_bounds) = (leaves.collect(), BTreeSet::new());
        Ok(Self {
            schema,
            spec,
            keys: places,
            typed_keys,
            ids,
            leaves,
            mapping,
            without_bounds,
            notes,
        })
    }

    /// The value of [`TYPED_KEYS`].
    pub(super) fn typed_keys(&self) -> String {
        Vec::from_iter(self.typed_keys.iter().map(i32::to_string)).join(",")
    }

    /// Gives `file` the partition that its `path` within the folder names.
    pub(super) fn place(&self, shape: usize, path: &str, file: &mut DataFile) -> Result<()> {
        (file.spec_id, file.partition) = (self.spec.spec_id, vec![None; self.spec.fields.len()]);
        for ((name, text), (position, id, ty)) in hive::pairs(path).zip(&self.keys) {
            let value = text.as_ref().map(|text| Value::parse(ty, text)).transpose();
            let value = value.map_err(|error| {
                let text = text.as_deref().unwrap_or_default();
                Error::new(error.kind(), format!("`{text}` is not of type {ty}, and {NEW_TABLE}"))
                    .in_column(&name)
            })?;
            let mut stored = file.columns.iter().zip(&self.ids[shape]);
            let own = stored.find(|(_, stored_id)| **stored_id == Some(*id));
            if let Some(text) =
                text.filter(|it| matches!(ty, T::Int | T::Long) && !is_plain(ty, it))
                && own.is_none()
                && !self.typed_keys.contains(id)
            {
                let message = format!(
                    "it is of type {ty}, so `{text}` would lose its spelling; take it as a number \
                     with `--types '{name} {ty}'`, since {NEW_TABLE}"
                );
                return Err(Error::invalid(message).in_column(name));
            }
            if own.is_some_and(|(metrics, _)| contradicts(metrics, ty, value.as_ref())) {
                let message = "the file has other values in it than its folder's name says";
                return Err(Error::invalid(message).in_column(name));
            }
            file.partition[*position] = value;
        }
        Ok(())
    }

    /// Gives the metrics of `file` the table's ids. Returns whether it has all of its bounds.
    pub(super) fn fit_metrics(&mut self, shape: usize, file: &mut DataFile) -> bool {
        let stored = std::mem::take(&mut file.columns).into_iter().zip(&self.ids[shape]);
        let stored = stored.filter_map(|(it, id)| Some((it, self.leaves.get(&(*id)?)?)));
        let mut has_bounds = true;
        for (metrics, leaf) in stored {
            let is_key = self.keys.iter().any(|(_, id, _)| *id == leaf.field_id);
            if matches!(leaf.mode, MetricsMode::Bounds(_)) && lacks_bounds(&metrics) && !is_key {
                has_bounds = false;
                self.without_bounds
                    .extend(self.schema.column_by_id(leaf.field_id).map(|it| it.name()));
            }
            file.columns.extend(as_the_table_wants(metrics, leaf));
        }
        file.columns.sort_by_key(|column| column.field_id);
        has_bounds
    }
}

/// The spec that partitions by exactly `keys`, which need not be the current one.
fn spec_for(
    metadata: &TableMetadata,
    mapping: &NameMapping,
    keys: &[Key],
) -> Result<(Arc<PartitionSpec>, Vec<Place>)> {
    let place = |spec: &PartitionSpec, key: &Key| {
        let found = find(&key.name, metadata.schema().fields(), Some(mapping));
        let Ok(Match::Column(column)) = found else { return None };
        let position = (spec.fields.iter()).position(|it| {
            (it.source_id, &it.transform) == (Some(column.id), &Transform::Identity)
        });
        Some((position?, column.id, column.ty.as_primitive()?.clone()))
    };
    let found = [metadata.spec()].into_iter().chain(metadata.specs()).find_map(|spec| {
        let fields = spec.fields.iter().filter(|field| field.transform != Transform::Void);
        let places: Option<Vec<_>> = keys.iter().map(|key| place(spec, key)).collect();
        Some((spec.clone(), places.filter(|places| places.len() == fields.count())?))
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

/// Whether a column shows other values than `value`. Long bounds may have been cut short.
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

fn as_the_table_wants(metrics: ColumnMetrics, leaf: &Leaf) -> Option<ColumnMetrics> {
    let (mut metrics, ty) = (metrics, &leaf.ty);
    metrics.field_id = leaf.field_id;
    let [lower, upper] = [metrics.lower_bound.take(), metrics.upper_bound.take()];
    if let MetricsMode::Bounds(width) = leaf.mode {
        let lower = lower
            .and_then(|it| Some(ValueRef::from_bytes(ty, &it)?.shortened_lower_bound(ty, width)));
        let upper =
            upper.and_then(|it| ValueRef::from_bytes(ty, &it)?.shortened_upper_bound(ty, width));
        [metrics.lower_bound, metrics.upper_bound] =
            [lower, upper].map(|bound| Some(bound?.as_ref().to_bytes(ty)));
    }
    (leaf.mode != MetricsMode::None).then_some(metrics)
}
