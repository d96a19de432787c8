//! Formatting names, literals and tests as SQL that parses back to the same filter.

use growler_format::{Column, PrimitiveType, Value};

use super::{Pattern, Test};

/// The words that must be quoted for the parser to read them as a column's name.
const RESERVED: &str = "all any current_date current_time current_timestamp false interval \
    localtime localtimestamp not null some true";

pub(super) fn sql_name(column: &Column<'_>) -> String {
    if !column.path().any(|field| is_reserved(&field.name)) {
        return column.quoted_name();
    }
    let parts = column.path().map(|field| format!("\"{}\"", field.name.replace('"', "\"\"")));
    parts.collect::<Vec<_>>().join(".")
}

/// Formats one key of a path into a variant column, such as `city` in `payload.city`.
pub(super) fn sql_step(key: &str) -> String {
    let is_word = key.starts_with(char::is_alphabetic)
        && key.chars().all(|it| it.is_alphanumeric() || it == '_');
    match is_word && !is_reserved(key) {
        true => key.to_owned(),
        false => format!("\"{}\"", key.replace('"', "\"\"")),
    }
}

fn is_reserved(name: &str) -> bool {
    RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(name))
}

pub(crate) fn sql_literal(ty: &PrimitiveType, value: &Value) -> String {
    let text = value.as_ref().to_text(ty);
    match (value, ty) {
        (_, PrimitiveType::Binary | PrimitiveType::Fixed(_)) => format!("X'{text}'"),
        (Value::Float(float), _) if float.is_finite() => text,
        (Value::Boolean(_) | Value::Decimal(_), _) => text,
        (_, PrimitiveType::Int | PrimitiveType::Long) => text,
        _ => quoted(&text),
    }
}

/// Formats a `LIKE` pattern as SQL. A pattern with a backslash gets an `ESCAPE` clause, since some
/// engines have no default escape character.
pub(super) fn sql_pattern(pattern: &Pattern) -> String {
    let text = quoted(&pattern.to_string());
    if text.contains('\\') { format!(r"{text} ESCAPE '\'") } else { text }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Test {
    /// Formats this test of the column `name` as SQL, using `spell` to format each value.
    pub(crate) fn to_sql(&self, name: &str, spell: impl Fn(&Value) -> String) -> String {
        let list = |values: &[Value]| values.iter().map(&spell).collect::<Vec<_>>().join(", ");
        match self {
            Self::IsNull => format!("{name} IS NULL"),
            Self::NotNull => format!("{name} IS NOT NULL"),
            Self::IsNan => format!("isnan({name})"),
            Self::NotNan => format!("NOT isnan({name})"),
            Self::Compare(comparison, value) => {
                format!("{name} {} {}", comparison.symbol(), spell(value))
            }
            Self::In(values) if values.len() == 1 => format!("{name} = {}", list(values)),
            Self::NotIn(values) if values.len() == 1 => format!("{name} != {}", list(values)),
            Self::In(values) => format!("{name} IN ({})", list(values)),
            Self::NotIn(values) => format!("{name} NOT IN ({})", list(values)),
            Self::Like(pattern) => format!("{name} LIKE {}", sql_pattern(pattern)),
            Self::NotLike(pattern) => format!("{name} NOT LIKE {}", sql_pattern(pattern)),
            Self::AtPath(test) => test.to_sql(name),
            Self::InBox(test) => test.to_sql(name),
        }
    }
}
