//! The `partition` column of a metadata table: one struct for the partition values of every spec.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray, new_empty_array};
use arrow::compute::concat;
use growler_format::{Field, Partition, PartitionField, PrimitiveType, TableMetadata, Transform};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::Result;
use crate::batch::{arrow_field, constant};
use crate::io::failure::WithKind;

pub(super) const FIELD_ID_KEY: &str = "iceberg.partition-field-id";

/// A partition field that one or more specs have.
struct SharedField<'a> {
    /// The field as the newest spec defines it. A definition that is not `void` is preferred.
    field: &'a PartitionField,
    ty: PrimitiveType,
    position_by_spec: HashMap<i32, usize>,
}

/// Builds the column from `partitions`, each of which is paired with its spec's id. A field that a
/// row's spec lacks is null. Returns `None` if no spec has any fields.
pub(super) fn partition_column(
    metadata: &TableMetadata,
    partitions: &[(i32, &Partition)],
) -> Result<Option<ArrayRef>> {
    let mut children = Vec::new();
    for (name, shared) in named(shared_fields(metadata)) {
        let mut field = arrow_field(&Field::new(0, name, shared.ty.clone(), false))?;
        // Keep the partition field's id under Growler's own key. Under Parquet's key it would be
        // written to any file made from this batch, where readers would take it for a column's id.
        field.metadata_mut().remove(PARQUET_FIELD_ID_META_KEY);
        field.metadata_mut().insert(FIELD_ID_KEY.to_owned(), shared.field.field_id.to_string());

        let values = Vec::from_iter(partitions.iter().map(|(spec_id, partition)| {
            partition.get(*shared.position_by_spec.get(spec_id)?)?.as_ref()
        }));
        let mut runs = vec![new_empty_array(field.data_type())];
        for run in values.chunk_by(PartialEq::eq) {
            runs.push(constant(&shared.ty, run[0].cloned(), run.len())?);
        }
        let array = concat(&Vec::from_iter(runs.iter().map(AsRef::as_ref))).or_corrupt()?;
        children.push((Arc::new(field), array));
    }
    Ok((!children.is_empty()).then(|| Arc::new(StructArray::from(children)) as ArrayRef))
}

/// The distinct fields of all specs, those of newer specs first.
fn shared_fields(metadata: &TableMetadata) -> Vec<SharedField<'_>> {
    let mut all = Vec::new();
    for spec in metadata.specs() {
        let fields = spec.fields.iter().zip(metadata.partition_types(spec)).enumerate();
        all.extend(fields.map(|(position, (field, ty))| (spec.spec_id, position, field, ty)));
    }
    // Format version 1 drops a field by making it void, but old files still have its values. Sort
    // void fields last, so that the field's original transform and type are the ones kept.
    all.sort_by_key(|(spec_id, _, field, _)| {
        (field.transform == Transform::Void, Reverse(*spec_id))
    });

    let mut shared: Vec<SharedField<'_>> = Vec::new();
    for (spec_id, position, field, ty) in all {
        // Compare the source and the transform as well as the id, since early v1 writers gave the
        // same id to different fields. A void field matches any transform.
        let same = shared.iter_mut().find(|known| {
            (known.field.field_id, known.field.source_id) == (field.field_id, field.source_id)
                && [&known.field.transform, &Transform::Void].contains(&&field.transform)
        });
        match same {
            Some(_) if field.transform == Transform::Void => {}
            Some(known) => _ = known.position_by_spec.insert(spec_id, position),
            None => {
                let position_by_spec = HashMap::from([(spec_id, position)]);
                shared.push(SharedField { field, ty, position_by_spec });
            }
        }
    }
    shared
}

/// Gives each field a unique name, and orders the fields by id. If several fields have the same
/// name, the first keeps it, and each of the others gets its id as a suffix.
fn named(fields: Vec<SharedField<'_>>) -> Vec<(String, SharedField<'_>)> {
    let mut taken = HashSet::new();
    let mut named = Vec::new();
    for shared in fields {
        let mut name = shared.field.name.clone();
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", shared.field.field_id);
        }
        named.push((name, shared));
    }
    named.sort_by_key(|(_, shared)| shared.field.field_id);
    named
}
