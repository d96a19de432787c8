//! Binding the tests that look inside a value: at a path of a variant, or at the points of a geometry.

use growler_format::geometry::Rectangle;
use growler_format::{Column, EdgeAlgorithm, Error, PrimitiveType as T, Result, Schema, Value};

use super::bind::Binder;
use super::call::Operand;
use super::literal::Kind;
use super::{Literal, Term, UnboundTest};
use crate::condition::{BoundColumn, BoxTest, PathTest, Pattern, Question, Sought, Test};
use crate::formula::{Formula, NANOS_PER_DAY, Node};
use crate::predicate::Predicate;

pub(super) const INTERSECTS_BOX: &str = "intersects_box";

impl<'a> Binder<'a> {
    /// Binds a test of a variant, or an `intersects_box` test. Returns `None` for any other test.
    pub(super) fn inside(
        &self,
        subject: &Term,
        test: &UnboundTest,
        negated: bool,
    ) -> Result<Option<Predicate>> {
        if let (Term::Call(name, arguments, _), UnboundTest::In(list)) = (subject, test)
            && let [Term::Literal(Literal(Kind::Boolean(wanted)))] = list[..]
            && name == INTERSECTS_BOX
        {
            return self.in_box(arguments, negated == wanted).map(Some);
        }
        match (self.variant_path(subject), test) {
            (Some((_, path)), UnboundTest::IsNull) if path.is_empty() => Ok(None),
            (Some((column, path)), _) => {
                let bound = self.at_path(&column, path, test, negated);
                bound.map(Some).map_err(|error| error.in_column(column.name()))
            }
            (None, UnboundTest::Compare(comparison, other))
                if self.variant_path(other).is_some() =>
            {
                self.inside(
                    other,
                    &UnboundTest::Compare(comparison.mirrored(), subject.clone()),
                    negated,
                )
            }
            (None, UnboundTest::In(list))
                if let [other] = &list[..]
                    && self.variant_path(other).is_some() =>
            {
                self.inside(other, &UnboundTest::In(vec![subject.clone()]), negated)
            }
            _ => Ok(None),
        }
    }

    /// If `term` names a variant column or a path inside one, returns that column and the path
    /// within it.
    pub(super) fn variant_path(&self, term: &Term) -> Option<(Column<'a>, Vec<String>)> {
        let path = match term {
            Term::Name(name) if self.schema.fields().iter().any(|it| it.name == *name) => {
                &vec![name.clone()]
            }
            Term::Name(name) => &Schema::path_of(name),
            Term::Path(path, _) => path,
            _ => return None,
        };
        let mut fields = self.schema.fields();
        let mut parents = Vec::new();
        for (depth, name) in path.iter().enumerate() {
            let field = &fields[Schema::position(fields, name).ok()??];
            if field.ty == T::Variant.into() {
                let column = Some(Column { parents, field }).filter(|it| !it.is_repeated())?;
                return Some((column, path[depth + 1..].to_vec()));
            }
            parents.push(field);
            fields = field.ty.children();
        }
        None
    }

    fn at_path(
        &self,
        column: &Column<'_>,
        path: Vec<String>,
        test: &UnboundTest,
        negated: bool,
    ) -> Result<Predicate> {
        let question = match test {
            UnboundTest::IsNull => Question::IsNull,
            UnboundTest::IsNan => return Err(only_literals()),
            UnboundTest::StartsWith(prefix) => Question::Like(Pattern::starting_with(prefix)),
            UnboundTest::Like(text, escape) => Question::Like(Pattern::parse(text, *escape)?),
            UnboundTest::Compare(comparison, other) => match self.sought(other)? {
                Some(sought) => Question::Compare(*comparison, sought),
                None => return Ok(Predicate::False),
            },
            UnboundTest::In(list) => {
                let list = list.iter().map(|it| self.sought(it)).collect::<Result<Vec<_>>>()?;
                if negated && list.contains(&None) {
                    return Ok(Predicate::False);
                }
                let mut list = Vec::from_iter(list.into_iter().flatten());
                list.sort_unstable();
                list.dedup();
                Question::In(list)
            }
        };
        let test = Test::AtPath(Box::new(PathTest { path, question }));
        Ok(Predicate::condition(
            &BoundColumn::new(column),
            if negated { test.negated() } else { test },
        ))
    }

    /// Converts `term` to the literal of a path test. Returns `None` for `NULL`.
    fn sought(&self, term: &Term) -> Result<Option<Sought>> {
        let operand = self.operand(term).map_err(|error| term.suggest_quotes(error))?;
        if let Operand::Formula(
            time @ Formula { node: Node::Constant(Some(Value::Decimal(count))), .. },
        ) = &operand
            && (time.ty == T::Date || time.ty.ticks_per_microsecond().is_some())
        {
            let unit = if time.ty == T::Date { NANOS_PER_DAY } else { 1 };
            return Ok(Some(Sought::instant(count.saturating_mul(unit))));
        }
        Ok(Some(match operand.as_literal().ok_or_else(only_literals)?.0 {
            Kind::Null => return Ok(None),
            Kind::Boolean(value) => Sought::Boolean(value),
            Kind::Number(digits) => Sought::Number(digits.try_into()?),
            Kind::Text(text) => Sought::Text(text),
            Kind::Bytes(bytes) => Sought::Bytes(bytes),
        }))
    }

    fn in_box(&self, arguments: &[Term], is_negated: bool) -> Result<Predicate> {
        let usage = || {
            Error::invalid(format!(
                "write {INTERSECTS_BOX}(column, xmin, ymin, xmax, ymax), with numbers"
            ))
        };
        let [column, west, south, east, north] = arguments else { return Err(usage()) };
        let column = self.column(column)?.ok_or_else(usage)?;
        let number = |term: &Term| match self.operand(term)?.as_literal() {
            Some(Literal(Kind::Number(digits))) => {
                digits.parse().ok().filter(|it: &f64| it.is_finite()).ok_or_else(usage)
            }
            _ => Err(usage()),
        };
        let rectangle =
            Rectangle { x: [number(west)?, number(east)?], y: [number(south)?, number(north)?] };
        let refuse = |cause: String| Err(Error::invalid(cause).in_column(column.name()));
        let bound = BoundColumn::new(&column.to_path()?.as_column());
        let is_on_sphere = match bound.ty {
            T::Geometry { .. } => false,
            T::Geography { edges: EdgeAlgorithm::Spherical, .. } => true,
            _ => {
                let ty = &column.field.ty;
                return refuse(format!(
                    "{INTERSECTS_BOX} needs a geometry, or a geography with spherical edges, not {ty}"
                ));
            }
        };
        match (rectangle.is_valid(is_on_sphere), is_on_sphere) {
            (true, _) => Ok(Predicate::condition(&bound, Test::InBox(Box::new(BoxTest { rectangle, is_on_sphere, is_negated })))),
            (_, true) => refuse("a box is west, south, east and north, with longitudes within ±180 and latitudes within ±90".into()),
            (_, false) => refuse("a box is xmin, ymin, xmax and ymax, and no minimum can be above its maximum".into()),
        }
    }
}

pub(super) fn only_literals() -> Error {
    Error::invalid(
        "a variant's values can be tested against literals, with =, <, IN, LIKE and IS NULL, but not copied or passed to a function",
    )
}
