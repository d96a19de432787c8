//! Thrift values, read without their schema. This way, a table's entry that is read and sent back
//! keeps all its fields, even those added by later versions of Hive.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol,
    TSetIdentifier, TStructIdentifier, TType,
};
use thrift::{ProtocolErrorKind, Result, new_protocol_error};

use crate::catalog::hive_style::Parameters;

/// The limit on nesting in a reply. The metastore's own structs nest only six deep.
const MOST_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub(super) enum Value {
    Bool(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Fields),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// A struct's fields by their ids. Each accessor gives an empty value for a field that is absent.
#[derive(Clone, Debug, Default)]
pub(super) struct Fields(pub(super) BTreeMap<i16, Value>);

static NO_FIELDS: Fields = Fields(BTreeMap::new());

impl Fields {
    pub(super) fn new() -> Self {
        Self::default()
    }

    pub(super) fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub(super) fn text(&self, id: i16) -> String {
        self.0.get(&id).map(Value::text).unwrap_or_default()
    }

    pub(super) fn number(&self, id: i16) -> Option<i64> {
        match self.0.get(&id)? {
            Value::Int(number) => Some((*number).into()),
            Value::Long(number) => Some(*number),
            _ => None,
        }
    }

    pub(super) fn child(&self, id: i16) -> &Self {
        self.0.get(&id).map_or(&NO_FIELDS, Value::fields)
    }

    fn list(&self, id: i16) -> &[Value] {
        if let Some(Value::List(_, items)) = self.0.get(&id) { items } else { &[] }
    }

    pub(super) fn children(&self, id: i16) -> impl Iterator<Item = &Self> {
        self.list(id).iter().map(Value::fields)
    }

    pub(super) fn texts(&self, id: i16) -> Vec<String> {
        self.list(id).iter().map(Value::text).collect()
    }

    pub(super) fn parameters(&self, id: i16) -> Parameters {
        let Some(Value::Map(.., entries)) = self.0.get(&id) else { return Parameters::new() };
        entries.iter().map(|(key, value)| (key.text(), value.text())).collect()
    }

    pub(super) fn read(input: &mut dyn TInputProtocol, depth: usize) -> Result<Self> {
        let mut fields = Self::new();
        while let TFieldIdentifier { field_type, id: Some(id), .. } = input.read_field_begin()?
            && field_type != TType::Stop
        {
            fields.0.insert(id, Value::read(input, field_type, depth + 1)?);
        }
        Ok(fields)
    }

    pub(super) fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;
        for (id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
            value.write(output)?;
        }
        output.write_field_stop()?;
        output.write_struct_end()
    }
}

impl Value {
    fn text(&self) -> String {
        if let Self::Bytes(bytes) = self {
            String::from_utf8_lossy(bytes).into()
        } else {
            String::new()
        }
    }

    fn fields(&self) -> &Fields {
        if let Self::Struct(fields) = self { fields } else { &NO_FIELDS }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::Byte(_) => TType::I08,
            Self::Short(_) => TType::I16,
            Self::Int(_) => TType::I32,
            Self::Long(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> Result<Self> {
        let items = |input: &mut dyn TInputProtocol, kind, count| {
            (0..count).map(|_| Self::read(input, kind, depth + 1)).collect::<Result<Vec<_>>>()
        };
        Ok(match kind {
            _ if depth > MOST_DEPTH => {
                return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, "too deep"));
            }
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::Byte(input.read_i8()?),
            TType::I16 => Self::Short(input.read_i16()?),
            TType::I32 => Self::Int(input.read_i32()?),
            TType::I64 => Self::Long(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Fields::read(input, depth)?),
            TType::List => {
                let list = input.read_list_begin()?;
                Self::List(list.element_type, items(input, list.element_type, list.size)?)
            }
            TType::Set => {
                let set = input.read_set_begin()?;
                Self::Set(set.element_type, items(input, set.element_type, set.size)?)
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let key = map.key_type.unwrap_or(TType::String);
                let value = map.value_type.unwrap_or(TType::String);
                let mut next = |kind| Self::read(input, kind, depth + 1);
                let entries = (0..map.size).map(|_| Ok((next(key)?, next(value)?)));
                Self::Map(key, value, entries.collect::<Result<_>>()?)
            }
            _ => return Err(new_protocol_error(ProtocolErrorKind::InvalidData, "an unknown type")),
        })
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::Byte(value) => output.write_i8(*value),
            Self::Short(value) => output.write_i16(*value),
            Self::Int(value) => output.write_i32(*value),
            Self::Long(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(value) => output.write_bytes(value),
            Self::Struct(fields) => fields.write(output),
            Self::List(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Set(kind, items) => {
                output.write_set_begin(&TSetIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(key, value, entries) => {
                output.write_map_begin(&TMapIdentifier::new(*key, *value, entries.len() as i32))?;
                entries
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .try_for_each(|it| it.write(output))
            }
        }
    }
}

macro_rules! value_from {
    ($($source:ty: $value:ident => $made:expr;)*) => {
        $(impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $made
            }
        })*
    };
}

value_from! {
    bool: value => Self::Bool(value);
    i16: value => Self::Short(value);
    i32: value => Self::Int(value);
    i64: value => Self::Long(value);
    &str: text => Self::Bytes(text.into());
    &String: text => text.as_str().into();
    Fields: fields => Self::Struct(fields);
    Vec<Fields>: all => Self::List(TType::Struct, all.into_iter().map(Self::Struct).collect());
    &[String]: all => Self::List(TType::String, all.iter().map(Self::from).collect());
    &Parameters: all => {
        let entries = all.iter().map(|(key, value)| (key.into(), value.into()));
        Self::Map(TType::String, TType::String, entries.collect())
    };
}
