//! Marking the Arrow fields that Parquet annotates as variants or as geospatial. The `parquet`
//! crate can do this too, but only with cargo features that pull in a second implementation of
//! those types.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};
use growler_format::PrimitiveType as T;
use parquet::basic::LogicalType;
use parquet::schema::types::{SchemaDescriptor, Type};

use super::decode::with_children;
use crate::batch::extension::{METADATA, marked};

/// Returns `fields` with the variant and geospatial fields marked. `fields` must start with the
/// fields that the `parquet` crate derived from `schema`.
pub(super) fn with_annotations(fields: &Fields, schema: &SchemaDescriptor) -> Fields {
    let mut annotations = Vec::new();
    collect(schema.root_schema(), false, &mut annotations);
    let mut annotations = annotations.into_iter().peekable();
    fields.iter().map(|field| mark(field, &mut annotations)).collect()
}

/// Adds an item to `out` for each leaf column under `node`: its geospatial type, `Variant` if it is
/// the first leaf of a variant, or else `None`.
fn collect(node: &Type, starts_variant: bool, out: &mut Vec<Option<T>>) {
    let crs = |crs: &Option<String>| Arc::from(crs.as_deref().unwrap_or(T::DEFAULT_CRS));
    let annotation = node.get_basic_info().logical_type_ref();
    if node.is_group() {
        let starts_variant = starts_variant || matches!(annotation, Some(LogicalType::Variant(_)));
        for (position, child) in node.get_fields().iter().enumerate() {
            collect(child, starts_variant && position == 0, out);
        }
        return;
    }
    out.push(match annotation {
        Some(LogicalType::Geometry(it)) => Some(T::Geometry { crs: crs(&it.crs) }),
        Some(LogicalType::Geography(it)) => {
            let edges = it.algorithm().and_then(|edges| edges.to_string().parse().ok());
            edges.map(|edges| T::Geography { crs: crs(&it.crs), edges })
        }
        _ => starts_variant.then_some(T::Variant),
    });
}

type Annotations = std::iter::Peekable<std::vec::IntoIter<Option<T>>>;

fn mark(field: &FieldRef, annotations: &mut Annotations) -> FieldRef {
    let has_metadata =
        |fields: &Fields| fields.find(METADATA).is_some_and(|(_, it)| !it.data_type().is_nested());
    let is_variant = annotations.peek() == Some(&Some(T::Variant))
        && matches!(field.data_type(), DataType::Struct(fields) if has_metadata(fields));
    let field = field.as_ref().clone();
    let (field, annotation) =
        match with_children(field.data_type(), |child| mark(child, annotations)) {
            Some(nested) => (field.with_data_type(nested), is_variant.then_some(T::Variant)),
            None => (field, annotations.next().flatten().filter(T::is_geospatial)),
        };
    Arc::new(annotation.iter().fold(field, marked))
}
