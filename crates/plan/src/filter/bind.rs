//! Binding a filter to a schema.

use growler_format::{Column, Error, Limits, PartitionField, PrimitiveType, Result, Schema, Value};

use super::build::MAX_CALLS;
use super::call::{Operand, call};
use super::convert::alike;
use super::literal::Place;
use super::locate::point_at;
use super::term::too_deep;
use super::{Literal, Nested, Node, Question, Term, parse};
use crate::formula::{self, Formula, Function};
use crate::{BoundColumn, Comparison, Pattern, Predicate, Test};

#[derive(Clone, Copy)]
pub(super) struct Binder<'a> {
    pub(super) schema: &'a Schema,
    pub(super) limits: &'a Limits,
    pub(super) now_ms: Option<i64>,
    /// How many more levels of AND and OR may nest.
    pub(super) levels: usize,
}

/// A [`Question`] whose terms are all literals.
enum Asked<'a> {
    Compare(Comparison, Literal),
    In(Vec<Literal>),
    Other(&'a Question),
}

impl Binder<'_> {
    /// NOT travels down as `negated`. That leaves none above a condition, so from there on SQL's
    /// "unknown" can be taken for false.
    pub(super) fn bind(&self, node: &Node, negated: bool) -> Result<Predicate> {
        let deeper = || {
            let levels = self.levels.checked_sub(1).ok_or_else(|| too_deep(self.limits))?;
            Ok::<_, Error>(Self { levels, ..*self })
        };
        match node {
            // The parser has limited the nesting of text.
            Node::Sql(text) => Self { levels: usize::MAX, ..*self }
                .bind(&parse::parse(text, self.limits)?, negated)
                .map_err(|it| point_at(it, text)),
            Node::At(now_ms, inner) => {
                let binder = if self.now_ms.is_some() { deeper()? } else { *self };
                Self { now_ms: Some(*now_ms), ..binder }.join(true, inner, negated)
            }
            Node::Constant(value) => Ok((*value == Some(!negated)).into()),
            Node::Not(inner) => self.bind(inner, !negated),
            Node::And(parts) => deeper()?.join(true, parts, negated),
            Node::Or(parts) => deeper()?.join(false, parts, negated),
            Node::Test(subject, question) => {
                self.test(subject, question, negated).map_err(|error| subject.blame(error))
            }
        }
    }

    fn join(&self, conjunction: bool, parts: &Nested, negated: bool) -> Result<Predicate> {
        let mut bound = Vec::with_capacity(parts.0.len());
        for part in &parts.0 {
            bound.push(self.bind(part, negated)?);
        }
        Ok(Predicate::join(conjunction != negated, bound))
    }

    fn test(&self, subject: &Term, question: &Question, negated: bool) -> Result<Predicate> {
        match question {
            Question::Compare(comparison, other) => {
                self.compare(subject, Some(*comparison), other, negated)
            }
            Question::In(list) => {
                let (operand, mut literals, mut parts) = (self.operand(subject), vec![], vec![]);
                for item in list {
                    match item {
                        Term::Literal(literal) => literals.push(literal.clone()),
                        _ => parts.push(self.compare(subject, None, item, negated)?),
                    }
                }
                if parts.is_empty() || !literals.is_empty() {
                    parts.push(ask(operand?, Asked::In(literals), negated)?);
                }
                Ok(Predicate::join(negated, parts))
            }
            _ => match (question, self.column(subject)?) {
                // A struct, list or map can be asked only this.
                (Question::IsNull, Some(column)) if !column.is_repeated() => {
                    let test = if negated { Test::NotNull } else { Test::IsNull };
                    if column.field.ty.as_primitive().is_some() {
                        column.scalar_type()?;
                    }
                    Ok(Predicate::condition(&BoundColumn::new(&column), test))
                }
                _ => ask(self.operand(subject)?, Asked::Other(question), negated),
            },
        }
    }

    /// Without a `comparison`, tests for equality.
    fn compare(
        &self,
        left: &Term,
        comparison: Option<Comparison>,
        right: &Term,
        negated: bool,
    ) -> Result<Predicate> {
        let (left, right) = match (left, right) {
            // No value is a length of time, so `a - b > i` is taken as `a > b + i`.
            (Term::Call(name, times, _), Term::Interval(interval))
                if let ("-", [end, start]) = (name.as_str(), times.as_slice()) =>
            {
                let start = self.operand(start)?.into_formula()?.shifted(*interval)?;
                (self.operand(end)?, Operand::Formula(start))
            }
            _ => (self.operand(left)?, self.operand(right).map_err(|it| right.unquoted(it))?),
        };
        let (left, comparison, right) = match (left.as_literal(), &right) {
            (Some(_), Operand::Formula(_)) => (right, comparison.map(Comparison::mirrored), left),
            _ => (left, comparison, right),
        };
        let asked = |literal| match comparison {
            Some(comparison) => Asked::Compare(comparison, literal),
            None => Asked::In(vec![literal]),
        };
        let (subject, literal) = match (left, right.as_literal(), right) {
            // Text that is compared with a time is read as one.
            (Operand::Formula(text), Some(literal), Operand::Formula(time))
                if text.ty == PrimitiveType::String && time.is_time() =>
            {
                let [read, _] = alike(text, time)?;
                (Operand::Formula(read), literal)
            }
            (left, Some(literal), _) => (left, literal),
            (left, None, right) => {
                let sides = alike(left.into_formula()?, right.into_formula()?)?;
                let order = Formula::call(PrimitiveType::Double, Function::Order, sides)?;
                (Operand::Formula(order), 0.into())
            }
        };
        ask(subject, asked(literal), negated)
    }

    fn column(&self, term: &Term) -> Result<Option<Column<'_>>> {
        match term {
            Term::Name(name) => self.schema.column(name).map(Some),
            Term::Path(path, _) => self.schema.column_at(path).map(Some),
            _ => Ok(None),
        }
    }

    fn operand(&self, term: &Term) -> Result<Operand> {
        let bound = || match (term, self.column(term)?) {
            (_, Some(column)) => {
                column.scalar_type()?;
                Ok(Operand::Formula(Formula::column(BoundColumn::new(&column))))
            }
            (Term::Call(name, arguments, _), _) => {
                let arguments = arguments.iter().map(|it| self.operand(it));
                call(name, &arguments.collect::<Result<Vec<_>>>()?, self.now_ms)
            }
            (Term::Interval(interval), _) => Ok(Operand::Interval(*interval)),
            (Term::Literal(literal), _) => Ok(Operand::Literal(literal.clone())),
            (Term::TooManyCalls, _) => Err(Error::invalid(format!(
                "a filter applies over {MAX_CALLS} functions to a column"
            ))),
            (Term::Name(_) | Term::Path(..), None) => Ok(Operand::Literal(Literal::NULL)),
        };
        bound().map_err(|error| term.blame(error))
    }
}

impl Term {
    fn blame(&self, error: Error) -> Error {
        match self {
            Self::Path(_, Some(place)) | Self::Call(.., Some(place)) => place.blame(error),
            _ => error,
        }
    }

    /// An unknown name on the right of a comparison was most likely meant as text.
    fn unquoted(&self, error: Error) -> Error {
        match self {
            Self::Path(path, Some(place))
                if path.len() == 1 && error.message().contains("no such") =>
            {
                let name = &path[0];
                let message = error.message();
                place
                    .error(format!("text goes in single quotes, as '{name}'; {message}"))
                    .in_column(name)
            }
            _ => error,
        }
    }
}

fn ask(subject: Operand, asked: Asked<'_>, negated: bool) -> Result<Predicate> {
    if let Some(column) = subject.as_column() {
        let test = test(&column.ty, Literal::place, asked, negated)
            .map_err(|error| error.in_column(column.name.replace('"', "")))?;
        return Ok(test.map_or(Predicate::False, |test| Predicate::condition(column, test)));
    }
    let formula = subject.into_formula()?;
    let Some(test) = test(&formula.ty, Literal::place_in_formula, asked, negated)? else {
        return Ok(Predicate::False);
    };
    Ok(match &formula.node {
        formula::Node::Constant(value) => test.passes(value.as_ref().map(Value::as_ref)).into(),
        _ => Predicate::computed(formula, test),
    })
}

impl BoundColumn {
    pub(crate) fn new(column: &Column<'_>) -> Self {
        let ty = column.field.ty.as_primitive().cloned().unwrap_or(PrimitiveType::Unknown);
        Self { id: column.field.id, name: sql_name(column), ty, nullable: column.is_nullable() }
    }

    /// `field`, of which this column is the source.
    pub(crate) fn as_partition_field(&self, field: &PartitionField) -> Option<Self> {
        let ty = field.transform.result_type(&self.ty).ok()?;
        Some(Self { id: field.field_id, name: field.name.clone(), ty, nullable: self.nullable })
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

/// `None` if no row can pass.
fn test(
    ty: &PrimitiveType,
    place: fn(&Literal, &PrimitiveType) -> Result<Place>,
    asked: Asked<'_>,
    negated: bool,
) -> Result<Option<Test>> {
    let needs = |function: &str, what: &str| {
        Error::invalid(format!("{function} needs a {what} column, but this one is {ty}"))
    };
    let test = match asked {
        Asked::Other(Question::IsNan) if ty.is_floating() => Test::IsNan,
        Asked::Other(Question::IsNan) => return Err(needs("isnan", "float or double")),
        Asked::Other(Question::Like(..) | Question::StartsWith(_))
            if *ty != PrimitiveType::String =>
        {
            return Err(needs("LIKE", "string"));
        }
        Asked::Other(Question::StartsWith(prefix)) => Test::Like(Pattern::starting_with(prefix)),
        Asked::Other(Question::Like(text, escape)) => match Pattern::parse(text, *escape)? {
            pattern if pattern.has_wildcards() => Test::Like(pattern),
            plain => Test::In(vec![plain.prefix().into()]),
        },
        Asked::Other(_) => Test::IsNull,
        Asked::Compare(comparison, literal) => {
            let comparison = if negated { comparison.negated() } else { comparison };
            return Ok(match (place(&literal, ty)?, comparison.wants_low_values()) {
                (Place::Null, _) | (Place::BelowAll, true) | (Place::AboveAll, false) => None,
                (Place::BelowAll, false) | (Place::AboveAll, true) => Some(Test::NotNull),
                (Place::At(value), _) => Some(Test::Compare(comparison, value)),
                (Place::JustAbove(value), true) => {
                    Some(Test::Compare(Comparison::LessOrEqual, value))
                }
                (Place::JustAbove(value), false) => Some(Test::Compare(Comparison::Greater, value)),
            });
        }
        Asked::In(literals) => {
            let places =
                literals.iter().map(|literal| place(literal, ty)).collect::<Result<Vec<_>>>()?;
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
