//! Binding a filter to a schema.

use growler_format::{Column, Error, Limits, PrimitiveType, Result, Schema};

use super::literal::Place;
use super::{Node, Question, Subject, parse};
use crate::{BoundColumn, Comparison, Pattern, Predicate, Test};

pub(super) struct Binder<'a> {
    pub(super) schema: &'a Schema,
    pub(super) limits: &'a Limits,
}

impl Binder<'_> {
    /// NOT travels down as `negated`. That leaves none above a condition, so from there on SQL's
    /// "unknown" can be taken for false.
    pub(super) fn bind(&self, node: &Node, negated: bool) -> Result<Predicate> {
        let join = |conjunction: bool, parts: &[Node]| {
            let parts =
                parts.iter().map(|part| self.bind(part, negated)).collect::<Result<Vec<_>>>()?;
            Ok(Predicate::join(conjunction != negated, parts))
        };
        match node {
            Node::Sql(text) => self
                .bind(&parse::parse(text, self.limits)?, negated)
                .map_err(|it| parse::point_at(it, text)),
            Node::Constant(value) => Ok((*value == Some(!negated)).into()),
            Node::Not(inner) => self.bind(inner, !negated),
            Node::And(parts) => join(true, parts),
            Node::Or(parts) => join(false, parts),
            Node::Test(Subject::Name(name), question) => {
                bind_test(&self.schema.column(name)?, question, negated)
            }
            Node::Test(Subject::Path(path, place), question) => (self.schema.column_at(path))
                .and_then(|column| bind_test(&column, question, negated))
                .map_err(|error| error.with_source(parse::At(*place))),
        }
    }
}

impl BoundColumn {
    pub(crate) fn new(column: &Column<'_>) -> Self {
        let ty = column.field.ty.as_primitive().cloned().unwrap_or(PrimitiveType::Unknown);
        Self { id: column.field.id, name: sql_name(column), ty, nullable: column.is_nullable() }
    }
}

/// The column's name as a filter has to spell it.
fn sql_name(column: &Column<'_>) -> String {
    const RESERVED: [&str; 13] = [
        "all",
        "any",
        "current_date",
        "current_time",
        "current_timestamp",
        "false",
        "interval",
        "localtime",
        "localtimestamp",
        "not",
        "null",
        "some",
        "true",
    ];
    if !column
        .path()
        .any(|field| RESERVED.iter().any(|word| word.eq_ignore_ascii_case(&field.name)))
    {
        return column.quoted_name();
    }
    let parts = column.path().map(|field| format!("\"{}\"", field.name.replace('"', "\"\"")));
    parts.collect::<Vec<_>>().join(".")
}

fn bind_test(column: &Column<'_>, question: &Question, negated: bool) -> Result<Predicate> {
    if column.field.ty.as_primitive().is_some()
        || column.is_repeated()
        || !matches!(question, Question::IsNull)
    {
        column.scalar_type()?;
    }
    let bound = BoundColumn::new(column);
    let test =
        test(&bound.ty, question, negated).map_err(|error| error.in_column(column.name()))?;
    Ok(test.map_or(Predicate::False, |test| Predicate::condition(&bound, test)))
}

/// `None` if no row can pass.
fn test(ty: &PrimitiveType, question: &Question, negated: bool) -> Result<Option<Test>> {
    let needs = |function: &str, what: &str| {
        Error::invalid(format!("{function} needs a {what} column, but this one is {ty}"))
    };
    let test = match question {
        Question::IsNull => Test::IsNull,
        Question::IsNan if ty.is_floating() => Test::IsNan,
        Question::IsNan => return Err(needs("isnan", "float or double")),
        Question::Like(..) | Question::StartsWith(_) if *ty != PrimitiveType::String => {
            return Err(needs("LIKE", "string"));
        }
        Question::StartsWith(prefix) => Test::Like(Pattern::starting_with(prefix)),
        Question::Like(text, escape) => match Pattern::parse(text, *escape)? {
            pattern if pattern.has_wildcards() => Test::Like(pattern),
            plain => Test::In(vec![plain.prefix().into()]),
        },
        Question::Compare(comparison, literal) => {
            let comparison = if negated { comparison.negated() } else { *comparison };
            return Ok(match (literal.place(ty)?, comparison.wants_low_values()) {
                (Place::Null, _) | (Place::BelowAll, true) | (Place::AboveAll, false) => None,
                (Place::BelowAll, false) | (Place::AboveAll, true) => Some(Test::NotNull),
                (Place::At(value), _) => Some(Test::Compare(comparison, value)),
                (Place::JustAbove(value), true) => {
                    Some(Test::Compare(Comparison::LessOrEqual, value))
                }
                (Place::JustAbove(value), false) => Some(Test::Compare(Comparison::Greater, value)),
            });
        }
        Question::In(literals) => {
            let places =
                literals.iter().map(|literal| literal.place(ty)).collect::<Result<Vec<_>>>()?;
            if negated && places.iter().any(|place| matches!(place, Place::Null)) {
                return Ok(None);
            }
            Test::among(
                places
                    .into_iter()
                    .filter_map(|place| if let Place::At(it) = place { Some(it) } else { None }),
            )
        }
    };
    Ok(Some(if negated { test.negated() } else { test }))
}
