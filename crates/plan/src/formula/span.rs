//! The values that a formula may take, given what statistics tell of its columns.

use growler_format::{PrimitiveType as T, Value, ValueRef};

use super::zone::REACH;
use super::{Formula, Function, NANOS_PER_DAY, Node, Part, Unit, Zone, widened};
use crate::{BoundColumn, Statistics, Summary, Test, Verdict};

/// Both ends are included, and one that is absent is unknown.
type Range = [Option<Value>; 2];

pub(super) struct Span {
    may_have_null: bool,
    may_have_nan: bool,
    /// A cyclic part may need two: from 22:00 to 02:00, the hour is 22 to 23, or 0 to 2.
    ranges: Vec<Range>,
}

impl Span {
    fn unknown(ty: &T) -> Self {
        Self { may_have_null: true, may_have_nan: ty.is_floating(), ranges: vec![[None, None]] }
    }

    fn constant(value: Option<Value>) -> Self {
        let is_nan = value.as_ref().is_some_and(|value| value.as_ref().is_nan());
        Self {
            may_have_null: value.is_none(),
            may_have_nan: is_nan,
            ranges: Vec::from_iter(
                value.filter(|_| !is_nan).map(|it| [Some(it.clone()), Some(it)]),
            ),
        }
    }

    fn of_column(
        statistics: &impl Statistics,
        column: &BoundColumn,
        range: impl FnOnce([Option<ValueRef<'_>>; 2]) -> Range,
    ) -> Self {
        let summary = statistics.summary(column).of(column);
        Self {
            may_have_null: summary.may_have_null,
            may_have_nan: summary.may_have_nan,
            ranges: Vec::from_iter(
                summary.may_have_value.then(|| range([summary.lower, summary.upper])),
            ),
        }
    }

    /// The value of every row that is not null, if they all have the same.
    fn only_value(&self) -> Option<Value> {
        match (self.ranges.as_slice(), self.may_have_nan) {
            ([[Some(lower), Some(upper)]], false) if lower == upper => Some(lower.clone()),
            ([], true) => Some(Value::Float(f64::NAN)),
            _ => None,
        }
    }

    pub(super) fn verdict(&self, test: &Test) -> Verdict {
        let others = Summary {
            may_have_null: self.may_have_null,
            may_have_nan: self.may_have_nan,
            may_have_value: false,
            ..Summary::UNKNOWN
        };
        let ranges = self.ranges.iter().map(|range| {
            let [lower, upper] = range.each_ref().map(|end| end.as_ref().map(Value::as_ref));
            Summary { may_have_value: true, lower, upper, ..others }
        });
        let outcomes = ranges.chain([others]).map(|summary| test.outcomes(&summary, |_| true));
        Verdict::of(outcomes.fold((false, false), |all, each| (all.0 | each.0, all.1 | each.1)))
    }
}

impl Formula {
    pub(super) fn span(&self, statistics: &impl Statistics) -> Span {
        match &self.node {
            Node::Constant(value) => Span::constant(value.clone()),
            Node::Any(_) => Span::unknown(&self.ty),
            Node::Column(column) => Span::of_column(statistics, column, |ends| {
                ends.map(|end| Some(widened(&column.ty, end?)))
            }),
            Node::Within(unit, field) => {
                Span::of_column(statistics, field, |ends| times_within(*unit, ends, &self.ty))
            }
            Node::Call(function, arguments) => {
                let spans: Vec<Span> = arguments.iter().map(|it| it.span(statistics)).collect();
                function.span(&spans).unwrap_or_else(|| Span::unknown(&self.ty))
            }
        }
    }
}

/// The times, of type `ty`, that may be filed under a range of partition values. Before 1970 Java
/// has filed some one partition too high, and others one too low.
fn times_within(unit: Unit, [first, last]: [Option<ValueRef<'_>>; 2], ty: &T) -> Range {
    let first = first.and_then(ValueRef::as_integer).map(|it| it - i128::from(it <= 0));
    let last = last.and_then(ValueRef::as_integer).map(|it| it + i128::from(it < 0));
    let nanos =
        [first.and_then(|it| unit.start(it)), last.and_then(|it| Some(unit.start(it + 1)? - 1))];
    let per_unit = if *ty == T::Date { NANOS_PER_DAY } else { 1 };
    nanos.map(|nanos| Some(Value::Decimal(nanos?.div_euclid(per_unit))))
}

impl Function {
    /// `None` if nothing can be told.
    fn span(&self, arguments: &[Span]) -> Option<Span> {
        if arguments.iter().any(|it| it.ranges.is_empty() && !it.may_have_nan) {
            return Some(Span::constant(None));
        }
        let known: Vec<Option<Value>> = arguments.iter().map(Span::only_value).collect();
        let mut unknown = (0..known.len()).filter(|index| known[*index].is_none());
        let (varying, another) = (unknown.next(), unknown.next());
        let mut values: Vec<Value> =
            known.into_iter().map(|it| it.unwrap_or(Value::Boolean(false))).collect();
        let mut span = match (varying, another) {
            (None, _) => Span::constant(self.apply(&values).ok()?),
            (Some(varying), None) => {
                let Span { ranges, may_have_nan, .. } = &arguments[varying];
                let mut images = Vec::new();
                for range in ranges {
                    images.extend(self.image(range, varying, &mut values)?);
                }
                Span { may_have_null: false, may_have_nan: *may_have_nan, ranges: images }
            }
            _ => return None,
        };
        span.may_have_null |= arguments.iter().any(|it| it.may_have_null);
        Some(span)
    }

    /// The results as the argument at `varying` runs through `range`.
    fn image(&self, range: &Range, varying: usize, values: &mut [Value]) -> Option<Vec<Range>> {
        if self.rises_with(varying, values) {
            return Some(vec![range.clone().map(|end| {
                values[varying] = end?;
                self.apply(values).ok()?
            })]);
        }
        let [Some(Value::Decimal(from)), Some(Value::Decimal(to))] = *range else { return None };
        let ranges = match self {
            Self::Extract(part) => cyclic_image(*part, from, to)?,
            Self::Local(zone) => vec![local_image(*zone, from, to)?],
            _ => return None,
        };
        Some(ranges.into_iter().map(|ends| ends.map(|end| Some(Value::Decimal(end)))).collect())
    }
}

fn cyclic_image(part: Part, from: i128, to: i128) -> Option<Vec<[i128; 2]>> {
    let (cycle, first, last) = (part.cycle()?, part.of(from)?, part.of(to)?);
    Some(match cycle.period.count(to)? - cycle.period.count(from)? {
        0 => vec![[first, last]],
        1 => vec![[first, cycle.last], [cycle.first, last]],
        _ => vec![[cycle.first, cycle.last]],
    })
}

fn local_image(zone: Zone, from: i128, to: i128) -> Option<[i128; 2]> {
    let early = zone.stretches(from, to.min(from + REACH));
    let late = zone.stretches(from.max(to - REACH), to);
    let earliest = early.iter().map(|it| it.from + it.offset).min()?;
    Some([earliest, late.iter().map(|it| it.to + it.offset).max()?])
}
