//! Iceberg's columns as Glue and a Hive metastore show them to other tools.

use growler_format::{Field, PrimitiveType as T, Type};

/// The longest comment on a column that Glue and a Hive metastore both accept.
const COMMENT_CHARS: usize = 255;

/// Returns the Hive name of a type, as Iceberg Java spells it. The name is only for display: no
/// engine uses it to read an Iceberg table's rows.
pub(crate) fn hive_type(ty: &Type) -> String {
    match ty {
        Type::Struct(fields) => {
            let fields = fields.iter().map(|it| format!("{}:{}", it.name, hive_type(&it.ty)));
            format!("struct<{}>", Vec::from_iter(fields).join(","))
        }
        Type::List(element) => format!("array<{}>", hive_type(&element.ty)),
        Type::Map(entry) => format!("map<{},{}>", hive_type(&entry[0].ty), hive_type(&entry[1].ty)),
        Type::Primitive(primitive) => match primitive {
            T::Boolean | T::Int | T::Float | T::Double | T::Date => primitive.to_string(),
            T::Long => "bigint".to_owned(),
            T::Decimal { .. } => primitive.to_string().replace(' ', ""),
            T::Fixed(_) | T::Binary => "binary".to_owned(),
            _ if primitive.ticks_per_microsecond().is_some() && *primitive != T::Time => {
                "timestamp".to_owned()
            }
            _ => "string".to_owned(),
        },
    }
}

/// Returns a column's documentation on one line, cut to the length that Glue and Hive accept.
pub(crate) fn comment(field: &Field) -> Option<String> {
    let text = field.doc.as_deref().filter(|text| !text.is_empty())?;
    Some(text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(COMMENT_CHARS).collect())
}
