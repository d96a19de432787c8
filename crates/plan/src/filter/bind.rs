//! Binding a filter to a schema.

use growler_format::{Column, Error, Limits, PrimitiveType, Result, Schema, Value};

use super::build::MAX_CALLS;
use super::call::{Operand, call};
use super::convert::to_common_type;
use super::inside::only_literals;
use super::literal::Place;
use super::locate::point_at;
use super::term::too_deep;
use super::{Children, Literal, Node, Term, UnboundTest, parse};
use crate::condition::{BoundColumn, Comparison, Pattern, Test};
use crate::formula::{self, Formula, Function};
use crate::predicate::Predicate;

#[derive(Clone, Copy)]
pub(super) struct Binder<'a> {
    pub(super) schema: &'a Schema,
    pub(super) limits: &'a Limits,
    pub(super) now_ms: Option<i64>,
    /// How many more levels of AND and OR may nest.
    pub(super) levels: usize,
}

/// A test whose right-hand operands have been reduced to literals.
enum LiteralTest<'a> {
    Compare(Comparison, Literal),
    In(Vec<Literal>),
    Other(&'a UnboundTest),
}

impl Binder<'_> {
    /// Binds `node`, or its negation if `negated` is set. Every NOT is pushed down into the
    /// individual tests. With no NOT above a test, a result of SQL's "unknown" can safely be
    /// treated as false.
    pub(super) fn bind(&self, node: &Node, negated: bool) -> Result<Predicate> {
        let deeper = || {
            let levels = self.levels.checked_sub(1).ok_or_else(|| too_deep(self.limits))?;
            Ok::<_, Error>(Self { levels, ..*self })
        };
        match node {
            // `levels` is unlimited here, because the parser checks how deeply SQL text nests.
            Node::Sql(text) => Self { levels: usize::MAX, ..*self }
                .bind(&parse::parse(text, self.limits)?, negated)
                .map_err(|error| point_at(error, text)),
            Node::WithNow(now_ms, inner) => {
                let binder = if self.now_ms.is_some() { deeper()? } else { *self };
                Self { now_ms: Some(*now_ms), ..binder }.join(true, inner, negated)
            }
            Node::Constant(value) => Ok((*value == Some(!negated)).into()),
            Node::Not(inner) => self.bind(inner, !negated),
            Node::And(parts) => deeper()?.join(true, parts, negated),
            Node::Or(parts) => deeper()?.join(false, parts, negated),
            Node::Test(subject, test) => {
                self.test(subject, test, negated).map_err(|error| subject.blame(error))
            }
        }
    }

    fn join(&self, conjunction: bool, parts: &Children, negated: bool) -> Result<Predicate> {
        let mut bound = Vec::with_capacity(parts.nodes.len());
        for part in &parts.nodes {
            bound.push(self.bind(part, negated)?);
        }
        Ok(Predicate::join(conjunction != negated, bound))
    }

    fn test(&self, subject: &Term, test: &UnboundTest, negated: bool) -> Result<Predicate> {
        if negated && matches!(test, UnboundTest::In(list) if list.is_empty()) {
            // No value is in an empty list, not even null. Bind the test only to check its column.
            return self.test(subject, test, false).map(|_| Predicate::True);
        }
        if let Some(bound) = self.inside(subject, test, negated)? {
            return Ok(bound);
        }
        match test {
            UnboundTest::Compare(comparison, other) => {
                self.compare(subject, Some(*comparison), other, negated)
            }
            UnboundTest::In(list) => {
                let mut literals = Vec::new();
                let mut parts = Vec::new();
                for item in list {
                    match item {
                        Term::Literal(literal) => literals.push(literal.clone()),
                        _ => parts.push(self.compare(subject, None, item, negated)?),
                    }
                }
                if parts.is_empty() || !literals.is_empty() {
                    let test = LiteralTest::In(literals);
                    parts.push(bind_leaf(self.operand(subject)?, test, negated)?);
                }
                Ok(Predicate::join(negated, parts))
            }
            _ => match (test, self.column(subject)?) {
                // `IS NULL` is the one test that also applies to a struct, list or map.
                (UnboundTest::IsNull, Some(column)) if !column.is_repeated() => {
                    let test = if negated { Test::NotNull } else { Test::IsNull };
                    if let Some(PrimitiveType::Unsupported(_)) = column.field.ty.as_primitive() {
                        column.scalar_type()?;
                    }
                    Ok(Predicate::condition(&BoundColumn::new(&column), test))
                }
                _ => bind_leaf(self.operand(subject)?, LiteralTest::Other(test), negated),
            },
        }
    }

    /// Binds a comparison of two terms. A `comparison` of `None` means equality.
    fn compare(
        &self,
        left: &Term,
        comparison: Option<Comparison>,
        right: &Term,
        negated: bool,
    ) -> Result<Predicate> {
        let (left, right) = match (left, right) {
            // The difference of two times has no type here, so `end - start > interval` is bound as
            // `end > start + interval`.
            (Term::Call(name, times, _), Term::Interval(interval))
                if let ("-", [end, start]) = (name.as_str(), times.as_slice()) =>
            {
                let start = self.operand(start)?.into_formula()?.shifted(*interval)?;
                (self.operand(end)?, Operand::Formula(start))
            }
            _ => (
                self.operand(left)?,
                self.operand(right).map_err(|error| right.suggest_quotes(error))?,
            ),
        };
        let (left, comparison, right) = match (left.as_literal(), &right) {
            (Some(_), Operand::Formula(_)) => (right, comparison.map(Comparison::mirrored), left),
            _ => (left, comparison, right),
        };
        let literal_test = |literal| match comparison {
            Some(comparison) => LiteralTest::Compare(comparison, literal),
            None => LiteralTest::In(vec![literal]),
        };
        let (subject, literal) = match (left, right.as_literal(), right) {
            // When text is compared with a time constant, parse the text as a time first.
            (Operand::Formula(text), Some(literal), Operand::Formula(time))
                if text.ty == PrimitiveType::String && time.is_time() =>
            {
                let [read, _] = to_common_type(text, time)?;
                (Operand::Formula(read), literal)
            }
            (left, Some(literal), _) => (left, literal),
            (left, None, right) => {
                let sides = to_common_type(left.into_formula()?, right.into_formula()?)?;
                let order = Formula::call(PrimitiveType::Double, Function::Order, sides)?;
                (Operand::Formula(order), 0.into())
            }
        };
        bind_leaf(subject, literal_test(literal), negated)
    }

    pub(super) fn column(&self, term: &Term) -> Result<Option<Column<'_>>> {
        match term {
            Term::Name(name) => self.schema.column(name).map(Some),
            Term::Path(path, _) => self.schema.column_at(path).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn operand(&self, term: &Term) -> Result<Operand> {
        if let Some((column, _)) = self.variant_path(term) {
            return Err(term.blame(only_literals().in_column(column.name())));
        }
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
            Self::Path(_, Some(position)) | Self::Call(.., Some(position)) => position.blame(error),
            _ => error,
        }
    }

    /// If this term is a bare name that matches no column, adds a hint to `error` that text needs
    /// single quotes. The user probably meant `country = NO` as `country = 'NO'`.
    pub(super) fn suggest_quotes(&self, error: Error) -> Error {
        match self {
            Self::Path(path, Some(position)) if path.len() == 1 && error.is_unknown_column() => {
                let hint = format!("text goes in single quotes, as '{}'", path[0]);
                position.blame(error.map_message(|cause| format!("{hint}; {cause}")))
            }
            _ => error,
        }
    }
}

fn bind_leaf(subject: Operand, literal_test: LiteralTest<'_>, negated: bool) -> Result<Predicate> {
    if let Some(column) = subject.as_column() {
        let test = typed_test(&column.ty, Literal::place, literal_test, negated)
            .map_err(|error| error.in_column(column.name.replace('"', "")))?;
        return Ok(test.map_or(Predicate::False, |test| Predicate::condition(column, test)));
    }
    let formula = subject.into_formula()?;
    let test = typed_test(&formula.ty, Literal::place_in_formula, literal_test, negated)?;
    let Some(test) = test else { return Ok(Predicate::False) };
    Ok(match &formula.node {
        formula::Node::Constant(value) => test.passes(value.as_ref().map(Value::as_ref)).into(),
        _ => Predicate::computed(formula, test),
    })
}

/// Converts a test's literals to the type `ty`. Returns `None` if no row can pass.
fn typed_test(
    ty: &PrimitiveType,
    place: fn(&Literal, &PrimitiveType) -> Result<Place>,
    literal_test: LiteralTest<'_>,
    negated: bool,
) -> Result<Option<Test>> {
    let needs = |function: &str, what: &str| {
        Error::invalid(format!("{function} needs a {what} column, but this one is {ty}"))
    };
    let test = match literal_test {
        LiteralTest::Other(UnboundTest::IsNan) if ty.is_floating() => Test::IsNan,
        LiteralTest::Other(UnboundTest::IsNan) => return Err(needs("isnan", "float or double")),
        LiteralTest::Other(UnboundTest::Like(..) | UnboundTest::StartsWith(_))
            if *ty != PrimitiveType::String =>
        {
            return Err(needs("LIKE", "string"));
        }
        LiteralTest::Other(UnboundTest::StartsWith(prefix)) => {
            Test::Like(Pattern::starting_with(prefix))
        }
        LiteralTest::Other(UnboundTest::Like(text, escape)) => match Pattern::parse(text, *escape)?
        {
            pattern if pattern.has_wildcards() => Test::Like(pattern),
            plain => Test::In(vec![plain.prefix().into()]),
        },
        LiteralTest::Other(_) => Test::IsNull,
        LiteralTest::Compare(comparison, literal) => {
            let comparison = if negated { comparison.negated() } else { comparison };
            return Ok(match (place(&literal, ty)?, comparison.is_upper_limit()) {
                (Place::Null, _) | (Place::BelowAll, true) | (Place::AboveAll, false) => None,
                (Place::BelowAll, false) | (Place::AboveAll, true) => Some(Test::NotNull),
                (Place::At(value), _) => Some(Test::Compare(comparison, value)),
                (Place::JustAbove(value), true) => {
                    Some(Test::Compare(Comparison::LessOrEqual, value))
                }
                (Place::JustAbove(value), false) => Some(Test::Compare(Comparison::Greater, value)),
            });
        }
        LiteralTest::In(literals) => {
            let places =
                literals.iter().map(|literal| place(literal, ty)).collect::<Result<Vec<_>>>()?;
            if negated && places.iter().any(|place| matches!(place, Place::Null)) {
                return Ok(None);
            }
            Test::among(places.into_iter().filter_map(|place| match place {
                Place::At(value) => Some(value),
                _ => None,
            }))
        }
    };
    Ok(Some(if negated { test.negated() } else { test }))
}
