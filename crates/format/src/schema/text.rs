//! Schemas as text: `id long not null, tags list<string>`.

use std::fmt;
use std::str::FromStr;

use super::{MAX_DEPTH, Schema, too_deep};
use crate::syntax::Scanner;
use crate::types::{Field, PrimitiveType, Type};
use crate::value::Value;
use crate::{Error, Result};

impl FromStr for Schema {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::numbered(Scanner::parse_list(text, |scanner| field(scanner, 0))?)
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", "))
    }
}

fn field(scanner: &mut Scanner<'_>, depth: usize) -> Result<Field> {
    field_named(scanner.name()?, scanner, depth)
}

/// Parses what follows a field's name: its type, then any `not null`, `default …` or `comment '…'`.
pub(super) fn field_named(name: String, scanner: &mut Scanner<'_>, depth: usize) -> Result<Field> {
    let mut rest = || {
        scanner.eat(':');
        let mut field = Field::new(0, name.clone(), data_type(scanner, depth)?, false);
        loop {
            if scanner.eat_words("not null") {
                field.required = true;
            } else if scanner.eat_words("default") {
                field.initial_default = Some(default_value(&field.ty, &literal(scanner)?)?);
                field.write_default.clone_from(&field.initial_default);
            } else if scanner.eat_words("comment") {
                field.doc = Some(literal(scanner)?);
            } else {
                return Ok(field);
            }
        }
    };
    rest().map_err(|error: Error| error.in_column(&name))
}

/// Parses a literal: text in single quotes, a number, or a word such as `true`.
fn literal(scanner: &mut Scanner<'_>) -> Result<String> {
    if let Some(text) = scanner.quoted('\'')? {
        return Ok(text);
    }
    let sign = if scanner.eat('-') { "-" } else { "" };
    match scanner.word() {
        "" => Err(scanner.expected("a value")),
        whole if scanner.eat('.') => Ok(format!("{sign}{whole}.{}", scanner.word())),
        whole => Ok(format!("{sign}{whole}")),
    }
}

pub(super) fn default_value(ty: &Type, text: &str) -> Result<serde_json::Value> {
    let primitive = ty.as_primitive().filter(|ty| ty.is_ordered());
    let ty = primitive.ok_or_else(|| Error::invalid(format!("a {ty} cannot have a default")))?;
    match Value::parse(ty, text)? {
        Value::Float(float) if !float.is_finite() => {
            Err(Error::invalid("a default must be a finite number"))
        }
        value => Ok(value.as_ref().to_json(ty)),
    }
}

pub(super) fn whole_type(text: &str) -> Result<Type> {
    let mut scanner = Scanner::new(text);
    let ty = data_type(&mut scanner, 0)?;
    if scanner.is_done() { Ok(ty) } else { Err(scanner.expected("the end")) }
}

fn data_type(scanner: &mut Scanner<'_>, depth: usize) -> Result<Type> {
    if depth >= MAX_DEPTH {
        return Err(too_deep());
    }
    let name = scanner.word().to_ascii_lowercase();
    if !matches!(name.as_str(), "struct" | "list" | "array" | "map") {
        return primitive(scanner, &name).map(Type::Primitive);
    }
    scanner.expect('<')?;
    let nested = match name.as_str() {
        "struct" => Type::Struct(scanner.list(|scanner| field(scanner, depth + 1))?),
        "map" => {
            let key = data_type(scanner, depth + 1)?;
            scanner.expect(',')?;
            Type::map((0, key), (0, data_type(scanner, depth + 1)?), scanner.eat_words("not null"))
        }
        _ => Type::list(0, data_type(scanner, depth + 1)?, scanner.eat_words("not null")),
    };
    scanner.expect('>')?;
    Ok(nested)
}

pub(crate) fn parse_primitive(scanner: &mut Scanner<'_>) -> Result<PrimitiveType> {
    let name = scanner.word().to_ascii_lowercase();
    primitive(scanner, &name)
}

fn primitive(scanner: &mut Scanner<'_>, name: &str) -> Result<PrimitiveType> {
    match name {
        "" => Err(scanner.expected("a type")),
        "bool" => Ok(PrimitiveType::Boolean),
        "integer" | "smallint" | "tinyint" => Ok(PrimitiveType::Int),
        "bigint" => Ok(PrimitiveType::Long),
        "real" => Ok(PrimitiveType::Float),
        "double" if scanner.eat_words("precision") => Ok(PrimitiveType::Double),
        "timestamp" if scanner.eat_words("with time zone") => Ok(PrimitiveType::Timestamptz),
        "timestamp" if scanner.eat_words("without time zone") => Ok(PrimitiveType::Timestamp),
        "bytea" | "varbinary" => Ok(PrimitiveType::Binary),
        "text" | "varchar" | "char" => {
            // Iceberg's strings have no maximum length, so accept and ignore one, as in
            // `varchar(20)`.
            if scanner.eat('(') {
                scanner.expect_number()?;
                scanner.expect(')')?;
            }
            Ok(PrimitiveType::String)
        }
        "decimal" | "numeric" => {
            scanner.expect('(')?;
            let precision = scanner.expect_number()?;
            let scale = if scanner.eat(',') { scanner.expect_number()? } else { 0 };
            scanner.expect(')')?;
            PrimitiveType::decimal(precision, scale)
        }
        "fixed" => {
            let close = if scanner.eat('(') { ')' } else { scanner.expect('[').map(|()| ']')? };
            let length = scanner.expect_number()?;
            scanner.expect(close)?;
            format!("fixed[{length}]").parse()
        }
        "geometry" | "geography" if scanner.eat('(') => {
            format!("{name}({})", scanner.until(')')?).parse()
        }
        _ => name.parse(),
    }
}
