//! Working out the values that a formula may take, from the statistics of its columns. A formula is
//! an expression in a filter, such as `hour(ts)`. Knowing its possible values lets the filter
//! prune.

use growler_format::{PrimitiveType as T, Value, ValueRef};

use super::zone::MAX_OFFSET;
use super::{DatePart, Formula, Function, NANOS_PER_DAY, Node, Unit, Zone, from_stored};
use crate::condition::{BoundColumn, Test};
use crate::evaluate::{Outcomes, Statistics, Summary, Verdict};

/// A lower and an upper bound, both inclusive. `None` is an unknown bound.
type Range = [Option<Value>; 2];

pub(super) struct PossibleValues {
    may_have_null: bool,
    may_have_nan: bool,
    /// The ranges of the values that are neither null nor NaN. There is usually one. A date part
    /// that wraps around may need two: the times from 22:00 to 02:00 have the hours 22 to 23 and 0
    /// to 2.
    ranges: Vec<Range>,
}

impl PossibleValues {
    fn unknown(ty: &T) -> Self {
        Self { may_have_null: true, may_have_nan: ty.is_floating(), ranges: vec![[None, None]] }
    }

    fn constant(value: Option<Value>) -> Self {
        let is_nan = value.as_ref().is_some_and(|value| value.as_ref().is_nan());
        let may_have_null = value.is_none();
        let range = value.filter(|_| !is_nan).map(|value| [Some(value.clone()), Some(value)]);
        Self { may_have_null, may_have_nan: is_nan, ranges: Vec::from_iter(range) }
    }

    fn of_column(
        statistics: &impl Statistics,
        column: &BoundColumn,
        range: impl FnOnce([Option<ValueRef<'_>>; 2]) -> Range,
    ) -> Self {
        let summary = statistics.summary(column).narrowed_by_type(column);
        let Summary { may_have_null, may_have_nan, lower, upper, .. } = summary;
        let ranges = Vec::from_iter(summary.may_have_value.then(|| range([lower, upper])));
        Self { may_have_null, may_have_nan, ranges }
    }

    /// Returns the value that all non-null rows share, if there is one.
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
        outcomes.fold(Outcomes::default(), Outcomes::union).verdict()
    }
}

impl Formula {
    pub(super) fn possible_values(&self, statistics: &impl Statistics) -> PossibleValues {
        match &self.node {
            Node::Constant(value) => PossibleValues::constant(value.clone()),
            Node::Any(_) | Node::Call(Function::Coalesce, _) => PossibleValues::unknown(&self.ty),
            Node::Column(column) => PossibleValues::of_column(statistics, column, |ends| {
                ends.map(|end| Some(from_stored(&column.ty, end?)))
            }),
            Node::Within(unit, field) => PossibleValues::of_column(statistics, field, |ends| {
                times_within(*unit, ends, &self.ty)
            }),
            Node::Call(function, arguments) => {
                let arguments: Vec<PossibleValues> =
                    arguments.iter().map(|it| it.possible_values(statistics)).collect();
                let results = function.possible_results(&arguments);
                results.unwrap_or_else(|| PossibleValues::unknown(&self.ty))
            }
        }
    }
}

/// Returns the range of times, of type `ty`, that the partitions `first..=last` may hold. Each
/// partition value counts `unit`s from 1970.
///
/// Iceberg Java has put some rows from before 1970 one partition too high, and others one too low.
/// So an end of the range that such rows could affect is moved outwards by one partition.
fn times_within(unit: Unit, [first, last]: [Option<ValueRef<'_>>; 2], ty: &T) -> Range {
    let first = first.and_then(ValueRef::as_integer).map(|count| count - i128::from(count <= 0));
    let last = last.and_then(ValueRef::as_integer).map(|count| count + i128::from(count < 0));
    let nanos = [
        first.and_then(|count| unit.start(count)),
        last.and_then(|count| Some(unit.start(count + 1)? - 1)),
    ];
    let per_unit = if *ty == T::Date { NANOS_PER_DAY } else { 1 };
    nanos.map(|nanos| Some(Value::Decimal(nanos?.div_euclid(per_unit))))
}

impl Function {
    /// Returns the function's possible results for `arguments`, or `None` if they cannot be worked
    /// out.
    fn possible_results(&self, arguments: &[PossibleValues]) -> Option<PossibleValues> {
        if arguments.iter().any(|argument| argument.ranges.is_empty() && !argument.may_have_nan) {
            return Some(PossibleValues::constant(None));
        }
        let known: Vec<Option<Value>> = arguments.iter().map(PossibleValues::only_value).collect();
        let mut unknown = (0..known.len()).filter(|index| known[*index].is_none());
        let varying = unknown.next();
        if unknown.next().is_some() {
            return None;
        }
        // The varying argument gets a placeholder, which `image` overwrites.
        let mut values: Vec<Value> =
            known.into_iter().map(|it| it.unwrap_or(Value::Boolean(false))).collect();
        let mut results = match varying {
            None => PossibleValues::constant(self.apply(&values).ok()?),
            Some(varying) => {
                let PossibleValues { ranges, may_have_nan, .. } = &arguments[varying];
                let mut images = Vec::new();
                for range in ranges {
                    images.extend(self.image(range, varying, &mut values)?);
                }
                PossibleValues { may_have_null: false, may_have_nan: *may_have_nan, ranges: images }
            }
        };
        results.may_have_null |= arguments.iter().any(|it| it.may_have_null);
        Some(results)
    }

    /// Returns the ranges that the result can take when the argument at `varying` is in `range`.
    fn image(&self, range: &Range, varying: usize, values: &mut [Value]) -> Option<Vec<Range>> {
        if self.is_monotonic_in(varying, values) {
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

fn cyclic_image(part: DatePart, from: i128, to: i128) -> Option<Vec<[i128; 2]>> {
    let cycle = part.cycle()?;
    let first = part.of(from)?;
    let last = part.of(to)?;
    Some(match cycle.period.count(to)? - cycle.period.count(from)? {
        0 => vec![[first, last]],
        1 => vec![[first, cycle.last], [cycle.first, last]],
        _ => vec![[cycle.first, cycle.last]],
    })
}

fn local_image(zone: Zone, from: i128, to: i128) -> Option<[i128; 2]> {
    let early = zone.periods(from, to.min(from + MAX_OFFSET));
    let late = zone.periods(from.max(to - MAX_OFFSET), to);
    let earliest = early.iter().map(|period| period.from + period.offset).min()?;
    Some([earliest, late.iter().map(|period| period.to + period.offset).max()?])
}
