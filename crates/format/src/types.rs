//! Iceberg's types and their JSON form.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;

use crate::calendar::MICROS_PER_DAY;
use crate::syntax::{did_you_mean, quoted};
use crate::version::FormatVersion;
use crate::{Error, Result};

/// A type with no fields of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrimitiveType {
    /// True or false.
    Boolean,
    /// A 32-bit signed integer.
    Int,
    /// A 64-bit signed integer.
    Long,
    /// A 32-bit floating-point number.
    Float,
    /// A 64-bit floating-point number.
    Double,
    /// A fixed-point number.
    Decimal {
        /// The number of digits, 1 to 38.
        precision: u8,
        /// Digits after the point.
        scale: u8,
    },
    /// Days from 1970-01-01.
    Date,
    /// Microseconds from midnight.
    Time,
    /// Microseconds from 1970-01-01T00:00, with no zone.
    Timestamp,
    /// Microseconds from 1970-01-01T00:00 UTC.
    Timestamptz,
    /// Nanoseconds from 1970-01-01T00:00, with no zone (v3).
    TimestampNs,
    /// Nanoseconds from 1970-01-01T00:00 UTC (v3).
    TimestamptzNs,
    /// UTF-8 text.
    String,
    /// A UUID.
    Uuid,
    /// A fixed number of bytes.
    Fixed(u32),
    /// Any number of bytes.
    Binary,
    /// A column that is always null (v3).
    Unknown,
    /// Any JSON value, or a date, time, decimal, UUID or bytes (v3). See
    /// [`variant`](crate::variant).
    Variant,
    /// A point, line or area in a plane (v3). See [`geometry`](crate::geometry).
    Geometry {
        /// The coordinate reference system, such as `EPSG:3857`.
        crs: Arc<str>,
    },
    /// A point, line or area on the globe (v3).
    Geography {
        /// The coordinate reference system, such as [`PrimitiveType::DEFAULT_CRS`].
        crs: Arc<str>,
        /// How an edge between two points is interpolated.
        edges: EdgeAlgorithm,
    },
    /// A type from a later version of the spec, which Growler keeps in metadata but cannot read.
    Unsupported(Arc<str>),
}

/// How the edges of a `geography` value are interpolated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum EdgeAlgorithm {
    /// Along great circles of a sphere.
    #[default]
    Spherical,
    /// On the ellipsoid, by Vincenty's formulae.
    Vincenty,
    /// On the ellipsoid, by Thomas's formulae.
    Thomas,
    /// On the ellipsoid, by Andoyer's formulae.
    Andoyer,
    /// On the ellipsoid, by Karney's algorithm.
    Karney,
}

impl EdgeAlgorithm {
    /// The algorithm's name, which is the same in the Iceberg spec and in GeoArrow.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spherical => "spherical",
            Self::Vincenty => "vincenty",
            Self::Thomas => "thomas",
            Self::Andoyer => "andoyer",
            Self::Karney => "karney",
        }
    }
}

impl FromStr for EdgeAlgorithm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let all = [Self::Spherical, Self::Vincenty, Self::Thomas, Self::Andoyer, Self::Karney];
        all.into_iter().find(|it| it.name().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            Error::invalid(format!(
                "edges are one of {}, not `{}`",
                all.map(Self::name).join(", "),
                text.trim()
            ))
        })
    }
}

const NAMED: [(&str, PrimitiveType); 16] = [
    ("boolean", PrimitiveType::Boolean),
    ("int", PrimitiveType::Int),
    ("long", PrimitiveType::Long),
    ("float", PrimitiveType::Float),
    ("double", PrimitiveType::Double),
    ("date", PrimitiveType::Date),
    ("time", PrimitiveType::Time),
    ("timestamp", PrimitiveType::Timestamp),
    ("timestamptz", PrimitiveType::Timestamptz),
    ("timestamp_ns", PrimitiveType::TimestampNs),
    ("timestamptz_ns", PrimitiveType::TimestamptzNs),
    ("string", PrimitiveType::String),
    ("uuid", PrimitiveType::Uuid),
    ("binary", PrimitiveType::Binary),
    ("unknown", PrimitiveType::Unknown),
    ("variant", PrimitiveType::Variant),
];

impl PrimitiveType {
    /// The default coordinate reference system of a geospatial type: longitude and latitude on WGS
    /// 84.
    pub const DEFAULT_CRS: &str = "OGC:CRS84";

    /// A decimal type, if Iceberg allows that precision and scale.
    pub fn decimal(precision: u32, scale: u32) -> Result<Self> {
        if !(1..=38).contains(&precision) || scale > precision {
            return Err(Error::invalid(format!(
                "decimal({precision}, {scale}) needs a precision of 1 to 38 and a scale no larger"
            )));
        }
        Ok(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    /// Whether the type is `geometry` or `geography`.
    pub fn is_geospatial(&self) -> bool {
        matches!(self, Self::Geometry { .. } | Self::Geography { .. })
    }

    /// Whether values of this type can be compared. Only such a column can identify rows, or be
    /// used to partition or sort them.
    pub fn is_ordered(&self) -> bool {
        !self.is_geospatial() && !matches!(self, Self::Variant | Self::Unsupported(_))
    }

    /// Whether values can be NaN.
    #[inline]
    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// Returns a timestamp type's units per microsecond (1 or 1000), or `None` for any other type.
    #[inline]
    pub fn ticks_per_microsecond(&self) -> Option<i64> {
        match self {
            Self::Timestamp | Self::Timestamptz => Some(1),
            Self::TimestampNs | Self::TimestamptzNs => Some(1000),
            _ => None,
        }
    }

    /// Returns the lowest and highest value of a type that is stored as an integer, or `None` for
    /// any other type. For a decimal, these are unscaled values.
    pub fn integer_range(&self) -> Option<(i128, i128)> {
        match self {
            Self::Int | Self::Date => Some((i32::MIN.into(), i32::MAX.into())),
            Self::Time => Some((0, i128::from(MICROS_PER_DAY) - 1)),
            Self::Decimal { precision, .. } => {
                let highest = 10_i128.checked_pow(u32::from(*precision))? - 1;
                Some((-highest, highest))
            }
            _ if *self == Self::Long || self.ticks_per_microsecond().is_some() => {
                Some((i64::MIN.into(), i64::MAX.into()))
            }
            _ => None,
        }
    }

    /// Returns the size in bytes of a `uuid`, `fixed` or `decimal` value, when Avro or Parquet
    /// stores it as a fixed-length byte array.
    pub fn fixed_length(&self) -> Option<usize> {
        match self {
            Self::Uuid => Some(16),
            Self::Fixed(length) => Some(*length as usize),
            Self::Decimal { .. } => {
                let (_, highest) = self.integer_range()?;
                Some((128 - highest.leading_zeros() as usize) / 8 + 1)
            }
            _ => None,
        }
    }

    /// Whether a column of this type may be changed to `wider` without rewriting files.
    pub fn promotes_to(&self, wider: &Self, version: FormatVersion) -> bool {
        match (self, wider) {
            (Self::Int, Self::Long) | (Self::Float, Self::Double) => true,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: p, scale: s }) => {
                scale == s && precision <= p
            }
            (Self::Date, Self::Timestamp | Self::TimestampNs) | (Self::Unknown, _) => {
                version >= FormatVersion::V3
            }
            _ => self == wider,
        }
    }

    pub(crate) fn needs_v3(&self) -> bool {
        self.ticks_per_microsecond() == Some(1000) || *self == Self::Unknown || !self.is_ordered()
    }
}

impl FromStr for PrimitiveType {
    type Err = Error;

    /// Reads a type's name in the spec, such as `decimal(9, 2)` or `fixed[16]`.
    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase().replace(' ', "");
        let within = |open: &str, close: char| name.strip_prefix(open)?.strip_suffix(close);
        if let Some((_, named)) = NAMED.iter().find(|(known, _)| *known == name) {
            return Ok(named.clone());
        }
        if let Some(Ok(length @ 1..)) = within("fixed[", ']').map(str::parse::<i32>) {
            return Ok(Self::Fixed(length.unsigned_abs()));
        }
        if let Some((precision, scale)) =
            within("decimal(", ')').and_then(|both| both.split_once(','))
            && let (Ok(precision), Ok(scale)) = (precision.parse(), scale.parse())
        {
            return Self::decimal(precision, scale);
        }
        // Parse geospatial types from the original `text`, so that the name of the reference system
        // keeps its letter case.
        let (kind, parameters) =
            text.trim().strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((text, ""));
        let crs = |text: &str| {
            Arc::from(Some(text.trim()).filter(|it| !it.is_empty()).unwrap_or(Self::DEFAULT_CRS))
        };
        match (kind.trim().to_ascii_lowercase().as_str(), parameters.rsplit_once(',')) {
            ("geometry", _) => return Ok(Self::Geometry { crs: crs(parameters) }),
            ("geography", None) => {
                return Ok(Self::Geography {
                    crs: crs(parameters),
                    edges: EdgeAlgorithm::Spherical,
                });
            }
            ("geography", Some((name, edges))) => {
                return Ok(Self::Geography { crs: crs(name), edges: edges.parse()? });
            }
            _ => {}
        }
        let hint = did_you_mean(&name, NAMED.iter().map(|(name, _)| *name));
        Err(Error::invalid(format!("`{text}` is not an Iceberg type{hint}")))
    }
}

impl fmt::Display for PrimitiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Fixed(length) => write!(f, "fixed[{length}]"),
            Self::Geometry { crs } => write!(f, "geometry({crs})"),
            Self::Geography { crs, edges } => write!(f, "geography({crs}, {})", edges.name()),
            Self::Unsupported(name) => f.write_str(name),
            _ => f.write_str(
                NAMED.iter().find(|(_, named)| named == self).map_or("", |(name, _)| name),
            ),
        }
    }
}

impl Serialize for PrimitiveType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PrimitiveType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The type of a column or of a part of one.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// A single value.
    Primitive(PrimitiveType),
    /// Named fields.
    Struct(Vec<Field>),
    /// A list. Its one field is named `element`.
    List(Box<Field>),
    /// A map. Its two fields are named `key` and `value`.
    Map(Box<[Field; 2]>),
}

impl Type {
    /// A list type. `id` is the field id of its element, and `required` forbids null elements.
    pub fn list(id: i32, element: Type, required: bool) -> Self {
        Self::List(Box::new(Field::new(id, "element", element, required)))
    }

    /// A map type. The key and the value are each given as a field id and a type.
    pub fn map(
        (key_id, key): (i32, Type),
        (value_id, value): (i32, Type),
        value_required: bool,
    ) -> Self {
        let key = Field::new(key_id, "key", key, true);
        Self::Map(Box::new([key, Field::new(value_id, "value", value, value_required)]))
    }

    /// Returns the primitive type, or `None` for a struct, list or map.
    pub fn as_primitive(&self) -> Option<&PrimitiveType> {
        match self {
            Self::Primitive(primitive) => Some(primitive),
            _ => None,
        }
    }

    /// The fields directly inside this type.
    pub fn children(&self) -> &[Field] {
        match self {
            Self::Primitive(_) => &[],
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(entry) => entry.as_slice(),
        }
    }

    pub(crate) fn children_mut(&mut self) -> &mut [Field] {
        match self {
            Self::Primitive(_) => &mut [],
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_mut(element),
            Self::Map(entry) => entry.as_mut_slice(),
        }
    }
}

impl From<PrimitiveType> for Type {
    fn from(primitive: PrimitiveType) -> Self {
        Self::Primitive(primitive)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not_null = |field: &Field| if field.required { " not null" } else { "" };
        match self {
            Self::Primitive(primitive) => primitive.fmt(f),
            Self::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(Field::to_string).collect();
                write!(f, "struct<{}>", fields.join(", "))
            }
            Self::List(element) => write!(f, "list<{}{}>", element.ty, not_null(element)),
            Self::Map(entry) => {
                write!(f, "map<{}, {}{}>", entry[0].ty, entry[1].ty, not_null(&entry[1]))
            }
        }
    }
}

/// A column, a field of a struct, or the element, key or value of a list or map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Field {
    /// Identifies the field in data files, whatever it is later renamed to.
    pub id: i32,
    /// The field's name.
    pub name: String,
    /// Whether null is forbidden.
    pub required: bool,
    /// The field's type.
    #[serde(rename = "type")]
    pub ty: Type,
    /// A comment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doc: Option<String>,
    /// The value in rows written before the field existed, in the spec's JSON form (v3).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial_default: Option<Json>,
    /// The value in new rows that do not give one, in the spec's JSON form (v3).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_default: Option<Json>,
}

impl Field {
    /// A field with no comment and no default.
    pub fn new(id: i32, name: impl Into<String>, ty: impl Into<Type>, required: bool) -> Self {
        let name = name.into();
        let ty = ty.into();
        Self { id, name, required, ty, doc: None, initial_default: None, write_default: None }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not_null = if self.required { " not null" } else { "" };
        write!(f, "{} {}{not_null}", quoted(&self.name), self.ty)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
enum NestedJson {
    Struct { fields: Vec<Field> },
    List { element_id: i32, element: Type, element_required: bool },
    Map { key_id: i32, key: Type, value_id: i32, value: Type, value_required: bool },
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.clone() {
            Self::Primitive(primitive) => return primitive.serialize(serializer),
            Self::Struct(fields) => NestedJson::Struct { fields },
            Self::List(element) => NestedJson::List {
                element_id: element.id,
                element_required: element.required,
                element: element.ty,
            },
            Self::Map(entry) => {
                let [key, value] = *entry;
                NestedJson::Map {
                    key_id: key.id,
                    key: key.ty,
                    value_id: value.id,
                    value_required: value.required,
                    value: value.ty,
                }
            }
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> serde::de::Visitor<'de> for Visitor {
            type Value = Type;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an Iceberg type")
            }

            fn visit_str<E: serde::de::Error>(self, name: &str) -> Result<Type, E> {
                // An unknown name may be a type from a later version of the spec. Keep it as
                // `Unsupported`, so that the table loads and only scans of that column fail.
                Ok(name.parse().unwrap_or_else(|_| PrimitiveType::Unsupported(name.into())).into())
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<Type, A::Error> {
                Ok(match NestedJson::deserialize(MapAccessDeserializer::new(map))? {
                    NestedJson::Struct { fields } => Type::Struct(fields),
                    NestedJson::List { element_id, element, element_required } => {
                        Type::list(element_id, element, element_required)
                    }
                    NestedJson::Map { key_id, key, value_id, value, value_required } => {
                        Type::map((key_id, key), (value_id, value), value_required)
                    }
                })
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}
