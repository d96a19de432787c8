//! Partition specs and partition values.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::calendar::date_of;
use crate::schema::{Column, Schema};
use crate::syntax::{Scanner, did_you_mean, quoted};
use crate::transform::Transform;
use crate::types::PrimitiveType;
use crate::value::{Value, ValueRef};
use crate::{Error, Result};

/// The id of a table's first partition field.
pub(crate) const FIRST_FIELD_ID: i32 = 1000;

/// A file's partition: one value, or null, for each field of its spec.
pub type Partition = Vec<Option<Value>>;

/// A transform and the name of its source column, such as `month(order_ts)`. A term is not yet
/// bound to a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionTerm {
    transform: Transform,
    column: String,
    name: Option<String>,
}

impl PartitionTerm {
    /// Creates a term that applies `transform` to `column`. The column may be a path into structs,
    /// such as `address.zip`.
    pub fn new(transform: Transform, column: impl Into<String>) -> Self {
        Self { transform, column: column.into(), name: None }
    }

    pub(crate) fn is_named(&self) -> bool {
        self.name.is_some()
    }

    /// Reads terms separated by commas, such as `day(ts), bucket(16, id) as shard`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        Scanner::parse_list(text, |scanner| {
            let term = Self::scan(scanner)?;
            let name = scanner.eat_words("as").then(|| scanner.name()).transpose()?;
            Ok(Self { name, ..term })
        })
    }

    /// Parses one term. Accepts Spark's `bucket(16, id)` and `days(ts)`, Trino's `bucket(id, 16)`,
    /// and `bucket[16](id)`, which names the transform as table metadata does.
    pub(crate) fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        let quoted_path =
            |path: Vec<String>| path.iter().map(|part| quoted(part)).collect::<Vec<_>>().join(".");
        let head = scanner.path()?;
        let mut parameter = None;
        if scanner.eat('[') {
            parameter = Some(scanner.expect_number()?);
            scanner.expect(']')?;
            scanner.expect('(')?;
        } else if !scanner.eat('(') {
            return Ok(Self::new(Transform::Identity, quoted_path(head)));
        } else if let Some(leading) = scanner.number() {
            parameter = Some(leading);
            scanner.expect(',')?;
        }
        let column = quoted_path(scanner.path()?);
        if parameter.is_none() && scanner.eat(',') {
            parameter = Some(scanner.expect_number()?);
        }
        scanner.expect(')')?;

        let name = head.join(".").to_lowercase();
        let transform = match (name.strip_suffix('s').unwrap_or(&name), parameter) {
            ("bucket", Some(count)) => Transform::Bucket(count),
            ("truncate", Some(width)) => Transform::Truncate(width),
            ("bucket" | "truncate", None) => {
                let message = format!("{name} needs a number, as in {name}(16, {column})");
                return Err(Error::invalid(message));
            }
            ("date", None) => Transform::Day,
            (singular, _) => match (Transform::named(singular), parameter) {
                (Transform::Unknown(_), _) => {
                    let known =
                        ["identity", "year", "month", "day", "hour", "bucket", "truncate", "void"];
                    let list = known.join(", ");
                    let hint = did_you_mean(&name, known);
                    let message = format!("`{name}` is none of the transforms {list}{hint}");
                    return Err(Error::invalid(message));
                }
                (plain, Some(_)) => {
                    return Err(Error::invalid(format!("{plain} takes a column and no number")));
                }
                (plain, None) => plain,
            },
        };
        Ok(Self::new(transform, column))
    }

    /// Finds the source column in `schema`, and checks that the transform fits its type.
    pub(crate) fn bind<'a>(&self, schema: &'a Schema) -> Result<(Column<'a>, Transform)> {
        let column = schema.column(&self.column)?;
        let ty = column.scalar_type()?;
        self.transform.result_type(ty).map_err(|error| error.in_column(column.name()))?;
        Ok((column, self.transform.clone()))
    }
}

/// How rows are assigned to partitions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PartitionSpec {
    /// The id by which manifests refer to this spec.
    pub spec_id: i32,
    /// The fields of a [`Partition`], in order.
    pub fields: Vec<PartitionField>,
}

/// One field of a [`PartitionSpec`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PartitionField {
    /// The field's name, as used in folder names and listings.
    pub name: String,
    /// The transform of the source column.
    pub transform: Transform,
    /// The id of the source column. It is `None` only for an unknown transform that has several
    /// source columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_id: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_ids: Vec<i32>,
    /// Identifies the field in manifests.
    #[serde(default)]
    pub field_id: i32,
}

impl PartitionSpec {
    /// Parses a new table's spec from text such as `month(order_ts), bucket(16, customer_id)`.
    pub fn parse(text: &str, schema: &Schema) -> Result<Self> {
        Self::new(&PartitionTerm::parse_list(text)?, schema)
    }

    /// Builds a new table's spec from `terms`. Its field ids start at 1000.
    pub fn new(terms: &[PartitionTerm], schema: &Schema) -> Result<Self> {
        let mut spec = Self::default();
        for (term, field_id) in terms.iter().zip(FIRST_FIELD_ID..) {
            let (column, transform) = term.bind(schema)?;
            let name =
                term.name.clone().unwrap_or_else(|| default_name(&column.name(), &transform));
            let source_id = Some(column.field.id);
            let field = PartitionField { name, transform, source_id, source_ids: vec![], field_id };
            spec.push(field, schema)?;
        }
        Ok(spec)
    }

    /// Adds `field`. Fails if the field is redundant or its name is taken, since Iceberg Java could
    /// not load such a table.
    fn push(&mut self, field: PartitionField, schema: &Schema) -> Result<()> {
        let name = &field.name;
        let term = field.describe(schema);
        let repeats = |other: &&PartitionField| {
            let both_temporal = other.transform.is_temporal() && field.transform.is_temporal();
            other.source_id == field.source_id
                && (other.transform == field.transform || both_temporal)
        };
        if let Some(other) = self.fields.iter().find(repeats) {
            let other = other.describe(schema);
            return Err(Error::invalid(format!("{term} is redundant beside {other}")));
        }
        let is_own_source = |column: &Column<'_>| {
            Some(column.field.id) == field.source_id
                && matches!(field.transform, Transform::Identity | Transform::Void)
        };
        let clashes = |column: &Column<'_>| column.name() == *name && !is_own_source(column);
        if name.is_empty()
            || self.fields.iter().any(|other| other.name == *name)
            || schema.columns().iter().any(clashes)
        {
            let message =
                format!("the name `{name}` is taken; give another, as in `{term} as NAME`");
            return Err(Error::invalid(message));
        }
        self.fields.push(field);
        Ok(())
    }

    /// Whether every row falls in one partition.
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    /// The spec as text that [`PartitionSpec::parse`] reads.
    pub fn describe(&self, schema: &Schema) -> String {
        self.fields.iter().map(|field| field.describe(schema)).collect::<Vec<_>>().join(", ")
    }

    /// The folder for a partition's files, such as `ts_month=2026-03/id_bucket=7`.
    ///
    /// `types` are the fields' types. A long name or value is truncated to suit file systems. That
    /// is safe, because nothing reads values back from a folder's name.
    pub fn folder(&self, types: &[PrimitiveType], partition: &[Option<Value>]) -> String {
        let fields = self.fields.iter().zip(types).zip(partition);
        let segments = fields.map(|((field, ty), value)| {
            let text = field.display(ty, value.as_ref().map(Value::as_ref));
            format!("{}={}", escape(&field.name), escape(&text))
        });
        segments.collect::<Vec<_>>().join("/")
    }

    /// Fills in the field ids that v1 omits, and converts a one-item v3 `source-ids` to
    /// `source-id`.
    pub(crate) fn normalize(&mut self) {
        let has_ids = self.fields.iter().any(|field| field.field_id != 0);
        for (field, field_id) in self.fields.iter_mut().zip(FIRST_FIELD_ID..) {
            if !has_ids {
                field.field_id = field_id;
            }
            if let (None, [only]) = (field.source_id, field.source_ids.as_slice()) {
                field.source_id = Some(*only);
                field.source_ids.clear();
            }
        }
    }
}

impl PartitionField {
    /// Formats the field in partition spec syntax, such as `bucket(16, id)`.
    pub fn describe(&self, schema: &Schema) -> String {
        let source = self.source_id.and_then(|id| schema.column_by_id(id));
        self.transform
            .applied_to(&source.map_or_else(|| self.name.clone(), |column| column.quoted_name()))
    }

    /// Formats a value of this field as readable text. For example, the `month` value 674 becomes
    /// `2026-03`. `ty` is the field's type.
    pub fn display(&self, ty: &PrimitiveType, value: Option<ValueRef<'_>>) -> String {
        match (&self.transform, value) {
            (_, None) => "null".to_owned(),
            (Transform::Year, Some(ValueRef::Integer(years))) => {
                format!("{:04}", years.saturating_add(1970))
            }
            (Transform::Month, Some(ValueRef::Integer(months))) => {
                format!("{:04}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1)
            }
            (Transform::Hour, Some(ValueRef::Integer(hours))) => {
                let (year, month, day) = date_of(hours.div_euclid(24));
                format!("{year:04}-{month:02}-{day:02}-{:02}", hours.rem_euclid(24))
            }
            (_, Some(value)) => value.to_text(ty),
        }
    }
}

fn default_name(column: &str, transform: &Transform) -> String {
    match transform {
        Transform::Identity => column.to_owned(),
        Transform::Bucket(_) => format!("{column}_bucket"),
        Transform::Truncate(_) => format!("{column}_trunc"),
        Transform::Void => format!("{column}_null"),
        _ => format!("{column}_{transform}"),
    }
}

/// URL-encodes `text` for a folder name, as Iceberg Java does. Unlike Java, it also escapes `*`,
/// which DuckDB and Hadoop treat as a wildcard. The result is cut at about 100 bytes.
fn escape(text: &str) -> String {
    const MAX_LENGTH: usize = 100;
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            _ if escaped.len() >= MAX_LENGTH => break,
            'a'..='z' | 'A'..='Z' | '0'..='9' | '.' | '-' | '_' => escaped.push(c),
            ' ' => escaped.push('+'),
            _ => c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| {
                let _ = write!(escaped, "%{byte:02X}");
            }),
        }
    }
    escaped
}
