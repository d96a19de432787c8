//! Schemas as text: `id long not null, tags list<string>`.

use std::fmt;
use std::str::FromStr;

use super::{MAX_DEPTH, Schema, too_deep};
use crate::syntax::Scanner;
use crate::{Error, Field, PrimitiveType, Result, Type};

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
    let name = scanner.name()?;
    scanner.eat(':');
    let ty = data_type(scanner, depth).map_err(|error| error.in_column(&name))?;
    Ok(Field::new(0, name, ty, scanner.eat_words("not null")))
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

fn primitive(scanner: &mut Scanner<'_>, name: &str) -> Result<PrimitiveType> {
    match name {
        "" => Err(scanner.expected("a type")),
        "bool" => Ok(PrimitiveType::Boolean),
        "integer" => Ok(PrimitiveType::Int),
        "bigint" => Ok(PrimitiveType::Long),
        "text" | "varchar" => Ok(PrimitiveType::String),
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
        _ => match name.parse()? {
            PrimitiveType::Unsupported(name) => {
                Err(Error::unsupported(format!("{name} columns are not supported")))
            }
            primitive => Ok(primitive),
        },
    }
}
