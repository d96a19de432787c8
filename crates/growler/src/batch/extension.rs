//! The extension types by which Arrow marks UUIDs, variants and geospatial values.

use arrow::datatypes::{DataType as A, Field as ArrowField, Fields};
use growler_format::{Error, PrimitiveType as T, Result};
use serde_json::{Value as Json, json};

const NAME_KEY: &str = "ARROW:extension:name";
const METADATA_KEY: &str = "ARROW:extension:metadata";
const UUID: &str = "arrow.uuid";
const VARIANT: &str = "arrow.parquet.variant";
const WKB: &str = "geoarrow.wkb";

/// The names of a variant's parts, in Arrow and in files.
pub(crate) const METADATA: &str = "metadata";
pub(crate) const VALUE: &str = "value";
pub(crate) const TYPED_VALUE: &str = "typed_value";

/// Iceberg's name for a reference system that is not known.
const NO_CRS: &str = "SRID:0";

pub(super) fn variant_fields() -> Fields {
    [METADATA, VALUE].into_iter().map(|name| ArrowField::new(name, A::Binary, false)).collect()
}

/// Marks `field` with the Arrow extension type for `ty`, if `ty` has one.
pub(crate) fn marked(mut field: ArrowField, ty: &T) -> ArrowField {
    let named = |crs: &str| (!crs.eq_ignore_ascii_case(NO_CRS)).then(|| crs.to_owned());
    let (name, parameters) = match ty {
        T::Uuid => (UUID, None),
        T::Variant => (VARIANT, None),
        T::Geometry { crs } => (WKB, Some(json!({"crs": named(crs)}))),
        T::Geography { crs, edges } => {
            (WKB, Some(json!({"crs": named(crs), "edges": edges.name()})))
        }
        _ => return field,
    };
    field.metadata_mut().insert(NAME_KEY.to_owned(), name.to_owned());
    field.metadata_mut().extend(parameters.map(|it| (METADATA_KEY.to_owned(), it.to_string())));
    field
}

pub(crate) fn is_uuid(field: &ArrowField) -> bool {
    field.extension_type_name() == Some(UUID) && field.data_type() == &A::FixedSizeBinary(16)
}

pub(crate) fn is_variant(field: &ArrowField) -> bool {
    field.extension_type_name() == Some(VARIANT) && matches!(field.data_type(), A::Struct(_))
}

/// Returns the Iceberg type of a field that GeoArrow marks as WKB, or `None` for any other field.
pub(crate) fn geospatial_type(field: &ArrowField) -> Result<Option<T>> {
    if field.extension_type_name() != Some(WKB) {
        return Ok(None);
    }
    let parameters: Json =
        field.extension_type_metadata().and_then(|it| it.parse().ok()).unwrap_or_default();
    let crs = crs_name(&parameters["crs"])?.into();
    Ok(Some(match parameters["edges"].as_str() {
        None | Some("planar") => T::Geometry { crs },
        Some(edges) => T::Geography { crs, edges: edges.parse()? },
    }))
}

/// Returns the name of a GeoArrow reference system. Iceberg needs the name, but GeoArrow often
/// gives the whole definition.
fn crs_name(crs: &Json) -> Result<String> {
    let plain = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    match (crs, &crs["id"]["authority"], &crs["id"]["code"]) {
        (Json::Null, ..) => Ok(NO_CRS.to_owned()),
        (Json::String(text), ..) if let Ok(definition @ Json::Object(_)) = text.parse() => {
            crs_name(&definition)
        }
        (Json::String(name), ..) if !name.contains([',', '(', ')']) => Ok(name.clone()),
        (_, Json::String(authority), code) => Ok(format!("{authority}:{}", plain(code))),
        _ => Err(Error::invalid("its reference system has no name, such as EPSG:3857")),
    }
}

/// Fails if the input's `field` and the table's type `ty` name different reference systems.
pub(super) fn check_crs(field: &ArrowField, ty: Option<&T>) -> Result<()> {
    // Treat EPSG:4326 as the default system, OGC:CRS84. They differ only in axis order, and stored
    // values always have longitude first.
    let plain = |crs: &str| match crs.to_ascii_uppercase().replace("SRID:", "EPSG:") {
        name if name == "EPSG:4326" => T::DEFAULT_CRS.to_owned(),
        name => name,
    };
    let Some(T::Geometry { crs: own } | T::Geography { crs: own, .. }) = ty else { return Ok(()) };
    match geospatial_type(field)? {
        Some(T::Geometry { crs } | T::Geography { crs, .. })
            if !crs.eq_ignore_ascii_case(NO_CRS) && plain(&crs) != plain(own) =>
        {
            Err(Error::invalid(format!(
                "its reference system is {own} in the table, but {crs} in the input"
            )))
        }
        _ => Ok(()),
    }
}
