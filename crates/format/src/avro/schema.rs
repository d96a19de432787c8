//! An Avro schema, reduced to what decoding needs.

use std::collections::HashMap;

use serde_json::Value as Json;

use crate::{Error, Result};

/// The maximum number of types in a schema, once each reference to a named type is expanded.
/// Without a cap, a short schema that reuses named types could fill memory.
const MAX_NODES: usize = 1 << 16;
const MAX_DEPTH: usize = 128;

/// An Avro type. Types with the same encoding share a variant.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Null,
    Boolean,
    /// An int, long or enum.
    Integer,
    Float,
    Double,
    /// Bytes or a string.
    Bytes,
    Fixed(usize),
    Array(Box<Node>),
    Map(Box<Node>),
    Union(Vec<Node>),
    Record(Vec<RecordField>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RecordField {
    /// The Iceberg field id.
    pub(crate) id: Option<i32>,
    pub(crate) name: String,
    pub(crate) node: Node,
}

impl Node {
    pub(crate) fn parse(schema: &[u8]) -> Result<Self> {
        let json = serde_json::from_slice(schema).ok();
        (json.and_then(|json| Parser::default().node(&json, 0))).ok_or_else(|| {
            Error::corrupt(
                "the Avro schema is not valid, or has a recursive type, which Iceberg lacks",
            )
        })
    }

    /// Unwraps an optional type: returns `T` for the unions `[null, T]`, `[T, null]` and `[T]`.
    /// Returns any other type unchanged.
    pub(crate) fn non_null(&self) -> &Self {
        match self {
            Self::Union(branches) => match branches.as_slice() {
                [Self::Null, only] | [only, Self::Null] | [only] => only,
                _ => self,
            },
            _ => self,
        }
    }

    fn takes_bytes(&self) -> bool {
        match self {
            Self::Null | Self::Fixed(0) => false,
            Self::Record(fields) => fields.iter().any(|field| field.node.takes_bytes()),
            _ => true,
        }
    }

    /// Returns the fields of a record, or an empty slice for any other type.
    pub(crate) fn fields(&self) -> &[RecordField] {
        match self {
            Self::Record(fields) => fields,
            _ => &[],
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    definitions: HashMap<&'a str, &'a Json>,
    nodes: usize,
}

impl<'a> Parser<'a> {
    fn node(&mut self, json: &'a Json, depth: usize) -> Option<Node> {
        self.nodes += 1;
        if self.nodes > MAX_NODES || depth > MAX_DEPTH {
            return None;
        }
        let depth = depth + 1;
        let without_namespace = |name: &'a str| name.rsplit('.').next();
        let kind = match json {
            Json::Array(branches) => {
                let branches = branches.iter().map(|branch| self.node(branch, depth));
                return branches.collect::<Option<_>>().map(Node::Union);
            }
            Json::String(kind) => kind,
            _ => match json.get("type")? {
                Json::String(kind) => kind,
                nested => return self.node(nested, depth),
            },
        };
        if let ("record" | "fixed" | "enum", Some(name)) = (kind.as_str(), json["name"].as_str()) {
            self.definitions.insert(without_namespace(name)?, json);
        }
        Some(match kind.as_str() {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" | "long" | "enum" => Node::Integer,
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" | "string" => Node::Bytes,
            "fixed" => Node::Fixed(json["size"].as_u64()?.try_into().ok()?),
            // Refuse an item type whose values take no bytes, such as null. With such a type, a few
            // bytes could encode a huge array.
            "array" => Node::Array(Box::new(
                self.node(json.get("items")?, depth).filter(Node::takes_bytes)?,
            )),
            "map" => Node::Map(Box::new(self.node(json.get("values")?, depth)?)),
            "record" => {
                let fields =
                    json["fields"].as_array()?.iter().map(|field| self.field(field, depth));
                Node::Record(fields.collect::<Option<_>>()?)
            }
            name => self.node(self.definitions.get(without_namespace(name)?)?, depth)?,
        })
    }

    fn field(&mut self, json: &'a Json, depth: usize) -> Option<RecordField> {
        Some(RecordField {
            id: json["field-id"].as_i64().and_then(|id| id.try_into().ok()),
            name: json["name"].as_str()?.to_owned(),
            node: self.node(json.get("type")?, depth)?,
        })
    }
}
